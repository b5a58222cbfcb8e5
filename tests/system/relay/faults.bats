#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# Relays and links that fail. No program or command may hang, and the counts must be true.

load ../lib/relay

# Far more than the rings and the queue hold together.
FLOOD=2000000

# Two seconds for the programs and five for the end, with as much again for a loaded machine.
BOUND=15

# impostor HEX [COMMAND]: listens on both ports, says that on the first, and then runs the command.
impostor()
{
	ports_choose
	# shellcheck disable=SC2001 # each pair of digits
	printf %b "$(sed 's/ //g; s/../\\x&/g' <<<"$1")" >"script$CONTROL"
	spawn socat -u "TCP-LISTEN:$DATA,bind=$ADDRESS,fork" /dev/null
	eventually listens $! 1
	spawn socat "TCP-LISTEN:$CONTROL,bind=$ADDRESS,fork" \
		"SYSTEM:cat script$CONTROL; ${2:-cat >/dev/null}" 2>/dev/null
	eventually listens $! 1
}

# The replies to the version, the new session with its folder "f", and its first chunk.
GREETING='00000002 0000000d  0000000000000001 0000000a 00000002 6600  0000000a'

# Puts the relay in a network of its own, and $SENDER's commands in another, joined by a cable.
networks_join()
{
	local near far

	((EUID == 0)) || skip "it takes root"
	spawn unshare --net sh -c 'touch near; exec sleep 600'
	near=$!
	spawn unshare --net sh -c 'touch far; exec sleep 600'
	far=$!
	eventually test -e near -a -e far
	sender_side=(nsenter --net --target "$near") relay_side=(nsenter --net --target "$far")
	"${sender_side[@]}" ip link add near type veth peer far netns "$far" ||
		skip "the kernel has no veth"
	"${sender_side[@]}" sh -ec 'ip address add 192.0.2.1/24 dev near; ip link set near up'
	"${relay_side[@]}" sh -ec 'ip address add 192.0.2.2/24 dev far; ip link set far up'
	ADDRESS=192.0.2.2
	"${sender_side[@]}" weftd --daemonize 3>&-
}

# Puts both sides in one network of their own, whose loopback carries 1 Mbit/s.
slow_network()
{
	((EUID == 0)) || skip "it takes root"
	spawn unshare --net sh -c 'touch near; exec sleep 600'
	sender_side=(nsenter --net --target $!)
	relay_side=("${sender_side[@]}")
	eventually test -e near
	"${sender_side[@]}" ip link set lo mtu 1500 up
	"${sender_side[@]}" tc qdisc add dev lo root tbf rate 1mbit burst 16k latency 100ms ||
		skip "the kernel cannot limit a link's rate"
}

relay_is_alone()
{
	[ -z "$("${relay_side[@]}" ss -Htn state established state close-wait)" ]
}

@test "programs go on while the cable is pulled, the loss is counted, and the trace goes on" {
	networks_join
	relay_start
	weft create s -U "$URL"
	weft enable-channel -u --blocking-timeout inf c
	weft enable-event -u -c c 'sal_*'
	weft start
	spawn "$PUPPET" cpu 0 emit 200000 touch first await pulled emit $FLOOD touch second \
		await plugged emit 1000 touch third
	eventually test -e first
	eventually status_is '.channels[0].recorded > 100000'
	"${relay_side[@]}" ip link set far down
	touch pulled
	timeout $BOUND sh -c 'until [ -e second ]; do sleep 0.05; done'
	link_is behind

	"${relay_side[@]}" ip link set far up
	eventually link_is connected
	touch plugged
	eventually test -e third
	weft destroy 2>summary
	cat summary
	[ $(($(counted recorded) + $(counted lost))) -eq $((201000 + FLOOD)) ]
	[ "$(lost_as 'not sent')" -eq "$(counted lost)" ]
	[ "$(nr_stored)" -eq "$(counted recorded)" ]
	[[ $(numbers relayed) == 0-*-$((200999 + FLOOD)) ]]
	[ "$(reported_losses)" -eq "$(counted lost)" ]
	[ "$(counted lost)" -gt 0 ]
}

