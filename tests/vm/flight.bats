#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Snapshots, rotation, triggers and a killed daemon, with the module. flight.sh records.

load ../system/lib/flight

setup_file()
{
	"$BATS_TEST_DIRNAME/run" --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
		--add "$PROGRAMS/puppet" --add "$PROGRAMS/order" x86-6.12 "$BATS_TEST_DIRNAME/flight.sh" \
		"$BATS_FILE_TMPDIR/guest"
}

setup()
{
	cd "$BATS_FILE_TMPDIR/guest" || return
}

teardown()
{
	:
}

# calls_are_between COUNT FOLDER: so many of the program's calls, each between its two events.
calls_are_between()
{
	trace_text "$2" 2>warnings | awk '
		/ syscall_entry_getppid: .*"order"/ { calls++; total++ }
		/ order:turn: / { whole += calls == 1 && $(NF - 1) == n + 1; calls = 0; n = $(NF - 1) }
		END { print whole + 0, total + 0 }' >between
	cat between warnings
	[ "$(<between)" = "$1 $1" ] && [ ! -s warnings ]
}

@test "setting the date keeps the chunks in order, and each tells how far it moved" {
	local chunks=(dated/archives/*-0 dated/archives/*-1 dated/archives/*-2) shift date
	local dates=(1800000000 1700000000 1700000000)

	calls_are_between 30 dated
	for i in 0 1 2; do
		calls_are_between 10 "${chunks[i]}"
		babeltrace2 --clock-seconds "${chunks[i]}" | grep order: | sed 's/\..*//; s/\[//' >seconds
		(($(tail -1 seconds) < 1000))
		shift=$(sed -n 's/.*weft_date_shift_ns = \(.*\);/\1/p' "${chunks[i]}"/kernel/metadata)
		date=$(babeltrace2 --clock-seconds --clock-offset-ns="$shift" "${chunks[i]}" |
			sed -n '$s/\[\([0-9]*\).*/\1/p')
		((date > dates[i] - 200 && date < dates[i] + 200))
	done
	trace_text dated >all
	for chunk in "${chunks[@]}"; do trace_text "$chunk"; done | grep order: | diff - <(grep order: all)
}

@test "kernel and user events outlive a killed daemon, in one trace and in order" {
	calls_are_between 100 resumed/archives/*-0
	calls_are_between 300 resumed/archives/*-1
	[ "$(jq -c .notes resumed.json)" = "[]" ]
	holds 1 'process_state: .*name = "init"' resumed/archives/*-1
}

@test "a snapshot has both domains, from before and after the kill, and the kernel's state" {
	calls_are_between 400 snapshots/both-*
	holds 1 'process_state: .*name = "init"' snapshots/both-*
}

@test "the module's arenas are recovered with no daemon" {
	holds 303 order:turn recovered/flight
}

@test "a slow system call, a kernel event and a call's exit each set off their trigger" {
	[ "$(jq -c 'map([.fired, .actions[0].runs, .failure])' triggers.json)" = \
		'[[1,1,null],[1,1,null],[7,1,null]]' ]
	calls_are_between 400 snapshots/ran-*
	calls_are_between 400 snapshots/slept-*
}

@test "--flight with --kernel has the command's last events and its exit" {
	holds 1 'order:turn.* = 5000 }$' last
	holds 1 'sched_process_exit: .*comm = "order"' last
	holds 0 'order:turn.* = 5 }$' last
}
