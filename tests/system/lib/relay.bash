# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# A stock lttng-relayd of the test's own, on loopback, which writes into "relayed".

load "$(dirname "${BASH_SOURCE[0]}")/instance"

# What puts a command in the relay's network, if that is another.
relay_side=()

eval "instance_$(declare -f teardown)"

teardown()
{
	local pid rundir

	for pid in "${started[@]}"; do
		kill -KILL "$pid" 2>/dev/null && wait "$pid" 2>/dev/null
	done
	for rundir in "$WEFT_RUNDIR"/sender-*; do
		[ ! -d "$rundir" ] || (WEFT_RUNDIR=$rundir work=$rundir instance_teardown)
	done
	instance_teardown
}

# spawn COMMAND...: runs it in the background until the test ends, and leaves its pid in $!.
spawn()
{
	"$@" 3>&- &
	started+=($!)
}

# listens PID COUNT: on that many ports.
listens()
{
	[ "$("${relay_side[@]}" ss -Hltnp | grep -c "pid=$1,")" -eq "$2" ]
}

relay_has_settled()
{
	listens "$RELAY" 3 || is_gone "$RELAY"
}

# Chooses ten free ports, below those that the kernel hands out. A closed connection holds its port
# for a minute.
ports_choose()
{
	while CONTROL=$((20000 + SRANDOM % 1000 * 10)); do
		[ -n "$(ss -Hatn "sport >= $CONTROL and sport < $((CONTROL + 10))")" ] || break
	done
	DATA=$((CONTROL + 1)) LIVE=$((CONTROL + 2))
	URL=net://${ADDRESS:=127.0.0.1}:$CONTROL:$DATA
}

# The first start chooses the ports, and later ones use them again.
relay_start()
{
	need lttng-relayd ss
	[ -n "$URL" ] || ports_choose
	spawn "${relay_side[@]}" env LTTNG_RELAYD_HEALTH="$PWD/health" lttng-relayd -o "$PWD/relayed" \
		-C "tcp://$ADDRESS:$CONTROL" -D "tcp://$ADDRESS:$DATA" -L "tcp://$ADDRESS:$LIVE" 2>>relay.log
	RELAY=$!
	eventually relay_has_settled
	listens "$RELAY" 3
}

relay_kill()
{
	kill -KILL "$RELAY"
	wait "$RELAY" || true
}

# on SENDER COMMAND...: in an instance of that sender's own, as if on another machine.
on()
{
	mkdir -p "$WEFT_RUNDIR/sender-$1"
	WEFT_RUNDIR=$WEFT_RUNDIR/sender-$1 "${@:2}"
}

# streaming NAME [CREATE-FLAG]...: makes a session that will send the puppet's events to the relay.
streaming()
{
	weft create "$1" --set-url "$URL" "${@:2}"
	weft enable-event -u 'sal_*'
}

# status_is JQ-CONDITION: of the current session.
status_is()
{
	weft status --json | jq -e "$1" >/dev/null
}

link_is()
{
	status_is ".relay.link == \"$1\""
}

# folder_of NAME: where the relay keeps that session.
folder_of()
{
	echo "relayed/$(uname -n)/$1"-2*
}

is_followed()
{
	babeltrace2 -i lttng-live "net://$ADDRESS:$LIVE" | grep -q "/$1 .* 1 client"
}

# follow NAME [WRAPPER]...: babeltrace2 prints the live session into NAME.live. Leaves its pid in $READER.
follow()
{
	spawn stdbuf -oL "${@:2}" babeltrace2 --clock-cycles --no-delta --fields=emf --retry-duration=10000 \
		-i lttng-live "net://$ADDRESS:$LIVE/host/$(uname -n)/$1" \
		--params='session-not-found-action="end"' >"$1.live" 2>"$1.warnings"
	READER=$!
	eventually is_followed "$1"
}

# has_shown NAME COUNT: the live reader has printed that many events.
has_shown()
{
	! grep -m5 -e " [EF] " -e Assertion "$1.warnings" || exit
	[ "$(wc -l <"$1.live")" -ge "$2" ]
}

# reader_agrees NAME: the reader ends well, having printed just what the relay has stored.
reader_agrees()
{
	eventually is_gone "$READER"
	wait "$READER" || { cat "$1.warnings" && false; }
	trace_text "$(folder_of "$1")" | diff - "$1.live" | head -20 | (! grep .)
}

# ends_in_sight NAME: destroys the session once the reader has caught up, and compares.
ends_in_sight()
{
	weft stop 2>summary
	eventually has_shown "$1" "$(counted recorded)"
	weft destroy
	reader_agrees "$1"
}

# Prints the number of steps in the relay's files, and leaves babeltrace2's remarks in "warnings".
nr_stored()
{
	local -

	set -o pipefail
	babeltrace2 relayed -c sink.utils.counter -p step=+0 2>warnings | awk '/ Event message/ { print $1 }'
}

# lost_as CAUSE-PATTERN: a number from "summary".
lost_as()
{
	sed -nE "s/^weft: +([0-9]+) lost: .*$1.*/\1/p" summary | grep . || echo 0
}

# Forwards one connection to the control port, from three ports up. Leaves its pid in $!.
proxy()
{
	spawn socat "TCP-LISTEN:$((CONTROL + 3)),bind=$ADDRESS,reuseaddr" "TCP:$ADDRESS:$CONTROL"
}

# reported_losses: the sum of what babeltrace2 has warned of.
reported_losses()
{
	awk '/Tracer discarded [0-9]+ event/ { n += $4 } END { print n + 0 }' warnings
}
