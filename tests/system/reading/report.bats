#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2154 # "run --separate-stderr" sets stderr.
# shellcheck disable=SC2016 # The dollars are jq's and awk's.
#
# Reports on traces that are written here, so that each answer is known to the microsecond.

load ../lib/common
load ../lib/report

APP='@vpid=10 @vtid=10 @procname=app'
HELPER='@vpid=10 @vtid=11 @procname=helper'
THIRD='@vpid=10 @vtid=12 @procname=third'
OTHER='@vpid=20 @vtid=20 @procname=other'
PTHREAD=lttng_ust_pthread:pthread

# spans NAME MICROSECONDS...: one after the other, from second 1 on.
spans()
{
	printf '%s\n' "${@:2}" | awk -v name="$1" -v app="$APP" '{
		print 1000000 + at, 0, name "_begin", app, "n=" NR
		print 1000000 + (at += $1), 0, name "_end", app
	}'
}

@test "events have counts and rates, and spans their quantiles" {
	# shellcheck disable=SC2046 # a list of numbers
	spans a:job $(seq 200 -1 1) | write
	report
	[ "$(head -n 1 report.txt)" = "trace: 400 events in 20.10 ms, none lost" ]
	section_is Spans <<-END
		span   count    median       p99       max     total      self
		a:job    200  100.0 us  198.0 us  200.0 us  20.10 ms  20.10 ms
	END
	holds '.events[0] | .name == "a:job_begin" and .count == 200 and (.per_second | floor) == 9950'
	holds '[.slowest[].fields] == ["n=1", "n=2", "n=3"] and noted("no-scheduler")'
	grep -q 'Record with --kernel' report.txt
}

@test "the quantiles of many spans are within one percent" {
	awk -v app="$APP" 'BEGIN { for (i = 0; i < 20000; i++) {
		printf "%.0f 0 a:job_begin %s\n", at, app
		printf "%.0f 0 a:job_end %s\n", at += i * 7919 % 20000 + 1, app
	} }' | write
	report
	holds '.spans[0] | (.median_ns | near(10e6; 0.99; 1.01)) and (.p99_ns | near(19.8e6; 0.99; 1.01)) and
		.max_ns == 20e6 and ([.histogram[][2]] | add) == 20000'
}

@test "pairs are found by name, nest, and keep to their threads" {
	write <<-END
		0 0 a:x_start $APP
		1 0 a:x_start $HELPER
		2 0 a:x_start $APP
		5 0 a:x_end $APP
		10 0 a:y_entry $APP
		20 0 a:x_end $APP
		30 0 a:y_exit $APP
		31 0 b:begin $APP
		32 0 b:end $APP
		41 0 a:x_end $HELPER
		50 0 a:lone_start $APP
		60 0 a:hung_begin $APP
	END
	report
	holds '[.spans[] | [.name, .count, .min_ns, .total_ns]] ==
		[["a:x", 3, 3000, 60000], ["a:y", 1, 20000, 20000], ["b", 1, 1000, 1000], ["a:hung", 1, 0, 0]]'
	holds '[.spans[] | select(.open > 0).name] == ["a:hung"] and (noted("unpaired") | not)'
}

@test "a key pairs events across processes, and an event can pair with itself" {
	write <<-END
		0 0 a:sent $APP id=1
		10 0 a:sent $APP id=2
		15 0 a:sent $APP id=3
		50 1 b:got $OTHER message=0x2
		300 1 b:got $OTHER message=0x1
	END
	report --span a:sent,b:got,id,message --span a:sent,a:sent
	holds 'span("a:sent -> b:got") | .count == 2 and .min_ns == 40000 and .max_ns == 300000'
	holds 'span("a:sent -> a:sent") | .count == 2 and .total_ns == 15000'
	grep -F '300.0 us  at 0.000000s from app 10, as seen by other 20  id=1 -> message=0x1' report.txt
	report --span a:snet,b:got --span a:sent,b:got,id --by size
	grep -F 'no event "a:snet". Did you mean "a:sent"?' report.txt
	grep -F 'No event "b:got" has a field "id".' report.txt
	grep -F 'No span has a field or context "size".' report.txt
}

