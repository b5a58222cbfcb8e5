#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What a session's channels do when they fill, and what they leave on disk.

load ../lib/instance

events_in_trace()
{
	babeltrace2 trace -c sink.utils.counter -p step=+0 | awk '/ Event messages?$/ { print $1 }'
}

discarded_in_trace()
{
	babeltrace2 trace 2>&1 >/dev/null | awk '/Tracer discarded/ { n += $4 } END { print n + 0 }'
}

# all_accounted EMITTED: "stop", the status and the trace agree, and nothing is missing.
all_accounted()
{
	local recorded lost

	weft stop 2>&1 | tee summary
	recorded=$(channel_has .recorded) lost=$(channel_has '[.lost[]] | add')
	[ $((recorded + lost)) -eq "$1" ]
	grep -q "$recorded recorded, $lost lost" summary
	[ "$(events_in_trace)" -eq "$recorded" ]
	[ "$(discarded_in_trace)" -eq "$lost" ]
}

@test "many events into small buffers are each recorded or counted" {
	session --subbuf-size=4k --num-subbuf=2
	stop_process "$(own_daemon)"
	"$PUPPET" emit 10000 touch full emit $((MANY - 10000)) 3>&- &
	eventually test -e full
	kill -CONT "$(own_daemon)"
	wait $!
	all_accounted "$MANY"
	[ "$(channel_has .lost.full)" -gt 0 ]
}

@test "many events into small buffers that block are all recorded" {
	session --subbuf-size=16k --num-subbuf=4 --blocking-timeout=inf
	stop_process "$(own_daemon)"
	"$PUPPET" emit "$MANY" 3>&- &
	eventually grep -qs futex "/proc/$!/wchan"
	kill -CONT "$(own_daemon)"
	wait $!
	weft stop 2>&1 | tee summary
	grep -q "$MANY recorded, 0 lost" summary
	numbers_are "0-$((MANY - 1))"
	[ "$(channel_has .waited_ns)" -gt 0 ]
}

@test "a stopped daemon costs a blocking program one time-out, not one for each event" {
	session --subbuf-size=4k --num-subbuf=2 --blocking-timeout=300000
	stop_process "$(own_daemon)"
	timeout 60 "$PUPPET" cpu 0 emit 100000
	kill -CONT "$(own_daemon)"
	all_accounted 100000
}

@test "destroying a session frees a program that waits for room without bound" {
	weft create s --no-output
	weft enable-channel -u --subbuf-size=4k --num-subbuf=2 --blocking-timeout=inf c
	weft enable-event -u -c c 'sal_*'
	weft start
	timeout 60 "$PUPPET" cpu 0 emit 100000 3>&- &
	eventually grep -qs futex "/proc/$(eventually pgrep -P $!)/wchan"
	weft destroy
	wait $!
}

@test "a channel that overwrites keeps the newest events, and counts the rest" {
	session --overwrite --subbuf-size=4k --num-subbuf=4
	stop_process "$(own_daemon)"
	"$PUPPET" cpu 0 emit 100000
	kill -CONT "$(own_daemon)"
	all_accounted 100000
	numbers_are "$(channel_has .lost.overwritten)-99999"
	[ "$(channel_has .recorded)" -ge $((3 * 4080 / 24)) ]
}

@test "a channel that overwrites while it is read yields no torn event" {
	weft create s -o trace
	weft enable-channel -u --overwrite --subbuf-size=4k --num-subbuf=2 c
	weft add-context -u -t vpid -t vtid -t procname
	weft enable-event -u -c c 'sequence:*'
	weft start
	"$PROGRAMS/stress" run 4000000 >out
	weft stop
	sequences_hold trace out --gaps 2>warnings
	[ "$(tallied found)" -eq "$(channel_has .recorded)" ]
	[ "$(tallied absent)" -eq "$(channel_has .lost.overwritten)" ]
	[ "$(tallied absent)" -gt 0 ]
	[ "$(channel_has .lost.damaged)" -eq 0 ]
}

@test "trace files keep to their size, and hold every event" {
	session --subbuf-size=4k --blocking-timeout=inf --tracefile-size=16k
	"$PUPPET" cpu 0 emit 50000
	weft destroy
	numbers_are 0-49999
	[ ! -s warnings ]
	[ "$(find trace -name 'c_*_*' ! -name '*.idx' | wc -l)" -gt 30 ]
	[ -z "$(find trace -name 'c_*' -size +16384c)" ]
}

