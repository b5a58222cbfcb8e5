#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Exports of real recordings with no module, as Perfetto's trace processor reads them.

load ../lib/common
load ../lib/perfetto

@test "spans have their fields and threads, and each keyed span has its flow" {
	local pid taker

	need_perfetto
	record -- "$PROGRAMS/handed" 5000
	read -r pid taker <out
	exported --span handed:sent,handed:taken,job
	# The export is written in more than one piece.
	[ "$(stat -c %s trace.pb)" -gt 500000 ]
	rows_are 'SELECT tid, pid, name, process FROM threads WHERE tid ORDER BY name' \
		"SELECT count(DISTINCT job), max(job) FROM (SELECT *, extract_arg(arg_set_id, 'debug.job') AS job FROM bars)
			WHERE name = 'handed:work' AND tid = $taker AND dur > 0 AND
			extract_arg(arg_set_id, 'debug.debt') = -job AND extract_arg(arg_set_id, 'debug.half') = job / 2.0 AND
			extract_arg(arg_set_id, 'debug.parity') = iif(job % 2, 'odd', 'even')" \
		'SELECT source, tail, target, head, tail_fields = head_fields, count(*) FROM flows GROUP BY 1, 2, 3, 4, 5' \
		"SELECT count(*) FROM (SELECT ts, dur FROM bars WHERE name = 'handed:sent -> handed:taken'
			INTERSECT SELECT ts, head_ts - ts FROM flows)" <<-END
			$pid $pid handed handed
			$taker $pid taker handed
			5000 4999
			$pid handed:sent $taker handed:taken 1 5000
			5000
		END
	sql "SELECT ts FROM bars WHERE name = 'handed:sent'" >times.txt
	babeltrace2 --clock-seconds trace | awk '/handed:sent/ { gsub(/[^0-9]/, "", $1); print $1 }' | cmp - times.txt
}

@test "function calls nest under their names, and locks have their symbols" {
	need_perfetto
	g++ -g -pthread -finstrument-functions -o called "$TOP/tests/system/programs/called.cc"
	record --functions --locks -- ./called
	exported
	rows_are "SELECT a.name, b.name, count(*), min(a.dur) >= 20e6 FROM bars a LEFT JOIN bars b ON b.id = a.parent_id
			WHERE a.category = 'span' AND a.name != 'shop::flee()' GROUP BY 1, 2" \
		"SELECT a.name, b.name FROM bars a JOIN bars b ON b.id = a.parent_id
			WHERE a.fields GLOB '*mutex=0x*<shop::till>*' AND a.name NOT GLOB '*_req' ORDER BY b.name, a.ts" <<-END
			main NULL 1 1
			shop::Cart<long>::weigh(long) shop::order(int) 3 1
			shop::order(int) main 1 1
			shop::pay(void*) NULL 1 1
			lttng_ust_pthread:pthread_mutex_lock_acq main
			lttng_ust_pthread:pthread_mutex_unlock main
			lttng_ust_pthread:pthread_mutex_lock_acq shop::pay(void*)
			lttng_ust_pthread:pthread_mutex_unlock shop::pay(void*)
		END
}

@test "with no module, Perfetto has the tracked threads' runs, wakers and counters, and no other thread's runs" {
	need_tracefs
	need_perfetto
	record --kernel --locks -t perf:thread:page-faults -- "$PROGRAMS/planted"
	planted_is_exported
	rows_are "SELECT DISTINCT name FROM sched JOIN thread USING (utid) ORDER BY name" \
		"SELECT max(value) - min(value) BETWEEN 4000 AND 4040 FROM bars span JOIN counts USING (tid)
			WHERE span.name = 'planted:faults' AND counts.name = 'page-faults' AND counts.ts BETWEEN
			(SELECT max(ts) FROM counts WHERE ts <= span.ts AND tid = span.tid) AND span.ts + span.dur" <<-END
			(unknown)
			holder
			planted
			rival
			writer
			1
		END
}

@test "a recording that lost events has them all counted" {
	need_perfetto
	with_daemon_stopped command_has_finished --discard --buffer-size=64K -- "$PROGRAMS/handed" 20000
	[ "$(counted lost)" -gt 0 ]
	exported
	rows_are "SELECT sum(CAST(substr(name, 6) AS INT)) FROM bars WHERE category = 'loss'" <<<"$(counted lost)"
}

@test "a recording that lost kernel events gives no thread a state while they were lost" {
	need_tracefs
	need_perfetto
	with_daemon_stopped command_has_finished --kernel --discard --buffer-size=64K -- "$PROGRAMS/handed" 50000
	exported
	# Only the losses of programs have a user.
	weft view --json trace | sed -nE '/"uid"/d; s/^\{"lost".*"time_ns":([0-9]+).*"end_ns":([0-9]+).*/(\1, \2)/p' >losses.txt
	[ -s losses.txt ]
	rows_are "CREATE VIEW losses (since, until) AS VALUES $(paste -sd, losses.txt)" \
		"SELECT count(*) > 0 FROM runs WHERE who != '(unknown)' AND dur > 0" \
		"SELECT count(*) FROM states JOIN losses ON ts < until AND (dur < 0 OR ts + dur > since)
			WHERE state NOT IN ('ST', 'X', 'Z')" <<-END
			1
			0
		END
}
