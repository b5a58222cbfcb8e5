#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's and awk's.
#
# Which events a report pairs, and whose they are, on traces whose answers are known by construction.

load ../lib/common
load ../lib/report

APP='@vpid=10 @vtid=10 @procname=app'
PEER='@vpid=10 @vtid=11 @procname=peer'
OTHER='@vpid=20 @vtid=20 @procname=other'
PTHREAD=lttng_ust_pthread:pthread
CALL=lttng_ust_cyg_profile:func
LOOSE=0 BLOCK=1 TASK=2 EARLY=3 MOVED=4 FORKED=5 RESUMED=6 SUSPENDED=7

# id TID MODE DEPTH SERIAL: the field with a span's identity.
id()
{
	printf 'weft_span=0x%x' $(($1 << 42 | $2 << 39 | $3 << 30 | $4))
}

# on_host NAME <SCRIPT: writes a trace of that host under "trace".
on_host()
{
	mkdir -p trace
	write "trace/$1"
	sed -i "s/^env {/& hostname = \"$1\";/" "trace/$1"/*/metadata
}

@test "tasks overlap and end on other threads, with no thread context" {
	write <<-END
		0 0 a:job_begin $(id 10 $TASK 0 1)
		10 0 a:job_begin $(id 10 $TASK 0 2)
		15 0 a:job_begin $(id 10 $TASK 0 3)
		20 0 a:job_end $(id 10 $TASK 0 3)
		30 1 a:job_end $(id 10 $MOVED 0 1)
		100 0 a:job_end $(id 10 $TASK 0 2)
	END
	report
	figures_are a:job 3 0 0 90 125 null
	holds '.tree == [] and .slowest[0].as_seen_by_thread and .slowest[0].fields == ""'
}

@test "recursion counts once, and the tree has each path's own time" {
	write <<-END
		0 0 a:walk_begin $APP $(id 10 $BLOCK 0 1)
		10 0 a:walk_begin $APP $(id 10 $BLOCK 1 2)
		20 0 a:visit_begin $APP $(id 10 $BLOCK 2 3)
		25 0 a:walk_begin $APP $(id 10 $BLOCK 3 4)
		45 0 a:walk_end $APP $(id 10 $BLOCK 3 4)
		50 0 a:visit_end $APP $(id 10 $BLOCK 2 3)
		60 0 a:walk_end $APP $(id 10 $BLOCK 1 2)
		100 0 a:walk_end $APP $(id 10 $BLOCK 0 1)
	END
	report
	figures_are a:walk 3 0 0 100 100 90
	figures_are a:visit 1 0 0 30 30 10
	holds '[.tree[] | [.depth, .name, .count, .total_ns, .self_ns]] ==
		[[0, "a:walk", 2, 100000, 70000], [1, "a:visit", 1, 30000, 10000], [2, "a:walk", 1, 20000, 20000]]'
}

@test "recursion counts once in each row of a field that only the end has" {
	write <<-END
		0 0 a:x_start $APP
		10 0 a:x_start $APP
		20 0 a:x_start $APP
		30 0 a:x_end $APP status=0
		50 0 a:x_end $APP status=1
		100 0 a:x_end $APP status=0
	END
	report --by status
	figures_are 'a:x[status=0]' 2 0 0 100 100 70
	figures_are 'a:x[status=1]' 1 0 0 40 40 30
}

@test "a block that a jump left has no time, however the trace shows it" {
	write <<-END
		0 0 a:next_begin $APP $(id 10 $BLOCK 0 1)
		10 0 a:next_begin $APP $(id 10 $BLOCK 0 2)
		15 0 a:next_end $APP $(id 10 $BLOCK 0 2)
		20 0 a:outer_begin $APP $(id 10 $BLOCK 0 3)
		21 0 a:inner_begin $APP $(id 10 $BLOCK 1 4)
		40 0 a:outer_end $APP $(id 10 $BLOCK 0 3)
		50 0 a:last_begin $APP $(id 10 $BLOCK 0 5)
		900 0 weft:left $APP $(id 10 $BLOCK 0 5)
	END
	report
	figures_are a:next 1 0 1 5 5 5
	figures_are a:outer 1 0 0 20 20 null
	figures_are a:inner 0 0 1 null null null
	figures_are a:last 0 0 1 null null null
}

@test "an identity pairs across a loss, and a forked child's end is not its parent's" {
	write <<-END
		0 0 a:job_begin $APP $(id 10 $BLOCK 0 1)
		10 1 a:job_end $OTHER $(id 10 $FORKED 0 1)
		20 0 lost: 2
		50 0 a:job_end $APP $(id 10 $BLOCK 0 1)
		60 0 a:job_begin $APP $(id 10 $BLOCK 0 7)
		70 0 lost: 2
		90 0 a:job_end $APP $(id 10 $BLOCK 0 8)
	END
	report
	figures_are a:job 1 0 2 50 50 null
}

@test "an open span lasts while its process is known to live, and is in the figures if it is the slowest" {
	write <<-END
		0 0 a:job_begin $APP $(id 10 $BLOCK 0 1)
		10 0 a:job_end $APP $(id 10 $BLOCK 0 1)
		20 0 a:job_begin $APP $(id 10 $BLOCK 0 2)
		515 0 a:job_begin $PEER $(id 11 $BLOCK 0 9)
		520 0 a:tick $PEER
		9000 0 a:tick $OTHER
	END
	report
	figures_are a:job 1 2 0 500 510 510
	holds 'span("a:job") | .count == 2 and .min_ns == 10000 and .at_least == ["p99", "max", "mean", "total", "self"]'
	holds '.slowest[0] | .open == "end" and .thread.tid == 10 and .duration_ns == 500000'
}

@test "a span that began before the trace, or before --begin, has a lower bound" {
	write <<-END
		0 0 a:tick $OTHER
		100 0 a:tick $APP
		400 0 a:old_end $APP $(id 10 $EARLY 0 0)
		500 0 a:job_begin $APP $(id 10 $BLOCK 0 1)
		700 0 a:tick $APP
		900 0 a:job_end $APP $(id 10 $BLOCK 0 1)
	END
	report
	figures_are a:old 0 1 0 300 300 null
	holds 'slowest("a:old").open == "begin"'
	report --begin 600us
	figures_are a:job 0 1 0 200 200 null
}

@test "ends whose beginnings a filter left out did not begin before the trace" {
	write <<-END
		0 0 a:tick $APP
		100 0 a:job_end $APP $(id 10 $BLOCK 0 1)
		200 0 a:job_end $APP $(id 10 $BLOCK 0 2)
		300 0 a:job_begin $APP $(id 10 $BLOCK 0 3)
		310 0 a:job_end $APP $(id 10 $BLOCK 0 3)
		400 0 a:job_end $APP $(id 10 $BLOCK 0 4)
	END
	report
	figures_are a:job 1 0 3 10 10 10
}

@test "a coroutine lasts from its start to its return, and has self time only while it runs" {
	local call='function=handler file=/a/app.py'

	write <<-END
		0 0 python:function_entry $APP $call line=3 $(id 10 $TASK 511 1)
		5 0 python:function_exit $APP $call line=4 $(id 10 $SUSPENDED 511 1)
		10 0 python:function_entry $APP $call line=3 $(id 10 $TASK 511 2)
		15 0 python:function_exit $APP $call line=4 $(id 10 $SUSPENDED 511 2)
		30 0 python:function_entry $APP $call line=4 $(id 10 $RESUMED 511 2)
		31 0 python:function_exit $APP $call line=5 $(id 10 $TASK 511 2)
		200 0 python:function_entry $APP $call line=4 $(id 10 $RESUMED 511 1)
		202 0 python:function_exit $APP $call line=5 $(id 10 $TASK 511 1)
		300 0 python:function_entry $APP function=handler file=/b/app.py line=3 $(id 10 $BLOCK 511 3)
		301 0 python:function_exit $APP function=handler file=/b/app.py line=3 $(id 10 $BLOCK 511 3)
	END
	report
	figures_are 'handler (/a/app.py:3)' 2 0 0 202 223 13
	figures_are 'handler (/b/app.py:3)' 1 0 0 1 1 1
}

@test "pairs with no identity get no time if they cross threads, or if a field says that they overlap" {
	write <<-END
		0 0 a:hand_start $APP
		1 0 a:hand_start $APP
		5 0 a:hand_end $PEER
		6 0 a:hand_end $PEER
		7 0 a:hand_end $APP
		10 0 a:cb_start $APP callback=0x1
		20 0 a:cb_start $APP callback=0x2
		30 0 a:cb_end $APP callback=0x1
		90 0 a:cb_end $APP callback=0x2
		100 0 a:io_start $APP size=4
		101 0 a:io_start $APP size=9
		102 0 a:io_end $APP size=4
		110 0 a:io_end $APP size=1
	END
	report
	figures_are a:hand 0 0 2 null null null
	figures_are a:cb 0 0 2 null null null
	figures_are a:io 2 0 0 10 10 10
	grep -F 'a:cb: 2 cannot be paired for sure' report.txt
	report --span a:cb_start,a:cb_end,callback
	figures_are 'a:cb_start -> a:cb_end' 2 0 0 70 90 null
}

@test "pairs that name no thread have a time only if none overlap, and events fired by hand name theirs" {
	write <<-END
		0 0 a:alone_start
		10 1 a:alone_end
		20 0 a:many_start
		21 1 a:many_start
		30 0 a:many_end
		90 1 a:many_end
		100 0 a:own_begin $(id 10 $LOOSE 0 0)
		101 0 a:own_begin $(id 11 $LOOSE 0 0)
		110 0 a:own_end $(id 10 $LOOSE 0 0)
		151 0 a:own_end $(id 11 $LOOSE 0 0)
	END
	report
	figures_are a:alone 1 0 0 10 10 null
	figures_are a:many 0 0 2 null null null
	figures_are a:own 2 0 0 50 60 60
	holds 'noted("no-thread-ids")'
}

@test "with no stack pointers, a call site tells an exit's entry, unless recursion shares it" {
	write <<-END
		0 0 ${CALL}_entry $APP addr=0x10 call_site=0xa
		200 0 ${CALL}_entry $APP addr=0x10 call_site=0xb
		210 0 ${CALL}_exit $APP addr=0x10 call_site=0xa
		300 0 ${CALL}_entry $APP addr=0x20 call_site=0xa
		310 0 ${CALL}_entry $APP addr=0x20 call_site=0xc
		400 0 ${CALL}_entry $APP addr=0x20 call_site=0xc
		410 0 ${CALL}_exit $APP addr=0x20 call_site=0xc
		420 0 ${CALL}_exit $APP addr=0x20 call_site=0xa
	END
	report
	figures_are 0x10 1 0 1 210 210 null
	figures_are 0x20 0 0 3 null null null
}

@test "hosts with the same ids keep their spans, locks, losses and CPUs apart" {
	on_host left <<-END
		$(switch 0 0 swapper/0 0 app/10)
		1 0 ${PTHREAD}_mutex_lock_acq $PEER mutex=0xa0 status=0
		10 0 a:job_begin $APP
		$(switch 20 0 app/10 0 hog/40; switch 50 0 hog/40 0 app/10)
		60 0 a:job_end $APP
		70 0 lost: 1
		$(switch 500 0 app/10 1 hog/40)
	END
	on_host right <<-END
		15 0 a:job_begin $APP
		16 0 ${PTHREAD}_mutex_lock_req $APP mutex=0xa0
		17 0 ${PTHREAD}_mutex_lock_acq $APP mutex=0xa0 status=0
		115 0 a:job_end $APP
	END
	report
	figures_are a:job 2 0 0 100 150 150
	holds '.locks == [] and [.slowest[] | [.thread.host, spent(.kind == "preempted"), spent(.kind == "unknown")]] ==
		[["right", 0, 100000], ["left", 30000, 0]]'
}

@test "time that a loss of kernel events covers is not explained, and no call spans it" {
	write <<-END
		$(switch 0 0 swapper/0 0 app/10)
		10 0 a:job_begin $APP
		20 0 syscall_entry_read fd=3
		$(switch 30 0 app/10 1 hog/40)
		100 0 lost 5
		$(switch 200 0 hog/40 0 app/10)
		210 0 syscall_exit_read ret=0
		220 0 a:job_end $APP
		$(switch 300 0 app/10 1 hog/40)
	END
	report
	holds '.syscalls == [] and (.slowest[0] | .lost and spent(.kind == "running") == 40000 and
		spent(.kind == "unknown") == 170000)'
}

@test "a waker is named only if the trace shows that it was no interrupt" {
	local level
	local -A wakers=(['@other=0']=null ['@interrupt=1']='"woken by an interrupt"' ['@interrupt=0']='"woken by hog 40"')

	for level in "${!wakers[@]}"; do
		{
			switch 0 0 swapper/0 0 app/10
			switch 20 0 app/10 1 hog/40
			wake 90 0 app/10 0
			switch 95 0 hog/40 0 app/10
			switch 200 0 app/10 1 hog/40
		} | sed "s/sched_[a-z]*/& $level/" | cat - <(echo "10 0 a:job_begin $APP"$'\n'"100 0 a:job_end $APP") | write
		report
		holds '.slowest[0].causes[0] | .kind == "blocked" and .detail == $waker' --argjson waker "${wakers[$level]}"
	done
}

