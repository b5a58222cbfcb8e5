#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The daemon is killed, and the next one cannot take over all that it had.

load ../lib/instance

# Leaves a session with the events 0 to 9 in its trace, and a killed daemon.
session_kill()
{
	local pid

	session
	"$@"
	"$PUPPET" emit 10
	weft stop
	weft start
	pid=$(own_daemon)
	kill -KILL "$pid"
	eventually is_gone "$pid"
	state=$WEFT_RUNDIR/weft-1-$EUID.state
}

# state_edit JQ-PROGRAM: makes a saved request into one that the next daemon refuses.
state_edit()
{
	jq -c "$1" "$state/sessions" >edited
	cat edited >"$state/sessions"
}

causes()
{
	trace_text trace | sed -n 's/.*weft:gap.* cause = "\([a-z_]*\)".*/\1/p' | sort -u | xargs
}

@test "a rule that cannot be restored leaves a gap" {
	session_kill true
	state_edit '(.sessions[0].requests[] | select(.verb == "enable-event")).filter = "(("'
	weft destroy s
	[ "$(causes)" = not_restored ]
}

@test "the next command tells of a session and a trigger that cannot be restored, once" {
	session_kill weft add-trigger --name alarm --condition event-rule-matches --type user --name 'sql:*' \
		--action stop-session s
	state_edit '.sessions[0].requests[0].output = "relative" | .triggers[0].request.unknown = 1'
	weft list 2>said
	cat said
	grep -q 'warning: session "s" did not outlive' said
	grep -q 'warning: trigger "alarm" did not outlive' said
	run -0 weft list
	[[ $output != *warning* ]]
	weft view trace | grep 'gap.*lacks its last events'
}

@test "a buffer whose ledger is gone leaves a gap, and no event is doubled" {
	session_kill true
	rm "$state"/*.ledger
	weft status s
	"$PUPPET" emit 3
	weft destroy s
	numbers_are '0-9 0-2'
	[ "$(causes)" = daemon_killed ]
}

@test "a trace whose folder was removed begins again with a gap" {
	session_kill true
	rm -r trace
	"$PUPPET" emit 3
	weft destroy s
	numbers_are 0-2
	[ "$(causes)" = file_changed ]
}

@test "a new daemon tells that the file of sessions is gone, and clears the rest" {
	session_kill true
	rm "$state/sessions"
	weft create other -o other 2>said
	grep 'sessions of the last daemon cannot go on' said
	run ! compgen -G "$state/*.ledger"
}

@test "readers show a gap in a trace whose daemon and state are gone, and in no other" {
	session_kill true
	cp -r trace copy
	weft status s
	run -0 weft view trace
	[[ $output == *sal_puppet* && $output != *gap* ]]
	weft stop s
	cp -r trace stopped
	run -0 weft view stopped
	[[ $output != *gap* ]]
	weft view copy | grep 'gap.*lacks its last events'
	weft report --json copy | grep '"unfinished"'
}

waits_for_greeting()
{
	[[ $(ps -o stat=,comm= -p "$1") == S*weft ]] && readlink "/proc/$1"/fd/* | grep -q socket
}

@test "a command that reaches a dying daemon starts the next one" {
	session
	"$PUPPET" emit 10
	pid=$(own_daemon)
	stop_process "$pid"
	weft stop s </dev/null 3>&- &
	eventually waits_for_greeting $!
	kill -KILL "$pid"
	wait $!
	numbers_are 0-9
}