@test "a link that stays down is given up, and made again when it returns" {
	networks_join
	relay_start
	streaming s --live=100ms
	weft start
	spawn "$PUPPET" emit 10 touch first await pulled emit 10 touch second
	eventually test -e first
	weft stop
	weft start
	"${relay_side[@]}" ip link set far down
	touch pulled
	eventually link_is down
	"${relay_side[@]}" ip link set far up
	eventually link_is connected
	weft destroy 2>summary
	[ "$(counted recorded) $(counted lost)" = "20 0" ]
	numbers_are 10-19 "$(folder_of s)/resumed-1"
	numbers_are 0-19 relayed
}

@test "a slow link loses events, and holds up neither weft record nor its end" {
	slow_network
	relay_start
	run -125 "${sender_side[@]}" timeout $BOUND weft record -U "$URL" "$PUPPET" emit $FLOOD
	echo "$output" | tee summary
	[ $(($(counted recorded) + $(counted lost))) -eq $FLOOD ]
	[ "$(lost_as 'not sent')" -gt 0 ]

	# The daemon outlasts its data: a control connection that is reset may cut a packet short.
	"${sender_side[@]}" ss -Htn | awk '$3 > 4096 { print; exit 1 }'
	eventually relay_is_alone
	(($(nr_stored) > 0))
	(($(nr_stored) >= $(counted recorded)))
	(($(nr_stored) <= $(counted recorded) + $(lost_as 'not confirmed')))
	[ $(($(trace_text relayed 2>warnings | wc -l) + $(reported_losses))) -eq $FLOOD ]
}

@test "a daemon that is told to end finishes a large packet, and reports its queue as lost" {
	local daemon stored

	[ -n "$WEFT_MANY" ] || skip "\"make check-long\" runs it"
	slow_network
	relay_start
	"${sender_side[@]}" weftd --daemonize 3>&-
	weft create s -U "$URL"
	weft enable-channel -u --subbuf-size 4M --num-subbuf 2 c
	weft enable-event -u -c c sql:other
	weft start
	"$PUPPET" cpu 0 large 900000 large 900000
	daemon=$(own_daemon)
	kill "$daemon"
	eventually is_gone "$daemon"
	eventually relay_is_alone
	stored=$(nr_stored)
	trace_text relayed 2>warnings >/dev/null
	[ "$stored $(reported_losses)" = "1 1" ]
}

@test "a relay that hangs holds up no program, other session or command for long" {
	relay_start
	weft create other -o trace
	weft enable-channel -u --blocking-timeout inf c
	weft enable-event -u -c c 'sal_*'
	weft start
	weft create s -U "$URL"
	weft enable-channel -u --blocking-timeout inf c
	weft enable-event -u -c c 'sal_*'
	weft start
	stop_process "$RELAY"
	timeout $BOUND "$PUPPET" emit $FLOOD
	link_is behind
	weft destroy other 2>summary
	[ "$(counted recorded)" -eq $FLOOD ]

	run -1 timeout $BOUND weft create late -U "$URL"
	[[ $output == *"it does not answer"* ]]
	run -1 timeout $BOUND weft stop s
	echo "$output" | tee summary
	[ "$(counted recorded) $(counted lost)" = "0 $FLOOD" ]
	unconfirmed=$(lost_as 'not confirmed')

	kill -CONT "$RELAY"
	eventually status_is ".channels[0].recorded == $unconfirmed"
	weft destroy
	[ "$(nr_stored)" -eq "$unconfirmed" ]
}

@test "weft record outlives its relay, and says what is missing" {
	relay_start
	spawn weft record -U "$URL" "$PUPPET" emit 100 touch running await killed emit $FLOOD 2>summary
	RECORDER=$!
	eventually compgen -G 'relayed/*/*/ust/uid/*/*/index/*.idx'
	relay_kill
	touch killed
	timeout $BOUND tail --pid "$RECORDER" -s 0.05 -f /dev/null
	wait_for_recorder || [ $? -eq 125 ]
	[ $(($(counted recorded) + $(counted lost))) -eq $((100 + FLOOD)) ]
	[ "$(counted recorded)" -le 100 ]
	grep -F "relay:   down (port $CONTROL: Connection refused)" summary
	numbers_are 0-99 relayed
}