@test "a field splits a span, and another event names its values in each process" {
	write <<-END
		0 0 r:register $APP callback=0x10 symbol=on_timer
		1 0 r:register $OTHER callback=0x10 symbol=on_image
		10 0 r:callback_start $APP callback=0x10
		11 1 r:callback_start $OTHER callback=0x10
		40 0 r:callback_end $APP callback=0x10 status=0
		61 1 r:callback_end $OTHER callback=0x10 status=5
		70 0 r:callback_start $APP callback=0x20
		72 0 r:callback_end $APP callback=0x20 status=0
		80 0 r:callback_start $APP callback=0x30
		81 0 r:callback_end $APP callback=0x30 status=0
		90 0 r:register $APP callback=0x20 symbol=named_late
	END
	report --by callback --names r:register,symbol
	holds '[.spans[] | [.name, .max_ns]] == [["r:callback[on_image]", 50000],
		["r:callback[on_timer]", 30000], ["r:callback[named_late]", 2000],
		["r:callback[callback=0x30]", 1000]]'
	report --by status
	holds '[.spans[] | [.name, .count]] == [["r:callback[status=5]", 1], ["r:callback[status=0]", 3]]'
}

# A span of 1000 us with each cause once. The program may know its thread by another id.
eventful()
{
	write <<-END
		$(switch 0 0 swapper/0 0 app/10; switch 0 1 swapper/0 0 peer/30)
		100 0 a:job_begin $1
		110 0 syscall_entry_read fd=3
		$(switch 115 0 app/10 1 hog/40; wake 515 1 app/10 0; switch 545 0 hog/40 256 app/10)
		550 0 syscall_exit_read ret=1
		600 0 irq_handler_entry irq=5 name=eth0
		620 0 irq_handler_exit irq=5 ret=1
		$(switch 650 0 app/10 256 hog/40; switch 750 0 hog/40 0 cron/50)
		800 0 sched_migrate_task comm=app tid=10 dest_cpu=1
		$(switch 815 1 peer/30 0 app/10)
		900 1 syscall_entry_nanosleep n=0
		$(switch 900 1 app/10 1 peer/30)
		1060 1 timer_hrtimer_expire_entry now=0
		$(wake 1061 1 app/10 1)
		1062 1 timer_hrtimer_expire_exit now=0
		$(switch 1068 1 peer/30 0 app/10)
		1068 1 syscall_exit_nanosleep ret=0
		1100 1 a:job_end $1
		$(switch 1200 1 app/10 1 peer/30)
	END
}

@test "the causes of a slow span add up to it, also from a pid namespace" {
	local ids

	for ids in "$APP" '@vpid=1 @vtid=1 @procname=app' '@other=0'; do
		eventful "$ids"
		report
		section_is 'Slowest spans' <<-END
			a:job  1.000 ms  at 0.000100s in app 10
			blocked                         561.0 us  56%
			blocked in read               400.0 us  40%  woken by peer 30
			blocked in nanosleep          161.0 us  16%  woken by a timer
			running                         217.0 us  22%
			running, in no recorded call  207.0 us  21%
			running in read               10.00 us   1%
			preempted                       165.0 us  16%
			preempted by hog 40           100.0 us  10%
			preempted by cron 50          50.00 us   5%
			preempted by peer 30          15.00 us   2%
			woken, not yet running          37.00 us   4%
			woken, queued behind hog 40   30.00 us   3%
			woken, queued behind peer 30  7.000 us   1%
			interrupted by irq eth0         20.00 us   2%
		app 10 waited 400.0 us for peer 30, which was:
		running  400.0 us 100%
		END
	done
	holds '[.slowest[0].causes[7:][] | [.text, .duration_ns]] == [["preempted by peer 30", 15000],
		["running in read", 10000], ["woken, queued behind peer 30", 7000]]'
	holds '[.slowest[0].timeline[][2]] | unique == [-1, 0, 1]'
	holds '[.syscalls[] | [.name, .max_ns, .max_thread.tid]] == [["read", 440000, 10], ["nanosleep", 168000, 10]]'
	holds '[.wakeups[] | [.thread.tid, .count, .min_ns, .max_ns]] == [[10, 2, 7000, 30000]]'
}

