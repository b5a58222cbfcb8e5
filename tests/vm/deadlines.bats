#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# A real 1 kHz loop misses its deadline seven times. The guest's clock counts instructions, so no
# load on this machine can add a miss.

load guest
load ../system/lib/report

results()
{
	guest_once loop x86-6.1 deadlines.sh --icount --add "$WEFT_BUILD/bin/weft" \
		--add "$WEFT_BUILD/bin/weftd" --add "$WEFT_BUILD/tests/vm/looper" \
		--add "$WEFT_BUILD/lib/weft/lttng/lib/liblttng-ust-pthread-wrapper.so" \
		--add "$WEFT_BUILD/lib/weft/lttng/lib/liblttng-ust-dl.so"
	cd "$GUEST/$1" || return
	cat summary
}

@test "seven planted misses of three causes are listed, each with its true cause and no other" {
	results loop
	[ "$(cat status)" -eq 0 ]
	run -3 weft report --debug-dir "$WEFT_BUILD/tests/vm" --top 1 --deadline 800us trace
	echo "$output"
	[ "$(sed -n '/^Misses$/,/^$/p' <<<"$output" | grep -c ' n=')" -eq 7 ]
	weft report --json --debug-dir "$WEFT_BUILD/tests/vm" --deadline 800us trace >report.json || [ $? -eq 3 ]
	holds '[.misses[] | [.fields, (.causes[] | .text, .by.tid)]] == [$truth[] | ["n=\(.n)",
		["preempted by rival \(.tid)", "waiting for lock table_lock", "blocked in read"][.trouble], .tid]]
		and ([.misses, $truth] | transpose | all(.[1].ns as $ns | .[0].added_ns | near($ns; 0.8; 1.2)))
		and all(.misses[].causes[] | select(.kind == "lock"); .detail | test("taken at table_rewrite"))
		and [.miss_causes[].count] == [3, 2, 2] and (.worst_misses | length) == 3
		and (.deadlines[0] | .met == 393 and .missed == 7)
		and [.late_ends[] | [.fields, .cause]] == [["n=320", "preempted by rival \($truth[0].tid)"]]' \
		--slurpfile truth out
}

@test "weft why lists them too, and exits with 3" {
	results why
	cat out
	[ "$(cat status)" -eq 3 ]
	grep -qE '^  loop:cycle +800.0 us +393 +7 ' out summary
}

@test "the recorder and its daemon take no huge pages, and the command still may" {
	results pages
	awk '/^Name/ { name = $2 } /^THP/ && name ~ /^(weft|grep)/ { print name, $2 }' out | sort -u >found
	# The recorder's keeper, which only waits, is called weft too.
	grep -vx 'weft 1' found | diff - <(printf '%s\n' 'grep 1' 'weft 0' 'weftd 0')
}
