#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# "weft recover" gives true numbers, or stores a gap. The program's own count is the judge.

load ../lib/flight

SMALL=(--subbuf-size 16k --num-subbuf 4)

snapshot_session()
{
	weft create s --snapshot -o snapshots
	weft enable-channel -u "${SMALL[@]}" "$@" c
	weft enable-event -u -c c 'sal_*,sql:other'
	weft start
}

# tally FOLDER: prints the events, the losses and the gaps that babeltrace2 finds.
tally()
{
	trace_text "$1" >text 2>warnings
	echo "$(grep -cE ' (sal_puppet|sql):' text)" \
		"$(awk '/Tracer discarded/ { sum += $4 } END { print sum + 0 }' warnings)" \
		"$(grep -c ' weft:gap: ' text)"
}

# recovers EMITTED [ARGUMENT]...: the command and babeltrace2 account for that many, with no gap.
recovers()
{
	local events lost gaps

	rm -rf found
	weft recover -o found "${@:2}" >said 2>&1
	read -r events lost gaps < <(tally found)
	echo "$(cat said); babeltrace2 finds $events events, $lost lost and $gaps gaps"
	((events + lost == $1 && gaps == 0))
	grep "Recovered $(wc -l <text) events" said
	((lost == 0)) || grep "warning: $lost events were lost" said
	[ "$(weft report --json found | jq .trace.lost_events)" -eq "$lost" ]
}

# recovers_with_gap CAUSE [ARGUMENT]...
recovers_with_gap()
{
	weft recover -o found "${@:2}" 2>said
	[ "$(grep -c '^weft: gap: ' said)" -eq 1 ]
	[[ $(tally found) == *' 1' ]]
	grep "cause = \"$1\"" text
	weft report --json found | jq -e ".gaps | map(.cause) == [\"$1\"]"
}

arena_copy()
{
	cp --sparse=always "$WEFT_RUNDIR"/*.arena copy
}

# scribble TEXT DISTANCE BYTES: overwrites the copy, that far from where the text starts.
scribble()
{
	local offset

	offset=$(grep -m1 -abo "$1" copy | cut -d: -f1)
	printf %b "$3" | dd of=copy bs=1 seek=$((offset + $2)) conv=notrunc status=none
}

# Gives the record of the text "DAMAGED" a size that no record can have.
size_spoil()
{
	arena_copy
	scribble DAMAGED -20 '\x03\x03\x03\x03'
}

@test "the unwritten events that were overwritten are counted" {
	session --overwrite "${SMALL[@]}"
	"$PUPPET" cpu 0 emit 7000
	weft stop || true
	weft start
	kill_daemon
	"$PUPPET" cpu 0 emit 100
	recovers 100 --unwritten
	"$PUPPET" cpu 0 emit 10000
	recovers 10100 --unwritten
	grep 'events were lost' said
}

@test "the losses that the written trace reports are not counted again" {
	session --discard "${SMALL[@]}" --read-timer 1h
	stop_process "$(own_daemon)"
	"$PUPPET" cpu 0 emit 7000
	kill -CONT "$(own_daemon)"
	weft stop || true
	weft start
	kill_daemon
	"$PUPPET" cpu 0 emit 10000
	recovers 10000 --unwritten
}

@test "what was cleared is neither recovered nor counted, also under the next daemon" {
	snapshot_session --discard
	"$PUPPET" cpu 0 emit 10000 cpu 1 emit 50
	weft clear
	"$PUPPET" cpu 1 emit 5
	recovers 5
	kill_daemon
	weft list
	"$PUPPET" cpu 0 emit 6000
	recovers 6005
	recovers 6005 --unwritten
}

@test "retained events are still recovered after a clear" {
	flight_session
	"$PUPPET" other kept emit 5
	weft clear
	weft recover -o found
	[ "$(tally found)" = '1 0 0' ]
}

@test "a bad size counts as all the events that it hides" {
	session --switch-timer 1h
	weft enable-event -u -c c sql:other
	"$PUPPET" cpu 0 emit 10 other DAMAGED emit 20
	size_spoil
	recovers 31 copy
	grep 'warning: 21 events' said
}

@test "a bad size in a ring that has been lapped is a gap" {
	snapshot_session
	"$PUPPET" cpu 0 emit 10000 other DAMAGED emit 20
	size_spoil
	recovers_with_gap unrecovered copy
}

@test "overwritten events are a gap if the label is of a release that did not count them" {
	session --overwrite "${SMALL[@]}"
	kill_daemon
	"$PUPPET" cpu 0 emit 10000
	arena_copy
	scribble WeftLbl1 12 '\x00'
	recovers_with_gap unrecovered --unwritten copy
}

@test "a recovered trace has the session's gaps" {
	session
	kill_daemon
	rm "$WEFT_RUNDIR"/*.arena
	weft status --json | jq -e '.gaps[0]' >gap
	eventually test -e trace/gaps/metadata
	"$PUPPET" emit 3
	kill_daemon
	recovers_with_gap daemon_killed
	grep -F "subject = \"$(jq -r .subject gap)\"" text
	numbers_are 0-2 found
}