@test "a cycle of waits that never end is a deadlock, and a wait behind it is none" {
	write <<-END
		0 0 ${PTHREAD}_mutex_lock_acq $APP @ip=0x1 mutex=0xa0 status=0
		1 0 ${PTHREAD}_mutex_lock_acq $PEER @ip=0x2 mutex=0xb0 status=0
		5 0 a:job_begin $APP @ip=0x9
		10 0 ${PTHREAD}_mutex_lock_req $APP @ip=0x9 mutex=0xb0
		20 0 ${PTHREAD}_mutex_lock_req $PEER @ip=0x9 mutex=0xa0
		30 0 ${PTHREAD}_mutex_lock_req @vpid=10 @vtid=12 @procname=late @ip=0x9 mutex=0xa0
		520 0 a:gave_up @vpid=10 @vtid=13 @procname=watchdog @ip=0x9
	END
	report
	holds '[.deadlocks[] | .at_ns, .duration_ns, (.cycle[] | [.thread.tid, .lock, .holder.tid, .taken_at])] ==
		[20000, 500000, [10, "0xb0", 11, "0x2"], [11, "0xa0", 10, "0x1"]]'
	holds '[.locks[] | [.name, .count, .open, .max_ns]] == [["0xa0", 2, 2, 500000], ["0xb0", 1, 1, 510000]]'
	holds '.slowest[0].causes[0] | .what == "0xb0" and .by.tid == 11 and .duration_ns == 510000'
}

