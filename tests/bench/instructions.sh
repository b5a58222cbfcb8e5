# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs in a guest where a nanosecond is one instruction, and leaves a line in "rows" for each case.

bursts=61
row=0

# Two ways to record the row. Each takes the flags for its contexts, and prints the cost.
plain()
{
	weft record -o $row-weft --discard --buffer-size=1M --no-contexts "$@" -- \
		cost-weft "$event" $bursts "$events"
}

persistent()
{
	{
		weft create bench --snapshot --persistent -o "/out/$row-weft"
		weft enable-channel -u channel0 --subbuf-size=1M --num-subbuf=16
		weft add-context -u "$@"
		weft enable-event -u -c channel0 'bench:*'
		weft start
	} >&2
	cost-weft "$event" $bursts "$events"
	weft snapshot record >&2
	weft destroy >&2
}

# row TITLE WAY EVENT EVENTS-PER-BURST [CONTEXT]...
row()
{
	local title="$1" way="$2" event="$3" events="$4" context weft lttng flags=

	shift 4
	row=$((row + 1))
	for context; do
		flags="$flags -t $context"
	done
	# shellcheck disable=SC2086 # a list of words
	weft=$($way $flags)

	lttng create bench -o "/out/$row-lttng"
	lttng enable-channel -u channel0 --subbuf-size=256k --num-subbuf=4
	# shellcheck disable=SC2086
	[ -z "$flags" ] || lttng add-context -u $flags
	lttng enable-event -u -c channel0 'bench:*'
	lttng start
	lttng=$(cost-lttng "$event" $bursts "$events")
	lttng destroy
	echo "$row $((bursts * events)) $weft $lttng $title" >>rows
}

ifconfig lo up
mkdir -p /var/run
lttng --version >version
lttng-sessiond --no-kernel --daemonize
row "Two 64-bit fields" plain pair 2000
row "With vpid, vtid and procname" plain pair 2000 vpid vtid procname
row "The same, in a persistent channel" persistent pair 2000 vpid vtid procname
row "1 KiB string" plain text 100
row "1 KiB string, persistent, with contexts" persistent text 100 vpid vtid procname

# The module can be removed only once the daemon of the persistent sessions has gone.
killall weftd || :
while pidof weftd >/dev/null; do
	sleep 0.1
done
