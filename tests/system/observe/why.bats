#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# weft why records what the rights allow, prints the report of that trace, and says little else.
# shellcheck disable=SC2016,SC2154 # scripts are for other shells, and attach.bash sets $target

load ../lib/attach

need_root()
{
	((EUID == 0)) || skip "it takes root"
}

# is_the_report FILE: it holds just what weft report --brief prints for "trace".
is_the_report()
{
	weft report --brief trace | diff -u - "$1"
	[ -s "$1" ]
}

# has_events NAME...
has_events()
{
	local name

	trace_text trace >text
	for name; do
		grep -q " $name: " text || { echo "there is no $name" && return 1; }
	done
}

@test "as root it has stacks, scheduling and system calls, reports, and exits with the command's status" {
	need_tracefs
	run -3 sh -c 'weft why -o trace --locks -- sh -c "sleep 0.05; exit 3" >out 2>said'
	cat said
	is_the_report out
	has_events sched_switch syscall_entry_clock_nanosleep weft_stack:leaving
	grep -qx 'weft: the trace is kept, .*B. For the whole report: weft report trace' said
	[ "$(wc -l <said)" -eq 1 ]
	has_no_daemon
}

@test "with -p it reports at Ctrl-C, and the target runs on" {
	need_tracefs
	kin hang 1
	attach_as trace weft why -o trace -p "$target"
	touch go
	eventually test -e done.1
	kill -INT "$RECORDER"
	finish
	is_the_report trace.out
	grep -q kin:job trace.out
	[ "$(wc -l <summary)" -eq 2 ]
	touch last
	wait "$target"
}

@test "with --slower-than it ends at the first slow span, and the target runs on" {
	need_tracefs
	kin slow 1
	attach_as trace weft why -o trace -p "$target" --slower-than 10ms
	grep -q 'until a span is slow' trace.said
	touch go
	finish
	is_the_report trace.out
	grep -q 'kin:job.* family=1' trace.out
	touch last
	wait "$target"
}

@test "if no span is slow, it says how many there were" {
	need_root
	touch go last
	weft why -o trace --slower-than 1h -- "$KIN" slow 1 >out 2>said
	grep -q 'spans: *1 timed, 0 slower than' said
}

@test "a command that outlasts its slow span gets SIGTERM, and has ended before the report" {
	need_root
	touch go
	weft why -o trace --slower-than 10ms -- sh -c 'trap "echo ended; exit" TERM; "$0" slow 1 & wait' "$KIN" >out 2>said
	cat said out
	grep -q 'the recording is over, so sh gets SIGTERM' said
	# The file is the command's, so the report has gone to standard error.
	[ "$(<out)" = ended ]
	grep -q 'kin:job.* family=1' said
}

@test "a span that never ends ends the wait too, and is explained" {
	need_tracefs
	weft why -o trace --call libc:nanosleep --slower-than 1ms -- sleep 1000 >out 2>said
	cat said out
	grep -q 'a span nanosleep has been open for' said
	grep -E '^ +blocked in clock_nanosleep ' out
}

@test "it says if the probes never fire, and if they fire so often that they slow the program" {
	need_tracefs
	weft why -o trace --call libc:mkfifo -- true 2>said
	grep -q 'no probe fired' said
	weft record -o often --call libc:getppid -- python3 -c 'import os
for _ in range(300000): os.getppid()' 2>said
	grep -q 'the probes fire over 25000 times a second' said
	run ! grep 'no probe fired' said
}

@test "where the kernel's events are refused, it goes on without them and says why" {
	need_root
	weftd --daemonize --no-kernel
	kin slow 1
	run -125 weft why -o trace -p "$target" --kernel
	[[ $output == *--no-kernel* ]]
	attach_as trace weft why -o trace -p "$target" --slower-than 10ms
	touch go
	finish
	grep -q "the kernel's events would show .*--no-kernel" summary
	has_events kin:job_end weft_thread:off
	is_the_report trace.out
}

@test "a plain user gets a report, and is told what root would add" {
	(($(</proc/sys/kernel/perf_event_paranoid) == 2)) || skip "perf_event_paranoid is not 2"
	need_other_kin
	kin slow 1 "${AS[@]}"
	attach_as trace "${AS[@]}" weft why -o trace -p "$target"
	run_families
	finish
	grep -q '^weft: as root, the report would also show the code of short waits' summary
	has_events kin:job_end weft_thread:off
	is_the_report trace.out
}

@test "a user who may not use perf is told the setting" {
	need_root
	need strace
	need_no_sanitizer "its check for leaks cannot run under strace"
	need_other_kin
	kin hang 1 "${AS[@]}"
	# A test may not change the setting, so this imitates a kernel that has 3.
	unshare --mount true || skip "root may not mount here"
	echo 3 >setting
	run -125 unshare --mount sh -ec 'mount --bind setting /proc/sys/kernel/perf_event_paranoid; exec "$@"' sh \
		"${AS[@]}" strace -o /dev/null -e trace=perf_event_open -e inject=perf_event_open:error=EACCES \
		weft why -p "$target"
	echo "$output"
	[[ $output == *perf_event_paranoid* ]]
	has_no_daemon
}

@test "it does not wait for a slow span where there can be no span" {
	need_root
	start sh -c ': >ready; exec sleep 1000'
	eventually test -e ready
	refused 125 'has no spans to time' why -p "$target" --slower-than 1ms
	refused 2 'as in "weft why -- ./program", or -p PID' why
	refused 127 'was not found' why -- ./none
}
