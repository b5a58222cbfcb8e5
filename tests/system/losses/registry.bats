#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# New programs are recorded however many came before, and spent arenas do not pile up.

# shellcheck disable=SC2030,SC2031 # Each test has its own $output.
load ../lib/instance

ALICE=60001

# fill FIRST LAST [COMMAND-PREFIX]...: each run adds 2 MiB of events. A registry holds 16 MiB.
fill()
{
	local run

	for run in $(seq "$1" "$2"); do
		"${@:3}" "${EXCESS:-$PROGRAMS/excess}" filler "$run"
	done
}

arenas_are_at_most()
{
	ls "$WEFT_RUNDIR"
	[ "$(find "$WEFT_RUNDIR" -name '*.arena' | wc -l)" -le "$1" ]
}

daemon_holds_at_most()
{
	weft status >/dev/null
	[ "$(find "/proc/$(own_daemon)/fd" -lname '*.arena*' | wc -l)" -le "$1" ]
}

nothing_is_missing()
{
	[ "$("$@" weft status --json | jq -c '[([.channels[].lost[]] | add), .gaps]')" = '[0,[]]' ]
}

@test "programs that nobody traces leave room for a large new one, and one arena" {
	fill 1 23
	arenas_are_at_most 1
	weft create s -o trace
	weft enable-event -u 'excess:e*119'
	weft start
	"$PROGRAMS/excess" large-events 120
	nothing_is_missing
	weft destroy
	[ "$(events | grep -c ^excess:)" -eq 1 ]
}

@test "a user's later daemon records a program that still runs in a spent arena" {
	need_other_users
	cp "$PROGRAMS/excess" "${EXCESS:=${PUPPET%/*}/excess}"
	as $ALICE "$PUPPET" emit 5 touch running await started emit 5 3>&- &
	eventually test -e running
	fill 1 20 as $ALICE
	arenas_are_at_most 2
	as $ALICE weft create s -o trace
	as $ALICE weft enable-event -u 'sal_*'
	as $ALICE weft start
	touch started
	wait $!
	nothing_is_missing as $ALICE
	as $ALICE weft destroy
	numbers_are 5-9
}

@test "a session records every program while arenas are spent, and its daemon frees them" {
	session --subbuf-size=64K
	weft enable-event -u -c c 'excess:e*00'
	"$PUPPET" emit 5 touch running await filled emit 5 3>&- &
	eventually test -e running
	fill 1 80
	touch filled
	wait $!
	eventually daemon_holds_at_most 1
	arenas_are_at_most 1
	nothing_is_missing
	weft destroy
	numbers_are 0-9
	[ "$(trace_text trace | grep -c ' excess:')" -eq 80 ]
}

@test "programs that find an arena spent at the same time are all recorded" {
	local lane lanes=()

	session --subbuf-size=64K
	weft enable-event -u -c c 'excess:e*00'
	for lane in 1 2 3; do
		fill "${lane}01" "${lane}15" 3>&- &
		lanes+=($!)
	done
	wait "${lanes[@]}"
	weft stop
	[ "$(channel_has '.recorded + .lost.no_buffers')" -eq 45 ]
	[ "$(channel_has .lost.unregistered)" -eq 0 ]
}

@test "a killed daemon's events and the next programs' counts outlast a spent arena" {
	local daemon

	session
	daemon=$(own_daemon)
	stop_process "$daemon"
	"$PUPPET" emit 5
	kill -KILL "$daemon"
	eventually is_gone "$daemon"
	fill 1 5
	"$PUPPET" emit 3
	fill 6 12
	arenas_are_at_most 2
	weftd --daemonize
	weft stop
	[ "$(channel_has .lost.no_buffers)" -eq 3 ]
	weft destroy
	numbers_are 0-4
}

@test "a session says so when its filters find no room, and then records new programs" {
	session
	weft disable-event -u -c c 'sal_*'
	"$PUPPET" touch running await full emit 5 3>&- &
	eventually test -e running
	"$PROGRAMS/excess" fill-up
	weft enable-event -u -c c 'sal_*' --filter 'n < 100'
	weft status 2>&1 | grep 'no room for more filters'
	touch full
	wait $!
	"$PUPPET" emit 3
	[ "$(channel_has .lost.unregistered)" -eq 5 ]
	weft destroy
	numbers_are 0-2
}

@test "an event that is not registered is lost only to the channels that want it" {
	local scenario

	session
	weft enable-channel -u wanting
	weft enable-event -u -c wanting 'excess:e*0'
	for scenario in 'name 256' 'field-name 256' 'fields 129' 'description 65537' 'large-events 300'; do
		# shellcheck disable=SC2086 # a name and a number
		"$PROGRAMS/excess" $scenario
	done
	weft stop
	[ "$(weft status --json | jq -c '[.channels[] | .recorded + .lost.unregistered]')" = '[0,34]' ]
}

@test "a program counts its events for a channel with a flag that it does not know" {
	record --backend=shm -e 'seq*' -- "$PROGRAMS/vandal" unknown-flag 8
	[ "$(counted recorded)" -eq 0 ]
	[ "$(counted lost)" -eq 2000 ]
	grep -q '2000 lost: a program could not map' summary
}