@test "a thread in a pid namespace is known by the name that it has just taken" {
	write <<-END
		$(switch 0 0 swapper/0 0 runtime/10 | sed 's/ prev_comm/ @tid=0 @procname=swapper&/')
		10 0 syscall_exit_execve @tid=10 @procname=app ret=0
		100 0 a:job_begin @vpid=1 @vtid=1 @procname=app
		$(switch 200 0 app/10 1 swapper/0 | sed 's/ prev_comm/ @tid=10 @procname=app&/')
		$(switch 300 0 swapper/0 0 app/10 | sed 's/ prev_comm/ @tid=0 @procname=swapper&/')
		400 0 a:job_end @vpid=1 @vtid=1 @procname=app
	END
	report
	holds 'slowest("a:job") | .duration_ns == 300000 and .thread.tid == 10'
}

@test "with no spans, each thread's life is explained" {
	write <<-END
		$(switch 0 0 swapper/0 0 app/10)
		100 0 syscall_entry_poll n=1
		$(switch 110 0 app/10 1 swapper/0; wake 900 0 app/10 0; switch 900 0 swapper/0 0 app/10)
		900 0 syscall_exit_poll ret=0
		$(switch 1100 0 app/10 32 hog/40; switch 5000 0 hog/40 1 swapper/0)
	END
	report
	section_is "Where the threads' time went" <<-END
		app  1.000 ms  at 0.000100s in app 10
		blocked in poll                 790.0 us  79%  woken by a timer
		running                         210.0 us  21%
		running, in no recorded call  200.0 us  20%
		running in poll               10.00 us   1%
	END
}

@test "a waking that comes before its switch, and switches that are left out" {
	write <<-END
		$(switch 0 0 swapper/0 0 app/10; switch 0 1 swapper/0 0 peer/30)
		0 0 a:job_begin $APP
		$(wake 9 1 app/10 0; switch 10 0 app/10 1 swapper/0; wake 50 0 app/10 0 sched_wakeup)
		$(switch 55 0 swapper/0 0 app/10; switch 55 0 app/10 0 hog/40; switch 155 0 cron/50 0 app/10)
		$(switch 155 0 app/10 1 hog/40)
		455 0 a:job_end $APP
		$(switch 500 0 app/10 1 hog/40)
	END
	report
	section_is 'Slowest spans' <<-END
		a:job  455.0 us  at 0.000000s in app 10
		not recorded                   300.0 us  66%
		preempted by hog 40 or others  100.0 us  22%
		blocked                        40.00 us   9%
		running                        10.00 us   2%
		waking on an idle CPU          5.000 us   1%
	END
	holds 'noted("not-covered") and noted("no-syscalls") and noted("no-interrupts") and noted("no-timers")'
}

@test "a span with more switches than are kept still has exact sums" {
	{
		switch 0 0 swapper/0 0 app/10
		awk -v app="$APP" 'function pass(from, a, to, b) {
			print at, 0, "sched_switch prev_comm=" from, "prev_tid=" a, "prev_prio=20 prev_state=0",
				"next_comm=" to, "next_tid=" b, "next_prio=20"
		} BEGIN { for (i = 0; i < 9000; i++) {
			if (i == 0 || i == 3001) print at + 1, 0, i ? "a:inner_begin" : "a:outer_begin", app
			if (i == 6001) print at + 1, 0, "a:inner_end", app
			at += 2; pass("app", 10, "hog", 40 + i % 3)
			at += 3 + i % 3; pass("hog", 40 + i % 3, "app", 10)
		} print at + 1, 0, "a:outer_end", app; at += 9; pass("app", 10, "hog", 40) }'
	} | write
	report
	holds '[.slowest[] | .blended, (.timeline | length < 400), [.causes[] | .by.tid, .duration_ns / 1000]] ==
		[true, true, [null, 18000, 42, 15000, 41, 12000, 40, 9000],
		 true, true, [null, 6000, 42, 5000, 41, 4000, 40, 3000]]'
}

