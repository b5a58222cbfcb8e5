#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A container gets a folder of arenas, and not the daemon.

load ../lib/flight

# contained FOLDER COMMAND...: the command has FOLDER as /mnt, and nothing else of the run folder.
contained()
{
	# shellcheck disable=SC2016 # for the inner shell
	unshare "${MAP[@]}" --mount --pid --fork sh -ec '
		mount --bind "$0" /mnt
		mount -t tmpfs none /dev/shm
		WEFT_RUNDIR=/mnt exec "$@"' "$@"
}

MAP=(--map-root-user)

ends_with()
{
	weft status --json | jq -e '.gaps == []'
	weft destroy 2>summary
	[ "$(counted recorded) $(counted lost)" = "$1 0" ]
	[ "$(trace_text trace | grep -c sal_puppet:step)" -eq "$1" ]
}

@test "a container is recorded from its first event, and reaches no daemon" {
	need_user_namespaces
	session
	folder=$(weft share box)
	contained "$folder" "$PUPPET" emit 100

	[ "$(contained "$folder" weft list --json | jq '.sessions | length')" -eq 0 ]
	run -1 contained "$folder" weft destroy s
	run -1 contained "$folder" weft create mine
	[[ $output == *"/mnt is a shared folder"* ]]
	[ -z "$(find "$folder" -mindepth 1 ! -type f)" ]
	ends_with 100
}

@test "a folder that was shared before the daemon began also serves the daemon after a killed one" {
	need_user_namespaces
	folder=$(weft share box)
	session
	contained "$folder" "$PUPPET" emit 5 touch one await killed emit 5 3>&- &
	eventually test -e one
	kill_daemon
	touch killed
	wait
	ends_with 10
	numbers_are 0-9
}

@test "root records the several users of a container, and a user's daemon its own" {
	need_other_users
	session --subbuf-size=8k
	as 1000 weft create mine -o mine
	as 1000 weft enable-event -u 'sal_*'
	as 1000 weft start
	folder=$(weft share --all-users box)
	as 1000 weft status >/dev/null
	MAP=()
	for uid in 1000 1001; do
		contained "$folder" setpriv --reuid=$uid "$PUPPET" emit 10
	done
	run -1 as 1000 weft share --all-users other
	run -1 as 1000 weft share box
	as 1000 weft destroy
	ends_with 20
	numbers_are 0-9 trace/ust/uid/1001
	numbers_are 0-9 mine
}

