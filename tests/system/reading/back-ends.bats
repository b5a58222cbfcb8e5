#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2154 # "run --separate-stderr" sets stderr.
#
# The direct decoder beside libbabeltrace2, on real recordings. tests/fuzz has random ones.

load ../lib/instance
load ../lib/reading

@test "both back ends give the same for every kind of field and context" {
	record -t ip -t callstack-user -t pthread_id -t perf:thread:page-faults -- \
		"$PROGRAMS/view-kinds" '' 'é' $'\xff"'
	back_ends_agree trace
	[ "$(grep -c '"kinds:' direct.json)" -eq 8 ]
}

@test "an empty string is empty through both back ends" {
	local words=() i reader

	for ((i = 0; i < 50; i++)); do
		words+=('' root root root)
	done
	record -e kinds:text -- "$PROGRAMS/view-kinds" "${words[@]}"
	for reader in direct babeltrace; do
		WEFT_READER=$reader weft view --json trace | jq -r .fields.value |
			diff -u <(printf '%s\n' "${words[@]}") -
	done
}

@test "a trace of the released format is decoded directly" {
	tar -xf "$TOP/tests/system/released/0.1.0/trace.tar.xz"
	back_ends_agree trace
}

@test "both back ends give the same losses, of a stream whose first files have been replaced" {
	session --subbuf-size 4k --num-subbuf 2 --tracefile-size 8k --tracefile-count 3
	for _ in {1..12}; do
		stop_process "$(own_daemon)"
		"$PUPPET" cpu 0 emit 1000
		kill -CONT "$(own_daemon)"
		weft stop
		weft start
	done
	weft destroy
	back_ends_agree trace
	grep '"lost":"events".*"count":' direct.json
	grep '"lost":"events"' direct.json | grep -v '"count":'
}

@test "a copy of a trace beside it, and its files after zstd -d, are read once" {
	record --compress -e 'sal_*' -- "$PUPPET" cpu 0 emit 100000
	steps_are 0 0-99999 trace
	find trace -name '*.zst' -exec zstd -qd {} +
	steps_are 0 0-99999 trace
	find trace -name '*.zst' -delete
	back_ends_agree trace
	cp -r trace/ust trace/copy
	steps_are 0 0-99999 trace
}

@test "a trace that zstd has compressed, each file as one frame, is read" {
	record -e 'sal_*' -- "$PUPPET" cpu 0 emit 100000
	find trace -name 'channel0_*' ! -name '*.idx' -exec zstd -q --rm {} +
	steps_are 0 0-99999 trace
}

@test "a trace that babeltrace2 has rewritten is left to the library" {
	record -e 'sal_*' -- "$PUPPET" emit 10
	babeltrace2 trace -o ctf -w converted
	grep -rq weft_format converted
	steps_are 0 0-9 converted
}

@test "a trace is read while it is recorded, with no event twice, none missing and no damage" {
	local flag round found

	for flag in '' --compress; do
		rm -rf trace enough
		# shellcheck disable=SC2086 # perhaps no flag
		weft create s -o trace $flag
		weft enable-channel -u --blocking-timeout inf --subbuf-size 16k c
		weft enable-event -u -c c 'sal_*'
		weft start
		WEFT_ALLOW_BLOCKING=1 "$PUPPET" cpu 0 emit 3000000 touch enough 3>&- &
		eventually compgen -G 'trace/ust/uid/*/*/c_*'
		for ((round = 0; round < ROUNDS; round++)); do
			weft report --json trace >report.json || grep -q 'has no events' <(weft report trace 2>&1)
			jq -e '.gaps == [] and all(.losses[]; .packets == 0)' report.json
			[ ! -e enough ] || break
		done
		wait $!
		weft destroy
		found=$(weft report --json trace | jq '.trace.events + .trace.lost_events')
		[ "$found" -eq 3000000 ]
	done
}

# view_across COMMAND...: the command runs while "weft view" is held up by its first lines.
view_across()
{
	local first

	mkfifo lines
	weft view trace >lines 2>errors 3>&- &
	exec 4<lines
	read -r -u 4 first
	"$@"
	{ echo "$first" && cat <&4; } >viewed
	exec 4<&-
	wait $! || echo "view fails" >>errors
	diff /dev/null errors
}

rotate_and_emit()
{
	weft rotate
	"$PUPPET" cpu 0 emit 10 cpu 1 emit 10
	weft stop
}

@test "a rotation during a reading changes nothing in it" {
	session --subbuf-size 1M --num-subbuf 4
	"$PUPPET" cpu 0 emit 50000 cpu 1 emit 50000
	weft stop
	weft start
	view_across rotate_and_emit
	[ "$(viewed_steps)" = 0-99999 ]
}

emit_and_stop()
{
	"$PUPPET" cpu 0 emit 50000
	weft stop
}

@test "files that are reused during a reading are read as they were" {
	local expected

	session --subbuf-size 256k --num-subbuf 16 --tracefile-size 256k --tracefile-count 4
	"$PUPPET" cpu 0 emit 100000
	weft stop
	expected=$(numbers)
	weft start
	view_across emit_and_stop
	[ "$(viewed_steps)" = "$expected" ]
}

@test "a session that rotates all the time is read whole, again and again" {
	local round most=0 count

	session --subbuf-size 1M --num-subbuf 4
	"$PUPPET" emit 1000
	weft rotate
	# shellcheck disable=SC2016 # for the inner shell
	sh -c 'for i in $(seq 30); do "$0" emit 1000; weft rotate; done >/dev/null; touch enough' "$PUPPET" 3>&- &
	for ((round = 0; round < 20 * ROUNDS; round++)); do
		weft report --json trace >report.json
		jq -e '.gaps == []' report.json >/dev/null
		count=$(jq '.events[] | select(.name == "sal_puppet:step").count' report.json)
		((count >= most))
		most=$count
		[ ! -e enough ] || break
	done
	wait $!
}
