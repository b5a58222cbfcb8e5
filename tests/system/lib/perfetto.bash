# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Asks Perfetto's real trace processor about exports. tests/perfetto/views.sql has the views.

need_perfetto()
{
	local status=0

	PERFETTO=$("$TOP/tests/perfetto/fetch") || status=$?
	((status != 3)) || skip "Perfetto's trace processor comes through micromamba, which is not installed"
	((status == 0))
	need node
}

# sql QUERY...: prints their rows, about "trace.pb". It fails if Perfetto has counted an error.
sql()
{
	node "$TOP/tests/perfetto/query.js" "$PERFETTO" trace.pb "$(<"$TOP/tests/perfetto/views.sql")" \
		'SELECT * FROM complaints' "$@" >rows.txt || return
	! grep '^Perfetto counts ' rows.txt >&2 || return
	cat rows.txt
}

# rows_are QUERY... <EXPECTED
rows_are()
{
	sql "$@" >/dev/null
	diff -u - rows.txt
}

# exported ARGUMENT...: exports "trace" into "trace.pb".
# shellcheck disable=SC2120 # Other files pass some.
exported()
{
	weft export --perfetto -o trace.pb "$@" trace
}

# Prints the runs, and the edges of spans and reads, that babeltrace2 finds in planted.c's trace.
# A run whose first switch the trace lacks gets a pattern in "unbegun.txt".
planted_edges()
{
	babeltrace2 --clock-seconds --no-delta trace | awk '
		function field(name) { return match($0, "[{,] " name " = [^,}]*") ? value_at(length(name) + 5) : "" }
		function value_at(skip,  text) {
			text = substr($0, RSTART + skip, RLENGTH - skip)
			gsub(/ /, "", text)
			return text
		}
		{ time = $1; gsub(/[^0-9]/, "", time); name = $3 }
		name == "sched_switch:" {
			cpu = field("cpu_id")
			if (cpu in since && running[cpu] == field("prev_tid"))
				print "run", running[cpu], cpu, since[cpu], time, priority[cpu]
			else
				print "^run", field("prev_tid"), cpu, "[0-9]*", time >"unbegun.txt"
			running[cpu] = field("next_tid")
			priority[cpu] = field("next_prio") + 100
			since[cpu] = time
		}
		name ~ /^planted/ && sub(/_begin:$/, "", name) { begun = time }
		name ~ /^planted/ && sub(/_end:$/, "", name) { print "slice", field("vtid"), name, begun, time }
		name == "syscall_entry_read:" { entered[field("tid")] = time }
		name == "syscall_exit_read:" && entered[field("tid")] {
			print "slice", field("tid"), "read", entered[field("tid")], time
		}'
}

# Perfetto has what planted.c did and printed into "out", at the very times that babeltrace2 prints.
# Leaves the lines of planted_edges for all threads in "edges.txt".
planted_is_exported()
{
	local pid rival holder writer

	read -r pid rival holder writer < <(jq -r '"\(.pid) \(.rival) \(.holder) \(.writer)"' out)
	exported
	planted_edges | sort >edges.txt
	grep -E "^(slice|run ($pid|$rival|$holder|$writer)) " edges.txt >expected.txt
	[ "$(grep -c '^slice .* planted:' expected.txt)" -eq 29 ]
	[ "$(grep -c '^run ' expected.txt)" -gt 50 ]
	grep -q '^slice .* read ' expected.txt
	sql "SELECT 'run', tid, cpu, ts, ts + dur, priority FROM runs WHERE tid IN ($pid, $rival, $holder, $writer)" \
		"SELECT 'slice', tid, name, ts, ts + dur FROM bars WHERE name GLOB 'planted:*' OR name = 'read'" >found.txt
	grep -vf unbegun.txt found.txt | sort | diff -u expected.txt -

	rows_are "SELECT tid, pid, name, process FROM threads WHERE tid IN ($pid, $rival, $holder, $writer) ORDER BY name" \
		"SELECT fields FROM bars WHERE name = 'planted:sleep'" \
		"CREATE VIEW within AS SELECT span.name, states.* FROM bars span JOIN states
			ON states.tid = span.tid AND states.ts BETWEEN span.ts AND span.ts + span.dur
			WHERE span.name GLOB 'planted:*'" \
		"SELECT asleep.name, asleep.state, woken.waker,
			(SELECT count(*) FROM flows WHERE ts = woken.ts AND target = $pid AND source = woken.waker
				AND head_ts = woken.ts + woken.dur),
			(SELECT count(*) FROM flows WHERE ts = woken.ts)
			FROM within asleep JOIN within woken ON woken.ts = asleep.ts + asleep.dur
			WHERE asleep.dur >= 150e6 AND asleep.state = 'S' ORDER BY asleep.ts" <<-END
			$holder $pid holder planted
			$pid $pid planted planted
			$rival $rival rival rival
			$writer $writer writer writer
			ms=300
			planted:sleep S (interrupt) 0 0
			planted:mutex S $holder 1 1
			planted:read S $writer 1 1
		END
}
