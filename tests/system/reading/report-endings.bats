#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# The opening of a recovered trace's report, on traces whose answers are known to the microsecond.

load ../lib/common
load ../lib/report

SPINNER='@vpid=10 @vtid=11 @procname=control @ip=0x500'
FEEDER='@vpid=10 @vtid=12 @procname=feeder @ip=0x600'
BUSY='@vpid=20 @vtid=20 @procname=busy @ip=0x700'
MUTEX=lttng_ust_pthread:pthread_mutex

# moves TIME CPU FROM STATE TO: a switch. The thread 11 has the real-time priority 50.
moves()
{
	switch "$@" | sed "s/ prev_comm/ @tid=${3#*/} @prio=20&/; s/\(tid=11 [a-z_@]*prio\)=20/\1=-51/g"
}

# takes TIME CPU THREAD LOCK
takes()
{
	echo "$1 $2 ${MUTEX}_lock_req $3 mutex=$4"
	echo "$1 $2 ${MUTEX}_lock_acq $3 mutex=$4 status=0"
}

# ended HOW ALIVE_MS WRITTEN_BACK_MS [WINDOW_MS]: marks "trace" as recovered, and reports on it.
ended()
{
	local facts="weft_ended = \"$1\"; weft_alive_ns = ${2}000000; weft_written_back_ns = ${3}000000;"

	[ -z "${4-}" ] || facts+=" weft_earlier_events = 9; weft_window_begin_ns = ${4}000000; weft_window_end_ns = ${2}000000;"
	sed -i "s/^env { /&$facts /" trace/*/metadata
	report
}

hang()
{
	moves 0 0 swapper/0 0 control/11
	moves 0 1 swapper/0 0 feeder/12
	echo "1000 0 a:step_begin $SPINNER n=7"
	takes 2000 0 "$SPINNER" 0x10
	echo "3000 1 ${MUTEX}_lock_req $FEEDER mutex=0x10"
	echo "3001 1 syscall_entry_futex @tid=12 @prio=20 op=0"
	moves 3002 1 feeder/12 1 swapper/0
	wake 4000 1 logger/30 0 | sed 's/ comm=/ @tid=0 @prio=20&/'
}

@test "a real-time thread that spins with a lock held is named first" {
	hang | write
	ended reset 5000 4900
	section_is "How it ended" <<-END
		control 11 (real-time 50) kept CPU 0 busy for 4.900 s of the last 4.900 s, in a:step (n=7), and held lock 0x10, taken at 0x500, while feeder 12 waited 4.897 s for it.
		The machine was reset with no warning, or lost its power. Its kernel ran until 5.000000s or later, and events may be missing from 100.0 ms before that.
		CPU 0 was running control 11 (real-time 50) since 0.000000s, for 4.900 s. Its last event is at 0.002000s.
		CPU 1 was idle since 0.003002s, for 4.896 s. Its last event is at 0.004000s.
		control 11 (real-time 50) was running on CPU 0 since 0.000000s, for 4.900 s
		in a:step since 0.001000s, for 4.899 s  n=7
		holding lock 0x10 since 0.002000s, for 4.898 s, taken at 0x500, wanted by feeder 12
		feeder 12 (nice 0) was blocked in futex since 0.003002s, for 4.896 s
		waiting for lock 0x10 since 0.003000s, for 4.897 s, asked for at 0x600, held by control 11
		logger 30 (nice 0) was ready for CPU 0 since 0.004000s, for 4.896 s, behind control 11 (real-time 50)
	END
	[ "$(sed -n 3p report.txt)" = "How it ended" ]
	weft report --html page.html trace
	grep -q '<h3 class="warn">control 11 (real-time 50) kept CPU 0' page.html
	report --end 0.0025s
	holds '.endings == []'
}

@test "what has lasted only a moment is told, and blames nobody" {
	hang | write
	ended reset 200 100
	holds '.endings[0] | .findings == [] and .threads[0].locks[0].waiters[0].tid == 12'
}

@test "nothing is said to have lasted after the session had stopped" {
	hang | write
	sed -i 's/^env { /&weft_window_end_ns = 5000000; /' trace/*/metadata
	ended panic 5000 5000
	holds '.endings[0] | .findings == [] and .stopped_ns == 5e6 and .cpus[0].duration_ns == 5e6'
	grep -q 'The session had stopped at 0.005000s' report.txt
}

