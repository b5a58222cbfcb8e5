#!/usr/bin/env bats
# SPDX-License-Identifier: MIT

load ../lib/flight

archives()
{
	find trace/archives -mindepth 1 -maxdepth 1 -name '2*' | awk -F- '{ print $NF, $0 }' | sort -n |
		cut -d' ' -f2
}

has_archives()
{
	(($(archives | wc -l) >= $1))
}

# The chunks, each read alone, hold the puppet's steps from $1 up to $2, each once and in order.
chunks_hold()
{
	local next=$1 chunk range

	for chunk in $(archives); do
		range=$(numbers "$chunk")
		[ ! -s warnings ]
		[ -z "$range" ] || [[ $range == "$next"-* && $range != *' '* ]]
		[ -z "$range" ] || next=$((${range#*-} + 1))
	done
	[ "$next" -eq "$2" ]
}

@test "each chunk is a whole trace, with the names and binaries of running programs" {
	weft create s -o trace
	weft enable-event -u 'sal_*,sql:*'
	weft enable-event -u --retain 'sql:*'
	weft start
	"$PUPPET" other name emit 10 touch 1 await a emit 10 touch 2 await b emit 10 3>&- &
	eventually test -e 1
	first=$(rotate)
	touch a
	eventually test -e 2
	second=$(rotate)
	touch b
	wait $!
	weft destroy
	[[ $first =~ /archives/[0-9]{8}T[0-9]{6}[-+][0-9]{4}-[0-9T+-]{20}-0$ ]]
	numbers_are 0-9 "$first"
	numbers_are 10-19 "$second"
	numbers_are 20-29 trace/archives/*-2
	for chunk in $(archives); do
		holds 1 '"name"' "$chunk"
		holds 1 'bin_info.*system/programs/puppet' "$chunk"
	done
	numbers_are 0-29
	[ "$(ls -A trace)" = archives ]
}

@test "a first rotation that nothing announced has the binaries too" {
	session
	"$PUPPET" emit 3 touch running await go 3>&- &
	eventually test -e running
	holds 1 'bin_info.*system/programs/puppet' "$(rotate)"
	touch go
}

@test "rotation by size under a flood loses and doubles nothing" {
	local i batches=()

	session --blocking-timeout=inf --subbuf-size 16k
	weft enable-rotation --size 200k
	# A chunk grows on while the last one is synced, so one flood may be over after few rotations.
	for i in 1 2 3 4 5; do
		batches+=(emit 60000 await "archived-$i")
	done
	"$PUPPET" "${batches[@]}" 3>&- &
	for i in 1 2 3 4 5; do
		eventually has_archives $i
		touch "archived-$i"
	done
	wait $!
	weft destroy
	chunks_hold 0 300000
}

@test "rotation by time goes on while nothing happens, and not once it is disabled" {
	session
	weft enable-rotation --timer 50ms
	eventually has_archives 3
	weft disable-rotation --timer
	count=$(session_has .rotation.archived)
	sleep 0.3
	[ "$(archives | wc -l)" -eq "$count" ]
	run -1 weft disable-rotation --timer
	[[ $output == *"has no --timer"* ]]
}

@test "the cap removes the oldest archives, and nothing else" {
	session --blocking-timeout=inf --subbuf-size 16k
	weft enable-rotation --size 100k --keep 500k
	mkdir -p trace/archives/mine
	# In steps, or on a busy machine one chunk could pass the cap before its rotation.
	for step in {1..30}; do
		steps+=(emit 10000 touch "done$step" await "go$step")
	done
	"$PUPPET" "${steps[@]}" 3>&- &
	for step in {1..30}; do
		eventually test -e "done$step"
		weft status >/dev/null
		touch "go$step"
	done
	wait $!
	weft destroy
	[ -d trace/archives/mine ]
	(($(find trace -type f -printf '%s\n' | awk '{ sum += $1 } END { print sum }') <= 512000))
	range=$(numbers)
	((${range%-*} > 200000))
	chunks_hold "${range%-*}" 300000
}

@test "a chunk that is past the cap by itself is not dropped for an empty one" {
	session
	weft enable-rotation --keep 64k
	"$PUPPET" emit 10000
	rotate
	rotate
	numbers_are 0-9999
	"$PUPPET" emit 3000
	weft destroy
	numbers_are 0-2999
}

@test "each chunk reports its own losses" {
	session --subbuf-size 4k --num-subbuf 2 --read-timer 1h
	for count in 1000 2000; do
		stop_process "$(own_daemon)"
		"$PUPPET" cpu 0 emit $count
		kill -CONT "$(own_daemon)"
		range=$(numbers "$(rotate)")
		grep "discarded $((count - ${range#*-} - 1)) events" warnings
	done
	[ "$(channel_has '.recorded + .lost.full')" -eq 3000 ]
}

@test "a stopped session rotates once, and leaves no empty chunk" {
	weft create s -o trace
	weft enable-event -u 'sal_*'
	run -1 weft rotate
	[[ $output == *"has not recorded."* ]]
	weft start
	"$PUPPET" emit 5
	weft stop
	numbers_are 0-4 "$(rotate)"
	run -1 weft rotate
	[[ $output == *"since its last rotation"* ]]
	weft destroy
	[ "$(ls -A trace)" = archives ]
	[ "$(archives | wc -l)" -eq 1 ]
}

@test "a rotation that cannot make its folder says why, and the trace goes on" {
	session
	"$PUPPET" emit 5
	touch trace/archives
	run -1 weft rotate
	[[ $output == *"Not a directory"* ]]
	weft stop
	numbers_are 0-4
}

@test "schedules are saved, and senseless ones refused" {
	weft create s
	run -1 weft enable-rotation --timer 5
	[[ $output == *"from 10 ms"* ]]
	run -1 weft enable-rotation --size 1
	run -2 weft enable-rotation
	weft enable-rotation --size 1M --timer 2m --keep 1G
	weft save
	weft load --force s
	[ "$(session_has '.rotation | [.size_bytes, .period_us, .keep_bytes] | @text')" = \
		'[1048576,120000000,1073741824]' ]
}

@test "a cap spares archives that were packed or renamed" {
	session
	"$PUPPET" emit 1000
	first=$(rotate)
	tar -czf "$first.tar.gz" "$first"
	mv "$first" "$first-the-crash"
	weft enable-rotation --keep 4k
	"$PUPPET" emit 1000
	second=$(rotate)
	"$PUPPET" emit 1000
	rotate
	[ ! -e "$second" ]
	[ -s "$first.tar.gz" ]
	numbers_are 0-999 "$first-the-crash"
}

@test "a session whose folder was moved removes nothing from the one that is there now" {
	session
	weft enable-rotation --keep 4k
	"$PUPPET" emit 1000
	first=$(rotate)
	mv trace moved
	weft create other -o trace
	weft enable-event -u 'sal_*'
	weft start
	for _ in 1 2; do
		"$PUPPET" emit 1000
		rotate
	done
	"$PUPPET" emit 10
	weft stop other
	weft stop s
	weft rotate s
	weft destroy s
	numbers_are "0-999 0-999 0-9"
	[ ! -e "moved/archives/${first##*/}" ]
	[ ! -e moved/ust ]
}

@test "root's daemon keeps to the cap of another user's session" {
	need_other_users
	weftd --daemonize --group "$(getent group 1 | cut -d: -f1)"
	as 1001,1 weft create s -o trace
	as 1001,1 weft enable-event -u 'sal_*'
	as 1001,1 weft enable-rotation --keep 4k
	as 1001,1 weft start
	for _ in 1 2; do
		"$PUPPET" emit 1000
		as 1001,1 weft rotate
	done
	[ "$(ls -A trace/archives)" = "$(basename "$(archives | tail -1)")" ]
}
