# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the tests of snapshots, rotation, triggers and recovery share.

load "$(dirname "${BASH_SOURCE[0]}")/instance"

export CALLBACKS=$PROGRAMS/callbacks

# flight_session [CHANNEL-FLAG]...: starts the snapshot session "s", whose folder is "snapshots".
flight_session()
{
	weft create s --snapshot -o snapshots
	weft enable-channel -u "$@" c
	weft enable-event -u -c c 'sal_*,frame:*'
	weft enable-event -u --retain 'sql:*,frame:named'
	weft start
}

# snapshot [FLAG]...: prints the folder, and leaves the reply in "snapshot.json".
snapshot()
{
	weft snapshot record --json "$@" >snapshot.json
	jq -r .path snapshot.json
}

rotate()
{
	weft rotate --json | jq -r .archive
}

# holds COUNT PATTERN FOLDER: so many of the trace's lines match.
holds()
{
	local found

	trace_text "$3" >held.txt || return
	found=$(grep -cE "$2" held.txt) || true
	echo "$3 has $found of $2"
	[ "$found" -eq "$1" ]
}

kill_daemon()
{
	local pid

	pid=$(own_daemon)
	kill -KILL "$pid"
	eventually is_gone "$pid"
}

session_has()
{
	weft status --json s | jq -r "$1"
}

# gaps_match JQ-TEST [COMMAND]...
gaps_match()
{
	"${@:2}" weft status --json s | jq -e ".gaps | $1" >/dev/null
}
