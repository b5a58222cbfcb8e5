#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# "weft record", its daemon, or both are killed.

load ../lib/instance

# begin [FLAG]...: records a puppet, with a stopped daemon from its event 10 to its event 19.
begin()
{
	record_in_background "$@" -- "$PUPPET" emit 10 touch one await go emit 10 touch two \
		await again emit 10 touch three
	eventually test -e one
	daemon=$(daemon_pid)
	keeper=$(pgrep --parent "$RECORDER" --exact weft)
	command=$(pgrep --parent "$keeper")
	stop_process "$daemon"
	touch go
	eventually test -e two
}

# kill_all PID...
kill_all()
{
	local pid

	kill -KILL "$@" 2>/dev/null || true
	for pid; do
		eventually is_gone "$pid"
	done
}

kill_everything()
{
	kill_all "$keeper" "$RECORDER" "$daemon" "$command"
}

nothing_is_left()
{
	[ -z "$(find "$WEFT_RUNDIR" "$PWD" -name '*weft-record-*')" ]
}

@test "the next command, in any folder, finishes the trace of a killed recording and frees its buffers" {
	begin
	kill_everything
	[ "$(weft -n doctor --json | jq -r '.checks[] | select(.name == "leftovers").verdict')" = limited ]
	(cd / && weft list) 2>said
	cat said
	[ "$(wc -l <said)" -eq 1 ]
	grep -q "killed: $PWD/trace, 20 events, 0 lost" said
	numbers_are 0-19
	nothing_is_left
	[ "$(weft doctor --json | jq -r '.checks[] | select(.name == "leftovers").verdict')" = ok ]
}

@test "of many commands at once, one recovers a recording" {
	begin
	kill_everything
	for i in {1..6}; do
		weft list 2>"said$i" 3>&- &
		pids+=($!)
	done
	wait "${pids[@]}"
	cat said?
	[ "$(cat said? | grep -c ^weft:)" -eq 1 ]
	numbers_are 0-19
	nothing_is_left
}

@test "a command that outlives its recording is recorded until the recovery, and then goes on" {
	begin
	kill_all "$keeper" "$RECORDER" "$daemon"
	touch again
	eventually is_gone "$command"
	weft list
	numbers_are 0-29
	nothing_is_left
}

@test "a killed flight recording gets its last snapshot" {
	begin --flight
	kill_everything
	weft list 2>said
	cat said
	grep -q "last snapshot.*$PWD/trace/last-" said
	numbers_are 0-19
	nothing_is_left
}

@test "if only weft record is killed, its daemon writes the last snapshot" {
	begin --flight
	kill_all "$keeper" "$RECORDER" "$command"
	weft list 2>said
	kill -CONT "$daemon"
	eventually is_gone "$daemon"
	[ ! -s said ]
	numbers_are 0-19
	nothing_is_left
}

@test "if only the daemon is killed, weft record starts another, and no other command does" {
	begin
	stop_process "$keeper"
	kill_all "$daemon"
	weft list 2>said
	kill -CONT "$keeper"
	eventually grep -q 'has taken over' summary
	kill_all "$(daemon_pid)"
	touch again
	wait_for_recorder
	[ ! -s said ]
	numbers_are 0-29
	[ "$(counted recorded)" -eq 30 ]
	nothing_is_left
}

@test "a daemon that is killed while it is asked to finish is replaced too" {
	begin
	touch again
	eventually is_gone "$command"
	eventually grep -q unix_stream "/proc/$keeper/wchan"
	kill_all "$daemon"
	wait_for_recorder
	numbers_are 0-29
	nothing_is_left
}

@test "a live recording is left alone, even by a command in another network namespace" {
	need_user_namespaces
	begin
	unshare --map-current-user --net weft list 2>said
	kill -CONT "$daemon"
	touch again
	wait_for_recorder
	[ ! -s said ]
	numbers_are 0-29
}

@test "a trace folder that was removed or reused is left alone" {
	for flight in '' --flight; do
		rm -f one two go
		begin $flight
		kill_everything
		rm -r trace
		weft list 2>said
		grep -q 'is gone or was replaced' said
		[ ! -e trace ]
		nothing_is_left

		rm one two go
		begin $flight
		kill_everything
		rm -r trace
		weft -n record -o trace -- "$PUPPET" emit 3
		before=$(find trace -type f -exec cksum {} +)
		weft list
		[ "$(find trace -type f -exec cksum {} +)" = "$before" ]
		nothing_is_left
	done
}

@test "root leaves alone another user's leftover, and a folder or a link that is named like its own" {
	need_other_users
	mkdir -m 700 precious
	touch precious/file
	as 4001 ln -s "$PWD/precious" "$WEFT_RUNDIR/weft-record-0-link"
	as 4001 mkdir "$WEFT_RUNDIR/weft-record-0-folder" "$WEFT_RUNDIR/weft-record-4001-own"
	as 4001 touch "$WEFT_RUNDIR/weft-record-0-folder/file"
	weft doctor >out 2>said
	[ ! -s said ]
	[ -e precious/file ]
	[ -e "$WEFT_RUNDIR/weft-record-0-folder/file" ]
	grep -q 'leftovers.*weft-record-4001-own' out
	as 4001 weft list
	[ ! -e "$WEFT_RUNDIR/weft-record-4001-own" ]
}
