#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's and awk's.
#
# The report's account of the system, against what was planted and what the kernel itself counted.

load guest
load ../system/lib/report

# results ROUTE: enters its folder, which then has "report.json".
results()
{
	local modules=$BATS_FILE_TMPDIR/modules heat=()

	if [ -z "${WEFT_GUEST_KERNEL-}" ]; then
		[ -d "$modules" ] || test_modules_build x86-6.1 "$modules" heat
		heat=(--add "$modules/heat.ko")
	fi
	guest_once system x86-6.1 system.sh --no-insmod "${heat[@]}" \
		--add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd"
	enter_part "$1"
	grep -q ' recorded, 0 lost' log
	[ -e report.json ] || report --top all --slowest 100 >/dev/null
	sed -n '/^CPUs/,/^Slowest block/p' report.txt
}

# life_holds NAME FILTER: it is true of the one thread with that name.
life_holds()
{
	holds '[.lives[] | select(.thread.name == $name)] | length == 1 and (.[0] | '"$2)" --arg name "$1"
}

# rise FILE COLUMN: from its first line to its second.
rise()
{
	awk -v column="$2" 'NR == 1 { first = $column } END { print $column - first }' "$1"
}

need_heat()
{
	[ -z "${WEFT_GUEST_KERNEL-}" ] || skip "the made-up hardware is for Linux 6.1"
}

@test "the requests to a slow disk are those that it counted, and only their reader waited for them" {
	for route in tracefs module; do
		results $route
		[ "$(rise disk.stat 1)" -eq 10 ]
		holds '[.requests[] | select(.issuer.name == "dd")] |
			(map(.sector) | sort) == [range(1600; 1760; 16)] and
			all(.kind == "read" and .bytes == 8192 and .device_ns >= 20e6 and
				(.queued_ns // 0) + .device_ns == .duration_ns)'
		holds '[.lives[] | select(any(.causes[]; .request.bytes == 8192)).thread.name] == ["dd"]'
		holds 'all(.lives[] | select(.thread.name == "usleep").causes[]; .request == null)'
		life_holds dd 'any(.causes[]; .text == "blocked in read" and
			(.detail | test("^woken by a read of 8 KiB on (slow|nullb0)$")))'
	done
}

@test "reclaim in a small memory cgroup has the pages that the cgroup counted, and is a cause" {
	for route in tracefs module; do
		results $route
		holds 'first(.reclaim[] | select(.thread.name == "cat")) as $row |
			$row.what == "memory cgroup reclaim" and $stolen > 1000 and
			($row.pages | near($stolen; 0.7; 1.4)) and
			(first(.lives[] | select(.thread.tid == $row.thread.tid)) |
				spent(.text == "running in memory cgroup reclaim") | . > 0 and . <= $row.total_ns)' \
			--argjson stolen "$(rise stolen 2)"
		life_holds load 'spent(.kind == "reclaim" and .what == "compaction") > 0'
		life_holds dd 'spent(.kind == "reclaim") == 0'
	done
}

@test "only the thread on the CPU that was cooled is throttled" {
	need_heat
	for route in tracefs module; do
		results $route
		life_holds hot 'any(.causes[]; .kind == "throttled" and .khz == 600000 and
			.detail == "at 600 MHz of 1.5 GHz, held there by the cooling device cpufreq-cpu0")'
		# It may have begun on CPU 0, before it moved to its own.
		life_holds capped '.causes as $causes | any($causes[]; .detail == "at 1 GHz of 1.5 GHz, which was its limit") and
			all(.timeline[] | select(.[2] == 1); $causes[.[3]].kind != "throttled")'
		life_holds cool 'all(.causes[]; .khz == null)'
		holds '(.throttling | map([.cpus, .limit_khz, .by]) | sort) ==
			[[[0], 600000, "cpufreq-cpu0"], [[1], 1000000, null]]'
		holds '[.frequencies[] | [.name, .highest_khz, any(.levels[]; .khz == 600000)]] ==
			[["0", 1500000, true], ["1", 1500000, false]]'
		holds '.thermal_zones | map([.name, .max_millicelsius, .trip]) == [["soc", 90000, "passive"]]'
	done
}

@test "a CPU that is throttled throughout is known from the state dump, and no note asks for what was recorded" {
	need_heat
	results steady
	life_holds hot 'any(.causes[]; .kind == "throttled" and .khz == 600000)'
	holds '(.throttling | map([.cpus, .limit_khz, .by])) == [[[0], 600000, "cpufreq-cpu0"]]'
	holds '(noted("no-frequency") or noted("no-reclaim") or noted("no-cooling")) | not'
}

# The two times lie side by side within the thread's life, so the timer's is not in both.
@test "a long interrupt inside a long softirq is counted once, and both are causes" {
	need_heat
	for route in tracefs module; do
		results $route
		holds 'first(.interrupts[] | select(.name == "softirq TASKLET")) as $soft |
			$soft.max_ns >= 30e6 and $soft.max_cpu == 1 and $soft.max_thread.name == "stormy" and
			any(.interrupts[]; .name == "a timer" and .max_ns >= 80e6) and
			(first(.lives[] | select(.thread.name == "stormy")) |
				spent(.text == "interrupted by a timer") >= 80e6 and
				(spent(.text == "interrupted by softirq TASKLET") | . >= 30e6 and . <= $soft.total_ns))'
	done
}

# /proc/stat counts in hundredths of a second. It was read outside the recording, and inside.
@test "a CPU's idle time lies within what /proc/stat counted, and is unknown without the module" {
	results module
	holds '.trace.duration_ns as $whole | (.cpus | length == 2) and
		all(.cpus[]; .threads_ns + .irq_ns + .softirq_ns + .idle_ns + .unknown_ns == $whole) and
		(.cpus[1] | .idle_ns >= $inner * 1e7 / 2 and .idle_ns <= $outer * 1e7 * 1.5 + 1e8 and
			.threads_ns + .irq_ns + .softirq_ns <= $whole - $inner * 1e7 / 2)' \
		--argjson inner "$(rise inner 5)" --argjson outer "$(rise outer 5)"
	results tracefs
	holds 'noted("no-load") and (.cpus | length == 2) and all(.cpus[]; .idle_ns == null and .busy_percent == null)'
}
