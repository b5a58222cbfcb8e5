#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's and awk's.
#
# Chains of waits, inversions and threads' time, in traces whose answers are known to the microsecond.

load ../lib/common
load ../lib/perfetto
load ../lib/report

APP='@vpid=10 @vtid=10 @procname=app'
PEER='@vpid=20 @vtid=20 @procname=peer'
THIRD='@vpid=30 @vtid=30 @procname=third'
MUTEX=lttng_ust_pthread:pthread_mutex

# moves TIME CPU FROM STATE TO [FROM-PRIORITY TO-PRIORITY]: a switch, with its contexts.
moves()
{
	switch "${@:1:5}" | sed "s/ prev_comm/ @tid=${3#*/} @interrupt=0&/;
		s/prev_prio=20/prev_prio=${6-20}/; s/next_prio=20/next_prio=${7-20}/"
}

# wakes TIME CPU WAKER THREAD TARGET-CPU [PRIORITY]
wakes()
{
	wake "$1" "$2" "$4" "$5" | sed "s/ comm=/ @tid=${3#*/} @interrupt=0&/; s/ prio=20/ prio=${6-20}/"
}

# Weft's traces, unlike LTTng's, may have the switches of only some threads.
as_wefts()
{
	sed -i 's/^env { /&weft_version = "0.1.0"; weft_format = 1; /' trace/*/metadata
}

@test "a chain goes on through each thread for just the time that it waited, and names its spans" {
	write <<-END
		$(moves 0 0 swapper/0 0 app/10; moves 0 1 swapper/0 0 peer/20; moves 0 2 swapper/0 0 third/30)
		1 2 db:query_begin $THIRD text=<b>update
		5 2 db:query_end $THIRD
		$(moves 6 2 third/30 1 swapper/0)
		50 1 db:refill_begin $PEER page=3
		99 0 a:job_begin $APP
		$(moves 100 0 app/10 1 swapper/0; moves 300 1 peer/20 1 swapper/0)
		$(wakes 800 2 swapper/0 third/30 2; moves 800 2 swapper/0 0 third/30)
		890 2 db:query_begin $THIRD text=commit
		$(wakes 900 2 third/30 peer/20 1; moves 901 1 swapper/0 0 peer/20)
		910 2 db:query_end $THIRD
		$(wakes 1100 1 peer/20 app/10 0; moves 1101 0 swapper/0 0 app/10)
		1101 0 a:job_end $APP
		1150 1 db:refill_end $PEER
		$(moves 1200 0 app/10 1 swapper/0)
	END
	report
	sed -n '/^  a:job .* in app/,/^$/{s/^ *//;/./p}' report.txt | diff -u /dev/fd/4 - 4<<-END
		a:job  1.002 ms  at 0.000099s in app 10
		blocked         1.000 ms 100%  woken by peer 20
		2 other causes  2.000 us  <1%
		app 10 waited 1.000 ms for peer 20, which was:
		in db:refill  1.100 ms  at 0.000050s  page=3
		blocked                600.0 us  60%  woken by third 30
		running                399.0 us  40%
		waking on an idle CPU  1.000 us  <1%
		peer 20 waited 600.0 us for third 30, which was:
		after db:query  4.000 us  at 0.000001s  text="<b>update"
		in db:query  20.00 us  at 0.000890s  text="commit"
		blocked  500.0 us  83%  woken by an interrupt
		running  100.0 us  17%
	END
	holds 'slowest("a:job").waited_for[0].waited_for[0] |
		.timeline == [[201000, 500000, -1, 0], [701000, 100000, 2, 1]] and
		.spans[0].overlap_ns == 10000 and .waited_for == []'
	weft report --html page.html trace
	grep -q '<h4 [^>]*>peer 20 waited 600.0 us for third 30, which was:</h4>' page.html
	grep -q '&lt;b&gt;update' page.html
	run -1 grep '<b>update' page.html
}

