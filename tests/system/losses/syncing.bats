#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What a command calls written has been synced. tests/vm/power-cut.bats cuts the power.

# shellcheck disable=SC2030,SC2031 # Each test has its own $output.
load ../lib/disk

watched_daemon()
{
	watched weftd --daemonize --no-kernel 3>&-
}

# A test that has failed must not leave the daemon waiting for its disk.
eval "instance_$(declare -f teardown)"
teardown()
{
	rm -f disk/hang
	instance_teardown
}

no_drain_thread_synced()
{
	run -1 grep -E '^(fsync|hang) (weftd|weftd-drain) ' disk/log
}

sync_is_hanging()
{
	grep -q '^hang ' disk/log
}

has_recorded()
{
	(($(session_has '[.channels[].recorded] | add') >= $1))
}

@test "stop and destroy sync every file, also those that were closed earlier, and each new folder" {
	watched_daemon
	weft create s -o new/newer/trace
	weft enable-channel -u --subbuf-size 64k --num-subbuf 16 --tracefile-size 64k c
	weft enable-event -u -c c 'sal_*'
	weft start
	"$PUPPET" emit 20000
	weft stop
	(($(find new -name 'c_*.idx' | wc -l) > 2))
	is_synced new/newer/trace
	grep -q "^fsync .* $PWD $" disk/log
	weft start
	"$PUPPET" emit 10
	weft destroy
	is_synced new/newer/trace
	numbers_are '0-19999 0-9' new
	no_drain_thread_synced
}

@test "other files in the output folder are not waited for" {
	watched_daemon
	mkdir -p trace/others
	touch trace/other trace/others/file
	session
	weft destroy
	run -1 grep /other disk/log
}

@test "a chunk and a snapshot are synced before they get their names" {
	local path

	watched_daemon
	session
	"$PUPPET" emit 10
	is_synced "$(rotate)"
	weft enable-rotation --timer 100ms
	eventually compgen -G 'trace/archives/*-1'
	weft disable-rotation --timer
	weft destroy
	flight_session
	"$PUPPET" emit 10
	is_synced "$(snapshot)"
	weft add-trigger --condition event-rule-matches --name sql:other --action snapshot-session s --name shot
	"$PUPPET" other now
	eventually compgen -G 'snapshots/shot-*'
	weft destroy

	# Up to the line that gives each its name, the log must show all but the folder above as synced.
	mv disk/log whole.log
	for path in trace/archives/* snapshots/*; do
		sed "\\|^renameat .* $PWD/$path\$|q" whole.log >disk/log
		[ "$(is_synced "$path")" = "$PWD/${path%/*} is not synced" ]
	done
	mv whole.log disk/log
	no_drain_thread_synced
}

@test "weft record, recover, save and export sync what they write" {
	watched weft record -o new/trace -- "$PUPPET" emit 10
	is_synced new/trace
	flight_session
	"$PUPPET" emit 10
	watched weft recover -o found/here
	is_synced found/here/s

	truncate -s -1 "$(find found -name 'c@*' -size +0 ! -name '*.idx' | head -1)"
	: >disk/log
	watched weft recover found
	grep -q '^fsync .*/found/here/s/ust/uid/.*-bit $' disk/log

	watched weft save s -o saved/here
	watched weft export --perfetto -o saved/exported new/trace
	grep -q '^fsync .*/saved/here/s\.weft' disk/log
	grep -q '^fsync .*/saved/here $' disk/log
	grep -q '^fsync .*/saved/exported' disk/log
}

@test "a sync that fails is a failed write" {
	local what

	watched_daemon
	for what in '*/c_*' '*/metadata' '*/index' "$PWD"; do
		session
		"$PUPPET" emit 10
		echo "$what" >disk/fail
		run -1 weft stop
		[[ $output == *'writing the trace failed: Input/output error'* ]]
		rm disk/fail
		weft destroy
		rm -r trace
	done

	session
	weft stop
	echo '*' >disk/fail
	run -1 weft destroy
	[[ $output == *'Input/output error'* ]]
	run -125 watched weft record -o recorded -- "$PUPPET" emit 1
	[[ $output == *'Input/output error'* ]]
	flight_session
	"$PUPPET" emit 10
	run -1 watched weft recover -o found
	[[ $output == *'Input/output error'* && $output != *Recovered* ]]
	echo '*/saved' >disk/fail
	run -1 watched weft save s -o saved
	[[ $output == *'Input/output error'* ]]
}

