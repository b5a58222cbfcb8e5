#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A trace has the facts that say who woke a thread, with the module and without.

load guest

# results PART: enters the folder of a part, and leaves its kernel events in "text".
results()
{
	# With threadirqs, ksoftirqd runs the softirqs that interrupts raise.
	guest_once causes x86-6.12 causes.sh --no-insmod --append threadirqs \
		--add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd"
	enter_part "$1"
	trace_text trace/kernel >text
}

# levels_are_right ROUTE: the context agrees with the entries and exits around each event.
levels_are_right()
{
	results "$1/levels"
	grep -q ' recorded, 0 lost' log
	# The events are not all switched on at one moment, nor off.
	sed -n '/ syscall_entry_sendto: /,$p' text | tac | sed -n '/ syscall_exit_sendto: /,$p' | tac |
		awk -f "$VM/levels.awk" >seen
	cat seen
	run -1 grep wrong seen
	grep -qx 'timer' seen
	grep -qx 'IPI' seen
	grep -qx 'softirq in ksoftirqd' seen
	grep -qx 'softirq in a call' seen
	grep -qx 'wake-up at level 0' seen
	grep -qx 'wake-up at level 2' seen
}

@test "weft record gives any kernel event its interrupt level" {
	levels_are_right module
}

# The trace lacks the interrupts that land on untracked tasks, so only this context tells of them.
@test "without the module, the context tells a timer's wake-up from a task's" {
	results tracefs/levels
	grep -E ' sched_waking: .* tid = 0, .*\{ comm = "usleep"' text >by-timers
	run -1 grep -v 'interrupt = 2' by-timers
	grep -E ' sched_waking: .*procname = "(ping|usleep)", interrupt = 0 .*\{ comm = "sh"' text
}
