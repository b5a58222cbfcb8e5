#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A user's files in the run folder are removed, as logind does at a logout.

load ../lib/instance

files_remove()
{
	rm -rf "${WEFT_RUNDIR:?}"/* || true
}

# The daemon may put a file back before rm has removed the folder.
folder_remove()
{
	stop_process "$1"
	rm -r "${WEFT_RUNDIR:?}"
	kill -CONT "$1"
}

daemon_kill()
{
	local pid

	pid=$(own_daemon)
	kill -KILL "$pid"
	eventually is_gone "$pid"
}

is_in_poll()
{
	grep -q poll "/proc/$1/wchan"
}

@test "a session goes on through repeated removals, and each command reaches the same daemon" {
	session
	pid=$(own_daemon)
	"$PUPPET" emit 10 touch running await again emit 10 3>&- &
	eventually test -e running
	for _ in $(seq "$ROUNDS"); do
		files_remove
		weft status s >/dev/null
		[ "$(own_daemon)" = "$pid" ]
	done
	touch again
	wait $!
	weft destroy s
	numbers_are 0-19
}

@test "a run folder that is removed comes back with its mode, and its new programs are recorded" {
	session
	pid=$(own_daemon)
	folder_remove "$pid"
	eventually test -e "$WEFT_RUNDIR/weft-1-$EUID.state/sessions"
	[ "$(stat -c %a "$WEFT_RUNDIR")" = 1777 ]
	"$PUPPET" emit 5
	weft destroy s
	[ "$(own_daemon)" = "$pid" ]
	numbers_are 0-4
}

@test "while a daemon with no files is stopped, no second one starts, and a command waits for it" {
	session
	pid=$(own_daemon)
	stop_process "$pid"
	rm -r "$WEFT_RUNDIR"
	run weftd --daemonize
	weft create other -o other 3>&- &
	eventually is_in_poll $!
	kill -CONT "$pid"
	wait $!
	[ "$status" -eq 3 ]
	[ "$(own_daemon)" = "$pid" ]
	[ "$(weft list --json | jq -c '[.sessions[].name]')" = '["s","other"]' ]
}

@test "a kill after the state folder was put back costs no event, and no retained event" {
	weft create s -o trace
	weft enable-event -u 'sal_*'
	weft enable-event -u --retain 'sql:*'
	weft start
	"$PUPPET" other early emit 10 touch one await go emit 10 touch two await again emit 10 3>&- &
	eventually test -e one
	weft stop
	weft start
	state=$WEFT_RUNDIR/weft-1-$EUID.state
	before=$(ls "$state")
	stop_process "$(own_daemon)"
	pid=$(own_daemon)
	rm -r "$state" "$WEFT_RUNDIR"/*.pid "$WEFT_RUNDIR"/*.socket
	kill -CONT "$pid"
	weft status
	[ "$(ls "$state")" = "$before" ]
	touch go
	eventually test -e two
	weft stop
	weft start
	daemon_kill
	touch again
	wait $!
	weft rotate
	[ "$(weft status --json | jq -c '.. | .gaps? // empty')" = '[]' ]
	weft destroy
	numbers_are 0-29
	[ "$(trace_text trace | grep -c early)" -eq 2 ]
}

@test "a daemon with no session and no trigger ends when its files are removed" {
	weftd --daemonize
	pid=$(own_daemon)
	folder_remove "$pid"
	eventually is_gone "$pid"
	[ ! -e "$WEFT_RUNDIR" ]
}

@test "root's socket comes back open to its group" {
	need_other_users
	weftd --daemonize --group=daemon
	session
	before=$(stat -c %a,%G "$WEFT_RUNDIR"/*.socket)
	files_remove
	as "4001,$(getent group daemon | cut -d: -f3)" weft create hers -o hers
	[ "$before" = 660,daemon ]
	[ "$(stat -c %a,%G "$WEFT_RUNDIR"/*.socket)" = "$before" ]
	[ "$(weft list --json | jq '.sessions | length')" -eq 2 ]
}

@test "view --follow goes on after its folder was removed" {
	session
	weft view --follow >shown 2>warnings 3>&- &
	follower=$!
	"$PUPPET" await go emit 5 await again emit 5 3>&- &
	eventually compgen -G "$WEFT_RUNDIR/weft-follow-*"
	touch go
	eventually grep -q 'n.*= *4' shown
	folder_remove "$(own_daemon)"
	eventually compgen -G "$WEFT_RUNDIR/weft-follow-*"
	touch again
	wait $!
	weft destroy
	wait "$follower"
	[ "$(grep -c sal_puppet:step shown)" -eq 10 ]
}

# child_is_recorded PATTERN: a child starts after that was removed from the folder, with no repair yet.
child_is_recorded()
{
	# shellcheck disable=SC2016 # for the inner shell
	record_in_background -- sh -c '"$0" emit 3 touch one await go
		rm -r "$WEFT_RUNDIR"$1
		"$0" emit 4 & echo $! >child; wait' "$PUPPET" "$1"
	eventually test -e one
	daemon=$(daemon_pid)
	stop_process "$daemon"
	touch go
	eventually test -s child
	child=$(<child)
	while [ -e "/proc/$child" ] && ! is_in_poll "$child"; do :; done
	kill -CONT "$daemon"
	wait_for_recorder
	numbers_are '0-2 0-3'
	[ -z "$(ls -A "$WEFT_RUNDIR")" ]
}

@test "weft record records a child that starts while its private folder is gone" {
	child_is_recorded ''
}

@test "weft record records a child that starts while its private folder is empty" {
	child_is_recorded '/*'
}

@test "a child that gives up on the repair of its private folder leaves a gap" {
	# The children first knock in vain, so the daemon has many knocks to answer before it gets to the news.
	# shellcheck disable=SC2016 # for the inner shell
	record_in_background -- sh -c '"$0" touch one await go; rm -r "$WEFT_RUNDIR"
		for i in $(seq 40); do "$0" emit 4 & done; wait; touch two' "$PUPPET"
	eventually test -e one
	daemon=$(daemon_pid)
	stop_process "$daemon"
	touch go
	eventually test -e two
	kill -CONT "$daemon"
	wait_for_recorder || true
	trace_text trace | grep 'weft:gap.*"unattached"'
}
