#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# How gaps are stored and shown. Other files test each of their causes.

load ../lib/flight
load ../lib/perfetto
load ../lib/relay
load ../lib/report

# The events that are still in the arena go with it. Leaves the times around them in $BEFORE and $AFTER.
gap_make()
{
	stop_process "$(own_daemon)"
	BEFORE=$(date +%s%N)
	"$PUPPET" emit 5
	AFTER=$(date +%s%N)
	kill_daemon
	rm "$WEFT_RUNDIR"/*.arena
	weft list >/dev/null
}

# nr_stored_gaps FOLDER: by babeltrace2, which must have no complaint.
nr_stored_gaps()
{
	trace_text "$1" 2>warnings >stored.txt && [ ! -s warnings ] || return
	grep -c ' weft:gap: .*cause = "daemon_killed", subject = "user ' stored.txt || :
}

has_recorded()
{
	(($(channel_has .recorded) == $1))
}

@test "a gap is stored with its cause, time and subject, and nothing says that no event is lost" {
	session --switch-timer=10ms
	started=$(date +%s%N)
	for count in 1 2 3; do
		"$PUPPET" emit 1
		eventually has_recorded "$count"
	done
	gap_make
	"$PUPPET" emit 3
	weft status >status.txt
	weft stop 2>summary
	weft status --json >status.json
	weft destroy
	cat status.txt summary

	grep "Gap: events of user $EUID, from 2.* to 2.*daemon was killed" status.txt
	grep 'Events: [3-6] recorded, an unknown number missing in 1 gap;' status.txt
	grep -x 'weft: events:  6 recorded, an unknown number missing in 1 gap' summary
	grep "gap:     events of user $EUID, from 2" summary
	[ "$(nr_stored_gaps trace)" -eq 1 ]
	numbers_are "0-0 0-0 0-0 0-2"
	begin=$(grep -oP 'begin_ns = \K\d+' stored.txt) end=$(grep -oP 'end_ns = \K\d+' stored.txt)
	((begin > started && begin <= BEFORE && end >= AFTER && end < $(date +%s%N)))
	grep "\"begin_ns\": *$begin," status.json

	weft view trace | tee view.txt
	[ "$(grep -c -e "--- gap: events of user $EUID may be missing between here and [0-9]" view.txt)" -eq 1 ]
	[ "$(wc -l <view.txt)" -eq 7 ]
	weft view --json trace | grep -x "{\"gap\":\"daemon_killed\",\"subject\":\"user $EUID\",.*\"time_ns\":$begin,\"end_ns\":$end}"
	report
	grep '^trace: 6 events in .*, an unknown number missing in 1 gap$' report.txt
	jq -e --argjson length $((end - begin)) '.trace.events == 6 and (.gaps | length == 1) and
		(.gaps[0] | .cause == "daemon_killed" and .duration_ns == $length)' report.json
	weft report --html page.html trace
	grep 'class="warn">6 events' page.html
	run ! grep -E '\b(0|none) lost' status.txt summary report.txt
}

@test "Perfetto has a gap as a slice, and the events after it at their times" {
	need_perfetto
	session
	gap_make
	"$PUPPET" emit 3
	weft destroy
	[ "$(nr_stored_gaps trace)" -eq 1 ]
	exported
	rows_are "SELECT place, name, ts, ts + dur FROM bars WHERE category = 'gap'" \
		"SELECT ts FROM bars WHERE category = 'event'" <<-END
			gaps daemon_killed: user $EUID $(grep -oP '(begin|end)_ns = \K\d+' stored.txt | xargs)
			$(weft view --json trace | grep -oP '^\{"event".*?"time_ns":\K\d+')
		END
}

@test "a recording with no gap leaves nothing of them in its folder" {
	session
	"$PUPPET" emit 3
	weft destroy
	[ "$(ls -A trace)" = $'.lives\nust' ]
}

@test "a gap reaches the trace with no command, outlives the next daemon, and goes with a clear" {
	session
	gap_make
	eventually test -e trace/gaps/metadata
	kill_daemon
	[ "$(nr_stored_gaps trace)" -eq 1 ]
	weft stop
	[ "$(nr_stored_gaps trace)" -eq 1 ]
	weft clear
	[ "$(session_has '.gaps | length')" -eq 0 ]
	weft destroy
	[ "$(ls -A trace)" = $'.lives\nust' ]
}

@test "a session that was stopped before its daemon was killed has no gap" {
	session
	"$PUPPET" emit 3
	weft stop
	gap_make
	[ "$(session_has '.gaps | length')" -eq 0 ]
}

@test "only the chunk with the gap holds it" {
	session
	"$PUPPET" emit 1
	first=$(rotate)
	gap_make
	second=$(rotate)
	kill_daemon
	"$PUPPET" emit 1
	third=$(rotate)
	weft destroy
	[ "$(nr_stored_gaps "$first") $(nr_stored_gaps "$second") $(nr_stored_gaps "$third")" = "0 1 0" ]
	[ "$(ls -A trace)" = archives ]
}

@test "a snapshot holds the gaps of its own time, and a reader shows a repeated one once" {
	flight_session --subbuf-size=4k
	gap_make
	"$PUPPET" cpu 0 emit 3
	weft snapshot record | grep 'events: .* an unknown number missing in 1 gap'
	[ "$(nr_stored_gaps "$(snapshot)")" -eq 1 ]
	jq -e '.gaps | length == 1' snapshot.json
	[ "$(nr_stored_gaps snapshots)" -eq 2 ]
	[ "$(weft view snapshots | grep -c -e '--- gap')" -eq 1 ]

	"$PUPPET" cpu 0 emit 5000
	[ "$(nr_stored_gaps "$(snapshot)")" -eq 0 ]
}

@test "a trace with a gap and no event is explained" {
	session
	gap_make
	weft destroy 2>summary
	run ! grep 'nothing was recorded' summary
	report
	grep '^trace: 0 events.*, an unknown number missing in 1 gap$' report.txt
	jq -e '.gaps[0] | .cause == "daemon_killed" and .at_ns == 0' report.json
	exported
	grep -aq "daemon_killed: user $EUID" trace.pb
	weft view trace | grep -e '--- gap'
}

@test "a relay stores a gap too" {
	relay_start
	streaming s --live=50ms
	weft start
	# The stop waits for the relay, which a kill could otherwise leave with empty metadata.
	weft stop
	weft start
	gap_make
	"$PUPPET" emit 3
	weft destroy
	[ "$(nr_stored_gaps relayed)" -eq 1 ]
	[ "$(weft view relayed | grep -c -e '--- gap')" -eq 1 ]
}

@test "a ring whose head was overwritten has a gap, and no made-up count" {
	local channel controls

	session
	"$PUPPET" cpu 0 emit 5
	weft stop && weft start
	# See struct weft_channel: the first slot of the owner's side, and its first ring's head.
	channel=$((128 + 128))
	controls=$(od -An -tu8 -j $((channel + 8)) -N8 "$WEFT_RUNDIR"/*.arena)
	printf '\0\0\0\x70' | dd of="$(echo "$WEFT_RUNDIR"/*.arena)" bs=1 seek=$((0x2000000 + controls)) conv=notrunc status=none
	weft destroy 2>&1 | grep -x 'weft: events:  5 recorded, an unknown number missing in 1 gap'
	trace_text trace | grep 'weft:gap: .*"ring_damaged"'
}

@test "the manual explains each cause of a gap" {
	diff <(grep -oP '= \{ "\K\w+' "$TOP/daemon/base/gap-causes.c" |
		sed '$a unfinished\ndamaged\nchunk_missing\nbetween_snapshots' | sort) \
		<(sed -n '/^## Gaps/,$p' "$TOP/Documentation/guide/losses.md" | grep -oP '^\| \x60\K\w+(?=\x60 \|)' | sort)
}
