#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# Streaming to a relay that works, and what is refused.

load ../lib/relay

# refused STATUS TEXT ARGUMENT...: weft fails so, and makes no session.
refused()
{
	run "-$1" weft "${@:3}"
	echo "$output"
	[[ $output == *"$2"* ]]
	[ "$(weft list --json | jq '[.. | objects | select(.channels)] | length')" -eq 0 ]
}

@test "three recordings with one name and host send all of their events to one relay" {
	local i recorders=()

	relay_start
	for i in 0 1 2; do
		spawn weft record --set-url "$URL" -- "$PROGRAMS/stress" run $((MANY / 40)) >out$i 2>summary$i
		recorders+=($!)
	done
	for i in 0 1 2; do
		wait "${recorders[i]}"
	done
	for i in 0 1 2; do
		cp summary$i summary
		sequences_hold "relayed/$(sed -nE 's/^weft: trace: +([^ ]+) on the relay at .*/\1/p' summary)" out$i
		[ "$(counted recorded) $(counted lost)" = "$(tallied found) 0" ]
	done
	[ "$(find . -name metadata | wc -l)" -eq 3 ]
}

@test "when stop returns the relay has every event, in the folder that status names" {
	relay_start
	weft create s --ctrl-url "tcp://localhost:$CONTROL/my fleet/" --data-url "tcp://localhost:$DATA"
	weft enable-channel -u --blocking-timeout inf c
	weft enable-event -u -c c 'sal_*'
	weft start
	"$PUPPET" emit "$MANY"
	weft stop
	[ "$(nr_stored)" -eq "$MANY" ]
	[ ! -s warnings ]
	weft start
	"$PUPPET" emit 7
	weft stop
	[ "$(nr_stored)" -eq $((MANY + 7)) ]

	weft status >shown
	grep -Fx "  Output: net://localhost:$CONTROL:$DATA/my fleet" shown
	grep -Fx '  Link: connected' shown
	ls "relayed/$(sed -n 's/^  Folder on the relay: //p' shown)/ust/uid/$EUID"/*/metadata
	weft view relayed/*/'my fleet' | tail -1 | grep -E 'n ?= ?6'
	run -1 weft view
	[[ $output == *"my fleet/s-2"*" on the relay at net://localhost:"* ]]
	for command in clear rotate 'enable-rotation --size 1M' 'snapshot record shots'; do
		# shellcheck disable=SC2086 # several words
		run -1 weft $command
		[[ $output == *"streams to a relay, so it cannot be "* ]]
	done
}

@test "a relay is reached over IPv6" {
	ip -6 address show dev lo | grep -q ::1 || skip "loopback has no IPv6 address"
	ports_choose
	spawn socat "TCP6-LISTEN:$((CONTROL + 3)),bind=[::1]" "TCP:$ADDRESS:$CONTROL"
	eventually listens $! 1
	spawn socat "TCP6-LISTEN:$((CONTROL + 4)),bind=[::1]" "TCP:$ADDRESS:$DATA"
	eventually listens $! 1
	relay_start
	weft record -C "tcp6://[::1]:$((CONTROL + 3))" -D "tcp6://[::1]:$((CONTROL + 4))" "$PUPPET" emit 9
	numbers_are 0-8 relayed
}

@test "the relay keeps to a channel's size and number of files" {
	relay_start
	weft create s -U "$URL"
	weft enable-channel -u --subbuf-size 16k --num-subbuf 64 -C 16k -W 3 few
	weft enable-channel -u --subbuf-size 16k --num-subbuf 64 -C 16k all
	weft enable-event -u -c few 'sal_*'
	weft enable-event -u -c all 'sal_*'
	weft start
	"$PUPPET" cpu 0 emit 10000
	weft destroy 2>&1 | grep 'a relay ignores --tracefile-size unless'
	[ -z "$(find relayed -name 'few_*' -size +16k)" ]
	[ "$(find relayed -name 'few_*[0-9]' | wc -l)" -eq 3 ]
	find relayed -name 'few_*' -delete
	numbers_are 0-9999 relayed
}

@test "regenerate metadata replaces the relay's copy, unless the session is live" {
	local metadata

	relay_start
	streaming s
	weft start
	"$PUPPET" emit 5
	weft stop
	metadata=$(find relayed -name metadata)
	cp "$metadata" before
	ln "$metadata" old
	weft regenerate metadata
	weft destroy
	[ ! "$metadata" -ef old ]
	diff <(grep -v -e 'offset = ' -e '^/\* CTF' before) <(grep -v -e 'offset = ' -e '^/\* CTF' "$metadata")
	numbers_are 0-4 relayed

	streaming l --live
	run -1 weft regenerate metadata
	[[ $output == *"cannot be dated again"* ]]
}