@test "a wait for a lock is shared among its holders, with no kernel events" {
	write <<-END
		0 0 ${PTHREAD}_mutex_lock_acq $HELPER @ip=0x111 mutex=0xa0 status=0
		10 0 a:job_begin $APP @ip=0x1
		10 0 ${PTHREAD}_mutex_lock_req $APP @ip=0x1 mutex=0xa0
		20 0 ${PTHREAD}_mutex_lock_req $THIRD @ip=0x1 mutex=0xa0
		310 0 ${PTHREAD}_mutex_lock_acq $THIRD @ip=0x222 mutex=0xa0 status=0
		311 0 ${PTHREAD}_mutex_unlock $HELPER @ip=0x1 mutex=0xa0 status=0
		350 0 ${PTHREAD}_cond_wait_req $THIRD @ip=0x1 cond=0xc0 mutex=0xa0
		360 0 ${PTHREAD}_mutex_lock_acq $APP @ip=0x333 mutex=0xa0 status=0
		360 0 ${PTHREAD}_rwlock_tryrdlock $HELPER @ip=0x444 rwlock=0xb0 status=0
		361 0 ${PTHREAD}_rwlock_rdlock_req $APP @ip=0x1 rwlock=0xb0
		365 0 ${PTHREAD}_rwlock_rdlock_acq $APP @ip=0x1 rwlock=0xb0 status=0
		366 0 a:job_end $APP @ip=0x1
		370 0 ${PTHREAD}_rwlock_wrlock_req $OTHER @ip=0x1 rwlock=0xb0
		371 0 ${PTHREAD}_rwlock_wrlock_acq $OTHER @ip=0x1 rwlock=0xb0 status=0
		380 0 ${PTHREAD}_rwlock_wrlock_req @vpid=10 @vtid=13 @procname=stuck @ip=0x1 rwlock=0xb0
		400 0 a:last $APP @ip=0x1
	END
	report
	section_is 'Slowest spans' <<-END
		a:job  356.0 us  at 0.000010s in app 10
		waiting for lock 0xa0    350.0 us  98%
		waiting for lock 0xa0  300.0 us  84%  held by helper 11, taken at 0x111
		waiting for lock 0xa0  50.00 us  14%  held by third 12, taken at 0x222
		not recorded             6.000 us   2%
	END
	section_is 'Contended locks' <<-END
		lock  waits  open        total          max  then held by  taken at
		0xa0      2     0     640.0 us     350.0 us  helper 11     0x111
		0xb0      1     1  >= 20.00 us  >= 20.00 us  helper 11     0x444
	END
}

@test "blocks are followed through each kind of allocation" {
	write <<-END
		0 0 lttng_ust_libc:malloc $APP @ip=0x1 size=100 ptr=0x10
		1 0 lttng_ust_libc:free $OTHER @ip=0x9 ptr=0x10
		2 0 lttng_ust_libc:calloc $APP @ip=0x2 nmemb=3 size=1000 ptr=0x20
		3 0 lttng_ust_libc:realloc $APP @ip=0x9 in_ptr=0x20 size=9999 ptr=0x0
		4 0 lttng_ust_libc:malloc $APP @ip=0x9 size=5 ptr=0x30
		5 0 lttng_ust_libc:malloc $HELPER @ip=0x1 size=11 ptr=0x30
		6 0 lttng_ust_libc:realloc $APP @ip=0x3 in_ptr=0x30 size=50 ptr=0x40
		7 0 lttng_ust_libc:posix_memalign $APP @ip=0x4 out_ptr=0x50 size=7 result=0
		8 0 lttng_ust_libc:posix_memalign $APP @ip=0x9 out_ptr=0x60 size=7 result=12
		9 0 lttng_ust_libc:malloc $APP @ip=0x9 size=1 ptr=0x70
		9 0 lttng_ust_libc:realloc $APP @ip=0x9 in_ptr=0x70 size=0 ptr=0x0
		9 0 lttng_ust_libc:malloc $APP @ip=0x9 size=1 ptr=0x70
		9 0 lttng_ust_libc:free $HELPER @ip=0x9 ptr=0x70
	END
	report
	holds '[.unfreed[] | [.site, .count, .bytes]] ==
		[["0x2", 1, 3000], ["0x1", 2, 111], ["0x3", 1, 50], ["0x4", 1, 7]]'
}

