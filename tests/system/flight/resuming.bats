#!/usr/bin/env bats
# SPDX-License-Identifier: MIT

load ../lib/flight

# die_at SYSTEM-CALL COUNT: the daemon is killed as it enters that call for the COUNTth time.
die_at()
{
	strace -f -qq -o /dev/null -e "inject=$1:signal=KILL:when=$2" -p "$(own_daemon)" 3>&- &
	eventually bash -c "! grep -q 'TracerPid:.0' /proc/$(own_daemon)/task/*/status"
}

@test "the next daemon goes on with the same trace, and no event is lost or doubled" {
	session
	"$PUPPET" emit 100 touch 1 await a emit 100 touch 2 await b emit 100 3>&- &
	eventually test -e 1
	weft stop
	weft start
	uuid=$(grep -m1 'uuid = "' trace/ust/uid/*/*/metadata)
	kill_daemon
	touch a
	eventually test -e 2
	"$PUPPET" other unseen
	weft status | grep 'Session s \[active\]'
	touch b
	wait $!
	[ "$(weft stop 2>&1 | grep events:)" = "weft: events:  300 recorded, 0 lost" ]
	numbers_are 0-299
	[ ! -s warnings ]
	[ "$(grep -m1 'uuid = "' trace/ust/uid/*/*/metadata)" = "$uuid" ]
	[ -z "$(find trace -name '*@*')" ]
}

@test "a kill at any of a flush's writes costs nothing" {
	need strace
	for count in 1 2 3 4 5 6 7 8; do
		session --subbuf-size 1M --read-timer 1h --tracefile-size 64k
		"$PUPPET" cpu 0 emit 20000
		die_at pwrite64 $count
		run -1 weft stop
		wait $! || true
		weft status | grep 'Session s'
		weft destroy
		numbers_are 0-19999
		[ ! -s warnings ]
		rm -r trace
	done
}

@test "a kill at any of a rotation's renames leaves whole chunks" {
	need strace
	for count in 1 2 3 4 5 6 7; do
		weft create s -o trace
		weft enable-event -u 'sal_*'
		weft enable-event -u --retain 'sql:*'
		weft start
		"$PUPPET" other name emit 10 touch ready await go emit 10 3>&- &
		writer=$!
		eventually test -e ready
		rotate
		die_at renameat $count
		run -1 weft rotate
		wait $! || true
		touch go
		wait $writer
		weft destroy
		numbers_are 0-19
		for chunk in trace/archives/*; do
			holds 1 '"name"' "$chunk"
		done
		rm -r trace ready go
	done
}

@test "what did not fit while no daemon ran is counted" {
	session --subbuf-size 4k --num-subbuf 2
	kill_daemon
	"$PUPPET" cpu 0 emit 1000
	[ "$(weft stop 2>&1 | grep events:)" = "weft: events:  340 recorded, 660 lost" ]
	numbers_are 0-339
}

@test "a writer that waits for room goes on under the next daemon" {
	session --blocking-timeout=inf --subbuf-size 4k
	kill_daemon
	"$PUPPET" emit 50000 3>&- &
	eventually is_asleep $!
	weftd --daemonize
	wait $!
	weft stop
	numbers_are 0-49999
}

@test "a snapshot session keeps its events, its names and its count" {
	flight_session
	"$PUPPET" other early emit 50
	snapshot
	kill_daemon
	"$PUPPET" other late
	folder=$(snapshot)
	[[ $folder == *-1 ]]
	numbers_are 0-49 "$folder"
	holds 2 sql:other "$folder"
}

@test "events keep their times across daemons" {
	flight_session
	"$PUPPET" emit 1
	before=$(trace_text "$(snapshot)" | sed -n 's/^\[0*\([0-9]*\)\] sal_.*/\1/p')
	kill_daemon
	after=$(trace_text "$(snapshot)" | sed -n 's/^\[0*\([0-9]*\)\] sal_.*/\1/p')
	((before - after < 50000 && after - before < 50000))
}

@test "sessions of other users keep their owners" {
	need_other_users
	weftd --daemonize --group "$(getent group 1 | cut -d: -f1)"
	as 1001,1 weft create s -o trace
	as 1001,1 weft enable-event -u 'sal_*'
	as 1001,1 weft start
	as 1002 "$PUPPET" emit 7
	kill_daemon
	weftd --daemonize --group "$(getent group 1 | cut -d: -f1)"
	as 1001,1 weft destroy
	numbers_are 0-6
	[ -z "$(find trace ! -uid 1001)" ]
}

@test "an arena that was removed meanwhile is reported, and the session goes on" {
	session
	"$PUPPET" emit 5
	weft stop
	weft start
	kill_daemon
	rm "$WEFT_RUNDIR"/*.arena
	weft status --json | jq -e '.gaps | map(.cause) == ["daemon_killed"]'
	"$PUPPET" emit 3
	[ "$(weft stop 2>&1 | grep events:)" = "weft: events:  8 recorded, an unknown number missing in 1 gap" ]
	numbers_are "0-4 0-2"
}

@test "a daemon that ends in good order leaves no session" {
	session
	pid=$(own_daemon)
	kill "$pid"
	eventually is_gone "$pid"
	run -1 weft status
	[[ $output == *"no daemon is running"* ]]
	[ -z "$(find "$WEFT_RUNDIR" -name '*.state')" ]
}

@test "a stream that could not be continued is left alone by every later daemon" {
	session
	"$PUPPET" cpu 0 emit 100
	weft stop
	weft start
	kill_daemon
	rm trace/ust/uid/*/*/index/*
	weft status | grep 'was not continued'
	kill_daemon
	"$PUPPET" cpu 0 emit 5
	weft stop
	weft start
	kill_daemon
	"$PUPPET" cpu 0 emit 3
	weft destroy
	numbers_are "0-99 0-4 0-2"
}

@test "a file that has taken a stream's name is neither cut nor removed" {
	session
	"$PUPPET" cpu 0 emit 100
	weft stop
	kill_daemon
	stream=$(echo trace/ust/uid/*/*/c_0)
	seq 10000 | tee mine >"$stream"
	weft destroy
	cmp mine "$stream"
}

