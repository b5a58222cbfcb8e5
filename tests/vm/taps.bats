#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Kernel events that fire at awkward moments are recorded, counted, or covered by a gap. taps.sh
# records, and the test module late/awkward.c counts what it has fired.

load guest
load ../system/lib/kernel

# results PART: enters the folder of one part, and reads its trace.
results()
{
	local modules=$BATS_FILE_TMPDIR/modules

	[ -d "$modules" ] || test_modules_build x86-6.1 "$modules"
	guest_once taps x86-6.1 taps.sh --no-insmod --timeout 600 \
		--add "$modules/late.ko" --add "$modules/awkward.ko" \
		--add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
		--add "$PROGRAMS/workload" --add "$WEFT_BUILD/tests/vm/neighbour"
	enter_part "$1"
	[ -e status.json ] || skip "this kernel has no event probes"
	jq -c '.gaps, .notes, .channels[].lost' status.json
	babeltrace2 --clock-seconds --no-delta trace >text 2>warnings
}

has()
{
	echo "$2: $(grep -c " $2: " text), where $1 are expected"
	[ "$(grep -c " $2: " text)" -eq "$1" ]
}

# lost COUNT: the status and the trace agree on it, and there is no gap.
lost()
{
	jq -e --argjson n "$1" '.gaps == [] and ([.channels[].lost[]] | add) == $n and
		([.channels[].lost.skipped // 0] | add) == $n' status.json
	[ "$(grep -Eo 'discarded [0-9]+' warnings | awk '{ n += $2 } END { print n + 0 }')" -eq "$1" ]
}

# times_of EVENT: prints each one's time in nanoseconds.
times_of()
{
	sed -n "s/^\[\([0-9]*\)\.\([0-9]*\)\].* $1: .*/\1\2/p" text
}

# only_gap CAUSE SUBJECT: sets $begin and $end.
only_gap()
{
	jq -e --arg cause "$1" --arg subject "$2 in channel \"channel0\"" \
		'[.gaps[] | [.cause, .subject]] == [[$cause, $subject]]' status.json
	begin=$(grep -Po '"begin_ns": *\K\d+' status.json)
	end=$(grep -Po '"end_ns": *\K\d+' status.json)
}

# The gap begins before insmod has ended, and ends before the marks that were recorded.
init_is_in_a_gap()
{
	local insmod after

	only_gap module_loaded 'rule "awkward:*"'
	has 2 awkward_mark
	insmod=$(grep -n ' task_rename: .*newcomm = "insmod"' text | cut -d : -f 1)
	after=$(tail -n "+$insmod" text | sed -n '/ task_newtask: /{s/^\[\([0-9]*\)\.\([0-9]*\).*/\1\2/p;q}')
	[ "$begin" -lt "$after" ]
	[ "$end" -lt "$(times_of awkward_mark | head -n 1)" ]
	[ "$begin" -gt "$(times_of task_newtask | head -n 1)" ]
}

@test "a kernel module waits for the rules, so the events of its init function are recorded" {
	results module/loading
	has "$(<marks)" awkward_mark
	[ "$(<marks)" -eq 7 ]
	lost 0
}

@test "without weft.ko, the rules that name a new module have a gap, and no other rule has" {
	results tracefs/loading
	init_is_in_a_gap
	results tracefs/loading_unwanted
	lost 0
}

@test "a module that is loaded while the daemon is dead leaves a gap" {
	for source in tracefs module; do
		results $source/loading_unattended
		init_is_in_a_gap
	done
}

@test "a module that fails to load is recorded, and so are those that get its events' ids" {
	results module/loading_fails
	grep -q 'error' refusal
	# Busybox tries a second system call when the first fails.
	has $((3 + 3 + 5)) awkward_mark
	has 1 'late_kinds'
	grep -q 'late_kinds: .* negative = -3, ' text
	lost 0
}

@test "a tracepoint that fires within another is counted" {
	results module/nested
	has 40 awkward_outer
	has 7 awkward_mark
	lost $(($(<marks) - 7))
	grep -q '40 lost: the kernel skipped them' summary
}

@test "returns that a kretprobe misses are counted, also while the daemon is dead" {
	for source in tracefs module; do
		results $source/returns
		has 11 own_return
		has 4 few_return
		lost 7
	done
}

@test "a tracepoint and a kprobe are recorded while their CPU comes and goes" {
	results module/new_cpu
	[ "$(<marks)" -eq 3 ]
	has 3 awkward_mark
	has 3 probed
	lost 0
}

@test "removing a probe costs no event that comes through the module's instance" {
	results module/removal
	[ "$(<marks)" -gt 0 ]
	has "$(<marks)" only_instance
	lost 0
}

@test "the probes of a stopped session or a disabled rule take no trap" {
	results module/unplanting
	has 6 in_kernel
	has 9 in_program
	lost 0
	[[ $(<../../version) != 5.10.* ]] || return 0
	diff traps <(printf '%s\n' '3 3' '3 3' '6 6' '6 9')
}

@test "a gap covers the hits that a passing BPF program hides, and no others" {
	local times

	results module/hiding
	only_gap event_hidden 'type "other_user"'
	has 6 other_user
	has 9 own
	mapfile -t times < <(times_of own)
	[ "${times[1]}" -lt "$begin" ]
	[ "$begin" -lt "${times[2]}" ]
	[ "${times[4]}" -lt "$end" ]
	[ "$end" -lt "${times[5]}" ]
}

@test "a count that may include events which a filter rejects is called an upper bound" {
	results module/filtered
	jq -e '.channels[0] | .lost.full > 0 and .lost_is_upper_bound' status.json
	grep -q 'upper bound' summary
	results module/nested
	jq -e '.channels[0].lost_is_upper_bound == false' status.json
}