@test "a span that the other thread turns out to have left is not named" {
	write <<-END
		$(moves 0 0 swapper/0 0 app/10; moves 0 1 swapper/0 0 peer/20)
		1 1 a:outer_begin $PEER
		2 1 a:left_begin $PEER
		3 1 a:left_end $PEER
		4 1 a:left_begin $PEER
		99 0 a:job_begin $APP
		$(moves 100 0 app/10 1 swapper/0; wakes 200 1 peer/20 app/10 0; moves 201 0 swapper/0 0 app/10)
		201 0 a:job_end $APP
		300 1 a:outer_end $PEER
		350 1 lost: 1
		$(moves 400 0 app/10 1 swapper/0)
	END
	report
	holds 'slowest("a:job").waited_for[0].spans | map(.name) == ["a:outer"]'
}

@test "a chain ends at a cycle, and at a thread that was not watched" {
	write <<-END
		0 0 a:job_begin $APP
		1 0 ${MUTEX}_lock_acq $APP mutex=0xa0 status=0
		2 1 ${MUTEX}_lock_acq @vpid=10 @vtid=11 @procname=peer mutex=0xb0 status=0
		10 1 ${MUTEX}_lock_req @vpid=10 @vtid=11 @procname=peer mutex=0xa0
		10 0 ${MUTEX}_lock_req $APP mutex=0xb0
		5010 0 a:tick @vpid=10 @vtid=12 @procname=third
	END
	report
	grep -x '    peer 11 waited 5.000 ms for app 10, which closes a cycle.' report.txt

	write <<-END
		$(moves 0 0 stranger/40 0 app/10)
		0 0 a:job_begin $APP
		$(moves 1 0 app/10 1 stranger/40; wakes 901 0 stranger/40 app/10 0)
		$(moves 901 0 stranger/40 1 app/10)
		902 0 a:job_end $APP
		$(moves 903 0 app/10 1 swapper/0)
	END
	as_wefts
	report
	grep -x '    app 10 waited 900.0 us for stranger 40, which was not watched.' report.txt
	holds 'noted("unwatched")'
}

@test "a waker is not explained across a loss" {
	write <<-END
		$(moves 0 0 swapper/0 0 app/10; moves 0 1 swapper/0 0 peer/20)
		10 1 lost 1
		$(moves 20 2 swapper/0 0 other/50; moves 20 1 other/70 0 other/60; moves 30 2 other/50 0 app/10)
		99 2 a:job_begin $APP
		$(moves 100 2 app/10 1 swapper/0; moves 700 1 other/60 0 peer/20)
		$(wakes 1100 1 peer/20 app/10 2; moves 1101 2 swapper/0 0 app/10)
		1102 2 a:job_end $APP
		$(moves 1200 2 app/10 1 swapper/0)
	END
	report
	holds '.slowest[0].waited_for[0] | spent(.kind == "unknown") == 600000 and
		spent(.kind == "running") == 400000'
}

# busy_waker CALLS: peer makes so many calls of 1 us, 1 us apart, before, during and after the wait.
busy_waker()
{
	calls() {
		awk -v from="$1" -v count="$2" 'BEGIN { for (at = from; count--; at += 2) {
			print at, 1, "syscall_entry_read @tid=20 @interrupt=0 fd=0"
			print at + 1, 1, "syscall_exit_read @tid=20 @interrupt=0 ret=0" } }'
	}
	moves 0 0 swapper/0 0 app/10
	moves 0 1 swapper/0 0 peer/20
	echo "0 0 a:job_begin $APP"
	calls 0 "$1"
	moves $((2 * $1)) 0 app/10 1 swapper/0
	calls $((2 * $1)) "$1"
	wakes $((4 * $1)) 1 peer/20 app/10 0
	moves $((4 * $1 + 1)) 0 swapper/0 0 app/10
	calls $((4 * $1)) "$1"
	echo "$((6 * $1)) 0 a:job_end $APP"
	moves $((6 * $1 + 1)) 0 app/10 1 swapper/0
}

