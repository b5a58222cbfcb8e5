#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# weft view --follow, and weft record --flight.

load ../lib/flight

follow()
{
	weft view --follow --json "$@" >followed 2>complaints 3>&- &
	FOLLOWER=$!
	eventually bash -c "ls -d $WEFT_RUNDIR/weft-follow-*"
}

followed_numbers()
{
	jq -r 'select(.event == "sal_puppet:step") | .fields.n' followed
}

has_followed()
{
	[ "$(wc -l <followed)" -ge "$1" ]
}

@test "a session with no output is followed, in order, and never fills" {
	need_two_cpus
	weft create s --no-output
	weft enable-channel -u --subbuf-size 4k --num-subbuf 2 c
	weft enable-event -u -c c 'sal_*'
	weft start
	follow
	for round in 1 2 3 4 5 6; do
		"$PUPPET" cpu 0 emit 50 cpu 1 emit 50 cpu 0 emit 50
		eventually has_followed $((round * 150))
	done
	weft destroy
	wait "$FOLLOWER"
	diff <(for _ in 1 2 3 4 5 6; do seq 0 149; done) <(followed_numbers)
	[ ! -s complaints ]
	[ -z "$(find . "$WEFT_RUNDIR" -name metadata)" ]
}

@test "following takes nothing from a trace or a snapshot, and gets the very last events" {
	session
	weft create t --snapshot -o snapshots
	weft enable-event -u 'sal_*'
	weft start
	follow t --event 'sal_*'
	kill -STOP "$FOLLOWER"
	"$PUPPET" emit 100
	numbers_are 0-99 "$(snapshot)"
	weft destroy t
	kill -CONT "$FOLLOWER"
	wait "$FOLLOWER"
	diff <(seq 0 99) <(followed_numbers)
	follow s
	"$PUPPET" emit 5
	weft destroy s
	wait "$FOLLOWER"
	diff <(seq 0 4) <(followed_numbers | tail -5)
	numbers_are "0-99 0-4"
}

@test "a follower that falls behind is told how many events it missed" {
	flight_session --subbuf-size 4k
	follow --event 'sal_*'
	kill -STOP "$FOLLOWER"
	"$PUPPET" cpu 0 emit 10000
	weft destroy
	kill -CONT "$FOLLOWER"
	wait "$FOLLOWER"
	[ $(($(followed_numbers | wc -l) + $(jq -s 'map(select(.lost).count) | add' followed))) -eq 10000 ]
}

@test "a follower ends with its reader, and leaves nothing behind" {
	session
	"$PUPPET" emit 1
	timeout 60 bash -c 'weft view --follow | true'
	eventually bash -c "! ls -d $WEFT_RUNDIR/weft-follow-*"
	run -1 weft view --follow absent
	[[ $output == *'no session "absent"'* ]]
}

@test "--flight writes the last events and the names when the command crashes" {
	run -139 record --flight --buffer-size 64k --retain frame:named -- "$CALLBACKS" crash 100000
	grep 'all CPUs cover' summary
	holds 3 frame:named trace
	holds 1 'bin_info.*system/programs/callbacks' trace
	holds 1 'n = 99999 ' trace
	holds 0 'n = 50000 ' trace
}

@test "--flight writes on SIGUSR2, which the command does not get, and at the end" {
	record_in_background --flight -- "$PUPPET" emit 10 touch running await go emit 10
	eventually test -e running
	[ -z "$(ls trace)" ]
	kill -USR2 "$RECORDER"
	eventually grep -q trace: summary
	touch go
	wait_for_recorder
	numbers_are 0-9 trace/snapshot-*
	numbers_are 0-19 trace/last-*
}

@test "--flight explains an empty trace, and --retain needs it" {
	record --flight -- true
	grep 'no program linked with libweft ran' summary
	record --flight -e absent:event -- "$PUPPET" emit 1
	grep 'matched none of the events' summary
	run -2 weft record --retain a:b true
	[[ $output == *"is for --flight"* ]]
}
