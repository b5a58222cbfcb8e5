#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Sessions in a guest that loads the module late.

load ../system/lib/instance

sessions_span_the_loading()
{
	local trace small

	"$BATS_TEST_DIRNAME/run" --no-insmod --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
		--add "$PUPPET" --add "$PROGRAMS/order" "$1" "$BATS_TEST_DIRNAME/sessions.sh" guest
	for trace in guest/root guest/mine; do
		numbers_are "5-9 0-2" $trace/ust/uid/1000
		# The first program has a file for its arena, and the second the module.
		[ -n "$(find $trace/ust/uid/1000 -name 'channel0@*')" ]
	done

	trace_text guest/root/kernel 2>warnings >text
	grep -q ' sched_process_exec: .*"/bin/puppet"' text
	small=$(jq '.. | objects | select(.name == "small" and .lost)' guest/status.json)
	[ "$(jq .recorded <<<"$small")" -eq "$(grep -c '_getppid: ' text)" ]
	[ "$(jq .lost.overwritten <<<"$small")" -gt 9000 ]
	# The shells ask for their parents too.
	jq -e '.recorded + .lost.overwritten | . >= 10000 and . < 10040' <<<"$small"
}

@test "6.1: root's and a user's sessions record programs from before and after the module" {
	sessions_span_the_loading x86-6.1
}

# bats test_tags=repeat
@test "6.12: root's and a user's sessions record programs from before and after the module" {
	sessions_span_the_loading x86-6.12
}
