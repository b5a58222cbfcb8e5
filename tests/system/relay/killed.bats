#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# A daemon that is killed with a queue for the relay. The program's own count is the judge.

load ../lib/relay

daemon_kill()
{
	local daemon

	daemon=$(own_daemon)
	kill -KILL "$daemon"
	eventually is_gone "$daemon"
}

# queued COUNT: that many events wait for the relay.
queued()
{
	status_is "[.channels[].lost.unconfirmed] | add == $1"
}

# Starts a session whose rings are drained at once, and lets the relay have 1000 events.
begin()
{
	relay_start
	weft create s -U "$URL" "$@"
	weft enable-channel -u --switch-timer 20ms c
	weft enable-event -u -c c 'sal_*'
	weft start
	"$PUPPET" cpu 0 emit 1000
	weft stop
	weft start
}

# all_agree EMITTED: the command and babeltrace2 both account for that many events.
all_agree()
{
	eventually link_is connected
	eventually queued 0
	status_is '.gaps == [] and .notes == []'
	weft destroy 2>summary
	cat summary
	[ $(($(counted recorded) + $(counted lost))) -eq "$1" ]
	[ "$(nr_stored)" -eq "$(counted recorded)" ]
	run ! compgen -G "$WEFT_RUNDIR/*.state/relay-*"
}

@test "the next daemon counts the queue as unconfirmed, and sends it once there is a relay" {
	begin
	relay_kill
	"$PUPPET" cpu 0 emit 30000 cpu 1 emit 30000
	eventually queued 60000
	daemon_kill
	run -1 weft stop s
	echo "$output" | tee summary
	[ "$(counted recorded) $(lost_as 'not confirmed')" = "1000 60000" ]

	relay_start
	weft start
	all_agree 61000
	[ "$(counted lost)" -eq 0 ]
	[ "$(weft view "$(folder_of s)" | grep -c sal_puppet:step)" -eq 61000 ]
}

@test "the queue and the losses that the relay has yet to hear of outlive several daemons" {
	begin
	relay_kill
	"$PUPPET" cpu 0 emit 500
	eventually queued 500
	daemon_kill
	weftd --daemonize 3>&-
	# A flood of a fixed size could be over before the drain thread has filled the queue.
	spawn "$PUPPET" cpu 0 flood enough >emitted
	eventually status_is '.channels[0].lost.unsent > 0'
	touch enough
	eventually test -s emitted
	daemon_kill
	"$PUPPET" cpu 1 emit 700
	# These die at some point of taking over.
	for delay in 0.001 0.002 0.004 0.008 0.016 0.032; do
		timeout --foreground -s KILL $delay weftd 3>&- || true
	done
	weftd --daemonize 3>&-
	relay_start
	all_agree $((2200 + $(cat emitted)))
	(($(lost_as 'not sent') > 0))
	trace_text relayed 2>warnings >/dev/null
	[ "$(reported_losses)" -eq "$(counted lost)" ]
	# No packet is missing, and no loss is said to have taken no time.
	run ! grep -E 'discarded [0-9]+ packet|between (\[[^]]*\]) and \1' warnings
}

@test "a packet that the relay had stored for the killed daemon is read once" {
	local forwarder

	has_second_packet()
	{
		(($(cat "$(folder_of s)"/ust/uid/*/*/c_* | wc -c) > 20000))
	}

	relay_start
	proxy
	forwarder=$!
	eventually listens $forwarder 1
	weft create s -U "net://$ADDRESS:$((CONTROL + 3)):$DATA"
	weft enable-channel -u --switch-timer 20ms c
	weft enable-event -u -c c 'sal_*'
	weft start
	spawn "$PUPPET" cpu 0 emit 1000 touch first await cut emit 1000
	eventually test -e first
	weft stop
	weft start
	stop_process $forwarder
	touch cut
	eventually has_second_packet
	daemon_kill
	kill -KILL $forwarder
	proxy
	all_agree 2000
	numbers_are 1000-1999 "$(folder_of s)/resumed-1"
	numbers_are 0-1999 "$(folder_of s)"
}

@test "a daemon that is killed again and again under full load sends each event once" {
	local i

	begin
	spawn "$PUPPET" cpu 0 flood enough >emitted
	for ((i = 2; i < 4 + MANY / 1000000; i++)); do
		daemon_kill
		eventually status_is ".relay.connections == $i"
	done
	touch enough
	eventually test -s emitted
	weft stop || true
	eventually queued 0
	# The relay drops a session whose daemon has died, even in the middle of a packet.
	relay_kill
	weft recover relayed
	relay_start
	weft start
	all_agree $((1000 + $(cat emitted)))
}

@test "a live session goes on, and the queued events keep their times" {
	begin --live=20ms
	relay_kill
	"$PUPPET" cpu 0 emit 500
	eventually queued 500
	daemon_kill
	"$PUPPET" cpu 1 emit 500
	weftd --daemonize 3>&-
	relay_start
	eventually queued 0
	follow s
	"$PUPPET" cpu 0 emit 10
	eventually has_shown s 10
	all_agree 2010
	wait "$READER"
	[ "$(trace_text relayed | cut -d' ' -f1 | uniq | wc -l)" -eq 2010 ]
}

@test "a queued event that is larger than a packet is sent too" {
	begin
	weft enable-event -u -c c sql:other
	relay_kill
	"$PUPPET" other "$(printf %0100000d 7)"
	eventually queued 1
	daemon_kill
	relay_start
	all_agree 1001
	trace_text relayed | grep -c "\"$(printf %0100000d 7)\"" -F
}

@test "a queue that was not kept is a gap" {
	begin
	relay_kill
	"$PUPPET" cpu 0 emit 500
	eventually queued 500
	daemon_kill
	rm "$WEFT_RUNDIR"/*.state/relay-*.metadata
	eventually status_is '.gaps | map([.cause, .subject]) == [["queue_lost", "channel \"c\""]]'
}

@test "the queue outlives its arena too, and the relay's trace has the gap" {
	begin
	relay_kill
	"$PUPPET" cpu 0 emit 500
	eventually queued 500
	daemon_kill
	rm "$WEFT_RUNDIR"/*.arena
	eventually queued 500
	relay_start
	eventually queued 0
	weft destroy 2>summary
	[ "$(counted recorded)" -eq 1500 ]
	numbers_are '0-999 0-499' relayed
	trace_text relayed | grep 'weft:gap: .*"daemon_killed"'
}

@test "a daemon that is told to end while the relay is gone leaves its counts for the next command" {
	local daemon

	begin
	daemon=$(own_daemon)
	relay_kill
	"$PUPPET" cpu 0 emit 500
	kill "$daemon"
	eventually is_gone "$daemon"
	# The news outlasts daemons that no command has reached.
	weftd --daemonize 3>&-
	daemon_kill
	run -1 weft stop s
	[[ $output == *'"s" ended with its daemon: 1000 recorded, 500 lost. The relay had not confirmed 500 '* ]]

	daemon_kill
	run -0 weft list
	[[ $output != *warning* ]]
	daemon=$(own_daemon)
	kill "$daemon"
	eventually is_gone "$daemon"
	run ! compgen -G "$WEFT_RUNDIR/*.state"
}