@test "what overwritten events may have changed is told as last seen" {
	write <<-END
		1000 0 a:step_begin $SPINNER n=7
		$(takes 2000 0 "$SPINNER" 0x10)
		3000 0 ${MUTEX}_lock_req $FEEDER mutex=0x10
		50000000 0 irq_handler_entry @tid=11 @prio=-51 irq=1 name=timer
		50000001 0 irq_handler_exit @tid=11 @prio=-51 irq=1 ret=1
		$(takes 58000000 1 "$BUSY" 0x20)
		58000001 1 ${MUTEX}_unlock $BUSY mutex=0x20 status=0
		$(moves 59000000 1 busy/20 1 swapper/0)
	END
	ended reset 60000 60000 58000
	holds '.endings[0].findings[].text == "control 11 (real-time 50) kept CPU 0 busy for 10.00 s of the last 10.00 s, " +
		"last seen in a:step (n=7), and was last seen holding lock 0x10, taken at 0x500, while feeder 12 was last seen waiting for it."'
	holds '.endings[0].cpus[0].began_earlier'
}

@test "a thread that never left its CPU can have fired nothing into a ring that was overwritten" {
	{ hang && takes 4000000 1 "$BUSY" 0x20; } | write
	ended reset 5000 4900 4000
	holds '.endings[0].threads[0] | .spans[0].sure and .locks[0].sure and .locks[0].duration_ns == 4898e6'

	{ hang && moves 5000 0 control/11 0 logger/30 && moves 6000 0 logger/30 1 control/11 &&
		takes 4000000 1 "$BUSY" 0x20; } | write
	ended reset 5000 4900 4000
	holds '.endings[0].threads[0] | [.spans[0].sure, .locks[0].sure] == [false, false]'
}

@test "a waiter's reminders stand in for its request, and for the holder's events" {
	write <<-END
		$(takes 2000 0 "$FEEDER" 0x20)
		58000000 1 lttng_ust_pthread:weft_waiting $FEEDER mutex=0x10 owner=11 waited_ns=50000000000
		59000000 1 lttng_ust_pthread:weft_waiting $SPINNER mutex=0x20 owner=12 waited_ns=51000000000
	END
	ended reset 60000 60000 57000
	holds '[.endings[0].findings[].text] == ["Deadlock: feeder 12 waited for lock 0x10, held by control 11; " +
		"control 11 waited for lock 0x20, held by feeder 12, which it was last seen to take at 0x600."]'
	holds '[.endings[0].threads[].waits_for.duration_ns] == [52e9, 52e9]'
	grep -q 'record the kernel.s sched_switch' report.txt
}

@test "a lock whose release was overwritten blames nobody, and a loss makes all before it unsure" {
	write <<-END
		$(takes 2000 0 "$SPINNER" 0x10)
		3000 0 ${MUTEX}_lock_req $FEEDER mutex=0x10
		$(takes 58000000 1 "$BUSY" 0x20)
	END
	ended reset 60000 60000 58000
	holds '.endings[0] | .findings == [] and [.threads[].locks[].sure] == [false, true]'

	{ hang && echo '5000 0 lost 3' && echo '5000 0 lost: 3'; } | write
	ended reset 5000 4900
	holds '.endings[0] | .findings == [] and all(.threads[]; .sure | not) and (.cpus[0].sure | not)'
}

@test "a loss on another CPU, or among the very last events, leaves the answer" {
	{ hang && echo '5000 1 lost 3'; } | write
	ended reset 5000 4900
	holds '.endings[0] | [.cpus[].sure] == [true, false] and .findings[0].kind == "hog"'

	{ hang && takes 4890000 1 "$BUSY" 0x20 && echo '4950000 1 lost: 3'; } | write
	ended reset 5000 4900
	holds '.endings[0] | .whole_ns == 4890e6 and (.findings[0].text | test("and held lock 0x10.*waited 4.887 s"))'
}

