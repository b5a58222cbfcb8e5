#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The lasting daemon: whom it serves, and what it and programs survive of each other.

# shellcheck disable=SC2030,SC2031 # Each test has its own $output.
load ../lib/instance

ALICE=60001
BOB=60002

@test "a program that started before the daemon is traced by a later session" {
	"$PUPPET" emit 5 touch running await started emit 5 3>&- &
	eventually test -e running
	session
	touch started
	wait $!
	weft destroy
	numbers_are 5-9
}

@test "root's session and a user's own record one program at once" {
	need_other_users
	as $ALICE "$PUPPET" touch running await started emit 1000 3>&- &
	eventually test -e running
	session
	as $ALICE weft create mine -o mine
	as $ALICE weft enable-event -u 'sal_*' --filter 'n >= 500'
	as $ALICE weft start
	touch started
	wait $!
	as $ALICE weft destroy
	weft destroy
	numbers_are 0-999 trace/ust/uid/$ALICE
	numbers_are 500-999 mine/ust/uid/$ALICE
}

@test "root's session has a new user's first event" {
	need_other_users
	session
	as $BOB "$PUPPET" emit 3
	weft destroy
	numbers_are 0-2 trace/ust/uid/$BOB
}

@test "a new user's first program in a user namespace waits for root's daemon" {
	need_other_users
	need strace
	as $BOB unshare --map-root-user true || skip "other users may not create a user namespace"
	session
	stop_process "$(own_daemon)"
	# Holds the program as it starts to wait, so that the daemon cannot be too late.
	as $BOB unshare --map-root-user strace -f -o calls -e trace=futex \
		-e inject=futex:signal=STOP:when=1 "$PUPPET" emit 3 3>&- &
	eventually grep -qs 'stopped by SIGSTOP' calls
	kill -CONT "$(own_daemon)"
	weft status
	kill -CONT "$(awk '{ print $1; exit }' calls)"
	wait $!
	run -0 weft destroy
	[[ $output != *warning* ]]
	grep -m 1 futex calls | grep 'FUTEX_WAIT, 0'
	numbers_are 0-2 trace/ust/uid/$BOB
}

@test "a user's session has the first event of a program that a user namespace has renamed" {
	need_other_users
	as $ALICE unshare --map-root-user true || skip "other users may not create a user namespace"
	as $ALICE weft create hers -o hers
	as $ALICE weft enable-event -u 'sal_*'
	as $ALICE weft start
	kill -STOP "$(cat "$WEFT_RUNDIR/weft-1-$ALICE.pid")"
	as $ALICE unshare --map-root-user "$PUPPET" emit 3
	kill -CONT "$(cat "$WEFT_RUNDIR/weft-1-$ALICE.pid")"
	as $ALICE weft destroy
	numbers_are 0-2 hers
}

@test "a user cannot read or control another's session, and does not record them" {
	need_other_users
	session
	as $ALICE weft create hers -o hers
	as $ALICE weft enable-event -u -a
	as $ALICE weft start
	as $BOB weft create his -o his
	"$PUPPET" emit 3
	as $BOB "$PUPPET" emit 3

	run -0 as $BOB weft list
	[[ $output == *his* && $output != *hers* && $output != *trace* ]]
	for name in s hers; do
		run ! as $BOB weft stop $name
		run ! as $BOB weft destroy $name
	done
	for uid in 0 $ALICE; do
		run ! as $BOB socat /dev/null "UNIX-CONNECT:$WEFT_RUNDIR/weft-1-$uid.socket"
		[[ $output == *"Permission denied"* ]]
		run ! as $BOB head -c 1 "$WEFT_RUNDIR/weft-1-$uid-0.arena"
		[[ $output == *"Permission denied"* ]]
	done
	as $ALICE weft destroy
	weft destroy
	run ! as $BOB ls trace
	run ! as $BOB ls hers
	numbers_are "" hers
	numbers_are 0-2 trace/ust/uid/$BOB
}