@test "counters give their differences, and one that was not read gives none" {
	write <<-END
		0 0 a:job_begin $APP @perf_thread_instructions=100 @perf_thread_cpu_cycles=1000
		10 0 a:job_end $APP @perf_thread_instructions=700 @perf_thread_cpu_cycles=1400
		20 0 a:job_begin $APP @perf_thread_instructions=800 @perf_thread_cpu_cycles=2000
		25 0 a:job_end $APP @perf_thread_instructions=1000 @perf_thread_cpu_cycles=-1
	END
	report
	section_is 'Counters for each span' <<-END
		span   counter                 mean  max
		a:job  instructions             400  600
		a:job  cpu-cycles               400  400
		a:job  instructions per cycle  1.50    -
	END
	grep -F 'counted: instructions 600, cpu-cycles 400, 1.50 instructions per cycle' report.txt
	grep -F 'counted: instructions 200, cpu-cycles unread' report.txt
	holds 'noted("counters-unread")'
}

@test "a periodic span has a period, jitter and late starts, and others have none" {
	local at

	{
		for at in 0 1000 2000 3010 4000 5000 6400 7000 8000 9000 10000; do
			echo "$at 0 a:tick_begin $APP"$'\n'"$((at + 5)) 0 a:tick_end $APP"
		done
		for at in 0 100 900 1000 3000 3300 4000 7000 7100 9000; do
			echo "$at 1 a:odd_begin $OTHER"$'\n'"$((at + 5)) 1 a:odd_end $OTHER"
		done
		spans a:busy 100 100 100 100 100 100 100 100 100 100
	} | write
	report
	section_is 'Periodic spans' <<-END
		span      period    jitter  shortest   longest  late starts
		a:tick  1.000 ms  178.9 us  600.0 us  1.400 ms            1
	END
	holds '[.late_starts[] | [.at_ns, .duration_ns]] == [[6000000, 400000]]'
}

@test "losses are counted, and a pair that one touches has no time" {
	write <<-END
		0 0 a:early_begin $APP
		10 0 a:early_end $APP
		20 0 a:late_begin $APP
		30 0 lost: 42
		50 0 a:late_end $APP
		60 0 a:after_begin $APP
		61 0 a:after_end $APP
	END
	report
	holds '.trace.lost_events == 42 and .losses[0].stream == "ust/c_0" and noted("spans-near-loss") and
		[.slowest[] | [.name, .lost]] == [["a:early", false], ["a:after", false]]'
	holds 'span("a:late") | [.count, .unpaired, .near_loss, .max_ns] == [0, 1, 1, null]'
}

@test "spans that never end, and values without number, take bounded room" {
	awk -v app="$APP" 'BEGIN { for (i = 0; i < 270000; i++) {
		print i, 0, "a:hung_begin", app, "n=" i
		if (i < 10500) print i, 0, "a:job_begin", app, "n=" i "\n" i, 0, "a:job_end", app
	} print i, 0, "a:got", app, "n=0\n" i, 0, "a:got", app, "n=269999" }' | write
	weft report --json --by n --span a:hung_begin,a:got,n trace >report.json
	holds 'noted("too-many-values") and noted("too-many-open") and
		([.spans[] | select(.name | startswith("a:job")).count] | add) == 10500 and
		span("a:hung_begin -> a:got[other values]").finished == 1 and
		any(.notes[]; .text | startswith("a:hung: 270000 left with no end"))'
}