@test "a count of trace files keeps the newest" {
	session --subbuf-size=4k --blocking-timeout=inf --tracefile-size=16k --tracefile-count=3
	"$PUPPET" cpu 0 emit 50000
	weft destroy
	[[ $(numbers) =~ ^4[67][0-9]{3}-49999$ ]]
	[ "$(find trace -name 'c_*' | wc -l)" -eq 6 ]
}

on_disk()
{
	[ "$(numbers)" = "$1" ]
}

@test "with a switch timer, events reach the disk while the session records" {
	session --switch-timer=10000
	"$PUPPET" emit 5
	eventually on_disk 0-4
}

@test "with a read timer, no probe wakes the daemon, and it still drains" {
	need strace
	session --read-timer=1000 --subbuf-size=4k --num-subbuf=4 --blocking-timeout=inf
	strace -o calls -e trace=futex "$PUPPET" emit 20000
	weft destroy
	numbers_are 0-19999
	grep -q FUTEX_WAIT, calls
	run ! grep FUTEX_WAKE calls
}

@test "clear drops what is on disk and in the rings, and the session goes on" {
	session --subbuf-size=4k --num-subbuf=2
	stop_process "$(own_daemon)"
	"$PUPPET" emit 1000 touch full await cleared emit 10 3>&- &
	eventually test -e full
	kill -CONT "$(own_daemon)"
	weft clear
	touch cleared
	wait $!
	all_accounted 10
	numbers_are 1000-1009
}

@test "clear returns while a program floods the channel" {
	session --subbuf-size=4k --num-subbuf=2
	"$PUPPET" emit 1 touch running flood enough 3>&- &
	eventually test -e running
	for _ in {1..20}; do
		timeout 60 weft clear
	done
	touch enough
	wait $!
	weft stop
	[ "$(events_in_trace)" -eq "$(channel_has .recorded)" ]
}

@test "regenerating the metadata replaces it, and the trace still opens" {
	session
	"$PUPPET" emit 3
	weft stop
	ln "$(find trace -name metadata)" before
	weft regenerate metadata
	[ ! before -ef "$(find trace -name metadata)" ]
	numbers_are 0-2
}

@test "buffers by process come from the user's rings, with vpid" {
	session --buffers-pid
	"$PUPPET" emit 1 3>&- &
	wait $!
	weft destroy
	trace_text trace | grep -F "{ vpid = $! }, { n = 0 }"
}

@test "a channel that is disabled records nothing until it is enabled again" {
	session
	"$PUPPET" emit 2 touch 1 await 2 emit 2 touch 3 await 4 emit 2 3>&- &
	eventually test -e 1
	weft disable-channel -u c
	touch 2
	eventually test -e 3
	weft enable-channel -u c
	touch 4
	wait $!
	weft destroy
	numbers_are "0-1 4-5"
}

@test "one program outlives many sessions of different sizes, and its memory stays flat" {
	local round size

	"$PUPPET" emit 1 touch running flood enough 3>&- &
	eventually test -e running
	for round in {1..40}; do
		rm -rf trace
		session --subbuf-size=$((4 << round % 5))k >/dev/null
		eventually has_recorded
		weft stop >/dev/null
		[ "$(channel_has '.lost.damaged + .lost.unmapped')" -eq 0 ]
		weft destroy >/dev/null
		size=$(wc -l <"/proc/$!/maps")
		((round > 1)) || first=$size
	done
	touch enough
	wait $!
	[ "$size" -le $((first + 4)) ]
	[ "$(du -sk "$WEFT_RUNDIR" | cut -f 1)" -lt 1024 ]
}

has_recorded()
{
	[ "$(channel_has .recorded)" -gt 0 ]
}

@test "the seventeenth user channel is refused, and fits once another has gone" {
	weft create first -o first
	weft enable-channel -u --subbuf-size=4k c
	weft create s -o trace
	for name in {2..16}; do
		weft enable-channel -u --subbuf-size=4k "c$name"
	done
	run ! weft enable-channel -u --subbuf-size=4k last
	[[ $output == *"16 user channels"* ]]
	weft destroy first
	weft enable-channel -u --subbuf-size=4k last
}