@test "root finds a container's program whose arena was removed while no daemon ran" {
	need_other_users
	folder=$(weft share box)
	contained "$folder" "$PUPPET" touch ready await go emit 5 3>&- &
	eventually test -e ready
	rm "$folder"/*.arena
	session
	touch go
	wait
	ends_with 5
}

@test "a shared folder can be removed under a session, and its running program is still recorded" {
	session --subbuf-size=8k
	folder=$(weft share box)
	WEFT_RUNDIR=$folder "$PUPPET" emit 5 touch ready await go emit 5 3>&- &
	eventually test -e ready
	# The daemon has woken since the mark went, once it serves an arena that was made after that.
	rm "$folder"/weft-1*
	WEFT_RUNDIR=$folder "$PUPPET"
	serves_new() { grep -q "$folder/.*arena$" "/proc/$(own_daemon)/maps"; }
	eventually serves_new
	rm "$folder"/{*.arena,weft.shared}
	rmdir "$folder"
	touch go
	wait
	weft destroy
	numbers_are 0-9
}

@test "a program is recorded after the run folder is made again, as is one from before" {
	session --subbuf-size=8k
	"$PUPPET" emit 5 touch ready await go emit 5 3>&- &
	eventually test -e ready
	stop_process "$(own_daemon)"
	pid=$(own_daemon)
	rm -r "$WEFT_RUNDIR"
	kill -CONT "$pid"
	eventually test -S "$WEFT_RUNDIR/weft-1-$EUID.socket"
	folder=$(weft share box)
	"$PUPPET" emit 3
	WEFT_RUNDIR=$folder "$PUPPET" emit 3
	touch go
	wait
	ends_with 16
}

@test "links, FIFOs, sockets and crowds of files in a shared folder harm neither the daemon nor other programs" {
	session --subbuf-size=8k
	folder=$(weft share box) other=$(weft share other)
	echo precious >victim
	chmod 600 victim
	(
		cd "$folder"
		umask 077
		rm -f weft-1*
		ln -s "$HOME/victim" weft-1-0-0.arena
		ln -sf "$HOME/victim" weft-1.system
		ln -sf "$HOME/victim" weft-1-0.user
		mkfifo weft-1-0-1.arena
		mkdir weft-1-0-2.arena weft-shared-inner
		echo 'not an arena at all' >weft-1-0-3.arena
		timeout 0.2 socat UNIX-LISTEN:weft-1-0.socket,unlink-close=0 - || :
		seq -f 'weft-1-9-%g.arena' 3000 | xargs touch
		seq 20000 | xargs touch
	)
	ln -s "$HOME" "$WEFT_RUNDIR/weft-shared-link"
	crowded() { weft status --json | jq -e '.gaps | any(.cause == "arena_refused")' >/dev/null; }
	eventually crowded

	"$PUPPET" emit 5
	WEFT_RUNDIR=$other "$PUPPET" emit 7
	weft enable-channel -u --subbuf-size=8k second
	(($(grep -c "$folder" <(ls -l "/proc/$(own_daemon)/fd")) <= 17))
	[ "$(<victim)" = precious ]
	[ -z "$(find . -maxdepth 1 -name "weft-1*")" ]

	rm -r "$folder"
	released() { ! grep -q "$folder" "/proc/$(own_daemon)/maps"; }
	eventually released
	eventually gaps_match 'all(.end_ns)'
	weft destroy
	[ "$(trace_text trace | grep -c sal_puppet:step)" -eq 12 ]
}

@test "folders with a tmpfs each are told apart, though their arenas have the same inode number" {
	((EUID == 0)) || skip "it takes root"
	unshare --mount true || skip "root may not mount here"
	session --subbuf-size=8k
	for name in one two; do
		mount -t tmpfs -o size=64m,mode=700 none "$(weft share $name)"
		WEFT_RUNDIR=$(weft share $name) "$PUPPET" emit 5 touch $name await go emit 5 3>&- &
		eventually test -e $name
	done
	"$PUPPET" emit 1
	WEFT_RUNDIR=$(weft share two) "$PUPPET" emit 3
	kill_daemon
	touch go
	wait
	ends_with 24
	umount --lazy "$WEFT_RUNDIR"/weft-shared-*
}

@test "a flight recorder keeps a bounded number of arenas of containers that have gone" {
	weft create s --snapshot -o snapshots
	weft enable-channel -u --subbuf-size=4k --num-subbuf=2 c
	weft enable-event -u -c c 'sal_*'
	weft start
	# With the daemon's own arena, these leave room for 7 more.
	for i in {1..8}; do
		folder=$(weft share "idle-$i")
		(umask 077 && touch "$folder"/weft-1-0-{1..15}.arena)
	done
	for i in {1..10}; do
		WEFT_RUNDIR=$(weft share "$i") "$PUPPET" emit 1
		rm -r "$WEFT_RUNDIR/weft-shared-$i"
	done
	eventually gaps_match 'map(.cause) | unique == ["arena_dropped"]'
	holds 7 sal_puppet:step "$(snapshot)"
}

# stranded FOLDER: starts a container that runs a program after the file "go", and ends after "end".
stranded()
{
	# shellcheck disable=SC2016 # for the inner shell
	contained "$1" sh -c '"$0" emit 5; touch ready; until [ -e go ]; do sleep 0.02; done
		"$0" emit 5; touch gone; until [ -e end ]; do sleep 0.02; done' "$PUPPET" 3>&- &
	eventually test -e ready
}

@test "a folder that is removed under its container is a gap, from then until the container ends" {
	need_user_namespaces
	session --subbuf-size=8k
	folder=$(weft share box) spare=$(weft share spare)
	stranded "$folder"
	before=$(date +%s%N)
	weft share another
	weft status >/dev/null
	rm -r "$folder" "$spare"
	touch go
	eventually test -e gone
	eventually gaps_match "map([.cause, .subject, .end_ns, .begin_ns > $before]) ==
		[[\"folder_removed\", \"new programs of the container of $folder\", null, true]]"

	# A new folder of that name does not reach the container.
	weft share box
	weft stop
	weft start
	gaps_match '.[-1].end_ns == null'
	touch end
	wait
	eventually gaps_match 'length > 0 and all(.end_ns)'
	weft destroy
	numbers_are 0-4
	trace_text trace | grep 'weft:gap.*folder_removed'
}

@test "the same if no daemon ran then, but only for the folder's own instance" {
	need_user_namespaces
	parent=$WEFT_RUNDIR
	export WEFT_RUNDIR="$parent/a b"
	folder=$(weft share box)
	stranded "$folder"
	rm -r "$folder"
	session --subbuf-size=8k
	gaps_match 'map([.cause, .end_ns]) == [["folder_removed", null]]'
	weft destroy
	kill_daemon

	WEFT_RUNDIR=$parent
	rm -r trace
	session --subbuf-size=8k
	gaps_match '. == []'
	touch go end
	wait
}
