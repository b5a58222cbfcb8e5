#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The trace's files are removed or changed under a live daemon. babeltrace2 is the judge.

load ../lib/flight

# Leaves a session whose file has the steps 0 to 99 in one packet.
written()
{
	session "$@"
	folder=trace/ust/uid/$EUID/$(getconf LONG_BIT)-bit
	steps 100
}

steps()
{
	"$PUPPET" cpu 0 emit "$1"
	weft stop
	weft start
}

# ends_with RANGES COUNT-OF-GAPS [FOLDER]
ends_with()
{
	local trace=${3:-trace}

	weft destroy 2>summary
	cat summary
	trace_text "$trace" >text 2>warnings
	diff /dev/null warnings
	[ "$(ranges <text)" = "$1" ]
	[ "$(grep -c 'weft:gap: .*"file_changed"' text)" -eq "$2" ]
	if (($2)); then
		grep "an unknown number missing in $2 gap" summary
	else
		grep ' 0 lost' summary
	fi
	weft view "$trace" >/dev/null
}

# after RANGES COUNT-OF-GAPS COMMAND...: 200 more steps follow the command.
after()
{
	"${@:3}"
	"$PUPPET" cpu 0 emit 200
	ends_with "$1" "$2"
	rm -r trace
}

@test "later events go to a new trace if a folder or a stream is removed" {
	written
	for path in trace trace/ust "$folder/c_0"; do
		[ -e trace ] || written
		after 0-199 1 rm -r "$path"
	done
}

@test "a removal after the last event is a gap too" {
	written
	rm -r trace
	ends_with '' 1
}

@test "the status has the gap with no further event" {
	written
	rm "$folder/c_0"
	eventually gaps_match 'map(.cause) == ["file_changed"]'
}

@test "a stream that is cut keeps its whole packets, and the gap begins after them" {
	written
	steps 50
	middle=$(date +%s%N)
	steps 30
	truncate -s -10 "$folder/c_0"
	weft stop
	gaps_match ".[0] | .begin_ns < $middle and .end_ns > $middle"
	weft start
	after '0-99 0-49 0-199' 1 true
	written
	after 0-199 1 truncate -s 10 "$folder/c_0"
}

@test "metadata and indexes are written again, and nothing is missing" {
	written
	after '0-99 0-199' 0 rm "$folder/metadata"
	written
	after '0-99 0-199' 0 truncate -s 100 "$folder/metadata"
	written
	after '0-99 0-199' 0 rm -r "$folder/index"
	written
	after '0-99 0-199' 0 truncate -s +100 "$folder/c_0"
}

@test "a copy in place of a stream is continued, and a stranger is kept out of the way" {
	written
	cp "$folder/c_0" copy
	after '0-99 0-199' 0 mv copy "$folder/c_0"
	written
	echo mine >other
	mv other "$folder/c_0"
	"$PUPPET" cpu 0 emit 200
	ends_with 0-199 1
	grep mine "$folder/.c_0"
}

@test "a filled file that is removed is a gap, and one that is replaced in turn is not" {
	written --subbuf-size=4k --num-subbuf=64 --tracefile-size=4k --tracefile-count=3
	steps 3000
	gaps_match '. == []'
	weft destroy
	rm -r trace
	written --subbuf-size=4k --num-subbuf=64 --tracefile-size=4k
	steps 3000
	rm "$folder/c_0_0"
	weft stop
	gaps_match 'map(.cause) == ["file_changed"]'
}

@test "moving the folder, removing a chunk and clearing leave no gap" {
	written
	rm -r "$(rotate)"
	steps 10
	weft clear
	mv trace moved
	"$PUPPET" cpu 0 emit 200
	ends_with 0-199 0 moved
	[ ! -e trace ]
}

@test "a rotation follows a removal" {
	written
	rm -r trace
	"$PUPPET" cpu 0 emit 200
	weft rotate
	ends_with 0-199 1
}

@test "the next daemon continues the new trace" {
	written
	rm -r trace
	steps 200
	kill_daemon
	"$PUPPET" cpu 0 emit 5
	ends_with '0-199 0-4' 1
}

@test "a stopped session's folder stays removed until the next start" {
	written
	weft stop
	rm -r trace
	weft destroy
	[ ! -e trace ]
	written
	weft stop
	rm -r trace
	after 0-199 1 weft start
}

@test "if the folder cannot be made again, later events are lost with an error" {
	written
	stop_process "$(own_daemon)"
	rm -r trace
	mkdir -p trace/ust
	kill -CONT "$(own_daemon)"
	"$PUPPET" cpu 0 emit 200
	run -1 weft stop
	[[ $output == *'200 lost, and more missing in 1 gap'*'already holds a trace'* ]]
	[ "$(find trace -mindepth 1)" = trace/ust ]
}

@test "weft record leaves a trace that opens" {
	# shellcheck disable=SC2016
	record -e 'sal_*' -- sh -c '"$PUPPET" cpu 0 emit 100
		until [ -s "$(echo trace/ust/uid/*/*/index/*_0.idx)" ]; do sleep 0.1; done
		rm -r trace
		"$PUPPET" cpu 0 emit 200'
	grep 'an unknown number missing in 1 gap' summary
	[ "$(trace_text trace | ranges)" = 0-199 ]
}
