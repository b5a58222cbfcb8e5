#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What Perfetto makes of switches and wake-ups, above all where the written trace lacks some.

load ../lib/common
load ../lib/perfetto
load ../lib/report

RUNS='SELECT cpu, at, took, who, end_state FROM runs ORDER BY cpu, ts'
STATES='SELECT tid, at, took, state, waker FROM states ORDER BY tid, ts'
FLOWS='SELECT at, source, tail, head_at, target, head FROM flows'

# by TID INTERRUPT LINE...: gives a line of the script the contexts of "weft record --kernel".
by()
{
	local words

	read -ra words <<<"${*:3}"
	echo "${words[*]:0:3} @pid=$1 @tid=$1 @interrupt=$2 ${words[*]:3}"
}

# moves TIME CPU FROM STATE TO: a switch with those contexts.
moves()
{
	by "${3#*/}" 0 "$(switch "$@")"
}

# dump TIME TID...
dump()
{
	local tid

	by 0 0 "$1" 0 lttng_statedump_start
	for tid in "${@:2}"; do
		by "$tid" 0 "$1" 0 lttng_statedump_process_state tid="$tid" pid="$tid" name=dumped
	done
	by 0 0 "$1" 0 lttng_statedump_end
}

# Thread 10 gives way to thread 30 and to the idle task, and gets the CPU back from the same.
turns_write()
{
	write <<-END
		$(dump 1 "$@")
		$(moves 2 0 swapper/0 0 app/10)
		$(by 10 0 "$(wake 3 0 other/30 0)")
		$(moves 4 0 app/10 0 other/30)
		$(moves 6 0 other/30 1 app/10)
		$(moves 8 0 app/10 1 swapper/0)
		$(by 30 0 "$(wake 9 1 app/10 0)")
		$(moves 12 0 swapper/0 0 app/10)
	END
	exported
}

@test "a trace of the whole machine has every thread's runs, and a flow for each wake-up" {
	need_perfetto
	turns_write 2 10 30
	rows_are "$RUNS" "$FLOWS" <<-END
		0 2 2 10 R
		0 4 2 30 S
		0 6 2 10 S
		0 8 4 0 R
		0 12 -1 10 NULL
		1 9 -1 30 NULL
		3 10 wakes 4 30 woken
		9 30 wakes 12 10 woken
	END
}

@test "a trace of tracked threads does not say what ran between them" {
	need_perfetto
	turns_write 10
	rows_are "$RUNS" "$STATES" "$FLOWS" \
		"SELECT micros(ts), name, extract_arg(arg_set_id, 'next_tid') FROM ftrace_event WHERE name GLOB 'recorded_*'" <<-END
			0 2 2 10 R
			0 4 2 (unknown) ST
			0 6 2 10 S
			0 8 4 (unknown) ST
			0 12 -1 10 NULL
			10 2 2 Running -
			10 4 2 R -
			10 6 2 Running -
			10 8 1 S -
			10 9 3 R 30
			10 12 -1 Running -
			9 30 wakes 12 10 woken
			2 recorded_sched_switch 10
			3 recorded_sched_waking NULL
			4 recorded_sched_switch 30
			6 recorded_sched_switch 10
			8 recorded_sched_switch 0
			12 recorded_sched_switch 10
		END
}

@test "a window of such a trace does not say it either" {
	need_perfetto
	turns_write 10
	exported --begin 4us
	rows_are "$RUNS" <<-END
		0 6 2 10 S
		0 8 4 (unknown) ST
		0 12 -1 10 NULL
	END
}

@test "where a switch is missing, a thread runs from its first event to its last" {
	need_perfetto
	write <<-END
		$(moves 1 0 swapper/0 0 a/10)
		$(by 0 0 2 0 tlb_flush)
		$(by 10 0 3 0 some_event)
		$(by 20 0 5 0 some_event)
		$(by 20 0 6 0 some_event)
		$(moves 8 1 swapper/0 0 b/20)
		$(moves 9 1 b/20 1 a/10)
		$(moves 11 1 c/30 1 swapper/0)
	END
	exported
	rows_are "$RUNS" <<-END
		0 1 2 10 ST
		0 3 2 (unknown) ST
		0 5 1 20 ST
		0 6 -1 (unknown) NULL
		1 8 1 20 S
		1 9 2 (unknown) ST
		1 11 0 30 S
		1 11 -1 (unknown) NULL
	END
}

@test "no run, state, interrupt or flow lasts through lost kernel events" {
	need_perfetto
	write <<-END
		$(moves 1 0 b/20 1 a/10)
		$(moves 2 1 c/30 1 swapper/0)
		$(by 10 0 "$(wake 3 0 c/30 1)")
		$(by 10 2 4 0 irq_handler_entry irq=9 name=disk)
		$(by 10 2 5 0 some_event)
		$(moves 6 1 swapper/0 0 d/40)
		10 0 lost 5
		$(by 10 0 11 0 some_event)
		$(moves 12 0 a/10 1 b/20)
		$(moves 13 0 b/20 1 c/30)
	END
	exported
	rows_are "SELECT * FROM ($RUNS) WHERE took != 0" "SELECT * FROM ($STATES) WHERE took != 0" "$FLOWS" \
		"SELECT at, took, name FROM bars WHERE category IN ('irq', 'loss') ORDER BY name" <<-END
		0 1 4 10 ST
		0 5 6 (unknown) ST
		0 11 1 10 S
		0 12 1 20 S
		0 13 -1 30 NULL
		1 2 3 0 ST
		1 5 -1 (unknown) NULL
		10 1 4 Running -
		10 5 6 ST -
		10 11 1 Running -
		10 12 -1 S -
		20 1 4 S -
		20 5 7 ST -
		20 12 1 Running -
		20 13 -1 S -
		30 2 1 S -
		30 3 2 R 10
		30 5 8 ST -
		30 13 -1 Running -
		4 1 IRQ (disk)
		5 0 lost 5 events of kernel/c_0
	END
}