@test "root's daemon serves its group, each member with their own sessions and rights" {
	local gid

	need_other_users
	gid=$(getent group users | cut -d : -f 3)
	weftd --daemonize --group=users
	mkdir -m 755 closed
	run ! as "$ALICE,$gid" weft create hers -o closed/trace
	[[ $output == *"Permission denied"* ]]
	as "$ALICE,$gid" weft create hers -o hers
	[ ! -e "$WEFT_RUNDIR/weft-1-$ALICE.pid" ]
	as "$ALICE,$gid" weft enable-event -u 'sal_*'
	as "$ALICE,$gid" weft start
	run ! as "$BOB,$gid" weft destroy hers
	run -0 as "$BOB,$gid" weft list
	[[ $output != *hers* ]]

	as $BOB "$PUPPET" emit 3
	weft destroy hers
	numbers_are 0-2 hers
	[ -z "$(find hers ! -uid $ALICE)" ]
}

@test "a link in a member's trace folder does not lead root's daemon where they cannot go" {
	local gid

	need_other_users
	gid=$(getent group users | cut -d : -f 3)
	weftd --daemonize --group=users
	mkdir -m 755 closed
	as "$ALICE,$gid" weft create hers -o hers
	as "$ALICE,$gid" weft enable-event -u 'sal_*'
	as $ALICE ln -s ../closed hers/ust
	run ! as "$ALICE,$gid" weft start
	[[ $output == *"Permission denied"* ]]
	[ -z "$(ls closed)" ]
}

@test "a program that reuses every descriptor keeps its files, and gets later rules and channels" {
	mkdir files
	session
	"$PUPPET" reuse files emit 1 touch reused await enabled emit 1 other late 3>&- &
	eventually test -e reused
	weft enable-channel -u second
	weft enable-event -u -c second sql:other
	touch enabled
	wait $!
	weft destroy
	numbers_are 0-1
	trace_text trace | grep -F 'sql:other: ' | grep -F '"late"'
	[ "$(find files -type f -empty | wc -l)" -eq 16 ]
}

@test "with the daemon stopped, 1,000 programs start without waiting, and their events arrive later" {
	need strace
	session
	stop_process "$(own_daemon)"
	strace -o calls "$PUPPET" emit 1
	# The library asks the kernel to touch a page with a wait of no length, and makes no other.
	[ "$(grep -E 'FUTEX_WAIT|sleep|poll|connect' calls | grep -cv 'tv_sec=0, tv_nsec=0}')" -eq 0 ]
	for _ in {1..999}; do
		"$PUPPET" emit 1
	done
	kill -CONT "$(own_daemon)"
	weft destroy
	[ "$(trace_text trace | grep -c sal_puppet:step)" -eq 1000 ]
}

@test "a writer that gives up on the spare rings does not make one that waits for room discard" {
	session --subbuf-size=8k --blocking-timeout=inf
	weft enable-event -u -c c 'victim:*,sequence:*'
	stop_process "$(own_daemon)"
	without_rseq "$PROGRAMS/victims" kill-copying 32
	"$PUPPET" touch running emit 20000 3>&- &
	eventually test -e running
	eventually is_asleep $!
	kill -CONT "$(own_daemon)"
	wait $!
	[ "$(channel_has '[.lost[]] | add')" -eq 2 ]
	weft destroy
	numbers_are 0-19999
}

@test "after a daemon is killed, the next one traces the same running program" {
	session
	"$PUPPET" emit 1 touch running await again emit 4 3>&- &
	eventually test -e running
	pid=$(own_daemon)
	kill -KILL "$pid"
	eventually is_gone "$pid"
	weft destroy
	rm -r trace
	session --subbuf-size=8k
	touch again
	wait $!
	weft destroy
	numbers_are 1-4
}