@test "a wait for a condition that was cancelled, or that keeps a recursive mutex, is no deadlock" {
	write <<-END
		0 0 ${PTHREAD}_mutex_lock_acq $APP @ip=0x1 mutex=0xa0 status=0
		1 0 ${PTHREAD}_mutex_lock_acq $APP @ip=0x1 mutex=0xb0 status=0
		2 0 ${PTHREAD}_cond_wait_req $APP @ip=0x1 cond=0xc0 mutex=0xb0
		3 0 ${PTHREAD}_mutex_unlock $APP @ip=0x1 mutex=0xb0 status=0
		4 0 ${PTHREAD}_mutex_lock_acq $PEER @ip=0x2 mutex=0xb0 status=0
		5 0 ${PTHREAD}_mutex_lock_req $PEER @ip=0x2 mutex=0xa0
		6 0 ${PTHREAD}_mutex_lock_acq $OTHER @ip=0x3 mutex=0xd0 status=0
		7 0 ${PTHREAD}_mutex_lock_acq $OTHER @ip=0x3 mutex=0xd0 status=0
		8 0 ${PTHREAD}_cond_wait_req $OTHER @ip=0x3 cond=0xc0 mutex=0xd0
		5000 0 a:gave_up @vpid=10 @vtid=13 @procname=watchdog @ip=0x9
		5001 0 a:gave_up @vpid=20 @vtid=23 @procname=watchdog @ip=0x9
	END
	report
	holds '.deadlocks == [] and [.locks[] | [.name, .open]] == [["0xa0", 1]]'
}