@test "a wake-up from an interrupt is not credited to the thread that it landed on" {
	need_perfetto
	write <<-END
		$(moves 1 0 b/20 1 a/10)
		$(by 10 0 2 0 block_rq_issue sector=7)
		$(by 10 1 3 0 block_rq_complete sector=7)
		$(by 10 1 "$(wake 4 0 b/20 0)")
		$(moves 5 0 a/10 0 b/20)
	END
	exported --span block_rq_issue,block_rq_complete,sector
	rows_are "SELECT at, tid, waker FROM states WHERE waker != '-'" "$FLOWS" <<-END
		4 20 (interrupt)
		2 10 block_rq_issue 3 kernel block_rq_complete
	END
}

@test "without the context, a waker is named only if the trace has the interrupts" {
	local wakers="SELECT at, tid, waker FROM states WHERE waker != '-' ORDER BY ts"

	need_perfetto
	cat >script <<-END
		$(switch 1 0 b/20 1 c/30)
		$(switch 2 0 c/30 1 a/10)
		3 0 timer_hrtimer_expire_entry
		$(wake 4 0 b/20 0)
		5 0 timer_hrtimer_expire_exit
		$(wake 6 0 c/30 0)
		$(switch 7 0 a/10 1 b/20)
		$(switch 8 0 b/20 1 c/30)
		9 0 irq_handler_entry irq=9 name=disk
		10 0 irq_softirq_entry vec=1
	END
	write <script
	exported
	rows_are "$wakers" "$FLOWS" <<-END
		4 20 (interrupt)
		6 30 10
		6 10 wakes 8 30 woken
	END
	grep -v irq_ script | write
	exported
	rows_are "$wakers" "$FLOWS" <<-END
		4 20 (interrupt)
		6 30 (unknown)
	END
}

@test "a wake-up counts if it comes just before the thread sleeps, and not if the thread runs on" {
	need_perfetto
	write <<-END
		$(moves 1 0 swapper/0 0 a/10)
		$(moves 1 1 swapper/0 0 b/20)
		$(by 20 0 "$(wake 2 1 a/10 0)")
		$(moves 3 0 a/10 1 swapper/0)
		$(by 0 2 "$(wake 4 0 a/10 0 sched_wakeup)")
		$(moves 6 0 swapper/0 0 a/10)
		$(by 20 0 "$(wake 7 1 a/10 0)")
		$(by 20 0 "$(wake 8 1 a/10 0 sched_wakeup)")
		$(moves 9 0 a/10 1 swapper/0)
		$(moves 11 0 swapper/0 0 a/10)
	END
	exported
	rows_are "SELECT at, took, state, waker FROM states WHERE tid = 10" "$FLOWS" <<-END
		1 2 Running -
		3 1 S -
		4 2 R 20
		6 3 Running -
		9 2 S -
		11 -1 Running -
		2 20 wakes 6 10 woken
	END
}

@test "a thread whose process is learnt after its wake-up is put in that process" {
	need_perfetto
	write <<-END
		$(by 10 0 "$(wake 1 0 worker/21 0)")
		$(moves 2 0 a/10 1 worker/21)
		3 0 some_event @pid=20 @tid=21 @interrupt=0
	END
	exported
	rows_are 'SELECT tid, pid, name FROM threads WHERE tid = 21' "$FLOWS" <<-END
		21 20 worker
		1 10 wakes 2 21 woken
	END
}

@test "no run lasts through a restart of the session, or past the kernel's events" {
	need_perfetto
	write <<-END
		$(dump 1 2 10)
		$(moves 2 0 swapper/0 0 a/10)
		$(by 10 0 3 0 some_event)
		$(dump 10 2 10)
		$(by 10 0 11 0 some_event)
		$(by 10 0 12 0 some_event)
		20 0 a:note @vpid=10 @vtid=10
	END
	exported
	rows_are "$RUNS" <<-END
		0 2 1 10 ST
		0 3 8 (unknown) ST
		0 11 1 10 ST
		0 12 -1 (unknown) NULL
	END
}

@test "no run lasts from one snapshot to the next" {
	need_perfetto
	mkdir trace
	printf '%s\n' "$(switch 1 0 swapper/0 0 a/10)" "$(switch 2 0 a/10 1 b/20)" | write trace/first
	printf '%s\n' "$(switch 50 0 b/20 1 a/10)" | write trace/second
	sed -i 's/^env {/& weft_window_end_ns = 99000;/' trace/*/kernel/metadata
	exported
	rows_are "SELECT * FROM ($RUNS) WHERE took != 0" <<-END
		0 1 1 10 S
		0 2 48 (unknown) ST
		0 50 -1 10 NULL
	END
}
