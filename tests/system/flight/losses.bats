#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A status, a snapshot, a recovery and their traces all give one count of losses. The truth is what
# the programs emitted, less the events that babeltrace2 finds.

load ../lib/flight

# Fills a small ring that discards with 10,000 events, and emits 5 that no block can hold.
overflow()
{
	local i

	for i in 1 2 3 4 5; do
		"$PUPPET" cpu 0 other "$(printf "%020000d" $i)"
	done
	"$PUPPET" cpu 0 emit 10000
}

discarding_session()
{
	weft create s "$@"
	weft enable-channel -u --discard --subbuf-size 16k --num-subbuf 4 --read-timer 1h c
	weft enable-event -u -c c 'sal_*,sql:*'
	weft start
}

# missing EMITTED FOLDER
missing()
{
	echo $(($1 - $(trace_text "$2" 2>/dev/null | grep -cE 'sal_puppet|sql:')))
}

# reports COUNT FOLDER: both babeltrace2 and "weft report" find so many losses in the trace.
reports()
{
	local found

	found=$(trace_text "$2" 2>&1 >/dev/null | awk '/Tracer discarded/ { sum += $4 } END { print sum + 0 }')
	echo "$1 were lost, and babeltrace2 finds $found in $2"
	[ "$found" -eq "$1" ]
	[ "$(weft report --json "$2" | jq .trace.lost_events)" -eq "$1" ]
}

@test "a status, a snapshot and a recovery agree with their traces, and with the truth" {
	local folder truth

	discarding_session --snapshot -o snapshots
	overflow
	folder=$(snapshot)
	truth=$(missing 10005 "$folder")
	((truth > 5))
	[ "$(channel_has '.lost | add')" -eq "$truth" ]
	[ "$(channel_has .lost.too_large)" -eq 5 ]
	[ "$(jq .lost snapshot.json)" -eq "$truth" ]
	reports "$truth" "$folder"

	weft recover -o found 2>&1 | grep "warning: $truth events were lost"
	[ "$(missing 10005 found)" -eq "$truth" ]
	reports "$truth" found
}

@test "a drained trace reports the same losses" {
	local truth

	discarding_session -o trace
	kill -STOP "$(own_daemon)"
	overflow
	kill -CONT "$(own_daemon)"
	weft stop
	truth=$(missing 10005 trace)
	((truth > 5))
	[ "$(channel_has '.lost | add')" -eq "$truth" ]
	reports "$truth" trace
}

@test "a snapshot and a recovery report losses even where no event is left" {
	discarding_session --snapshot -o snapshots
	"$PUPPET" other "$(printf "%020000d" 0)"
	reports 1 "$(snapshot)"
	[ "$(jq .lost snapshot.json)" -eq 1 ]
	weft recover -o found || true
	reports 1 found
}

@test "a snapshot after a clear counts only the losses since" {
	local folder

	discarding_session --snapshot -o snapshots
	overflow
	weft clear
	overflow
	folder=$(snapshot)
	[ "$(jq .lost snapshot.json)" -eq "$(missing 10005 "$folder")" ]
	[ "$(jq .lost snapshot.json)" -eq "$(channel_has '.lost | add')" ]
	reports "$(jq .lost snapshot.json)" "$folder"
}

@test "a follower hears of the losses in a channel that starts after it" {
	local truth

	weft create s --no-output
	weft enable-channel -u --discard --subbuf-size 16k --num-subbuf 4 c
	weft enable-event -u -c c 'sal_*'
	weft view --follow >seen 2>&1 3>&- &
	eventually compgen -G "$WEFT_RUNDIR/weft-follow-*"
	kill -STOP $!
	weft start
	"$PUPPET" cpu 0 emit 10000
	weft destroy
	kill -CONT $!
	wait $!
	truth=$((10000 - $(grep -c sal_puppet seen)))
	((truth > 0))
	grep -v sal_puppet seen | grep -w "$truth"
}

@test "a snapshot that could not be written whole fails, and does not get its name" {
	flight_session
	"$PUPPET" emit 50000
	prlimit --pid "$(own_daemon)" --fsize=100000:
	run -1 weft snapshot record
	[[ $output == *'cannot write a snapshot to '*'snapshots": File too large'* ]]
	[ -z "$(ls -A snapshots)" ]
	prlimit --pid "$(own_daemon)" --fsize=unlimited:
	numbers_are 0-49999 "$(snapshot)"
}

@test "snapshots that are asked for at once each get a folder of their own" {
	local i pids=()

	flight_session
	weft create t --snapshot -o snapshots
	weft enable-event -u 'sal_*'
	weft start
	"$PUPPET" emit 1000
	for i in s t s t s t s t s t s t; do
		weft snapshot record -s $i 3>&- &
		pids+=($!)
	done
	for i in "${pids[@]}"; do
		wait "$i"
	done
	[ "$(find snapshots -mindepth 1 -maxdepth 1 | wc -l)" -eq 12 ]
	for i in snapshots/*; do
		numbers_are 0-999 "$i"
	done
}
