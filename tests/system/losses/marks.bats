#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are for inner shells.
#
# Where a trace marks its counted losses, and what readers say of events that it lacks.

load ../lib/flight
load ../lib/relay

SMALL=(--subbuf-size=4k --num-subbuf=4)

# The daemon is stopped while a puppet overfills its ring. Leaves the date of that in $FILLED.
overfill()
{
	DAEMON=$(own_daemon)
	spawn "$PUPPET" cpu 0 emit 10 touch began await fill emit 50000 touch filled \
		await more emit 10 touch ended
	eventually test -e began
	stop_process "$DAEMON"
	touch fill
	eventually test -e filled
	FILLED=$(date +%s%N)
}

has_drained()
{
	(($(channel_has .recorded) > 100))
}

go_on()
{
	eventually has_drained
	touch more
	eventually test -e ended
}

# hole_is_marked FOLDER: the one jump in the serial numbers is marked from the event before it, for
# as long as the puppet was losing events, and no further than the event after it.
hole_is_marked()
{
	weft view --json "$1" >view.json
	grep -B1 -A1 '"lost"' view.json
	# jq would round the times.
	sed -nE 's/.*"time_ns":([0-9]+).*"n":([0-9]+).*/\1 \2/p' view.json |
		awk 'NR > 1 && $2 != n + 1 { print time, $1, $2 - n - 1 } { time = $1; n = $2 }' >holes
	sed -nE 's/.*"count":([0-9]+),"time_ns":([0-9]+),"end_ns":([0-9]+).*/\2 \3 \1/p' view.json >marks
	[ "$(wc -l <holes)" -eq 1 ]
	[ "$(wc -l <marks)" -eq 1 ]
	read -r before after missing <holes
	read -r begin end count <marks
	((count == missing && begin >= before && begin <= before + 1 && end >= FILLED && end <= after))
}

@test "a loss is marked at the hole in the serial numbers" {
	session "${SMALL[@]}"
	overfill
	kill -CONT "$DAEMON"
	go_on
	weft destroy
	hole_is_marked trace
	grep "\"stream\":\"[^\"]*\",\"uid\":$EUID," view.json
	weft view trace | grep -e "--- lost [0-9]* events of [a-z0-9_]* (user $EUID) between"
	weft report trace >report.txt
	grep 'does not say why' report.txt
	run ! grep -e --buffer-size report.txt
}

@test "a spare ring's loss is marked at its hole" {
	session "${SMALL[@]}"
	WEFT_RSEQ=0 overfill
	kill -CONT "$DAEMON"
	go_on
	weft destroy
	hole_is_marked trace
	grep '"stream":"[^"]*_spare' view.json
}

@test "the daemon after a killed one marks the loss at its hole" {
	session "${SMALL[@]}"
	overfill
	kill_daemon
	weft list >/dev/null
	go_on
	weft destroy
	hole_is_marked trace
}

@test "a loss just after a rotation is marked at its hole" {
	session "${SMALL[@]}"
	weft rotate
	overfill
	kill -CONT "$DAEMON"
	weft rotate
	go_on
	weft destroy
	hole_is_marked trace
}

@test "a relay's trace marks the loss at its hole" {
	relay_start
	weft create s -U "$URL"
	weft enable-channel -u "${SMALL[@]}" c
	weft enable-event -u -c c 'sal_*'
	weft start
	overfill
	kill -CONT "$DAEMON"
	go_on
	weft destroy
	hole_is_marked "$(folder_of s)"
}

# large_is_marked FOLDER: the one loss has a range that holds $BEFORE to $AFTER.
large_is_marked()
{
	weft view --json "$1" | tee view.json
	read -r begin end < <(sed -nE 's/.*"count":1,"time_ns":([0-9]+),"end_ns":([0-9]+).*/\1 \2/p' view.json)
	((begin <= BEFORE && end >= AFTER))
}

large_emit()
{
	stop_process "$(own_daemon)"
	BEFORE=$(date +%s%N)
	"$PUPPET" "$@"
	AFTER=$(date +%s%N)
	kill -CONT "$(own_daemon)"
}

@test "an event that was too large is marked at its time, in a trace that has nothing else" {
	session "${SMALL[@]}"
	weft enable-event -u -c c 'sql:*'
	large_emit large 5000
	weft destroy
	large_is_marked trace
	weft report trace | tee report.txt
	grep '^trace: 0 events.*, 1 lost$' report.txt
	weft export --perfetto -o trace.pb trace
	grep -a "lost 1 events of ust/uid/$EUID/" trace.pb
}

@test "a gap is printed before a later loss" {
	session "${SMALL[@]}"
	weft enable-event -u -c c 'sql:*'
	"$PUPPET" emit 1
	kill_daemon
	rm "$WEFT_RUNDIR"/*.arena
	weft list >/dev/null
	weft stop
	weft start
	large_emit large 5000
	weft destroy
	weft view --json trace | tee view.json
	[ "$(jq -r '.gap // .lost // empty' view.json | xargs)" = "daemon_killed events" ]
}

@test "a snapshot marks an event that was too large at its time" {
	weft create s --snapshot -o snapshots
	weft enable-channel -u "${SMALL[@]}" c
	weft enable-event -u -c c 'sal_*,sql:*'
	weft start
	large_emit cpu 0 emit 5 large 5000 emit 5
	large_is_marked "$(snapshot)"
}

@test "the report of a snapshot says how many earlier events are gone" {
	flight_session "${SMALL[@]}"
	"$PUPPET" cpu 0 emit 10
	weft report "$(snapshot)" | grep ', none lost$'
	"$PUPPET" cpu 0 emit 4990
	folder=$(snapshot)
	held=$(trace_text "$folder" | grep -c sal_puppet:step)
	weft report "$folder" | tee report.txt
	grep ", none lost in that time, $((5000 - held)) earlier ones gone$" report.txt
}

@test "the report says that the first chunks are gone" {
	session
	for _ in 0 1 2; do
		"$PUPPET" emit 10
		weft rotate
	done
	weft destroy
	weft report trace | grep ', none lost$'
	rm -r trace/archives/*-[01]
	weft report trace | grep ', none lost in that time, 2 earlier chunks not here$'
}

@test "the summary names the spare rings only if their share matters" {
	record -- sh -c '"$0" emit 5000; WEFT_RSEQ=0 "$0" emit 20' "$PUPPET"
	run ! grep spare: summary
	record -- sh -c '"$0" emit 500; WEFT_RSEQ=0 "$0" emit 20' "$PUPPET"
	(($(counted spare) >= 20))
}