@test "a daemon that is told to end finishes its traces, and removes its socket" {
	session
	"$PUPPET" emit 7
	pid=$(own_daemon)
	kill "$pid"
	eventually is_gone "$pid"
	numbers_are 0-6
	[ -z "$(find "$WEFT_RUNDIR" -type s)" ]
}

@test "a second daemon for one user is refused" {
	weftd --daemonize
	run -3 weftd --daemonize
	[[ $output == *"already running"* ]]
	run -3 weftd
}

@test "a command starts the daemon again if its exit status says that another runs, whatever it prints" {
	cat >fake <<-'END'
		#!/bin/sh
		echo >>tries
		[ "$(wc -l <tries)" -lt 3 ] || exec weftd "$@"
		echo "$WORDS" >&2
		exit "$STATUS"
	END
	chmod +x fake
	WORDS='already running' STATUS=1 run -1 weft --sessiond-path ./fake create --no-output
	[ "$(wc -l <tries)" -eq 1 ]
	WORDS='in other words' STATUS=3 env --ignore-signal=CHLD weft --sessiond-path ./fake create --no-output
	[ "$(wc -l <tries)" -eq 3 ]
}

@test "a program whose arena was removed is followed by programs with a new one" {
	session
	for _ in {1..20}; do
		rm "$WEFT_RUNDIR"/*.arena
		"$PUPPET"
		weft status >/dev/null
		"$PUPPET" emit 1
	done
	weft destroy
	[ "$(trace_text trace | grep -c sal_puppet:step)" -eq 20 ]
}

@test "root's session follows another user through more arenas than it keeps" {
	need_other_users
	session --subbuf-size=8k
	for _ in {1..40}; do
		rm -f "$WEFT_RUNDIR/weft-1-$ALICE"-*.arena
		as $ALICE "$PUPPET"
		weft status >/dev/null
		as $ALICE "$PUPPET" emit 1
	done
	weft destroy
	[ "$(trace_text trace | grep -c sal_puppet:step)" -eq 40 ]
}

@test "a start that failed for want of threads can be repeated, and then drains" {
	need_other_users
	as $ALICE weft create s -o trace
	as $ALICE weft enable-channel -u --subbuf-size=8k --blocking-timeout=60s c
	as $ALICE weft enable-event -u -c c 'sal_*'
	pid=$(cat "$WEFT_RUNDIR/weft-1-$ALICE.pid")
	as $ALICE prlimit --pid "$pid" --nproc=1:
	run ! as $ALICE weft start
	[[ $output == *"cannot start a thread"* ]]
	as $ALICE prlimit --pid "$pid" --nproc=100:
	as $ALICE weft start
	as $ALICE "$PUPPET" emit 20000
	as $ALICE weft destroy
	numbers_are 0-19999
}

@test "the counts of a destroy include the event of a probe that was waiting at the stop" {
	session --subbuf-size=4k --num-subbuf=2 --blocking-timeout=inf --read-timer=60s
	"$PUPPET" touch running emit 100000 3>&- &
	eventually test -e running
	eventually is_asleep $!
	kill -STOP $!
	weft stop
	kill -CONT $!
	wait $!
	recorded=$(request '{"verb": "destroy", "session": "s"}' | jq '.status.channels[0].recorded')
	numbers_are 0-$((recorded - 1))
}

@test "a client that stalls in mid-request holds up no other" {
	weftd --daemonize
	mkfifo half
	socat - "UNIX-CONNECT:$WEFT_RUNDIR/weft-1-$EUID.socket" <half >reply 3>&- &
	exec 4>half
	printf '{"verb": "hello"}\n{"verb": "li' >&4
	eventually test -s reply
	timeout 60 weft create s -o trace
	printf 'st"}\n' >&4
	eventually grep -q '"name":"s"' reply
	exec 4>&-
	wait $!
}

@test "a bad request gets its cause, and changes nothing" {
	session
	request '{"verb": "status", "session": "s"}' >before
	while IFS='|' read -r line cause; do
		request "$line" | jq -r .error | tee /dev/stderr | grep -qF "$cause"
	done <<-'EOF'
		not json|not a JSON object
		{"verb": "fly"}|does not know the request "fly"
		{"verb": "stop", "session": "s", "colour": 1}|no member "colour"
		{"verb": "stop", "session": 7}|wrong type
		{"verb": "create", "session": "../x"}|cannot be a file's
		{"verb": "create", "session": "x", "output": "here"}|not an absolute path
		{"verb": "enable-channel", "session": "s", "channel": "d", "blocks": -4}|wrong type
		{"verb": "enable-channel", "session": "s", "channel": "d", "block_bytes": 1073741824}|past the limit
		{"verb": "enable-event", "session": "s", "channel": "c", "names": ["a", ""]}|is empty
		{"verb": "enable-event", "session": "s", "channel": "new", "names": ["a"], "level": 15}|log level
		{"verb": "disable-event", "session": "s", "channel": "c", "names": ["sal_*", "b"]}|no rule "b"
		{"verb": "add-context", "session": "s", "names": ["vpid"]}|contexts are fixed
		{"verb": "track", "session": "s", "attribute": "vpid", "values": [1, 4294967296]}|too large
	EOF
	head -c 1100000 /dev/zero | tr '\0' ' ' >long
	run socat -t 60 - "UNIX-CONNECT:$WEFT_RUNDIR/weft-1-$EUID.socket" <long
	request '{"verb": "status", "session": "s"}' | diff before -
}

# in_chroot MOUNT-PROC SCRIPT: a root with only our programs, their libraries and 11 MB of /dev/shm.
in_chroot()
{
	local plugins

	((EUID == 0)) || skip "it takes root"
	plugins=$(pkg-config --variable=libdir babeltrace2)/babeltrace2/plugins
	mkdir -p root/{bin,lib,dev/shm,proc,home}
	cp "$WEFT_BUILD"/bin/weft{,d} "$PUPPET" /bin/sh root/bin
	cp "$WEFT_BUILD/lib/libweft.so.1" root/lib
	cp -r --parents "$plugins" root
	ldd root/bin/* "$plugins"/*.so | awk '$3 ~ /^\// { print $3 } $1 ~ /^\/.*ld-/ { print $1 }' | sort -u |
		xargs cp -L --parents -t root
	# The pid namespace ends with the script, and takes the daemon with it.
	unshare --mount --pid --fork sh -ec "
		mount -t tmpfs -o size=11M tmpfs root/dev/shm
		! $1 || mount -t proc proc root/proc
		exec env -i PATH=/bin HOME=/home $(command -v chroot) root /bin/sh -ec \"\$0\"" "$2"
}

small_chroot_records()
{
	need_no_sanitizer "the chroot has nothing for a sanitizer"
	run -0 in_chroot "$1" '
		weft create
		weft enable-event -u "sal_*,sql*"
		weft add-context --type=vpid --type=pthread_id -u
		weft start
		puppet emit 3 other text
		weft stop
		weft view'
	[[ $output == *"4 recorded, 0 lost"* && $output == *"sql:other"* ]]
	numbers_are 0-2 root/home/lttng-traces
	trace_text root/home/lttng-traces | grep -E 'vpid = [0-9]+, pthread_id = '
}

@test "default buffers fit a chroot with 11 MB of /dev/shm and no /sys" {
	small_chroot_records true
}

@test "the same with no /proc" {
	small_chroot_records false
}

@test "buffers too large for that chroot fail at the command, with the sizes" {
	need_no_sanitizer "the chroot has nothing for a sanitizer"
	run ! in_chroot false '
		weft create
		weft enable-channel -u --subbuf-size=8M --num-subbuf=4 main
		echo survived'
	[[ $output == *'channel "main" needs '*" MiB ("*" x 32 MiB"*"/dev/shm has 10."*" MiB free"* ]]
	[[ $output != *survived* ]]
}
