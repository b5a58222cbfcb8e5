# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# shellcheck disable=SC2016 # The dollars are jq's.
#
# What the tests of reports share.

export TZ=UTC

# write [FOLDER] <SCRIPT: see trace-writer.c.
write()
{
	rm -rf "${1:-trace}"
	"$PROGRAMS/trace-writer" "${1:-trace}"
}

# switch TIME CPU FROM STATE TO: a line of such a script. A thread is NAME/TID.
switch()
{
	echo "$1 $2 sched_switch prev_comm=${3%/*} prev_tid=${3#*/} prev_prio=20 prev_state=$4" \
		"next_comm=${5%/*} next_tid=${5#*/} next_prio=20"
}

# wake TIME CPU THREAD TARGET_CPU [EVENT]
wake()
{
	echo "$1 $2 ${5:-sched_waking} comm=${3%/*} tid=${3#*/} prio=20 target_cpu=$4"
}

# report ARGUMENT...: of "trace", into "report.json" and "report.txt".
report()
{
	weft report --json "$@" trace >report.json
	weft report "$@" trace | tee report.txt
	holds 'all(.slowest[], .late_starts[], .lives[]; ([.causes[].duration_ns] | add // 0) == .duration_ns and
		([.timeline[][1]] | add // 0) == .duration_ns)'
}

# holds FILTER [JQ-ARGUMENT]...: it is true of "report.json".
holds()
{
	jq -e "${@:2}" '
		def near($ns; $low; $high): . >= $ns * $low and . <= $ns * $high;
		def span($name): first(.spans[] | select(.name == $name));
		def slowest($name): first(.slowest[] | select(.name == $name));
		def spent(condition): [.causes[] | select(condition).duration_ns] | add // 0;
		def noted($code): any(.notes[]; .code == $code);
		'"$1" report.json >/dev/null || {
		echo "not true: $1"
		return 1
	}
}

# section_is TITLE <EXPECTED: that part of "report.txt", less its indent.
section_is()
{
	awk -v title="$1" '/^[^ ]/ { on = $0 == title; next } on && NF { sub(/^ +/, ""); print }' \
		report.txt | diff -u /dev/fd/4 -
} 4<&0

# planted CAUSE: "report.json" has what planted.c did, and printed into "out". Other work on the
# machine can add to any span, so a cause is held against the time that was planted.
planted()
{
	local filter

	case $1 in
	sleep) filter='slowest("planted:sleep") | .fields == "ms=300" and (.causes[0] |
		.text == "blocked in clock_nanosleep" and (.duration_ns | near(300e6; 0.9; 1.5)) and
		.detail == "woken by a timer")' ;;
	rival) filter='slowest("planted:rival") |
		(spent(.kind == "preempted" and .by.tid == $out.rival and .by.name == "rival") |
			near($out.rival_ns; 0.8; 1.5)) and $out.rival_ns > 50e6 and
		(spent(.kind == "running" or .kind == "interrupted") | near($out.own_ns; 0.9; 1.5))' ;;
	mutex) filter='(slowest("planted:mutex").causes[0] | .text == "waiting for lock table_lock" and
			.by.tid == $out.holder and .duration_ns >= 200e6 and
			(.detail | test("^held by holder [0-9]+, taken at hold_table.* \\(planted.c:[0-9]+\\)$"))) and
		(.locks[0] | .name == "table_lock" and .count == 1 and .max_ns >= 200e6 and
			.max_holder.tid == $out.holder and .max_waiter.tid == $out.pid)' ;;
	read) filter='slowest("planted:read").causes[0] | .text == "blocked in read" and
		.detail == "woken by writer \($out.writer)" and .duration_ns >= 150e6' ;;
	faults) filter='slowest("planted:faults") | (.counters["page-faults"] | near(4000; 1; 1.01)) and
		(spent(.kind == "faulting") | near($out.faults_ns; 0.8; 1.2))' ;;
	late) filter='(.periodic | length == 1) and
		(.periodic[0] | .name == "planted:tick" and (.period_ns | near(50e6; 0.95; 1.05)) and
			.late >= 1 and .max_late_ns >= 195e6) and
		(.late_starts[0].causes[0] | (.text | test("^blocked in .*select")) and
			(.duration_ns | near(200e6; 0.95; 1.5)))' ;;
	esac
	cat out
	holds "$filter" --argjson out "$(cat out)"
}

# waits_are SCENARIO: "report.json" has what waiters.c did, and printed into "out". It was recorded
# with --kernel, --stacks and --call 'serve_request(i32 id)'.
waits_are()
{
	local filter

	case $1 in
	chain) filter='[recurse(.waited_for[0] // empty)] | .[:3] |
		map(.thread.tid) == [$out.front, $out.middle, $out.back] and
		(.[0] | function_in("blocked") == "serve_request") and
		(.[1] | function_in("blocked") == "refill_cache") and
		(.[2] | function_in("running") == "grind_index" and .duration_ns >= 150e6)' ;;
	inversion) filter='.waited_for[0].thread.tid == $out.low and (.inversions[0] |
		([.waiter, .ready, .running] | map([.thread.tid, .real_time])) ==
			[[$out.high, 30], [$out.low, 10], [$out.medium, 20]] and
		(.meanwhile | function_in("running") == "crunch_numbers"))' ;;
	inheritance) filter='.inversions == [] and (.waited_for[0] |
		.thread.tid == $out.low and function_in("running") == "finish_update")' ;;
	esac
	cat out
	holds 'def function_in($kind): first(.causes[] | select(.kind == $kind)).code.function.name;
		slowest("serve_request") | (.fields | startswith("id=7")) and ('"$filter)" \
		--argjson out "$(cat out)"
}

# figures_are NAME FINISHED OPEN UNPAIRED MAX_US TOTAL_US SELF_US
figures_are()
{
	holds 'span($name) | [.finished, .open, .unpaired,
		(.max_ns, .total_ns, .self_ns | if . then . / 1000 else . end)] == $wanted' \
		--arg name "$1" --argjson wanted "[$2, $3, $4, $5, $6, $7]"
}
