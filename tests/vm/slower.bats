#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# --slower-than through the module, and in a board's build. slower.sh records.

load guest
load ../system/lib/report

# results FLAVOUR PART
results()
{
	guest_once "$1" "$1" slower.sh --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
		--add "$PROGRAMS/requests"
	enter_part "$2"
	cat summary
	grep -q '^weft: backend: module' summary
}

wait_is_followed()
{
	results "$1" waits
	report
	"$TOP/tests/system/lib/check-kept.py" server:request 1000000000 out report.json
	grep -E 'waited .* for holder' report.txt
	grep 'blocked in rt_sigtimedwait' report.txt
	trace_text trace >text
}

@test "a slow span's wait is followed to a thread that fell asleep long before" {
	wait_is_followed x86-6.12
}

@test "so it is on arm64" {
	wait_is_followed arm64
}

@test "the headers of network packets pass through" {
	results x86-6.12 headers
	trace_text trace >text
	grep -q '"ipv4"' text
	grep -q '"ipv6"' text
	grep -q '"tcp"' text
	[ "$(grep -c ' net_\| server:' text)" -eq "$(counted recorded)" ]
}