@test "a rotation that the next daemon cannot finish costs no event" {
	need strace
	session
	"$PUPPET" cpu 0 emit 10
	rotate
	"$PUPPET" cpu 0 emit 20
	strace -f -qq -o /dev/null -P ust -e inject=renameat:signal=KILL -p "$(own_daemon)" 3>&- &
	eventually bash -c "! grep -q 'TracerPid:.0' /proc/$(own_daemon)/task/*/status"
	run -1 weft rotate
	wait $! || true
	mv trace/archives shipped
	"$PUPPET" cpu 0 emit 30
	weft destroy
	numbers_are "0-19 0-29"
}

@test "the next daemon leaves alone a trace that has taken the session's folder" {
	session
	"$PUPPET" cpu 0 emit 5
	weft stop
	weft start
	mv trace moved
	weft create other -o trace
	weft enable-channel -u c
	weft enable-event -u -c c 'sal_*'
	weft start
	"$PUPPET" cpu 0 emit 1000
	weft destroy other
	cp -r trace before
	kill_daemon
	weft status s | grep 'now holds the trace of another session'
	weft destroy s
	diff -r before trace
}

@test "a writer that waits for room goes on when a new daemon cannot have the session's folder" {
	session --subbuf-size=4k --blocking-timeout=inf
	timeout 60 "$PUPPET" emit 5 touch began await killed touch flooding emit 20000 3>&- &
	eventually test -e began
	kill_daemon
	touch killed
	eventually test -e flooding
	rm -r trace
	touch trace
	weft status s | grep 'the output folder'
	wait $!
}

@test "a class of streams that only the metadata knows of is not declared twice" {
	session
	"$PUPPET" emit 5
	weft stop
	kill_daemon
	# As after a kill between a new channel's first commit and the saving of the state.
	sed -i 's/"streams":1,/"streams":0,/' "$WEFT_RUNDIR"/*.state/sessions
	grep -q '"streams":0,' "$WEFT_RUNDIR"/*.state/sessions
	weft enable-channel -u d
	weft enable-event -u -c d 'sql:*'
	weft start
	weft destroy
	numbers_are 0-4
}

@test "a kill during a snapshot whose folder is not named in UTF-8 costs no session" {
	flight_session
	weft add-trigger --condition event-rule-matches --name sql:other \
		--action snapshot-session s --path "$PWD"/$'caf\xe9' --after 1h
	"$PUPPET" emit 10 other now
	eventually bash -c "weft list-triggers --json | jq -e '.[0].actions[0].runs == 1'"
	kill_daemon
	weft status s
	[ -z "$(ls -A $'caf\xe9')" ]
	numbers_are 0-9 "$(snapshot)"
}
