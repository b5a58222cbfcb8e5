#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A disk that fills, and a daemon that is stopped or killed while it writes.

load ../lib/instance

# on_small_disk FUNCTION ARGUMENT...: runs it where "disk" is a tmpfs of 2 MiB, and keeps a copy.
on_small_disk()
{
	((EUID == 0)) || skip "it takes root"
	mkdir disk
	unshare --mount bash -ec "$(declare -f "$1")
		mount -t tmpfs -o size=2m tmpfs disk
		$*
		cp -r disk/trace trace"
}

overflow()
{
	weft create s -o disk/trace
	weft enable-channel -u --subbuf-size=64k "$1" c
	weft enable-event -u -c c 'sal_*'
	weft start
	timeout 120 "$PUPPET" emit 20000 touch began await filled emit 200000 touch ended 3>&- &
	until [ -e began ]; do sleep 0.02; done
	weft stop
	weft start
	cat /dev/zero >disk/filler 2>/dev/null || true
	touch filled
	wait $!
	weft stop 2>summary || true
	weft destroy 2>/dev/null || true
}

disk_fills()
{
	on_small_disk overflow "$1"
	cat summary
	[ -e ended ]
	grep -q 'No space left on device' summary
	grep -q 'lost: the trace could not be written' summary
	trace_text trace >text
	[ "$(grep -c sal_puppet:step text)" -eq "$(counted recorded)" ]
	(($(counted recorded) > 0 && $(counted recorded) + $(counted lost) == 220000))
}

@test "when the disk fills, stop names the cause, a writer that discards goes on, and the trace opens" {
	disk_fills --discard
}

@test "the same with a writer that waits for room without bound" {
	disk_fills --blocking-timeout=inf
}

# The daemon is killed between the two chunks, before it has made the folders of the second.
resume_without_room()
{
	weft create s -o disk/trace
	weft enable-channel -u --subbuf-size=4k --blocking-timeout=inf c
	weft enable-event -u -c c 'sal_*'
	weft start
	timeout 60 "$PUPPET" emit 100 touch began await killed emit 20000 touch resumed \
		await freed emit 100 3>&- &
	until [ -e began ]; do sleep 0.02; done
	weft rotate
	pid=$(cat "$WEFT_RUNDIR/weft-1-0.pid")
	kill -KILL "$pid"
	while ps -L -o stat= -p "$pid" | grep -q '^[^Z]'; do sleep 0.02; done
	rm -r disk/trace/ust
	cat /dev/zero >disk/filler 2>/dev/null || true
	touch killed
	weft status s
	timeout 60 sh -c 'until [ -e resumed ]; do sleep 0.02; done'
	rm disk/filler
	touch freed
	wait $!
	weft stop s 2>summary || true
	weft status s --json >reply
	weft destroy s 2>/dev/null || true
}

@test "a new daemon keeps a session's rings although the disk has no room for the new chunk" {
	on_small_disk resume_without_room
	cat summary
	run ! grep 'not counted' summary
	[ "$(jq '.channels[0] | .recorded + (.lost | add)' reply)" = 20200 ]
	[[ $(numbers trace/archives/*-1) == *-20199 ]]
}

# The trace is the puppet's steps from 0, with none missing, and at least one.
is_a_beginning()
{
	[[ $(numbers "$1") =~ ^0-[0-9]+$ ]]
}

has_a_packet()
{
	[ -n "$(find trace -name 'c_*.idx' -size +0)" ]
}

is_stopped()
{
	! grep -hs '^State:' "/proc/$1"/task/*/status | grep -qv stopped
}

# One CPU, so that the steps are in one stream. It goes on until the file "enough" exists.
flood_begin()
{
	session --subbuf-size=16k --blocking-timeout=inf --read-timer=20ms
	"$PUPPET" cpu 0 flood enough >count 3>&- &
	FLOODER=$!
}

flood_end()
{
	touch enough
	weft list
	wait "$FLOODER"
	weft destroy
	numbers_are 0-$(($(cat count) - 1))
}

@test "a copy of the folder of a stopped daemon opens, at worst after recover" {
	flood_begin
	eventually has_a_packet
	for copy in 1 2 3; do
		stop_process "$(own_daemon)"
		eventually is_stopped "$(own_daemon)"
		cp -r trace $copy
		kill -CONT "$(own_daemon)"
		weft recover $copy
		is_a_beginning $copy
	done
	flood_end
}

@test "a daemon that is killed inside a write leaves a trace that recover mends, and the next goes on" {
	truncate -s 4096 wire
	LD_PRELOAD=$PROGRAMS/campaign.d/tripwire.so WEFT_TRIPWIRE=$PWD/wire weftd --daemonize
	flood_begin
	eventually has_a_packet
	# See struct tripwire: the next call, and only in the middle of a packet.
	printf '\1\0\0\0\3' | dd of=wire conv=notrunc status=none
	eventually is_gone "$(own_daemon)"
	cp -r trace copy
	run ! babeltrace2 copy -c sink.utils.dummy
	weft recover copy
	is_a_beginning copy
	flood_end
}