@test "an exec releases blocks and spans, and a new process with an old id frees nothing" {
	write <<-END
		0 0 weft_process:start $APP @ip=0x9 pid_ns=1 started=5 forked_from=0
		1 0 lttng_ust_libc:malloc $APP @ip=0x1 size=100 ptr=0x10
		2 0 a:job_begin $APP @ip=0x9
		10 0 weft_process:start $APP @ip=0x9 pid_ns=1 started=5 forked_from=0
		11 0 lttng_ust_libc:malloc $APP @ip=0x2 size=200 ptr=0x20
		12 0 a:job_begin $APP @ip=0x9
		19 0 a:tick $APP @ip=0x9
		500 0 weft_process:start $APP @ip=0x9 pid_ns=1 started=6 forked_from=0
		501 0 lttng_ust_libc:free $APP @ip=0x9 ptr=0x20
		510 0 a:job_begin $APP @ip=0x9
		512 0 a:job_end $APP @ip=0x9
	END
	report
	holds '[.unfreed[] | [.site, .bytes]] == [["0x2", 200]]'
	figures_are a:job 1 1 1 7 9 9
}

@test "a block whose free may be lost is counted apart" {
	write <<-END
		0 0 lttng_ust_libc:malloc $APP @ip=0x1 size=100 ptr=0x10
		10 0 lost: 1
		20 0 lttng_ust_libc:malloc $APP @ip=0x1 size=7 ptr=0x20
	END
	report
	holds '.unfreed == [{site: "0x1", count: 1, bytes: 7, unsure_count: 1, unsure_bytes: 100}] and noted("unsure-blocks")'
}

