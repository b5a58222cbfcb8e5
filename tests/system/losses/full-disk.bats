#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A disk that is still full when the session ends. The program's own count is the judge.

load ../lib/flight

# on_small_disk FUNCTION [ARGUMENT]...: runs it beside a session whose trace is then copied to "trace".
on_small_disk()
{
	((EUID == 0)) || skip "it takes root"
	mkdir disk
	unshare --mount bash -exc "$(declare -f "$1" fill stop_fails trigger_stops kill_daemon own_daemon is_gone eventually)
		mount -t tmpfs -o size=2m,nr_inodes=64 tmpfs disk
		weft create s -o disk/trace
		weft enable-event -u 'sal_*'
		weft start
		$*
		cp -r disk/trace trace"
}

# Leaves neither a block nor an inode.
fill()
{
	cat /dev/zero >>disk/filler || :
	while mktemp -p disk >/dev/null; do :; done
}

# accounts_for COUNT: by babeltrace2, by the report, and by the summary.
accounts_for()
{
	local recorded discarded

	trace_text trace 2>warnings >text
	cat warnings summary
	recorded=$(grep -c ' sal_puppet:step: ' text) || :
	discarded=$(awk '/Tracer discarded [0-9]+ event/ { sum += $4 } END { print sum + 0 }' warnings)
	((discarded > 0 && recorded + discarded == $1))
	grep "events:  $recorded recorded, $discarded lost" summary
	[ "$(weft view --json trace | jq -s 'map(.count // 0) | add')" -eq "$discarded" ]
	((!recorded)) || weft report --json trace |
		jq -e "[.trace.events, .trace.lost_events, .gaps] == [$recorded, $discarded, []]"
}

ends_full()
{
	"$PUPPET" cpu 0 emit 20000
	weft stop && weft start
	fill
	"$PUPPET" cpu 0 emit 20000 cpu 1 emit 20000
	"$@"
	! weft destroy 2>summary || exit
}

@test "the trace has the count of what the disk could not take" {
	on_small_disk ends_full true
	accounts_for 60000
	grep "weft:lost: .*domain = \"user\", uid = $EUID," text
}

@test "the count also survives a killed daemon" {
	on_small_disk ends_full "eval 'weft stop || :; weft start; kill_daemon'"
	accounts_for 60000
}

@test "the count grows while the disk stays full" {
	on_small_disk ends_full "eval 'weft stop || :; fill; weft start; $PUPPET emit 7000'"
	accounts_for 67000
}

# is_freed STOP: the disk is freed between that command and the next start.
is_freed()
{
	"$PUPPET" cpu 0 emit 20000
	weft stop && weft start
	fill
	"$PUPPET" cpu 0 emit 20000 cpu 1 emit 20000
	"$1"
	test -e disk/trace/gaps/metadata
	rm disk/filler disk/tmp.*
	eventually weft start
	"$PUPPET" emit 7000
	weft stop 2>summary || echo $? >failed
	weft destroy || :
}

stop_fails()
{
	! weft stop || exit
}

trigger_stops()
{
	weft add-trigger --condition event-rule-matches --type user --name 'sql:*' --action stop-session s
	"$PUPPET" other halt
	eventually eval 'weft status | grep -q inactive'
}

@test "if the disk is freed, losses count once, and only the first stop fails" {
	on_small_disk is_freed stop_fails
	accounts_for 67000
	[ "$(ls -A trace)" = $'.lives\nust' ]
	[ ! -e failed ]
	grep 'warning: writing the trace failed before an earlier stop: No space left' summary
	run ! grep error: summary
}

@test "a failure that only a trigger's stop has covered fails the next stop" {
	on_small_disk is_freed trigger_stops
	accounts_for 67000
	[ "$(<failed)" -eq 1 ]
}

@test "the trace gets the count with no command" {
	on_small_disk ends_full eventually test -e disk/trace/gaps/metadata
	accounts_for 60000
}

always_full()
{
	fill
	"$PUPPET" emit 500
	! weft destroy 2>summary || exit
}

@test "a trace that never got an event has the count" {
	on_small_disk always_full
	accounts_for 500
}

rotates_full()
{
	"$PUPPET" emit 1000
	weft rotate
	cat /dev/zero >disk/filler || :
	"$PUPPET" cpu 0 emit 9000
	weft stop 2>summary || :
	weft rotate
	weft destroy || :
}

rotates_with_gap()
{
	kill_daemon
	rm "$WEFT_RUNDIR"/*.arena
	weft list
	cat /dev/zero >disk/filler || :
	weft rotate
	"$PUPPET" cpu 0 emit 9000
	! weft destroy 2>summary || exit
}

@test "a chunk with a gap does not take away the room for the count" {
	on_small_disk rotates_with_gap
	lost=$(sed -nE 's/.* ([0-9]+) lost, and more missing in 1 gap$/\1/p' summary)
	trace_text trace 2>&1 | tee text
	((lost >= 9000))
	grep "Tracer discarded $lost events" text
	[ "$(grep -c weft:gap: text)" -eq 1 ]
}

@test "a rotation on the full disk neither drops the count nor doubles it" {
	on_small_disk rotates_full
	# A session that rotates also records each program's map of binaries.
	accounts_for $((1000 + $(counted lost)))
	(($(counted lost) >= 9000 && $(counted lost) < 9100))
}