@test "a waker with more calls than are kept has exact sums for just the time of the wait" {
	busy_waker 30011 | write
	report
	holds '.slowest[0].waited_for[0] | .blended and .duration_ns == 60022000 and
		spent(.what == "read") == 30011000 and (.timeline | length) < 400'
}

@test "a waker that has ended is still explained after thousands of others have ended too" {
	{
		moves 0 0 swapper/0 0 app/10
		moves 0 1 swapper/0 0 peer/20
		echo "1 0 a:job_begin $APP"
		moves 10 0 app/10 1 swapper/0
		wakes 90010 1 peer/20 app/10 0
		moves 90011 0 swapper/0 0 app/10
		moves 90012 1 peer/20 16 brief/1000
		awk 'BEGIN { for (i = 1000; i < 31000; i++)
			print 90000 + i, 1, "sched_switch @tid=" i, "@interrupt=0 prev_comm=brief prev_tid=" i,
				"prev_prio=20 prev_state=16 next_comm=brief next_tid=" i + 1, "next_prio=20" }'
		echo "130000 0 a:job_end $APP"
		moves 130001 0 app/10 1 swapper/0
	} | write
	report
	holds '.slowest[0].waited_for[0] | spent(.kind == "running") == 90000000'
}

@test "a long chain is shown by its first link and those in which the time ends" {
	{
		moves 0 0 swapper/0 0 t10/10
		echo "0 0 a:job_begin @vpid=10 @vtid=10"
		for i in {10..39}; do
			moves 1 0 "t$i/$i" 1 "t$((i + 1))/$((i + 1))"
		done
		for i in {40..11}; do
			wakes $((9040 - i)) 0 "t$i/$i" "t$((i - 1))/$((i - 1))" 0
			moves $((9040 - i)) 0 "t$i/$i" 1 "t$((i - 1))/$((i - 1))"
		done
		echo "9030 0 a:job_end @vpid=10 @vtid=10"
		moves 9031 0 t10/10 1 swapper/0
	} | write
	report
	holds '[.slowest[0] | recurse(.waited_for[]).thread.tid] == [range(10; 41)]'
	[ "$(grep -c ' waited ' report.txt)" -eq 6 ]
	grep -x '    t10 10 waited 9.028 ms for t11 11, which was:' report.txt
	grep -x '    t39 39 waited 8.999 ms for t40 40, which was:' report.txt
	grep -E '^    \.\.\. [0-9]+ more waits' report.txt
}

# inverted WAITER HOLDER RIVAL [HOLDER'S-LATER]: the priorities, as the trace has them.
inverted()
{
	write <<-END
		$(moves 0 0 swapper/0 0 peer/20 20 "$2"; moves 1 0 peer/20 0 app/10 "$2" "$1")
		99 0 a:job_begin $APP
		$(moves 100 0 app/10 1 third/30 "$1" "$3"; moves 900 0 third/30 1 peer/20 "$3" "${4-$2}")
		$(wakes 1100 0 peer/20 app/10 0 "$1"; moves 1100 0 peer/20 0 app/10 "$2" "$1")
		1101 0 a:job_end $APP
		$(moves 1200 0 app/10 1 swapper/0 "$1")
	END
	report
}

@test "an inversion is named with its three threads, by real-time priorities and by nice values" {
	inverted -31 39 -21
	grep -x '    Priority inversion for 800.0 us: app 10 (real-time 30) waited for peer 20 (nice 19), which third 30 (real-time 20) kept off its CPU.' report.txt
	inverted 15 39 20
	holds '.slowest[0].inversions | map([.waiter.nice, .ready.nice, .running.nice]) == [[-5, 19, 0]]'
	inverted -101 -11 -21
	holds '.slowest[0].inversions[0] | .waiter.deadline and .meanwhile.causes[0].text == "running"'
	weft report --html page.html trace
	grep -q '<h4 class="warn">Priority inversion for 800.0 us: app 10 (deadline) ' page.html
}