@test "each process has its own period, and --pid keeps one process" {
	awk -v app="$APP" -v other="$OTHER" 'BEGIN { for (at = 0; at < 20000; at += 1000) {
		print at, 0, "a:tick_begin", app "\n" at + 10, 0, "a:tick_end", app
		print at + 500, 1, "a:tick_begin", other "\n" at + 530, 1, "a:tick_end", other
	} }' | write
	report
	holds '[.periodic[].period_ns] == [1000000]'
	report --pid 20
	figures_are a:tick 20 0 0 30 600 600
	holds '[.events[].count] == [20, 20]'
	run -1 weft report --pid 30 trace
	[[ $output == *'--pid names no process'* ]]
}

@test "durations over time show a drift, in bounded bins" {
	awk -v app="$APP" 'BEGIN { for (i = 0; i < 3000; i++)
		print i * 100, 0, "a:job_begin", app "\n" i * 100 + (i < 1500 ? 10 : 50), 0, "a:job_end", app }' | write
	report
	holds '.spans[0].over_time | .from_ns == 0 and .step_ns == 4194304 and (.bins | length == 72 and
		(map(.[0]) | add) == 3000 and first == [42, 10000, 10000, 10000] and last[1:] == [50000, 50000, 50000])'
}

@test "a thread is in no system call after a signal handler has returned" {
	write <<-END
		$(switch 0 0 swapper/0 0 app/10)
		10 0 a:job_begin $APP
		20 0 syscall_entry_rt_sigreturn n=0
		90 0 a:job_end $APP
		$(switch 100 0 app/10 1 hog/40)
	END
	report
	holds '[.slowest[0].causes[].text] == ["running"]'
}

@test "pairs that cross threads are found out after a loss too" {
	write <<-END
		0 0 a:tick $APP
		1 0 lost: 1
		10 0 a:hand_start $APP
		11 0 a:hand_start $APP
		12 0 a:hand_start $APP
		15 0 a:hand_end $PEER
		16 0 a:hand_end $PEER
		17 0 a:hand_end $APP
	END
	report
	figures_are a:hand 0 0 3 null null null
}

@test "in a trace of tracked threads alone, others may have run between two switches" {
	write <<-END
		0 0 lttng_statedump_process_state tid=10 pid=10 name=app
		0 0 lttng_statedump_process_state tid=11 pid=10 name=peer
		$(switch 1 0 swapper/0 0 app/10)
		9 0 a:job_begin $APP
		$(switch 10 0 app/10 0 hog/40; switch 60 0 hog/40 0 peer/11; switch 90 0 peer/11 0 app/10)
		91 0 a:job_end $APP
		$(switch 100 0 app/10 1 hog/40)
	END
	report
	holds '[.slowest[0].causes[].text] == ["preempted by hog 40 or others", "preempted by peer 11", "running"]'
}