@test "a comparison fails past its threshold, and not before" {
	{ spans a:job 100 100 100 && echo "2000000 0 a:old_begin $APP"$'\n'"2000001 0 a:old_end $APP"; } | write old
	spans a:job 120 120 900 | write new
	weft report --json old >old.json
	run -0 weft report --compare old new
	run -0 weft report --compare --threshold 25% old new
	run -0 weft report --compare --threshold 10%,1ms old new
	run -0 weft report --compare --threshold 10% new old
	[[ $output == *' -16.7%  faster'* ]]
	run -3 weft report --compare --threshold 500% --metric max old new
	run -3 weft report --compare --threshold 10% old.json new
	diff -u - <(echo "$output") <<-END
		  span   old count  new count  old median  new median  change
		  a:job          3          3    100.0 us    120.0 us  +20.0%  slower
		  a:old          1          -    1.000 us           -       -  gone

		1 span is slower by more than the threshold.
	END
	weft report --compare --json old new >report.json
	holds '.slower == 0 and .spans[0].change_percent == 20'
	spans a:renamed 1 | write new
	run -1 weft report --compare old new
	[[ $output == *'no span in common'* ]]
	run -1 weft report --compare old/ust/metadata new
	[[ $output == *'cannot be read as a report'* ]]
}

@test "truncated, empty and foreign folders are explained, and leave an older file alone" {
	local command folder
	local -A causes=([cut]='cut/ust/c_0" is cut short' [empty]='it is empty' [none]='has no events'
		[foreign]='no file under it is called "metadata"' [missing]='No such file')

	spans a:job 1 2 | write cut
	mkdir empty foreign none
	cp cut/ust/metadata none
	truncate -s -9 cut/ust/c_0
	touch foreign/perf.data
	echo older >kept
	for command in report 'report --html kept' 'export --perfetto -o kept'; do
		for folder in "${!causes[@]}"; do
			# shellcheck disable=SC2086 # a list of words
			run -1 --separate-stderr weft $command "$folder"
			[[ -z $output && $stderr == *"${causes[$folder]}"* && $(cat kept*) == older ]]
		done
	done
}

@test "wrong flags are refused, with the value" {
	local flags

	spans a:job 1 | write
	for flags in '--span a' '--span a,,b' '--top 0' '--slowest 5000' '--sysroot nowhere' '--names a,b' \
		'--threshold fast' '--metric p50' '--compare'; do
		# shellcheck disable=SC2086 # a list of words
		run -2 weft report $flags trace
		[[ $output == *"${flags% *}"* || $output == *'two traces'* ]]
	done
	run -1 weft report --html nowhere/page trace
	[[ $output == *'"nowhere/page": No such file'* ]]
	run -1 weft report --html /dev/full trace
	[[ $output == *'No space left'* ]]
}

@test "a terminal sees the progress of a long read, and a pipe does not" {
	need script
	awk -v app="$APP" 'BEGIN { for (i = 0; i < 250000; i++) print i, 0, "a:b", app }' | write
	script -qec 'weft report trace' /dev/null >seen
	grep -aF $'read 200000 events, 80% of the trace\'s time\r\e[Ktrace: 250000 events' seen
	run -0 --separate-stderr weft report trace
	[ -z "$stderr" ]
}

@test "threads that merely came first after a preemption get none of its time" {
	write <<-END
		$(switch 0 0 swapper/0 0 app/10)
		0 0 a:job_begin $APP
		$(switch 10 0 app/10 0 rcu/15; switch 110 0 hog/40 0 app/10)
		$(switch 120 0 app/10 0 kworker/16; switch 220 0 hog/40 0 app/10)
		230 0 a:job_end $APP
	END
	report
	grep -E '^ +preempted +200.0 us' report.txt
	run ! grep -E 'by (rcu|kworker)' report.txt
	holds 'noted("no-rivals")'
}