@test "equal priorities, a higher rival and an inherited priority make no inversion" {
	for priorities in '20 20 20' '20 39 20' '20 20 30' '-21 -11 -31' '-31 -11 20 -31'; do
		# shellcheck disable=SC2086 # a list
		inverted $priorities
		holds '.slowest[0] | .inversions == [] and .waited_for[0].causes[0].by.tid == 30'
	done
}

observed()
{
	write <<-END
		0 0 weft_thread:found $APP running=1
		0 0 weft_thread:found $PEER running=0
		100 0 a:job_begin $APP
		200 0 weft_thread:off $APP preempted=1
		250 0 weft_thread:on $PEER
		400 0 weft_thread:exit $PEER
		400 0 weft_thread:on $APP
		500 0 weft_thread:off $APP preempted=0
		$1
		900 1 weft_thread:on $APP
		1100 1 a:job_end $APP
		1200 1 weft_thread:exit $APP
	END
}

@test "the observer's switches tell running from asleep from preempted, but not across a loss" {
	observed '600 1 a:mark @vpid=40 @vtid=40 @procname=other'
	report
	section_is 'Slowest spans' <<-END
		a:job  1.000 ms  at 0.000100s in app 10
		running                           400.0 us  40%
		blocked                           400.0 us  40%  until it ran again
		preempted                         200.0 us  20%
		preempted by peer 20            150.0 us  15%
		preempted by an unknown thread  50.00 us   5%
	END
	holds 'noted("no-kernel") and (noted("no-scheduler") | not)'
	observed "600 1 a:mark $THIRD
		700 1 lost: 1"
	sed -i 's/a:job_begin/a:first/; s/a:job_end/a:last/' trace/ust/metadata
	report
	holds '.lives[] | select(.name == "app") | spent(.kind == "blocked") == 100000 and
		spent(.kind == "unknown") == 300000'
}

@test "Perfetto gets the states that the observer saw" {
	need_perfetto
	observed '600 1 a:mark @vpid=40 @vtid=40 @procname=other'
	exported
	rows_are 'SELECT tid, at, took, state FROM states WHERE took != 0 ORDER BY tid, ts' <<-END
		10 100 100 Running
		10 200 200 R
		10 400 100 Running
		10 500 400 S
		10 900 300 Running
		10 1200 -1 X
		20 0 250 S
		20 250 150 Running
		20 400 -1 X
	END
}

@test "with no spans, alike threads are one row, and the busiest come before the longest blocked" {
	{
		for i in {100..299}; do
			echo "0 0 weft_thread:found @vpid=1 @vtid=$i @procname=pool-$i running=0"
		done
		echo "5 0 weft_thread:found @vpid=1 @vtid=1 @procname=main running=0"
		echo "10 0 weft_thread:on @vpid=1 @vtid=107 @procname=pool-107"
		echo "20 0 weft_thread:off @vpid=1 @vtid=107 @procname=pool-107 preempted=0"
		echo "100 0 weft_thread:on @vpid=1 @vtid=150 @procname=pool-150"
		echo "1000 0 weft_thread:off @vpid=1 @vtid=150 @procname=pool-150 preempted=0"
	} | write
	report
	section_is Threads <<-END
		name      threads   running  ready   blocked  mostly
		pool-150        1  900.0 us   0 ns  100.0 us  running or ready
		pool-*        199  10.00 us   0 ns  199.0 ms  blocked
		main            1      0 ns   0 ns  995.0 us  blocked
	END
	grep -x '  pool-107  1.000 ms  at 0.000000s in pool-107 107, one of 199 alike' report.txt
	holds '[.lives[].thread.tid] == [150, 107, 1] and (.threads[1].members | length) == 199'
}
