#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# "weft record" through the module. Guests record, and babeltrace2 reads their traces here.

load guest

# results NAME FLAVOUR [OPTION]...: enters the folder of the recording NAME.
results()
{
	guest_once "$2$3" "$2" record.sh --memory $((2048 + MANY / 2500))M \
		--timeout $((600 + MANY / 5000)) "${@:3}" \
		--add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
		--add "$PROGRAMS/stress" --add "$PROGRAMS/order" --add "$PROGRAMS/victims" \
		--add "i386:$PROGRAMS/order" --add "i386:$PROGRAMS/stress" --add "$PROGRAMS/tour"
	enter "$1"
	grep -Eq "^weft: backend: ${BACKEND:-module}.*, clock: $([ -n "$3" ] && echo monotonic || echo tsc)\$" summary
}

# stress_arrives NR_EVENTS NAME FLAVOUR [OPTION]...
stress_arrives()
{
	results "${@:2}"
	all_arrived
	[ "$(tallied found)" -gt "$1" ]
	[ "$(tallied migrations)" -gt 0 ]
	rm -r trace
}

calls_keep_order()
{
	results getppid "$@"
	calls_lie_between 20000
}

# turns_keep_order NR_TURNS NAME FLAVOUR [OPTION]...
turns_keep_order()
{
	results "${@:2}"
	run -0 turns trace
	[[ $output == "$1 turns up to $(($1 - 1)) on "*", 0 inversions" ]]
}

scheduler_is_recorded()
{
	results kernel "$@"
	trace_text trace/kernel >text
	grep -q ' sched_switch: .*prev_comm = "tour"' text
	grep -q ' syscall_entry_write: ' text
	rm -r trace/kernel
	events_are <"$TOP/tests/system/programs/tour.txt"
}

@test "6.1: 8 threads emit many events through the module" {
	stress_arrives "$MANY" stress x86-6.1
	took_rseq
}

@test "6.1: a normal user records through the module" {
	stress_arrives "$MANY" user x86-6.1
	took_rseq
}

@test "6.1: the module's spare rings carry every event" {
	stress_arrives "$MANY" spare x86-6.1
	took_spares
}

@test "6.1: --backend=shm leaves the module alone" {
	BACKEND=shm stress_arrives 100000 shm x86-6.1
}

@test "6.1: the module's spare rings are won back from dead writers" {
	results victims x86-6.1
	all_arrived
	took_spares
}

@test "6.1: 20,000 system calls each lie between their two user events" {
	calls_keep_order x86-6.1
}

@test "6.1: --kernel records the scheduler and system calls beside the program" {
	scheduler_is_recorded x86-6.1
}

@test "6.1: i386 and 64-bit programs share a session and a timeline" {
	results mixed x86-6.1
	[ "$(trace_text trace | awk '{ print $(NF - 1) }' | xargs)" = "0 1 2 3 4 5" ]
	stress_arrives 20000 i386 x86-6.1
}

# bats test_tags=repeat
@test "6.12: 8 threads emit many events through the module" {
	stress_arrives "$MANY" stress x86-6.12
	took_rseq
}

# bats test_tags=repeat
@test "6.12: a normal user records through the module" {
	stress_arrives "$MANY" user x86-6.12
	took_rseq
}

# bats test_tags=repeat
@test "6.12: the module's spare rings carry every event" {
	stress_arrives "$MANY" spare x86-6.12
	took_spares
}

# bats test_tags=repeat
@test "6.12: 20,000 system calls each lie between their two user events" {
	calls_keep_order x86-6.12
}

# bats test_tags=repeat
@test "6.12: --kernel records the scheduler and system calls beside the program" {
	scheduler_is_recorded x86-6.12
}

# bats test_tags=repeat
@test "6.1 on hpet: 8 threads emit many events through the module" {
	stress_arrives "$MANY" stress x86-6.1 --hpet
	took_rseq
}

# bats test_tags=repeat
@test "6.1 on hpet: 20,000 system calls each lie between their two user events" {
	calls_keep_order x86-6.1 --hpet
}

# bats test_tags=repeat
@test "6.1 on hpet: events from a time namespace keep their place" {
	turns_keep_order 4 time-namespace x86-6.1 --hpet
}

# bats test_tags=repeat
@test "6.12 on hpet: 8 threads emit many events through the module" {
	only_in_long_runs
	stress_arrives "$MANY" stress x86-6.12 --hpet
	took_rseq
}

# bats test_tags=repeat
@test "6.12 on hpet: 20,000 system calls each lie between their two user events" {
	only_in_long_runs
	calls_keep_order x86-6.12 --hpet
}

# bats test_tags=repeat
@test "6.12 on hpet: events from a time namespace keep their place" {
	only_in_long_runs
	turns_keep_order 4 time-namespace x86-6.12 --hpet
}
