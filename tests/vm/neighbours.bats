#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Weft beside other users of BPF, ftrace and perf. neighbours.sh records.

load guest
load ../system/lib/kernel

# results FLAVOUR PART: enters the folder of one part.
results()
{
	guest_once "$1" "$1" neighbours.sh --no-insmod \
		--timeout 600 --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
		--add "$PROGRAMS/workload" --add "$WEFT_BUILD/tests/vm/neighbour"
	enter_part "$2"
}

# all_fired SESSION COUNT: the session has each event that often, and has lost nothing.
all_fired()
{
	local name

	kernel_text "$1"
	for name in own_kernel_entry own_kernel_return other_kernel other_return own_user other_user; do
		echo "$1 has $name $(grep -c " $name: .*\"workload\"" text) times"
		[ "$(grep -c " $name: .*\"workload\"" text)" -eq "$2" ]
	done
	[ "$(grep -c ' signal_generate: .* sig = 10,' text)" -eq "$2" ]
	jq -e '[.. | objects | select(.lost) | .lost[]] | add == 0' "$1.json"
}

# The programs must have run once for each firing, and have hidden it from perf.
bpf_hid()
{
	local file runs seen

	for file in "$1"-*.count; do
		read -r runs seen < <(tail -n 1 "$file")
		echo "$file: $runs runs, $seen seen"
		[ "$seen" -eq 0 ]
		[[ $file == *-signal.count ]] || [ "$runs" -eq "$2" ]
		[ "$runs" -ge "$2" ]
	done
}

# bpf_hides_nothing FLAVOUR SOURCE
bpf_hides_nothing()
{
	results "$1" "$2-bpf"
	bpf_hid before 100
	all_fired before 100
	bpf_hid during 40
	all_fired during 100
	[ "$(tail -qn 1 flickering-*.count | sort -n | tail -n 1)" -gt 1 ]
	all_fired flickering 500
	[ "$2" = tracefs ] || [ "$(grep -c 'Device or resource busy' refusals)" -eq 4 ]
	# The one event that the kernel gives by no route is named, with the cause.
	jq -e '.notes == [] and (.gaps | length == 1) and (.gaps[0] | (.subject | test("held_user")) and
		(.detail | test("another tool"; "i") and test("--userspace-probe")))' before.json
	jq -se 'map(.notes[], .gaps[]) == []' during.json flickering.json
}

ftrace_doubles_nothing()
{
	results "$1" module-ftrace
	all_fired first 300
	all_fired second 300
	[ "$(grep -Ec 'workload-.* (kernel|return): ' ftrace)" -eq 1200 ]
	[ ! -s ../instances ]
}

instance_is_not_trusted()
{
	results "$1" module-reset
	all_fired spared 100
	jq -e '.notes + .gaps == []' spared.json
	jq -e '.gaps | length == 1 and (.[0] | .cause == "event_hidden" and
		(.subject | test("other_kernel")) and (.detail | test("instances/weft.ko")))' told.json
}

each_kind_is_recorded()
{
	local source kind

	for source in tracefs module; do
		results "$1" $source-kinds
		[ -s kinds ] || skip "this kernel has no fprobes, event probes or synthetic events"
		kernel_text trace/kernel
		while read -r kind; do
			echo "through $source: $kind"
			[ "$(grep -c " ${kind/:/_}: " text)" -eq 100 ]
		done <kinds
	done
}

perf_counts_as_ever()
{
	local wakes

	results "$1" module-perf
	kernel_text trace
	[ "$(tail -n 1 forks.count)" -eq 20 ]
	wakes=$(grep -c " sched_waking: .* tid = $(cat pid)," text)
	echo "$wakes wake-ups, of which perf counted $(tail -n 1 wakes.count)"
	[ "$wakes" -ge 20 ]
	# Some kernels give a sleeping task's counters nothing, whoever else is there.
	tail -n 1 wakes.count | grep -Ex "0|$wakes"
}

@test "6.1: through the module, BPF programs hide no tracepoint, kprobe or uprobe" {
	bpf_hides_nothing x86-6.1 module
}

@test "6.1: through tracefs, BPF programs hide no tracepoint, kprobe or uprobe" {
	bpf_hides_nothing x86-6.1 tracefs
}

@test "6.1: a probe that ftrace and two sessions share comes once to each" {
	ftrace_doubles_nothing x86-6.1
}

@test "6.1: a change to the module's instance of ftrace loses nothing, or is named" {
	instance_is_not_trusted x86-6.1
}

@test "6.1: event probes and synthetic events are recorded" {
	each_kind_is_recorded x86-6.1
}

@test "6.1: perf counts a tapped event once, for the task that fires it and the one that it wakes" {
	perf_counts_as_ever x86-6.1
}

# bats test_tags=repeat
@test "newest: through the module, BPF programs hide no tracepoint, kprobe or uprobe" {
	bpf_hides_nothing x86-newest module
}

# bats test_tags=repeat
@test "newest: through tracefs, BPF programs hide no tracepoint, kprobe or uprobe" {
	bpf_hides_nothing x86-newest tracefs
}

# bats test_tags=repeat
@test "newest: a probe that ftrace and two sessions share comes once to each" {
	ftrace_doubles_nothing x86-newest
}

# bats test_tags=repeat
@test "newest: a change to the module's instance of ftrace loses nothing, or is named" {
	instance_is_not_trusted x86-newest
}

# bats test_tags=repeat
@test "newest: fprobes, event probes and synthetic events are recorded" {
	each_kind_is_recorded x86-newest
	[ "$(wc -l <kinds)" -eq 3 ]
}

# bats test_tags=repeat
@test "newest: perf counts a tapped event once, for the task that fires it and the one that it wakes" {
	perf_counts_as_ever x86-newest
}
