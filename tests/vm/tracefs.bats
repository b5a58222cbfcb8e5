#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What a kernel channel without the module keeps, counts or stores as a gap. tracefs.sh records.

load guest
load ../system/lib/kernel

# results PART: enters the folder of a part.
results()
{
	local modules=$BATS_FILE_TMPDIR/modules

	[ -e "$modules" ] || test_modules_build x86-6.12 "$modules"
	guest_once tracefs x86-6.12 tracefs.sh --no-insmod --timeout 400 --add "$WEFT_BUILD/bin/weft" \
		--add "$WEFT_BUILD/bin/weftd" --add "$PROGRAMS/workload" --add "$modules/late.ko"
	enter_part "$1"
}

# time_of MARK: in nanoseconds since 1970.
time_of()
{
	babeltrace2 --clock-seconds trace/kernel | sed -nE "s/^\[([0-9]+)\.([0-9]+)\].* pid = $((5000000 + $1)) }$/\1\2/p"
}

@test "a killed daemon's tracefs instance goes on, and the next daemon writes each event once" {
	results takeover
	jq -e '.gaps == [] and .notes == [] and ([.channels[].lost[]] | add == 0)' whole.json
	trace_text trace 2>/dev/null | sed -nE 's/.*_getpgid: .* pid = ([0-9]+) }$/\1/p' | sort -n >marks
	diff <(seq 5000001 $((5000000 + $(cat last)))) <(grep '^5' marks)
	run -1 grep '^7' marks
	[ ! -s left ]
}

@test "what does not fit in a killed daemon's tracefs instance is counted" {
	local lost kept

	results takeover
	lost=$(jq '[.channels[].lost[]] | add' status.json)
	kept=$(trace_text trace 2>/dev/null | grep -c '_getpgid: .* pid = 60[0-9]* }$')
	echo "$kept kept, $lost lost"
	jq -e '.gaps == []' status.json
	((lost > 0 && kept + lost == 30000))
}

@test "any daemon removes a killed one's instances and probes, and none of a living one" {
	results swept
	[ "$(wc -l <living) $(wc -l <killed)" = '3 9' ]
	diff living left
}

@test "if a killed daemon's instance was removed, the gap begins after the last event that it read" {
	results swept
	kernel_text trace/kernel
	marks_are '1 2 5 6'
	jq -e --argjson before "$(time_of 2)" --argjson after "$(time_of 5)" \
		'.gaps | length == 1 and (.[0] | .cause == "daemon_killed" and .begin_ns > $before and .end_ns < $after)' status.json
}

@test "the events that the kernel drops as a traced module is removed are a gap" {
	results emptied
	jq -e '.gaps == []' before.json
	kernel_text trace/kernel
	marks_are '3 4'
	jq -e '.gaps | any(.cause == "kernel_emptied")' status.json
}

@test "with the module too, killing weft record and its daemon leaves no uprobe planted" {
	results unplanted
	[[ $(cat before) == *' 0' && $(cat during) == cc\ cc\ 1 ]]
	diff before after
	[ ! -s left ]
}

@test "a CPU that comes back online gets the uprobes again, after a gap" {
	results hotplug
	kernel_text trace/kernel
	[ "$(grep -c ' plain: ' text)" -eq 3 ]
	jq -e '.gaps | length > 0 and all(.cause == "cpu_unprobed")' status.json
}
