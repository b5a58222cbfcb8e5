#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The first events of a new arena are recorded, or counted, or covered by a gap.

# shellcheck disable=SC2030,SC2031 # Each test has its own $output.
load ../lib/instance

ALICE=60001
BOB=60002

# gaps_are TEXT [COMMAND-PREFIX]...: the causes and subjects of the session's gaps.
gaps_are()
{
	local found

	found=$("${@:2}" weft status --json | jq -r '.gaps[] | "\(.cause): \(.subject)"')
	echo "the gaps are: $found"
	[ "$found" = "$1" ]
}

# discarded_are NUMBER [FOLDER]: the losses that babeltrace2 reads in a trace.
discarded_are()
{
	babeltrace2 "${2:-trace}" 2>warnings >/dev/null
	cat warnings
	[ "$(sed -nE 's/.*Tracer discarded ([0-9]+) event.*/\1/p' warnings |
		awk '{ sum += $1 } END { print sum + 0 }')" -eq "$1" ]
}

alices_session()
{
	as $ALICE weft create s -o mine
	as $ALICE weft enable-event -u 'sal_*'
	as $ALICE weft start
}

arenas_remove()
{
	rm -f "$WEFT_RUNDIR"/*.arena
}

@test "forty accounts start their first program at once, and each event is recorded or counted" {
	local uid pids=() lost

	need_other_users
	session
	for uid in {61001..61040}; do
		as "$uid" "$PUPPET" emit 10 3>&- &
		pids+=($!)
	done
	wait "${pids[@]}"
	gaps_are ''
	lost=$(channel_has .lost.no_buffers)
	weft destroy
	discarded_are "$lost"
	[ $(($(trace_text trace | grep -c sal_puppet:step) + lost)) -eq 400 ]
}

@test "a program goes on waiting while the daemon renews its mark, and no longer than the bound" {
	local daemon program

	session
	daemon=$(own_daemon)
	stop_process "$daemon"
	arenas_remove
	"$PUPPET" touch running 3>&- &
	program=$!
	SECONDS=0
	# Stands in for a daemon that is busy for ever. It starts no process, so it is never late.
	until [ -e running ] || ((SECONDS > 60)); do
		for mark in "$WEFT_RUNDIR"/*.{system,user}; do
			[ ! -e "$mark" ] || { chmod u+w "$mark" 2>/dev/null && : >"$mark"; }
		done
	done
	[ -e running ]
	((SECONDS >= 2))
	wait "$program"
}

# held_at CALL DAEMON [COMMAND-PREFIX]...: the stopped daemon goes on once the puppet makes that call.
held_at()
{
	need strace
	"${@:3}" strace -f -o calls -e trace="$1" -e inject="$1":signal=STOP:when=1 "$PUPPET" emit 3 3>&- &
	eventually grep -qs 'stopped by SIGSTOP' calls
	kill -CONT "$2"
	"${@:3}" weft status
	kill -CONT "$(awk '{ print $1; exit }' calls)"
	wait $!
}

@test "the first program of a new arena waits for its user's own daemon" {
	local daemon

	need_other_users
	alices_session
	daemon=$(<"$WEFT_RUNDIR/weft-1-$ALICE.pid")
	stop_process "$daemon"
	arenas_remove
	held_at futex "$daemon" as $ALICE
	grep -m 1 futex calls | grep 'FUTEX_WAIT, 0'
	gaps_are '' as $ALICE
	as $ALICE weft destroy
	numbers_are 0-2 mine
}

@test "a program that finds the mark removed has the daemon put it back, and is recorded" {
	session
	stop_process "$(own_daemon)"
	rm -f "$WEFT_RUNDIR"/*.{system,user}
	arenas_remove
	held_at poll,ppoll "$(own_daemon)"
	gaps_are ''
	weft destroy
	numbers_are 0-2
}

@test "a stopped daemon delays a new arena once, and later counts what its rules wanted" {
	need strace
	session
	stop_process "$(own_daemon)"
	arenas_remove
	"$PUPPET" emit 3 other unwanted
	strace -o calls -e trace=futex "$PUPPET" emit 4
	run ! grep 'FUTEX_WAIT,' calls
	"$PUPPET" emit 5 touch running await found emit 5 3>&- &
	eventually test -e running
	kill -CONT "$(own_daemon)"
	[ "$(channel_has .lost.no_buffers)" -eq 12 ]
	touch found
	wait $!
	gaps_are ''
	run -0 weft destroy
	[[ $output == *"5 recorded, 12 lost"*"had no buffers"* ]]
	numbers_are 5-9
	discarded_are 12
}

@test "each of two stopped daemons counts for itself" {
	need_other_users
	alices_session
	session
	stop_process "$(own_daemon)"
	stop_process "$(<"$WEFT_RUNDIR/weft-1-$ALICE.pid")"
	arenas_remove
	as $ALICE "$PUPPET" emit 3
	kill -CONT "$(own_daemon)"
	weft status
	as $ALICE "$PUPPET" emit 4
	kill -CONT "$(<"$WEFT_RUNDIR/weft-1-$ALICE.pid")"
	weft destroy
	as $ALICE weft destroy
	numbers_are 0-3
	discarded_are 3
	numbers_are '' mine
	discarded_are 7 mine
}

@test "no event of a flood is counted twice or not at all as the daemon takes over" {
	session --subbuf-size=1M
	stop_process "$(own_daemon)"
	arenas_remove
	"$PUPPET" touch running flood enough >emitted 3>&- &
	eventually test -e running
	kill -CONT "$(own_daemon)"
	weft status
	touch enough
	wait $!
	weft stop
	[ "$(channel_has '.recorded + (.lost | add)')" -eq "$(<emitted)" ]
	[ "$(channel_has .lost.no_buffers)" -gt 0 ]
}

@test "the successor of a killed daemon counts for every session" {
	local daemon

	need_other_users
	weft create other -o other
	weft enable-event -u 'sql:*'
	weft start
	session
	daemon=$(own_daemon)
	kill -KILL "$daemon"
	eventually is_gone "$daemon"
	as $BOB "$PUPPET" emit 3 other one
	weftd --daemonize
	weft status
	as $BOB "$PUPPET" emit 2
	gaps_are ''
	weft destroy --all
	numbers_are 0-1
	discarded_are 3
	discarded_are 1 other
}

@test "where a filter leaves the count unknown, the session has a gap" {
	session
	weft enable-channel -u filtered
	weft enable-event -u -c filtered 'sal_*' --filter 'n > 1'
	stop_process "$(own_daemon)"
	arenas_remove
	"$PUPPET" emit 3
	kill -CONT "$(own_daemon)"
	gaps_are "first_events: the programs of user $EUID"
	[ "$(weft status --json | jq -c '[.channels[].lost | add]')" = '[3,0]' ]
}

@test "a mark that is removed comes back, and with a stopped daemon a program that found none leaves a gap" {
	local mark

	session
	mark=$(find "$WEFT_RUNDIR" -name '*.system' -o -name '*.user')
	rm -f "$mark"
	eventually test -e "$mark"
	gaps_are ''
	stop_process "$(own_daemon)"
	rm -f "$mark"
	arenas_remove
	"$PUPPET" emit 3
	kill -CONT "$(own_daemon)"
	gaps_are "first_events: the programs of user $EUID"
	weft stop
	[ ! -e "$mark" ]
}

@test "the events of a user for whose rings there is no memory are counted, by the filter" {
	need_other_users
	unshare --mount true || skip "root may not mount here"
	export -f as
	# shellcheck disable=SC2016 # for the inner shell
	unshare --mount bash -ec '
		mount -t tmpfs -o size=16M none "$WEFT_RUNDIR"
		weft create s -o trace
		trap "kill $(cat "$WEFT_RUNDIR"/*.pid)" EXIT
		weft enable-channel -u --subbuf-size=64K --num-subbuf=2 c
		weft enable-event -u -c c "sal_*" --filter "n >= 3"
		weft start
		fallocate -l $(($(df -B1 --output=avail "$WEFT_RUNDIR" | tail -1) - 400000)) "$WEFT_RUNDIR/filler"
		as "$0" "$PUPPET" touch running await found emit 10 &
		until [ -e running ]; do sleep 0.02; done
		weft status
		touch found
		wait $!
		weft status --json >status
		weft destroy' $BOB
	[ "$(jq -c '[.channels[0].lost.no_buffers, .gaps]' status)" = '[7,[]]' ]
	jq -r '.notes[]' status | grep "user $BOB have no buffers"
	discarded_are 7
}

@test "a program that can get no arena leaves a gap" {
	need strace
	session
	"$PUPPET" emit 1
	gaps_are ''
	strace -o calls -P "$WEFT_RUNDIR" -P "$(echo "$WEFT_RUNDIR"/*.arena)" \
		-e inject=openat:error=EMFILE "$PUPPET" emit 3
	grep -q INJECTED calls
	gaps_are "unattached: a program of user $EUID"
}

@test "a user whose arena's names are all taken has a gap" {
	need_other_users
	session
	as $ALICE touch "$WEFT_RUNDIR/weft-1-$BOB-"{0..7}.arena
	as $BOB "$PUPPET" emit 3
	gaps_are "unattached: a program of user $BOB"
}

@test "a user who may not write in the run folder has a gap" {
	need_other_users
	session
	chmod 755 "$WEFT_RUNDIR"
	as $BOB "$PUPPET" emit 3
	eventually gaps_are "unattached: a program of user $BOB"
}

@test "a user who may not enter the run folder, or the folder above it, has a gap" {
	need_other_users
	parent=$WEFT_RUNDIR
	WEFT_RUNDIR=$parent/made
	session
	as $BOB "$PUPPET" emit 3
	eventually gaps_are "unattached: a program of user $BOB"
	chmod 700 "$parent"
	as $ALICE "$PUPPET" emit 3
	eventually gaps_are "$(printf 'unattached: a program of user %s\n' $BOB $ALICE)"
	kill "$(own_daemon)"
}

@test "the gap of events that no daemon could count survives a kill at any step of their adoption" {
	local calls pid nr_kills=0

	for ((calls = 1; calls == nr_kills + 1; calls++)); do
		rm -rf trace
		session >/dev/null
		weft track -u --vuid="$EUID"
		pid=$(own_daemon)
		kill -KILL "$pid"
		eventually is_gone "$pid"
		arenas_remove
		"$PUPPET" emit 5

		# See struct tripwire: before that rename, such as the one that saves the sessions.
		printf '%b\0\0\0\4' "\\x$(printf %02x "$calls")" >wire
		truncate -s 16 wire
		LD_PRELOAD=$PROGRAMS/campaign.d/tripwire.so WEFT_TRIPWIRE=$PWD/wire weftd --daemonize || :
		weft status >/dev/null || :
		printf '\0' | dd of=wire conv=notrunc status=none
		nr_kills=$((nr_kills + $(od -An -tu4 -j8 -N4 wire)))
		eventually weft status
		weft status --json | jq -e 'any(.gaps[]; .cause == "first_events")'
		weft destroy
	done
	((nr_kills > 2))
}
