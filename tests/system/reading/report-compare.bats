#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# Comparisons of spans that hang, that have no figures, or that an older release reported.

load ../lib/common
load ../lib/report

APP='@vpid=10 @vtid=10 @procname=app'

# jobs_write FOLDER MICROSECONDS...: spans, one after the other. "+N" is open for N, and comes last.
jobs_write()
{
	local at=0 length

	for length in "${@:2}"; do
		echo "$at 0 a:job_begin $APP"
		at=$((at + length))
		if [[ $length == +* ]]; then echo "$at 0 a:alive $APP"; else echo "$at 0 a:job_end $APP"; fi
	done | write "$1"
}

# compared STATUS ARGUMENT...: into "report.json" and "report.txt".
compared()
{
	run "-$1" weft report --compare --json "${@:2}"
	echo "$output" >report.json
	run "-$1" weft report --compare "${@:2}"
	echo "$output" | tee report.txt
}

@test "a hang is slower whatever the metric" {
	local metric

	jobs_write old 100 100 100 100
	jobs_write new 100 100 100 +900000
	for metric in p99 max mean total median; do
		compared 3 --threshold 100ms --metric $metric old new
		holds '.slower == 1 and (.spans[0] | .verdict == "slower" and .open_ns == 900e6)'
	done
	diff -u - <(head -n 2 report.txt) <<-END
		  span   old count  new count  old median  new median  change     open for
		  a:job          4          4    100.0 us    100.0 us   +0.0%  >= 900.0 ms  slower
	END
	compared 0 --threshold 1s old new
	compared 0 old new
}

@test "a span that was only cut off by the end of the trace is no hang" {
	jobs_write old 100 100 300
	jobs_write new 100 100 100 +310
	compared 0 --threshold 10% old new
	holds '.spans[0] | .verdict == "" and .open_ns == null'
}

@test "a span that never finished in the new trace is slower, or unknown, and never faster" {
	jobs_write old 100 100
	jobs_write new +5000
	compared 3 --threshold 10% old new
	holds '.spans[0] | .new_ns == 5e6 and .new_at_least and .old_at_least == null'
	grep -F '100.0 us  >= 5.000 ms  >= +4900.0%' report.txt
	jobs_write new +20
	compared 0 --threshold 10% old new
	holds '.spans[0].verdict == "unknown"'
	grep -F '1 span cannot be judged' report.txt
}

@test "an old lower bound can show only that the new span is faster" {
	jobs_write old +1000
	jobs_write new 100
	compared 0 --threshold 10% old new
	holds '.spans[0] | .verdict == "faster" and .old_at_least and .change_percent == null'
	jobs_write new 5000
	compared 0 --threshold 10% old new
	holds '.spans[0].verdict == "unknown"'
	jobs_write new +5000
	compared 0 --threshold 10% old new
	holds '.spans[0].verdict == "unknown"'
}

@test "a span with no figures is neither faster nor slower" {
	jobs_write old 100
	write new <<-END
		0 0 a:job_begin $APP
		10 0 lost: 5
		20 0 a:other $APP
		30 0 a:job_end $APP
	END
	weft report --json new | jq '.spans[0] | .count = 0 | .open = 0 | del(.at_least, .open_max_ns) |
		(.[keys[] | select(endswith("_ns"))] = null) | {weft_report: 1, spans: [.]}' >none.json
	compared 0 --threshold 10% old none.json
	holds '.spans[0] | .verdict == "unknown" and .new_ns == null and .change_percent == null'
	compared 0 --threshold 10% none.json old
	holds '.spans[0] | .verdict == "unknown" and .old_ns == null'
	compared 0 --threshold 10% old new
	holds '.spans[0].verdict == "unknown" and noted("lost")'
}

@test "a report that a release wrote equals today's report of the same trace" {
	local kept metric

	for kept in "$TOP"/tests/system/released/*/; do
		tar -xf "$kept/trace.tar.xz"
		for metric in median p99 max mean total; do
			compared 0 --threshold 0% --metric $metric "$kept/report.json" trace
			holds '(.spans | length) == 3 and all(.spans[]; .change_percent == 0 and .verdict == "")'
		done
	done
}

# calls_write FOLDER LOG DB: "walk" recurses, and the two functions "flush" take that long, if at all.
calls_write()
{
	local call="0 lttng_ust_cyg_profile_fast:func" at=1000 flushes walk length

	echo 'static void flush(void) {} void (*log_hook)(void) = flush;' >log.c
	echo 'static void flush(void) {} void (*db_hook)(void) = flush; void walk(void) {} int main(void) {}' >db.c
	cc -g -pie -fPIE -o app log.c db.c
	mapfile -t flushes < <(nm -n app | awk '$3 == "flush" { print "0x" $1 }')
	walk=0x$(nm app | awk '$3 == "walk" { print $1 }')
	{
		echo "0 0 lttng_ust_statedump:bin_info $APP baddr=0x400000 memsz=99999 path=/app"
		printf "%d ${call}_entry $APP addr=0x%x\n" 100 $((0x400000 + walk)) 200 $((0x400000 + walk))
		printf "%d ${call}_exit $APP\n" 500 600
		for length in "${@:2}"; do
			((length == 0)) || printf "%d ${call}_entry $APP addr=0x%x\n%d ${call}_exit $APP\n" \
				$at $((0x400000 + flushes[0])) $((at + length))
			at=$((at + length)) flushes=("${flushes[@]:1}")
		done
	} | write "$1"
	weft report --json --sysroot . "$1" >"$1.json"
}

# Release 0.1.0 wrote that file, of "calls_write old 100 300".
@test "totals and namesakes are compared with release 0.1.0 as it measured them" {
	local old=$BATS_TEST_DIRNAME/report-0.1.0.json metric

	calls_write new 100 300
	jq -e '[.spans[] | [.name, .total_ns]] ==
		[["walk", 500000], ["flush (db.c)", 300000], ["flush (log.c)", 100000]]' new.json
	for metric in max mean total; do
		compared 0 --threshold 0% --metric $metric "$old" new.json
		holds '[.spans[] | [.name, .new_count, .change_percent]] == [["walk", 2, 0], ["flush", 2, 0]]'
	done
	holds 'noted("old-totals")'
	compared 0 --threshold 0% --metric total new.json "$old"
	calls_write new 200 900
	compared 3 --threshold 10% "$old" new.json
	holds '.slower == 1 and (.spans[0] | .name == "flush" and .new_ns == 200000 and .new_at_least)'
}

@test "a function is still itself when a namesake lengthens its name" {
	calls_write old 0 300
	calls_write new 100 600
	compared 3 --threshold 10% old.json new.json
	holds '[.spans[] | [.name, .old_ns, .verdict]] ==
		[["flush (db.c)", 300000, "slower"], ["walk", 300000, ""], ["flush (log.c)", null, "new"]]'
}

@test "a report with members of the wrong types is compared as far as it goes" {
	jobs_write new 100
	echo '{"weft_report": 1, "notes": [{"code": "lost"}, 3], "spans": [7, {"name": 1},
		{"name": "a:job", "median_ns": "long", "count": [], "at_least": [2], "function": 3}]}' >odd.json
	compared 0 --threshold 10% odd.json new
	holds '[.spans[].verdict] == ["unknown"]'
}