@test "a panic comes with its message, its thread, and an interrupt that never ended" {
	write <<-END
		$(moves 0 0 swapper/0 0 control/11; moves 0 1 swapper/0 0 feeder/12)
		$(moves 10 0 control/11 2 swapper/0)
		20 0 irq_handler_entry @tid=0 @prio=20 irq=9 name=spi0
		2999000 1 syscall_entry_write @tid=12 @prio=20 fd=1
		3000000 1 weft_panic @tid=0 @prio=0 message=<b>hard$(printf '\033')lockup comm=feeder tid=12 console=last-line
	END
	ended panic 3000 3000
	grep -qF 'CPU 0 had been in irq spi0 for 2.999 s.' report.txt
	grep -qF 'The kernel panicked at 3.000000s, on CPU 1 in feeder 12: <b>hard\x1blockup' report.txt
	grep -qF 'CPU 1 was running feeder 12 (nice 0) in write' report.txt
	grep -qF 'control 11 (real-time 50) was blocked uninterruptibly' report.txt
	grep -qx '    last-line' report.txt
	weft report --html page.html trace
	run -1 grep -F '<b>hard' page.html
}

@test "the messages of a panic lead up to it, and leave out registers and other CPUs" {
	echo "0 0 weft_panic message=m comm=a tid=5 console=Oops|r0:00000000_r1:00000000|Kernel_panic|own|CPU1:_stopping|other" | write
	# The writer takes no blanks or new lines in a value.
	LC_ALL=C sed -i 's/Oops|\(.*\)_\(.*\)|Kernel_panic|own|CPU1:_stopping|/Oops\n\1 \2\nKernel panic\nown\nCPU1: stopping\n/' trace/kernel/c_0
	ended panic 1 1
	[ "$(sed -n '/around the panic/,/^$/p' report.txt | tail -n +2 | xargs)" = "Oops Kernel panic own" ]
}

@test "only five of the messages from long before a panic are shown" {
	echo "0 0 weft_panic message=m comm=a tid=5 console=$(printf '[%s.0]|' {1..8} {50..57})[60.0]Kernel_panic" | write
	LC_ALL=C sed -i 's/\.0\]|/.0]\n/g; s/Kernel_panic/Kernel panic/' trace/kernel/c_0
	ended panic 1 1
	[ "$(grep -oP '^    \[\K\d+' report.txt | xargs)" = "$(echo {4..8} {50..57} 60)" ]
}

@test "events in any order give an ending, and deadlines" {
	for seed in {1..6}; do
		awk -v seed="$seed" -v mutex=$MUTEX '
			function any(n) { seed = seed * 16807 % 2147483647; return seed % n }
			BEGIN {
			for (i = 0; i < 400; i++) {
				now += any(30000); tid = 10 + any(4); kind = any(15)
				user = " @vpid=" (tid < 13 ? 10 : 13) " @vtid=" tid " @procname=t @ip=0x5 "
				kernel = " @tid=" tid * any(2) " @prio=" any(200) - 120 " "
				lock = "mutex=0x" any(3) " "
				line[0] = "a:x_begin" user "n=1"
				line[1] = "a:x_end" user
				line[2] = mutex "_lock_req" user lock
				line[3] = mutex "_lock_acq" user lock "status=0"
				line[4] = mutex "_unlock" user lock "status=0"
				line[5] = "lttng_ust_pthread:weft_waiting" user lock "owner=" 9 + any(5) " waited_ns=" any(3) - 1 "000000000000000000"
				line[6] = "lttng_ust_pthread:pthread_rwlock_rdlock_acq" user "rwlock=0x" any(3) " status=0"
				line[7] = line[8] = "sched_switch" kernel "prev_comm=t prev_tid=" tid " prev_prio=-5 prev_state=" \
					(any(20) ? any(3) : 16) " next_comm=t next_tid=" (10 + any(4)) * any(2) " next_prio=-5"
				line[9] = "sched_waking" kernel "comm=t tid=" 10 + any(4) " prio=1 target_cpu=" any(9) - 1
				line[10] = "irq_handler_entry" kernel "irq=1 name=x"
				line[11] = "sched_process_exec" kernel
				line[12] = "weft_panic" kernel "message=m comm=t tid=" any(20) - 2 " console=c"
				line[13] = i < 100 || i % 7 ? line[0] : any(2) ? "lost 1" : "lost: 1"
				line[14] = "lttng_ust_pthread:pthread_cond_wait_req" user "cond=0x9 " lock
				print now, any(3), line[kind]
			} }' | write
		ended reset 9000 8000 $((seed % 3 * 2500)) >/dev/null
		holds '.endings[0].cpus | length == 3'
		run weft report --deadline 1ms trace
		((status == 0 || status == 1 || status == 3)) || { echo "$output" | tail -n 40 && false; }
	done
}