@test "serial numbers tell apart threads that have the same ids" {
	local twin='@vpid=10 @vtid=10 @procname=twin'

	write <<-END
		0 0 a:outer_begin $APP $(id 10 $BLOCK 0 5)
		10 1 a:outer_begin $twin $(id 10 $BLOCK 0 400000000)
		20 0 a:inner_begin $APP $(id 10 $BLOCK 1 6)
		30 1 a:inner_begin $twin $(id 10 $BLOCK 1 400000001)
		50 0 a:inner_end $APP $(id 10 $BLOCK 1 6)
		90 1 a:inner_end $twin $(id 10 $BLOCK 1 400000001)
		900 1 a:tick $twin
		910 1 a:outer_end $twin $(id 10 $BLOCK 0 400000000)
	END
	report
	figures_are a:inner 2 0 0 60 90 90
	figures_are a:outer 1 1 0 900 900 840
	holds 'span("a:outer").open_max_ns == 50000 and
		[.slowest[] | select(.name == "a:inner").thread.name] == ["twin", "app"]'
}

@test "a task is open while its process lives" {
	write <<-END
		0 0 a:job_begin $PEER $(id 11 $TASK 0 1)
		700 0 a:tick $APP
	END
	report
	holds '[.spans[] | [.name, .open_max_ns]] == [["a:job", 700000]]'
}

@test "a generator is one row, at whichever line it resumes" {
	local call='function=rows file=app.py'

	write <<-END
		0 0 python:function_entry $APP $call line=3 $(id 10 $BLOCK 511 1)
		5 0 python:function_exit $APP $call line=4 $(id 10 $BLOCK 511 1)
		10 0 python:function_entry $APP $call line=4 $(id 10 $BLOCK 511 2)
		12 0 python:function_exit $APP $call line=6 $(id 10 $BLOCK 511 2)
	END
	report
	holds '[.spans[] | [.name, .count]] == [["rows (app.py:3)", 2]]'
}

@test "a note says why a lock that was forked, or whose holder has exited, is never got" {
	local child='@vpid=21 @vtid=21 @procname=app'

	write <<-END
		0 0 weft_process:start $APP pid_ns=1 started=5 forked_from=0
		1 0 ${PTHREAD}_mutex_lock_acq $PEER mutex=0xa0 status=0
		2 0 weft_process:start $child pid_ns=1 started=6 forked_from=10
		3 0 ${PTHREAD}_mutex_lock_req $child mutex=0xa0
		4 0 ${PTHREAD}_mutex_unlock $PEER mutex=0xa0 status=0
		5 0 weft_process:shared_lock $APP lock=0xb0 device=1 inode=2 offset=0
		5 0 weft_process:shared_lock $OTHER lock=0xc0 device=1 inode=2 offset=0
		6 0 ${PTHREAD}_mutex_lock_acq $APP mutex=0xb0 status=0
		7 0 ${PTHREAD}_mutex_lock_req $OTHER mutex=0xc0
		8 0 weft_process:exit $APP
		5000 0 a:tick @vpid=21 @vtid=22 @procname=app
		5000 0 a:tick @vpid=20 @vtid=23 @procname=other
	END
	report
	holds 'noted("forked-lock") and noted("orphaned-lock") and .deadlocks == [] and
		[.locks[] | [.name, .max_holder.tid]] == [["0xa0", 11], ["0xc0", 10]]'
}

@test "the totals and the tree of many spans that are not among the slowest are exact" {
	awk -v app="$APP" 'BEGIN { for (at = 0; at < 300000; at += 100) {
		print at, 0, "a:walk_begin", app "\n" at + 10, 0, "a:walk_begin", app
		print at + 15, 0, "a:leaf_begin", app "\n" at + 22, 0, "a:leaf_end", app
		print at + 30, 0, "a:walk_end", app "\n" at + 50, 0, "a:walk_end", app
	} }' | write
	report
	figures_are a:walk 6000 0 0 50 150000 129000
	figures_are a:leaf 3000 0 0 7 21000 21000
	holds '[.tree[] | [.depth, .count, .total_ns, .self_ns]] == [[0, 6000, 150e6, 129e6], [1, 3000, 21e6, 21e6]]'
}
