#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Programs whose arena file is removed, under a daemon and while none runs.

load ../lib/flight

# Prints how many removed arenas the daemon of the user has mapped.
removed_count()
{
	awk '/\.arena \(deleted\)/ && !seen[$5]++ { count++ } END { print count + 0 }' \
		"/proc/$(<"$WEFT_RUNDIR/weft-1-${1:-$EUID}.pid")/maps"
}

# keeps_removed COUNT [UID]
keeps_removed()
{
	[ "$(removed_count "${@:2}")" -eq "$1" ]
}

has_arena()
{
	compgen -G "$WEFT_RUNDIR/*.arena" >/dev/null
}

arena_replace()
{
	rm "$WEFT_RUNDIR"/*.arena
	eventually has_arena
	weft status >/dev/null
}

# waiter_start NAME [COMMAND]...: a program that emits 5 events now, and 5 more after NAME.go.
waiter_start()
{
	"${@:2}" "$PUPPET" emit 5 touch "$1.ready" await "$1.go" emit 5 3>&- &
	eventually test -e "$1.ready"
}

user_session()
{
	as 1000 weft create s -o "${1:-trace}"
	as 1000 weft enable-channel -u --subbuf-size=8k c
	as 1000 weft enable-event -u -c c 'sal_*'
	as 1000 weft start
}

@test "a removed arena is served while its program runs, however many follow, and is then freed" {
	session --subbuf-size=8k
	waiter_start first
	for _ in {1..40}; do
		arena_replace
		"$PUPPET" emit 1
	done
	eventually keeps_removed 1
	touch first.go
	wait
	eventually keeps_removed 0
	run -1 grep deleted <(ls -l "/proc/$(own_daemon)/fd")
	gaps_match 'length == 0'
	weft destroy 2>summary
	[ "$(counted recorded) $(counted lost)" = "50 0" ]
	[ "$(trace_text trace | grep -c sal_puppet:step)" -eq 50 ]
}

@test "root's daemon and a user's both serve a removed arena, and both free it" {
	need_other_users
	user_session mine
	session --subbuf-size=8k
	waiter_start first as 1000
	rm "$WEFT_RUNDIR"/weft-1-1000-*.arena
	as 1000 weft status >/dev/null
	keeps_removed 1 1000
	touch first.go
	wait
	eventually keeps_removed 0
	eventually keeps_removed 0 1000
	as 1000 weft destroy 2>summary
	run -1 grep warning summary
	weft destroy
	numbers_are 0-9
	numbers_are 0-9 mine
}

@test "a snapshot has the events of a program that has ended in a removed arena" {
	flight_session --subbuf-size=8k
	"$PUPPET" emit 5
	arena_replace
	# This arena holds nothing, and the same sweep that frees it has looked at the first.
	arena_replace
	eventually keeps_removed 1
	numbers_are 0-4 "$(snapshot)"
	weft clear
	eventually keeps_removed 0
}

@test "past the limit of arenas a gap is open, until a program makes room" {
	session --subbuf-size=8k
	for i in {1..16}; do
		waiter_start "$i"
		((i > 1)) || oldest=$!
		arena_replace
	done
	gaps_match 'map([.cause, .end_ns]) == [["arena_refused", null]]'
	touch 1.go
	wait "$oldest"
	eventually gaps_match 'all(.end_ns)'
	"$PUPPET" emit 3
	touch {2..16}.go
	wait
	weft destroy
	[ "$(trace_text trace | grep -c sal_puppet:step)" -eq 163 ]
}

@test "root records a program whose arena was removed while no daemon ran, and not another instance's" {
	need_other_users
	mkdir "$WEFT_RUNDIR/other"
	waiter_start ours as 1000
	WEFT_RUNDIR=$WEFT_RUNDIR/other waiter_start theirs
	# This program has the other instance under the name of ours.
	# shellcheck disable=SC2016 # for the inner shell
	waiter_start masked unshare --mount sh -c 'mount --bind "$WEFT_RUNDIR/other" "$WEFT_RUNDIR" && exec "$@"' -
	rm "$WEFT_RUNDIR"/*.arena "$WEFT_RUNDIR"/other/*.arena
	session
	touch {ours,theirs,masked}.go
	wait
	gaps_match 'length == 0'
	eventually keeps_removed 0
	weft destroy
	numbers_are 5-9
	numbers_are 5-9 trace/ust/uid/1000
}

@test "root's next daemon resumes the rings of a removed arena" {
	need_other_users
	session
	"$PUPPET" emit 5 touch one await killed emit 5 touch two await resumed emit 5 3>&- &
	eventually test -e one
	rm "$WEFT_RUNDIR"/*.arena
	kill_daemon
	touch killed
	eventually test -e two
	gaps_match 'length == 0'
	touch resumed
	wait
	weft destroy 2>summary
	[ "$(counted recorded) $(counted lost)" = "15 0" ]
	numbers_are 0-14
}

@test "an arena that comes and goes with its program while the daemon is stopped leaves a gap" {
	session --subbuf-size=8k
	pid=$(own_daemon)
	stop_process "$pid"
	rm "$WEFT_RUNDIR"/*.arena
	began=$(date +%s%N)
	"$PUPPET" emit 5
	ended=$(date +%s%N)
	rm "$WEFT_RUNDIR"/*.arena
	kill -CONT "$pid"
	weft stop
	gaps_match "map([.cause, .uid, .begin_ns < $began, .end_ns > $ended]) ==
		[[\"arena_unreachable\", $EUID, true, true]]"
}

@test "a user's daemon has a gap for a program that it cannot reach, until that program ends" {
	local user=()

	if ((EUID == 0)); then
		need_other_users
		user=(setpriv --reuid=1000 --regid=1000 --clear-groups)
	fi
	waiter_start stray "${user[@]}"
	pid=$!
	rm "$WEFT_RUNDIR"/*.arena
	"${user[@]}" weft doctor | grep "^limited .* process $pid (puppet)"
	"${user[@]}" weft create s -o trace
	"${user[@]}" weft enable-event -u 'sal_*'
	"${user[@]}" weft start
	gaps_match "map([.cause, .subject, .end_ns]) == [[\"arena_unreachable\", \"process $pid (puppet)\", null]]" \
		"${user[@]}"
	"${user[@]}" weft doctor | grep "^limited .* process $pid (puppet)"
	touch stray.go
	wait
	"${user[@]}" weft create next -o next
	"${user[@]}" weft enable-event -u 'sal_*'
	"${user[@]}" weft start
	"${user[@]}" weft status --json next | jq -e '.gaps == []'
	eventually gaps_match 'length == 1 and .[0].end_ns' "${user[@]}"
	"${user[@]}" weft doctor | grep '^ok  *arenas'
}

@test "a program that is not dumpable has a gap in its own user's daemon and instance, and in no other" {
	need_other_users
	# A process is not dumpable if it may not read its own binary. setpriv itself still may.
	chmod 711 "$PUPPET"
	install -d -m 1777 "$WEFT_RUNDIR/other"
	WEFT_RUNDIR=$WEFT_RUNDIR/other waiter_start elsewhere as 1000 env
	waiter_start theirs as 1001 env
	waiter_start ours setpriv --reuid=1000 --regid=1000 --clear-groups env
	pid=$!
	run ! as 1000 cat "/proc/$pid/maps"
	rm "$WEFT_RUNDIR"/*.arena "$WEFT_RUNDIR"/other/*.arena
	user_session
	gaps_match 'map([.cause, .uid, .end_ns]) == [["arena_unreachable", 1000, null]]' as 1000
	touch ours.go
	wait "$pid"
	eventually gaps_match 'length == 1 and .[0].end_ns' as 1000
	touch {elsewhere,theirs}.go
	wait
}

@test "root's daemon that may not read another user's program has a gap only if it lacks the arena" {
	need_other_users
	waiter_start served as 1000
	setpriv --bounding-set=-sys_ptrace weftd --daemonize 3>&-
	session
	gaps_match 'length == 0'
	stop_process "$(own_daemon)"
	waiter_start hidden as 1001
	rm "$WEFT_RUNDIR"/weft-1-1001-*.arena
	kill -CONT "$(own_daemon)"
	eventually gaps_match 'map([.cause, .end_ns]) == [["arena_unreachable", null]]'
	touch {served,hidden}.go
	wait
	eventually gaps_match 'all(.end_ns)'
}

@test "under valgrind, a program that must open its arena again does not take the fresh one for it" {
	need valgrind
	weft create s -o trace
	valgrind -q --tool=none "$PUPPET" touch ready await go emit 5 3>&- &
	eventually test -e ready
	weft enable-event -u 'sal_*'
	weft start
	arena_replace
	touch go
	wait
	weft destroy 2>summary
	[ "$(counted recorded) $(counted lost)" = "0 5" ]
}

@test "a session that ends before the daemon has searched for strays still has their gap" {
	need_other_users
	session
	# The pause that follows this search keeps the next one from starting by itself.
	arena_replace
	request '{"verb": "missed"}'
	stop_process "$(own_daemon)"
	waiter_start late as 1000
	rm "$WEFT_RUNDIR"/weft-1-1000-*.arena
	kill -CONT "$(own_daemon)"
	weft destroy 2>summary
	touch late.go
	wait
	grep '^weft: gap: .*(puppet)' summary
	holds 1 'weft:gap.*arena_unreachable.*(puppet)' trace
}

@test "a program whose arena came and went while the daemon was stopped is recorded, after a gap" {
	need_other_users
	session
	stop_process "$(own_daemon)"
	waiter_start late as 1000
	rm "$WEFT_RUNDIR"/weft-1-1000-*.arena
	kill -CONT "$(own_daemon)"
	eventually gaps_match 'any(.cause == "arena_unreachable" and .end_ns)'
	touch late.go
	wait
	weft destroy
	numbers_are 5-9
}

@test "a stranger's folder in place of the run folder is a gap, and does not keep the daemon busy" {
	need_other_users
	session
	pid=$(own_daemon)
	stop_process "$pid"
	mv "$WEFT_RUNDIR" "$WEFT_RUNDIR.old"
	as 1000 mkdir "$WEFT_RUNDIR"
	# The daemon looks at the path when something happens in its folder.
	touch "$WEFT_RUNDIR.old/news"
	kill -CONT "$pid"
	WEFT_RUNDIR=$WEFT_RUNDIR.old request '{"verb": "status", "session": "s"}' >status.json
	reads() { awk '/^syscr/ { print $2 }' "/proc/$pid/task/$pid/io"; }
	before=$(reads)
	sleep 1
	after=$(reads)
	rmdir "$WEFT_RUNDIR"
	mv "$WEFT_RUNDIR.old" "$WEFT_RUNDIR"
	((after - before < 300))
	jq -e '.status.gaps | map([.cause, .end_ns]) == [["arena_refused", null]]' status.json
	eventually gaps_match 'all(.end_ns)'
}

@test "a link in place of the run folder is not followed" {
	mkdir victim
	session
	pid=$(own_daemon)
	stop_process "$pid"
	mv "$WEFT_RUNDIR" "$WEFT_RUNDIR.old"
	ln -s "$PWD/victim" "$WEFT_RUNDIR"
	kill -CONT "$pid"
	WEFT_RUNDIR=$WEFT_RUNDIR.old request '{"verb": "status", "session": "s"}' >status.json
	found=$(ls -A victim)
	rm "$WEFT_RUNDIR"
	mv "$WEFT_RUNDIR.old" "$WEFT_RUNDIR"
	[ -z "$found" ]
	jq -e '.status.gaps | map(.cause) == ["arena_refused"]' status.json
}

@test "setting an arena of an earlier boot aside replaces no other user's file" {
	need_other_users
	name=$WEFT_RUNDIR/weft-1-1000-0.arena
	echo precious | as 1000 tee "$name.boot-0123abcd"
	as 1001 "$PUPPET"
	printf 0123abcd-0000-0000-0000-000000000000 |
		dd of="$WEFT_RUNDIR/weft-1-1001-0.arena" bs=1 seek=12 conv=notrunc status=none
	ln "$WEFT_RUNDIR/weft-1-1001-0.arena" "$name"
	rm "$WEFT_RUNDIR/weft-1-1001-0.arena"
	session
	grep -qx precious "$name.boot-0123abcd"
	as 1000 "$PUPPET" emit 5
	weft destroy
	numbers_are 0-4
}

@test "the gap of an arena that cannot be served begins with that arena, and ends with it" {
	need_other_users
	unshare --mount true || skip "root may not mount here"
	session --subbuf-size=8k
	folder=$(weft share box)
	# An arena's header fits, and the controls of its rings do not.
	mount -t tmpfs -o size=120k,mode=700 none "$folder"
	before=$(date +%s%N)
	install -m 600 /dev/null "$(weft share box)/weft-1-0-0.arena"
	gaps_match "map([.cause, .end_ns, .begin_ns > $before]) == [[\"unserved\", null, true]]"
	umount --lazy "$folder"
	eventually gaps_match 'all(.end_ns)'
}