@test "a session is saved with its relay, and loads even while that is away" {
	relay_start
	streaming s --live=30ms
	weft start
	weft save -o saved
	weft destroy
	relay_kill
	rm -r relayed

	weft load -i saved
	eventually link_is down
	status_is ".output == \"$URL\" and .relay.live_us == 30000 and .recording"
	weft status | grep -Fx "  Link: down (port $CONTROL: Connection refused)"
	"$PUPPET" emit 20
	relay_start
	eventually link_is connected
	weft destroy
	numbers_are 0-19 relayed

	weft load -i saved --override-url "file://$PWD/trace"
	"$PUPPET" emit 3
	weft save -o local
	weft destroy
	numbers_are 0-2
	weft load -i local --override-url "$URL/again"
	"$PUPPET" emit 4
	weft destroy
	numbers_are 0-3 relayed/*/again
}

@test "the successor of a killed daemon connects again, and sends what the rings have kept" {
	local daemon

	relay_start
	streaming s --live=20ms
	weft start
	spawn "$PUPPET" emit 100 touch 1 await 2 emit 100 touch 3 await 4 emit 100 touch 5
	eventually test -e 1
	weft stop
	weft start
	daemon=$(own_daemon)
	kill -KILL "$daemon"
	eventually is_gone "$daemon"
	touch 2
	eventually test -e 3
	weftd --daemonize 3>&-
	eventually link_is connected
	touch 4
	eventually test -e 5
	weft destroy 2>summary
	[ "$(counted recorded) $(counted lost)" = "300 0" ]
	run ! grep warning summary
	numbers_are 0-299 "$(folder_of s)"
	numbers_are 100-299 "$(folder_of s)/resumed-1"
	[ "$(find relayed -name metadata | wc -l)" -eq 2 ]
}

@test "liblttng-ctl makes streaming and live sessions" {
	local prefix=$WEFT_BUILD/lib/weft/lttng

	relay_start
	cc -o streaming "$TOP/tests/system/programs/lttng/streaming.c" -I"$prefix/include" \
		-L"$prefix/lib" -llttng-ctl -Wl,-rpath,"$prefix/lib"
	weftd --daemonize
	./streaming "$URL" "net://$ADDRESS:$((CONTROL + 3)):$DATA" >out
	diff - out <<-EOF
		0 0 1 1 1 1
		plain $URL 0
		live $URL 250000
	EOF
	babeltrace2 -i lttng-live "net://$ADDRESS:$LIVE" | grep '/live (timer = 250000,'
	weft enable-event -s plain -u 'sal_*'
	weft start plain
	"$PUPPET" emit 6
	weft destroy -a
	numbers_are 0-5 "$(folder_of plain)"
}

@test "a URL or a flag that cannot work is refused, with the cause" {
	ports_choose
	refused 2 'needs a host' create s -U net://
	refused 2 'needs a host' create s -U 'net6://[::1'
	refused 2 'needs a host' create s -U "net://$(printf %0256d 0)"
	refused 2 'from 1 to 65535' create s -U "net://$ADDRESS:0"
	refused 2 'from 1 to 65535' create s -U "net://$ADDRESS:$CONTROL:65536"
	refused 2 'from 1 to 65535' create s -U "net://$ADDRESS:-1"
	refused 2 'only two ports' create s -U "$URL:9"
	refused 2 'starts with a dot' create s -U "$URL/a/../b"
	refused 2 'neither net nor net6' create s -U "tcp://$ADDRESS:$CONTROL"
	refused 2 'go together' create s -C "tcp://$ADDRESS:$CONTROL"
	refused 2 'one host' create s -C "tcp://$ADDRESS:$CONTROL" -D "tcp://localhost:$DATA"
	refused 2 '--data-url takes tcp://' create s -C "tcp://$ADDRESS:$CONTROL" -D "$URL"
	refused 2 'no other output' create s -U "$URL" -o trace
	refused 2 'no other output' record --live -o trace true
	refused 2 'from 1ms to 71m' create s -U "$URL" --live=0
	refused 2 'from 1ms to 71m' create s -U "$URL" --live 2h

	refused 1 'snapshots cannot go to a relay' create s --snapshot -U "$URL"
	refused 1 "port $CONTROL: Connection refused" create --live s -U "$URL"
	refused 125 "port $CONTROL: Connection refused" record -U "$URL" touch ran
	[ ! -e ran ]
	request '{"verb": "create", "session": "s", "live_us": 5000}' | grep 'needs a \\"url'
	request '{"verb": "create", "session": "s", "live_us": 5, "url": "'"$URL"'"}' | grep 'not 5 us'
	request '{"verb": "create", "session": "s", "output": "/x", "url": "'"$URL"'"}' | grep 'no other'

	relay_start
	refused 1 "port $((CONTROL + 3)): Connection refused" create s -U "${URL%:*}:$((CONTROL + 3))"
	refused 1 'closed the connection' create s -U "net://$ADDRESS:$DATA:$CONTROL"
}

@test "a quiet session wakes the daemon at most twice a second, connected or not" {
	local round before from

	need_no_thread_sanitizer
	wakes()
	{
		cat "/proc/$(own_daemon)"/task/*/status | awk '/^voluntary/ { n += $2 } END { print n }'
	}

	relay_start
	streaming s
	weft start
	"$PUPPET" emit 1
	for round in connected down; do
		eventually link_is $round
		# The last events go out, and the first retries come in quick succession.
		sleep 2.5
		before=$(wakes) from=$SECONDS
		sleep 4
		echo "$round: $(($(wakes) - before)) in $((SECONDS - from)) s"
		(($(wakes) - before <= 2 * (SECONDS - from)))
		[ $round = down ] || relay_kill
	done
}