@test "a packet that was stored but not confirmed is sent again, and read once" {
	local forwarder size

	stored_bytes()
	{
		cat "$(folder_of s)"/ust/uid/*/*/channel0_* | wc -c
	}
	has_grown()
	{
		(($(stored_bytes) > size))
	}

	relay_start
	proxy
	forwarder=$!
	eventually listens $forwarder 1
	URL=net://$ADDRESS:$((CONTROL + 3)):$DATA streaming s
	weft start
	spawn "$PUPPET" cpu 0 emit 10 touch first await cut emit 10 touch second await mended emit 10 \
		touch third
	eventually test -e first
	weft stop
	weft start
	size=$(stored_bytes)
	kill -STOP $forwarder
	touch cut
	eventually has_grown
	kill -KILL $forwarder
	eventually link_is down

	proxy
	touch mended
	eventually test -e third
	weft destroy 2>summary
	[ "$(counted recorded) $(counted lost)" = "30 0" ]
	numbers_are 0-19 "$(folder_of s)/ust"
	numbers_are 10-29 "$(folder_of s)/resumed-1"
	numbers_are 0-29 relayed
	# The first folder lacks an entry of its index.
	grep -q 'indexed size != stream file size' warnings
	[ "$(weft view relayed | grep -c sal_puppet:step)" -eq 30 ]
	relay_kill
	weft recover relayed
	numbers_are 0-29 relayed
	[ ! -s warnings ]
}

@test "a relay that is killed under full load, again and again, has each event or a count for it" {
	local i

	relay_start
	weft create s -U "$URL"
	weft enable-channel -u --blocking-timeout inf --switch-timer 10ms c
	weft enable-event -u -c c 'sal_*'
	weft start
	spawn "$PUPPET" cpu 0 flood enough >emitted
	for i in 1 2 3; do
		eventually status_is ".relay.connections == $i"
		relay_kill
		relay_start
	done
	touch enough
	eventually test -s emitted
	eventually link_is connected
	weft destroy 2>summary
	cat summary
	[ $(($(counted recorded) + $(counted lost))) -eq "$(cat emitted)" ]
	weft recover relayed
	[ "$(nr_stored)" -eq "$(counted recorded)" ]
}

@test "something that is not a relay is refused" {
	local answer

	for answer in "$(printf 'HTTP/1.1 400 Bad Request' | od -An -tx1 -w99)/does not answer as lttng-relayd" \
		'00000002 0000000a/older than LTTng 2.11' \
		'00000002 0000000d 0000000000000001 0000000b/refused to store' \
		'00000002 0000000d 0000000000000001 0000000a ffffffff/does not answer as lttng-relayd'; do
		impostor "${answer%/*}"
		run -1 weft create s -U "$URL"
		[[ $output == *"${answer#*/}"* ]]
	done
	impostor '00000002' true
	run -1 weft create s -U "$URL"
	[[ $output == *"closed the connection"* ]]
}

@test "a relay that turns to nonsense gets no credit for events" {
	impostor "$GREETING" 'exec yes'
	run -125 timeout $BOUND weft record -U "$URL" "$PUPPET" emit $FLOOD
	echo "$output" | tee summary
	[ "$(counted recorded) $(counted lost)" = "0 $FLOOD" ]

	# Its name for the folder is only text, even on a terminal.
	impostor "${GREETING/00000002 6600/00000004 1b5b324a}"
	weft create s -U "$URL"
	weft status | grep 'Folder on the relay: .*\[2J' | grep -v $'\033'
}

@test "recover cuts off half a packet wherever it ends, unless the relay may yet finish it" {
	local stream whole cut

	relay_start
	streaming s
	spawn "$PUPPET" cpu 0 await 1 emit 10 touch 2 await 3 emit 10 touch 4
	weft start && touch 1 && eventually test -e 2 && weft stop
	stream=$(find relayed -name 'channel0_*[0-9]')
	whole=$(stat -c %s "$stream")
	weft start && touch 3 && eventually test -e 4 && weft stop
	cp "$stream" both

	truncate -s -1 "$stream"
	run -1 weft recover relayed
	[[ $output == *"busy"* ]]
	relay_kill
	for cut in 1 3 4 50 83 84 150; do
		head -c $((whole + cut)) both >"$stream"
		run ! babeltrace2 relayed
		weft recover relayed | grep "and $cut B of unfinished packets"
		numbers_are 0-9 relayed
	done

	# A relay that died as it opened another user's trace.
	mkdir -p "${stream%/*}/../../7/64-bit/index"
	touch "${stream%/*}"/../../7/64-bit/{metadata,channel0_0}
	run ! babeltrace2 relayed
	weft recover relayed
	numbers_are 0-9 relayed
}
