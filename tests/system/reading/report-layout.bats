#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's and awk's.
#
# How the text and the page show bounds, deadlocks, many causes, large trees and durations over time.

load ../lib/common
load ../lib/report

APP='@vpid=10 @vtid=10 @procname=app'
HELPER='@vpid=10 @vtid=11 @procname=helper'
MUTEX=lttng_ust_pthread:pthread_mutex

# shown TITLE <EXPECTED: that part of "report.txt", with its indents, each line after a "|".
shown()
{
	awk -v title="$1" '/^[^ ]/ { on = $0 == title; next } on && NF { print "|" $0 }' report.txt >section
	diff -u - section
}

# chart_tops CLASS: the y of each such mark in the page's chart over time. It grows downwards.
chart_tops()
{
	weft report --html page.html trace
	grep -oE "<rect class=\"$1\" [^>]*>" page.html | sed -E 's/.* y="([0-9]+).*/\1/'
}

@test "forty small preemptions read as one answer" {
	local i

	{
		switch 0 0 swapper/0 0 app/10
		echo "0 0 a:job_begin $APP"
		for i in {0..39}; do
			switch $((i * 1250 + 100)) 0 app/10 0 "hog/$((100 + i))"
			switch $((i * 1250 + 1100 + (i < 3 ? 3 - i : 0))) 0 "hog/$((100 + i))" 0 app/10
		done
		echo "50000 0 a:job_end $APP"
		switch 50001 0 app/10 1 swapper/0
	} | write
	report
	shown 'Slowest spans' <<-END
		|  a:job  50.00 ms  at 0.000000s in app 10
		|    preempted               40.01 ms  80%
		|      preempted by hog 100  1.003 ms   2%
		|      preempted by hog 101  1.002 ms   2%
		|      preempted by hog 102  1.001 ms   2%
		|      37 others             37.00 ms  74%
		|    running                 9.994 ms  20%
	END
	holds '.slowest[0].groups == [{kind: "preempted", duration_ns: 40006000, count: 40},
		{kind: "running", duration_ns: 9994000, count: 1}]'
}

@test "a lower bound is marked, and is never rounded up" {
	write <<-END
		0 0 a:job_begin $APP
		100 0 a:job_end $APP
		100 0 a:job_begin $APP
		900299 0 a:alive $APP
	END
	report
	shown Spans <<-END
		|  span   count    median          p99          max        total         self  open
		|  a:job      2  100.0 us  >= 900.1 ms  >= 900.1 ms  >= 900.2 ms  >= 900.2 ms     1
	END
	grep -Fx '  a:job  at least 900.1 ms  still open, began at 0.000100s in app 10' report.txt
	printf '%s\n' "0 0 a:alive $APP" "700 0 a:job_end $APP" "800 0 a:job_begin $APP" "801 0 a:job_end $APP" | write
	report
	grep -Fx '  a:job  at least 700.0 us  began earlier, seen from 0.000000s in app 10' report.txt
}

@test "a deadlock comes first, in the text and on the page" {
	write <<-END
		0 0 ${MUTEX}_lock_acq $APP @ip=0x111 mutex=0xa0 status=0
		1 0 ${MUTEX}_lock_acq $HELPER @ip=0x222 mutex=0xb0 status=0
		10 0 ${MUTEX}_lock_req $APP @ip=0x1 mutex=0xb0
		20 0 ${MUTEX}_lock_req $HELPER @ip=0x1 mutex=0xa0
		5020 0 a:alive @vpid=10 @vtid=12 @procname=third @ip=0x1
	END
	report
	[ "$(sed -n 3p report.txt)" = Deadlocks ]
	shown Deadlocks <<-END
		|  2 threads waited for each other from 0.000020s on, for at least 5.000 ms.
		|    app 10 waited for lock 0xb0, held by helper 11, taken at 0x222
		|    helper 11 waited for lock 0xa0, held by app 10, taken at 0x111
	END
	weft report --html page.html trace
	grep -m 1 '<h2' page.html | grep Deadlocks
	grep -F '<li>app 10 waited for lock 0xb0, held by helper 11, taken at 0x222</li>' page.html
}

@test "the call tree shows its heaviest paths, and all of them on request" {
	write <<-END
		0 0 a:main_begin $APP
		0 0 a:small_begin $APP
		10 0 a:small_end $APP
		10 0 a:load_begin $APP
		20 0 a:parse_begin $APP
		520 0 a:parse_end $APP
		520 0 a:small_begin $APP
		540 0 a:small_end $APP
		610 0 a:load_end $APP
		610 0 a:save_begin $APP
		910 0 a:save_end $APP
		1000 0 a:main_end $APP
	END
	report --top 2
	shown 'Call tree' <<-END
		|  count     total      self  span
		|      1  1.000 ms  90.00 us  a:main
		|      1  600.0 us  80.00 us    a:load
		|      1  500.0 us  500.0 us      a:parse
		|      1  300.0 us  300.0 us    a:save
		|  and 2 more, which --top shows
	END
	report --top all
	[ "$(sed -n '/^Call tree/,/^$/p' report.txt | grep -c a:)" -eq 6 ]
	weft report --html page.html trace
	grep -F 'style="--indent: 2">a:parse</td>' page.html
}

@test "a deep tree stays short and narrow" {
	awk -v app="$APP" 'BEGIN {
		for (i = 0; i < 300; i++) print i, 0, "a:f" i % 2 "_begin", app
		for (i = 299; i >= 0; i--) print 100300 - i, 0, "a:f" i % 2 "_end", app
	}' | write
	report
	shown 'Call tree' <<-END
		|  count     total      self  span
		|      1  100.3 ms  2.000 us  a:f0
		|                               ... 297 more levels
		|      1  99.70 ms  2.000 us      a:f0
		|      1  99.70 ms  99.70 ms        a:f1
	END
	report --top all
	sed -n '/^Call tree/,/^$/p' report.txt >tree.txt
	[[ $(grep -c a:f tree.txt) -eq 300 && $(wc -L <tree.txt) -le 80 ]]
	grep -F '[299] a:f1' tree.txt
}

@test "the page shows a drift as a slope, and a burst where it was" {
	awk -v app="$APP" 'BEGIN { for (i = 0; i < 1000; i++)
		print i * 2000, 0, "a:job_begin", app "\n" i * 2000 + 500 + i, 0, "a:job_end", app }' | write
	chart_tops range >tops
	sort -c -rn tops
	(($(wc -l <tops) >= 60 && $(head -n 1 tops) - $(tail -n 1 tops) > 40))
	awk -v app="$APP" 'BEGIN { for (i = 0; i < 1000; i++)
		print i * 2000, 0, "a:job_begin", app "\n" i * 2000 + (i == 750 ? 1900 : 5), 0, "a:job_end", app }' | write
	chart_tops range | awk '$1 < 30 { peaks++; at = NR } END { exit !(peaks == 1 && at / NR > 0.73 && at / NR < 0.77) }'
}

@test "one very long span does not flatten a drift" {
	awk -v app="$APP" 'BEGIN { for (i = 0; i < 1000; i++)
		print i * 20000, 0, "a:job_begin", app "\n" i * 20000 + (i == 500 ? 19000 : 10 + int(i / 50)), 0, "a:job_end", app }' | write
	chart_tops range >tops
	(($(head -n 1 tops) - $(tail -n 1 tops) > 20 && $(sort -n tops | head -n 1) < 20))
	grep -F 'logarithmic above 40.00 us' page.html
}
