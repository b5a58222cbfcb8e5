#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# weft report --deadline, on traces whose answers are known to the microsecond.

load ../lib/common
load ../lib/report

APP='@vpid=10 @vtid=10 @procname=app'

# cycle TIME N [STEP]...: a span of the thread "app". A step is run=US, read=US, or NAME/TID=US for
# a thread that takes its CPU.
cycle()
{
	local now=$1 step

	echo "$now 0 a:job_begin $APP n=$2"
	for step in "${@:3}"; do
		case $step in
		read=*)
			echo "$now 0 syscall_entry_read fd=3"
			switch "$now" 0 app/10 1 swapper/0
			wake $((now + ${step#*=})) 0 app/10 0
			switch $((now + ${step#*=})) 0 swapper/0 0 app/10
			echo "$((now + ${step#*=})) 0 syscall_exit_read ret=1" ;;
		*/*)
			switch "$now" 0 app/10 0 "${step%=*}"
			switch $((now + ${step#*=})) 0 "${step%=*}" 1 app/10 ;;
		lost=*) echo "$((now + ${step#*=})) 0 lost 5" ;;
		esac
		now=$((now + ${step#*=} + 1))
		[[ $step != lost=* ]] || switch $((now++)) 0 swapper/0 0 app/10
	done
	echo "$now 0 a:job_end $APP"
}

# judge STATUS ARGUMENT...: into "report.json" and "report.txt".
judge()
{
	local status=0

	weft report --json "${@:2}" trace >report.json || status=$?
	[ $status -eq "$1" ]
	status=0
	weft report "${@:2}" trace >report.txt || status=$?
	cat report.txt
	[ $status -eq "$1" ]
}

@test "a miss is blamed on what it had more of, and not on its largest part" {
	write <<-END
		$(switch 0 0 swapper/0 0 app/10)
		$(cycle 1000 1 run=1 read=700 run=50)
		$(cycle 3000 2 run=1 read=700 run=50 hog/7=300)
		$(cycle 7000 3 run=1 read=700 run=50)
		$(cycle 8000 4 run=1 read=1500 run=50)
		$(cycle 12000 5 run=1 read=700 run=450)
		$(cycle 15000 6 run=1 read=1700 run=50 hog/7=900)
		$(switch 20000 0 app/10 1 swapper/0)
	END
	judge 3 --deadline 1ms --top 1
	section_is Misses <<-END
		at  span   thread  fields      took     added  by
		0.003000s  a:job  app 10  n=2     1.055 ms  300.0 us  preempted by hog 7
		0.008000s  a:job  app 10  n=4     1.554 ms  800.0 us  blocked in read, woken by an interrupt
		0.012000s  a:job  app 10  n=5     1.154 ms  400.0 us  running
		0.015000s  a:job  app 10  n=6     2.655 ms  1.900 ms  blocked in read, woken by an interrupt; and preempted by hog 7
	END
	holds '[.miss_causes[] | [.count, .cause]] == [[2, "blocked in read"], [1, "preempted by hog 7"], [1, "running"]]'
	holds '[.worst_misses[].fields] == ["n=6", "n=5", "n=2"] and (.deadlines[0] | .met == 2 and .missed == 4)'
	# The slowest span is among those, and is explained once.
	[ "$(grep -c ' at 0.015000s in app 10  n=6$' report.txt)" -eq 1 ]
	run -3 weft report --deadline 1ms --top 1 --html page.html trace
	[ "$(grep -c '>n=[2456]</td>' page.html)" -eq 4 ]
	judge 0 --deadline 2655us
	holds '.misses == [] and .deadlines[0].met == 6'
	judge 3 --deadline 1ms --begin 0.0079s --end 0.011s
	holds '[.misses[] | [.fields, .causes[0].text]] == [["n=4", "blocked in read"]]'
}

@test "a usual wait is not blamed because it was for another thread" {
	write <<-END
		$(switch 0 0 swapper/0 0 app/10)
		$(cycle 1000 1 run=1 worker/21=700; cycle 3000 2 run=1 worker/22=700)
		$(cycle 7000 3 run=1 worker/23=700 read=400)
		$(cycle 9000 4 run=1 a/31=300 b/32=300 c/33=300 d/34=300 e/35=300 f/36=300 g/37=300 h/38=300)
		$(switch 20000 0 app/10 1 swapper/0)
	END
	judge 3 --deadline a:job=1ms
	holds '[.misses[] | [.causes[].text]] == [["blocked in read"], ["preempted by various threads"]]'
}

@test "a cause that the trace does not show is absent, with what to record" {
	write <<-END
		0 0 a:job_begin $APP n=1
		100 0 a:job_end $APP
		1000 0 a:job_begin $APP n=2
		3000 0 a:job_end $APP
	END
	judge 3 --deadline 1ms
	holds '.misses[0] | .causes == [] and .added_ns == null and (.cause | test("record with --kernel"))'

	write <<-END
		$(switch 0 0 swapper/0 0 app/10)
		$(cycle 1000 1 run=100; cycle 3000 2 run=1 hog/7=200 lost=3000 run=100)
		$(switch 20000 0 app/10 1 swapper/0)
	END
	judge 3 --deadline 1ms
	holds '(.misses[0] | .causes == [] and (.cause | test("larger buffers"))) and noted("misses-lost")'

	write <<-END
		$(switch 0 0 swapper/0 0 app/10)
		$(cycle 1000 1 run=700 read=600)
		$(switch 20000 0 app/10 1 swapper/0)
	END
	judge 3 --deadline 1ms
	holds '.misses[0] | .causes == [] and (.cause | test("no span that met the deadline"))'
}

@test "an open span that is late already has missed, and one with no time is counted apart" {
	write <<-END
		$(switch 0 0 swapper/0 0 app/10; cycle 1000 1 run=100)
		2000 0 a:job_begin $APP n=2
		$(switch 2100 0 app/10 0 hog/7; switch 9000 0 hog/7 1 app/10)
		9100 0 a:job_begin $APP n=3
		$(switch 9200 0 app/10 1 swapper/0)
	END
	judge 3 --deadline 1ms
	holds '(.deadlines[0] | [.met, .missed, .untimed] == [1, 1, 1]) and
		(.misses[0] | .fields == "n=2" and .open == "end" and .cause == "preempted by hog 7")'
	grep -q 'n=2  *>= 7.200 ms' report.txt
}

@test "each span gets the deadline that names it most closely" {
	write <<-END
		0 0 a:job_begin $APP n=1
		500 0 a:job_end $APP
		1000 0 a:job_begin $APP n=2
		1500 0 a:job_end $APP
		2000 0 b:job_begin @vpid=20 @vtid=20 @procname=peer n=3
		2500 0 b:job_end @vpid=20 @vtid=20 @procname=peer
	END
	judge 3 --by n --deadline 100us --deadline a:job=1ms --deadline 'a:job[n=2]=400us'
	holds '[.deadlines[] | [.name, .deadline_ns / 1000, .met, .missed]] | sort ==
		[["a:job[n=1]", 1000, 1, 0], ["a:job[n=2]", 400, 0, 1], ["b:job[n=3]", 100, 0, 1]]'
	judge 0 --pid 10 --deadline 100us --deadline a:job=1ms
	judge 3 --span a:job_begin,a:job_begin --deadline 'a:job_begin -> a:job_begin=900us'
	holds '[.misses[].duration_ns] == [1e6]'
}

@test "a deadline that nothing can be held to is an error" {
	write <<-END
		0 0 a:job_begin $APP n=1
		500 0 a:job_end $APP
		600 0 a:other_begin $APP
		700 0 b:mark @vpid=20 @vtid=20 @procname=peer
	END
	run -1 weft report --deadline job=1ms trace
	[[ $output == *'no span "job"'*'Did you mean "a:job"?' ]]
	run -1 weft report --deadline a:other=1ms trace
	[[ $output == *'no span "a:other" has both its ends'* ]]
	run -1 weft report --pid 20 --deadline 1ms trace
	[[ $output == *'that the flags select has no spans'* ]]
	for bad in '' 5 0ms =1ms a:job= a:job 1parsec; do
		run -2 weft report --deadline "$bad" trace
		run -2 weft why --deadline "$bad" -- true
	done
	run -2 weft report --deadline 1ms --deadline 2ms trace
	run -2 weft report --deadline 1ms --compare trace trace
	run -2 weft record --deadline 1ms -- true
}

@test "a miss that --slower-than has only counted is a miss" {
	weft record -o trace --slower-than 200ms -- "$PROGRAMS/requests" fast=5000 idle=1200 fast=5 sleep=400 >out
	judge 3 --deadline 200ms
	holds 'any(.misses[]; .fields == "id=5005") and .deadlines[0].unlisted == 0'
	judge 3 --deadline 1ns
	holds '.deadlines[0] | .missed + .unlisted == 5006 and .met == null'
	judge 0 --deadline 1h
	holds '.deadlines[0].met == 5006'

	rm -r trace
	weft record -o trace --slower-than 1h -- "$PROGRAMS/requests" fast=5 sleep=20 >out
	judge 3 --deadline 10ms
	holds '.misses == [] and .deadlines[0].unlisted >= 1 and noted("misses-unlisted")'
}

@test "weft why lists the misses, and exits with 3 unless the command has failed" {
	run -3 weft why -o one --deadline 1h --deadline server:request=20ms -- "$PROGRAMS/requests" sleep=30
	grep -E '^  server:request +20.00 ms +0 +1 ' <<<"$output"
	run -0 weft why -o two --deadline 1h -- "$PROGRAMS/requests" sleep=1
	run -7 weft why -o three --deadline 1ms -- sh -c '"$0" sleep=2; exit 7' "$PROGRAMS/requests"
}

@test "all of many misses are listed, and spans in time take no memory" {
	spans()
	{
		awk -v app="$APP" -v count="$1" 'BEGIN { for (n = 0; n < count; n++) {
			print n * 100, 0, "a:job_begin", app, "n=" n
			print n * 100 + (n < 600 && n % 2 ? 50 : 10), 0, "a:job_end", app } }' | write
		run -3 /usr/bin/time -f %M -o "kib$1" weft report --deadline 20us trace
		[ "$(grep -c 'n=.*not known' <<<"$output")" -eq 300 ]
	}

	need_no_sanitizer "a sanitizer holds freed memory back"
	spans 50000
	spans 250000
	(($(tail -n 1 kib250000) < $(tail -n 1 kib50000) + 20000))
}