@test "a chunk that cannot be synced gets no name, and --keep still removes it" {
	watched_daemon
	session
	"$PUPPET" emit 1000
	echo '*/c_*' >disk/fail
	run -1 weft rotate
	[[ $output == *'.unsynced" may not be whole on the disk: Input/output error'* ]]
	[ -z "$(ls trace/archives)" ]
	numbers_are 0-999 trace/archives/.*.unsynced
	rm disk/fail
	weft enable-rotation --keep 4k
	"$PUPPET" emit 1000
	numbers_are 0-999 "$(rotate)"
	[ "$(find trace/archives -mindepth 1 -maxdepth 1 | wc -l)" -eq 1 ]
}

# The events are many times what the rings hold, and the program would wait for room for ever.
@test "draining goes on while a rotation's sync hangs, and the next daemon names the chunk" {
	local rotation

	watched_daemon
	session --subbuf-size 4k --num-subbuf 4 --blocking-timeout inf
	"$PUPPET" emit 10
	touch disk/hang
	weft rotate 3>&- &
	rotation=$!
	eventually sync_is_hanging
	timeout 60 "$PUPPET" emit 20000
	[ -z "$(ls trace/archives)" ]
	kill_daemon
	run ! wait $rotation
	weft destroy s
	numbers_are 0-9 trace/archives/*-0
	numbers_are 0-19999 trace/archives/*-1
}

# killed_in_sync COMMAND: the daemon is killed while that command ends a recording of 10 events.
killed_in_sync()
{
	local command

	watched_daemon
	session
	"$PUPPET" emit 10
	touch disk/hang
	weft "$1" 3>&- &
	command=$!
	eventually sync_is_hanging
	kill_daemon
	run ! wait $command
	"$PUPPET" emit 5
}

@test "a session stays stopped, with no gap, if the daemon is killed while stop or destroy syncs" {
	local command

	for command in stop destroy; do
		killed_in_sync $command
		weft status s --json | jq -c '[.recording, .gaps, .channels[0].recorded]' | tee seen
		[ "$(cat seen)" = '[false,[],10]' ]
		weft destroy s
		numbers_are 0-9
		[ ! -e trace/gaps ]
		kill_daemon
		rm -r disk trace
	done
}

@test "a gap that comes to light while destroy syncs is in the trace too" {
	local command mark

	watched_daemon
	session
	mark=$(find "$WEFT_RUNDIR" -name "*.system" -o -name "*.user")
	touch disk/hang
	# This is how "weft record" ends its session. "weft destroy" would send a stop first.
	request '{"verb": "destroy", "session": "s"}' >reply 3>&- &
	command=$!
	eventually sync_is_hanging
	# The daemon dates such a notice a second or two back, which is before the stop.
	touch "$mark.unattached"
	eventually test ! -e "$mark.unattached"
	rm disk/hang
	wait $command
	[ "$(jq '.status.gaps | length' reply)" -eq "$(trace_text trace | grep -c weft:gap)" ]
	is_synced trace
}

# restarted_with_hanging_sync: a stopped session records a new kind of event, and no sync ends.
restarted_with_hanging_sync()
{
	watched_daemon
	session --subbuf-size 4k --num-subbuf 4 --blocking-timeout inf
	weft enable-event -u -c c 'sql:*'
	"$PUPPET" other first
	weft stop
	weft start
	eventually bash -c '! compgen -G "trace/ust/uid/*/*/.metadata.next"'
	cp trace/ust/uid/*/*/metadata promised
	touch disk/hang
	timeout 60 "$PUPPET" emit 20000
	eventually sync_is_hanging
	cmp trace/ust/uid/*/*/metadata promised
}

@test "after a stop, metadata is replaced only once it is synced, and draining does not wait for that" {
	restarted_with_hanging_sync
	rm disk/hang
	eventually bash -c '! cmp -s trace/ust/uid/*/*/metadata promised'
	weft stop
	is_synced trace
	numbers_are 0-19999
	no_drain_thread_synced
}

@test "metadata that a killed daemon was syncing is put in place by the next, and by weft recover" {
	restarted_with_hanging_sync
	kill_daemon
	cp -a trace copied
	cp -a trace torn
	weft recover copied
	[[ $(numbers copied) == 0-* ]]

	truncate -s -100 torn/ust/uid/*/*/.metadata.next
	weft recover torn
	cmp torn/ust/uid/*/*/metadata promised

	weft destroy s
	numbers_are 0-19999
}
