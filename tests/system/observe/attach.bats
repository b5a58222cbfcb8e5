#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# weft record -p gets all that its targets and their descendants do and nothing else, and leaves nothing behind.
# shellcheck disable=SC2016 # the scripts are for other shells

load ../lib/attach

# Whether an event of the instance's programs is enabled.
is_enabled()
{
	"$KIN" enabled 0
}

is_disabled()
{
	! is_enabled
}

sessions_are()
{
	[ "$(weft list --json | jq -r '[.sessions[].name | sub("-[0-9]+$"; "")] | join(" ")')" = "$1" ]
}

tracks_more_than()
{
	weft list --json | jq -e ".sessions[0].trackers.vpid | length > $1" >/dev/null
}

has_gap()
{
	weft list --json | jq -e '.sessions[0].gaps | length > 0' >/dev/null
}

has_instance()
{
	in_tracefs ls instances | grep -q "^weft-$1\."
}

has_no_instance()
{
	! has_instance "$1"
}

@test "it has the events of threads, of old and new descendants and of an orphan, and of no other process" {
	kin all 2
	kin all 1
	attach -p "$target"
	touch go
	wait "$target"
	eventually test -e done.2
	# The orphan is all that is left of the family, and the recording waits for it.
	sleep 0.3
	touch last
	finish
	whole_families_are trace 1
	[ "$(counted recorded)" -eq 7 ]
	[ "$(counted lost)" -eq 0 ]
	has_no_daemon
}

@test "pids may have commas or blanks between them, or be words of their own" {
	local pids=() family

	for family in 1 2 3 4 5 6; do
		kin all $family
		pids+=("$target")
	done
	attach -p "${pids[0]},${pids[1]} ${pids[0]}"$'\n'"${pids[2]}" "${pids[3]}" "${pids[4]}" -e kin:member
	run_families
	finish
	whole_families_are trace 1 2 3 4 5
}

@test "a program that a shell starts later is recorded, and an arena that nobody used is removed" {
	start sh -c ': >ready; until [ -e go ]; do sleep 0.01; done; "$0" all 1; true' "$KIN"
	eventually test -e ready
	record -p "$target" --duration 1ms
	grep -q 'nothing was recorded: process [0-9]* (.*) has no libweft' summary
	[ -z "$(ls -A "$WEFT_RUNDIR")" ]

	attach -p "$target"
	run_families
	finish
	whole_families_are trace 1
}

@test "so is one of a shell that has set WEFT_RUNDIR only since it started, as for weft" {
	start env -u WEFT_RUNDIR sh -c 'export WEFT_RUNDIR=$1; : >ready
		until [ -e go ]; do sleep 0.01; done; "$0" all 1; true' "$KIN" "$WEFT_RUNDIR"
	eventually test -e ready
	attach -p "$target"
	run_families
	finish
	whole_families_are trace 1
}

@test "so is a service's program that starts as an orphan, and one in a container that the target makes" {
	need_user_namespaces
	echo 'until [ -e orphaned ]; do sleep 0.01; done; exec "$1" exec 1' >orphan.sh
	echo 'until [ -e tracked ]; do sleep 0.01; done; "$1" exec 2; true' >inner.sh
	start setsid sh -c ': >ready; until [ -e go ]; do sleep 0.01; done; (sh orphan.sh "$0" &); : >orphaned
		unshare --map-root-user --pid --fork --mount-proc sh inner.sh "$0"' "$KIN"
	eventually test -e ready
	attach -p "$target"
	vpids=$(weft list --json | jq '.sessions[0].trackers.vpid | length')
	touch go
	eventually tracks_more_than "$vpids"
	touch tracked
	finish
	[ "$(members)" = '1:program 2:program' ]
}

@test "a program that cannot find its ancestors is recorded once it is noticed, and the time before is a gap" {
	local hide vpids

	need_user_namespaces
	for hide in '--mount sh -c "mount -t tmpfs none /proc; exec \"\$0\" hang 1"' \
		'--pid --fork --kill-child --mount-proc sh -c "\"\$0\" hang 1; true"'; do
		rm -f ready* begin go done.1 last
		start env LD_LIBRARY_PATH="$WEFT_BUILD/lib" sh -c ': >ready; until [ -e begin ]; do sleep 0.01; done
			unshare --map-root-user '"$hide"' "$0"; true' "$KIN"
		eventually test -e ready
		attach -p "$target"
		vpids=$(weft list --json | jq '.sessions[0].trackers.vpid | length')
		stop_process "$RECORDER"
		touch begin
		eventually test -e ready.1
		kill -CONT "$RECORDER"
		eventually tracks_more_than "$vpids"
		eventually has_gap
		run_families
		finish
		[ "$(trace_text trace | grep -c kin:job_begin)" -eq 1 ]
		trace_text trace/gaps | grep -q 'cause = "tracked_late"'
	done
}

@test "the workers of a server that has forked, and has no event of its own, are recorded" {
	kin master 2
	kin master 1
	attach -p "$(<pid)"
	run_families
	finish
	[ "$(members)" = '1:orphan 1:worker' ]
	eventually test -e orphan.2
}

@test "a process whose main thread has ended is recorded" {
	kin headless 1
	eventually grep -q '^State:.Z' "/proc/$target/status"
	attach -p "$target"
	run_families
	finish
	[ "$(members)" = 1:survivor ]
}

@test "with --kernel it has the system calls of the family alone, and none of weft's own" {
	need_tracefs
	kin all 2
	kin all 1
	attach -p "$target" --kernel
	run_families
	finish
	whole_families_are trace 1
	[ "$(marks)" = 7:1 ]

	# The shell is the target, and so the parent of weft.
	rm -r trace
	sh -c 'weft record -o trace -p $$ --syscall "*" --duration 50ms; true'
	trace_text trace >text
	run -1 grep 'syscall_.*procname = "weft' text
}

@test "at --duration, SIGINT, SIGTERM and SIGHUP it finishes the trace, and the target runs on" {
	local signal

	kin all 1
	record -p "$target" --duration 20ms
	grep -q 'the events were enabled, but never fired' summary
	for signal in INT TERM HUP; do
		rm -rf trace
		attach_as trace env --default-signal=HUP weft record -o trace -p "$target"
		is_enabled
		kill "-$signal" "$RECORDER"
		finish
		[ "$(counted recorded)" -eq 0 ]
		is_disabled
		has_no_daemon
	done
	run_families
	wait "$target"
}

@test "after kill -9 the daemon finishes the trace, takes the rules away and ends" {
	local flags=() daemon

	((EUID)) || [ -e /dev/weft ] || ! in_tracefs test -w instances || flags=(--syscall getpgid)
	kin hang 1
	attach -p "$target" "${flags[@]}"
	daemon=$(own_daemon)
	touch go
	eventually test -e done.1
	kill -KILL "$RECORDER"
	eventually is_gone "$daemon"
	is_disabled
	has_no_daemon
	((${#flags[@]} == 0)) || has_no_instance "$daemon"
	[ "$(trace_text trace | grep -c kin:job_begin)" -eq 1 ]
	touch last
	wait "$target"
}

@test "a recorder of slow spans that is stopped holds up nobody else, and leaves no pipe if it is killed" {
	local daemon

	weft create s -o all
	weft enable-event -u kin:member
	weft start
	start "$PUPPET" touch ready await go emit 1000000 touch emitted await last
	eventually test -e ready
	attach -p "$target" --slower-than 1s -e '*' -e 'lttng_ust_statedump:*'
	[ -p trace/.pipe ]
	stop_process "$RECORDER"
	touch go
	eventually test -e emitted
	daemon=$(own_daemon)
	eventually grep -qs pipe_w /proc/"$daemon"/task/*/wchan
	start weft regenerate statedump -s "record-$RECORDER"
	kin all 1
	touch last
	eventually test -e orphan.1
	timeout 60 weft destroy s
	whole_families_are all 1
	kill -KILL "$RECORDER"
	eventually test ! -e trace/.pipe
}

@test "if the daemon is killed, another takes away what it had enabled, and does not resume the session" {
	local daemon failure=0

	need_tracefs
	kin all 1
	attach -p "$target" --syscall getpgid
	daemon=$(own_daemon)
	has_instance "$daemon"
	kill -KILL "$daemon"
	finish || failure=$?
	[ "$failure" -eq 125 ]
	grep -q 'lacks the last events' summary
	is_disabled
	has_no_daemon
	# Any other daemon that starts may have taken it on itself to remove this.
	eventually has_no_instance "$daemon"
}

@test "a target never waits for a daemon that is stopped, and its losses are counted" {
	start "$PUPPET" touch ready await go emit 100000 touch emitted await last
	eventually test -e ready
	attach -p "$target" --buffer-size 8k
	stop_process "$(own_daemon)"
	touch go
	eventually test -e emitted
	kill -CONT "$(own_daemon)"
	touch last
	finish
	[ $(($(counted recorded) + $(counted lost))) -eq 100000 ]
	[ "$(counted lost)" -gt 0 ]
	run -1 grep waited summary
}

@test "in a daemon that serves the target, its session disturbs no other, and is neither current nor saved" {
	local daemon

	weft create s -o all
	weft enable-event -u kin:member
	weft start
	daemon=$(own_daemon)
	kin all 2
	kin all 1
	attach -p "$target"
	sessions_are 's record'
	[ "$(weft list --json | jq -r .current)" = s ]
	weft save -o saved
	[ "$(find saved -type f | wc -l)" -eq 1 ]
	kill -KILL "$RECORDER"
	eventually sessions_are s

	# The next daemon resumes only the session that lasts.
	attach -p "$target"
	stop_process "$RECORDER"
	kill -KILL "$daemon"
	eventually is_gone "$daemon"
	sessions_are s
	kill -KILL "$RECORDER"

	attach -p "$target"
	run_families
	finish
	whole_families_are trace 1
	eventually test -e orphan.2
	weft destroy
	whole_families_are all 1 2
}

@test "two recordings share the daemon that the first started, which stays for a session that is made meanwhile" {
	local first

	kin all 1
	attach_as one weft record -o one -p "$target"
	first=$RECORDER
	kin all 2
	attach_as two weft record -o two -p "$target"
	weft create s --no-output
	stop_process "$first"
	run_families
	finish two
	# The daemon's first client is now its only one, and must not wait for it to end.
	kill -CONT "$first"
	RECORDER=$first finish one
	whole_families_are one 1
	whole_families_are two 2
	sessions_are s
	weft destroy
	eventually has_no_daemon
}

@test "a target under another weft record is in both traces, and neither waits for the other" {
	local outer

	start weft record -o outer -e kin:member -- sh -c '"$0" all 2 & echo $$ >pid; exec "$0" all 1' "$KIN"
	outer=$target
	eventually test -e ready.1 -a -e ready.2
	attach -p "$(pgrep --parent "$(<pid)" --full 'all 2$')"
	stop_process "$RECORDER"
	run_families
	wait "$outer"
	kill -CONT "$RECORDER"
	finish
	whole_families_are trace 2
	whole_families_are outer 1 2
	has_no_daemon
}

@test "it finds the target's instance, whatever its own is, and refuses targets of two" {
	local other

	mkdir "$WEFT_RUNDIR/other"
	kin all 2 env WEFT_RUNDIR="$WEFT_RUNDIR/other"
	other=$target
	kin all 1
	run -125 weft record -o trace -p "$target,$other"
	[[ $output == *'are in different instances'*'Record each with'* ]]
	attach -p "$other"
	run_families
	finish
	whole_families_are trace 2
	[ "$(daemons_files)" = other ]
}

@test "root records another user's process beside that user's own session, and a user records only their own" {
	local roots

	need_other_kin
	kin all 2
	roots=$target
	run -125 "${AS[@]}" weft record -o trace -p "$roots"
	[[ $output == *"process $roots (kin) belongs to user 0."*'or as root.' ]]

	"${AS[@]}" weft create s -o all
	"${AS[@]}" weft enable-event -u kin:member
	"${AS[@]}" weft start
	kin all 1 "${AS[@]}"
	attach_as own "${AS[@]}" weft record -o own -p "$target"
	local own=$RECORDER
	attach -p "$target"
	run_families
	finish
	RECORDER=$own finish own
	"${AS[@]}" weft destroy
	whole_families_are trace 1
	whole_families_are own 1
	whole_families_are all 1
	run -1 grep -e '-0\.' <(daemons_files)
}

@test "root records a process that is under another user's weft record" {
	local outer

	need_other_kin
	start "${AS[@]}" weft record -o outer -- sh -c 'echo $$ >pid; exec "$0" all 1' "$KIN"
	outer=$target
	eventually test -e ready.1
	attach -p "$(<pid)"
	run_families
	finish
	wait "$outer"
	whole_families_are trace 1
	whole_families_are outer 1
	has_no_daemon
}

# container NUMBER SCRIPT [WRAPPER]...: a family below process 1 of new namespaces. $target is that process.
container()
{
	start "${@:3}" unshare --map-root-user --pid --mount --fork --kill-child sh -ec \
		"$2"'; "$0" all "$1"; until [ -e "orphan.$1" ]; do sleep 0.01; done' "$KIN" "$1"
	eventually test -e "ready.$1"
	target=$(pgrep --parent "$target")
}

@test "containers that share an arena and have the same pids are told apart, with their own /proc or ours" {
	local first

	need_user_namespaces
	container 3 'mount -t proc proc /proc'
	container 2 true
	first=$target
	container 1 'mount -t proc proc /proc'
	attach -p "$target,$first"
	run_families
	finish
	whole_families_are trace 1 2
}

@test "a container with a /dev/shm of its own is served from outside, and nothing is left in it" {
	local own='mount -t proc proc /proc; mount -t tmpfs none /dev/shm; unset WEFT_RUNDIR' before

	need_user_namespaces
	need_other_kin
	container 1 "$own" "${AS[@]}"
	before=$(ls -A "/proc/$target/root/dev/shm")
	record -p "$target" --duration 1ms
	[ "$(ls -A "/proc/$target/root/dev/shm")" = "$before" ]
	attach_as own "${AS[@]}" weft record -o own -p "$target"
	local own=$RECORDER
	attach -p "$target"
	run_families
	finish
	RECORDER=$own finish own
	whole_families_are trace 1
	whole_families_are own 1
	[ -z "$(ls -A "$WEFT_RUNDIR")" ]
}

@test "two recordings of such a container share a daemon, whatever their own run folders are" {
	local first

	need_user_namespaces
	container 1 'mount -t proc proc /proc; mount -t tmpfs none /dev/shm; unset WEFT_RUNDIR'
	mkdir "$WEFT_RUNDIR/other"
	attach_as one env WEFT_RUNDIR="$WEFT_RUNDIR/other" weft record -o one -p "$target"
	first=$RECORDER
	attach -p "$target"
	run_families
	finish
	RECORDER=$first finish one
	whole_families_are trace 1
	whole_families_are one 1
}

@test "a link in a container's WEFT_RUNDIR leads to its own folder, and not to ours of that name" {
	need_user_namespaces
	mkdir -p outer/run
	ln -s "$PWD/outer/run" link
	start unshare --map-root-user --mount sh -ec 'mount -t tmpfs none outer; mkdir outer/run
		WEFT_RUNDIR=$PWD/link exec sh -c "$1" "$0"' "$KIN" \
		': >ready; until [ -e go ]; do sleep 0.01; done; "$0" all 1; true'
	eventually test -e ready
	attach -p "$target"
	[ -z "$(ls -A outer/run)" ]
	run_families
	finish
	whole_families_are trace 1
}

@test "a container's stacks and system calls are recorded too" {
	need_tracefs
	need_user_namespaces
	container 1 'mount -t proc proc /proc; mount -t tmpfs none /dev/shm; unset WEFT_RUNDIR'
	attach -p "$target" --kernel --stacks
	run_families
	finish
	whole_families_are trace 1
	[ "$(marks)" = 7:1 ]
	trace_text trace | grep -q ' weft_stack:leaving: .* procname = "kin"'
}

@test "a container with a shared folder is recorded by the daemon outside" {
	need_user_namespaces
	FOLDER=$(weft share box)
	export FOLDER
	container 1 'mount -t proc proc /proc; mount --bind "$FOLDER" /mnt; mount -t tmpfs none /dev/shm
		export WEFT_RUNDIR=/mnt'
	attach -p "$target"
	run_families
	finish
	whole_families_are trace 1
}

@test "the own events of a container that has its own daemon are refused, and its session goes on" {
	need_user_namespaces
	container 1 'mount -t proc proc /proc; mount -t tmpfs none /dev/shm; unset WEFT_RUNDIR
		weft create s -o inner; weft enable-event -u kin:member; weft start; trap "weft destroy" EXIT'
	refused 125 'Run weft in the container.' record -p "$target"
	run_families
	eventually is_gone "$target"
	whole_families_are inner 1
}

@test "a span that is open at the end is reported as open, with its thread alive" {
	kin hang 1
	attach -p "$target"
	touch go
	eventually test -e done.1
	sleep 0.2
	kill "$RECORDER"
	finish
	grep -q "^thread $target $target " trace/.lives
	weft report trace | tee report
	grep -Eq 'kin:job +at least ([2-9][0-9][0-9]\.[0-9] ms|[0-9.]+ s)' report
}

@test "what cannot be recorded gets its cause and its cure" {
	local thread

	kin zombie 2
	refused 125 "only a zombie that its parent, $target, has yet to reap" record -p "$(pgrep --parent "$target")"
	kin all 1
	thread=$(ps -L -o tid= -p "$target" | xargs -n 1 | grep -vx "$target")
	refused 125 "Write -p $target, which records all its threads" record -p "$thread"
	refused 125 'there is no process 4194305' record -p "$target,4194305"
	run -125 sh -c 'exec weft record -p $$'
	[[ $output == *'the pid of this weft itself'* ]]
	[ "$(cat /proc/2/comm)" != kthreadd ] || refused 125 'is a kernel thread' record -p 2
	refused 2 'For a name, write -p "$(pidof NAME)"' record -p kin
	refused 2 'no process has the name' record -p ''
	refused 2 'no process has the name' why -p --slower-than 1ms
	refused 2 'no process can have 0' record -p 0
	refused 2 'no process can have 99999999999999999999' record -p 99999999999999999999
	refused 2 'takes pids, not "-1"' record -p -1
	refused 2 'To record for a time, add --duration' record -p "$target" -- sleep 1
	refused 2 'with a unit, such as 10s, not "10"' record -p "$target" --duration 10
	refused 2 'excludes --backend' record -p "$target" --backend shm
	for flag in --locks --malloc --functions --python; do
		refused 2 "Start the program with \"weft record $flag -- COMMAND\"" record -p "$target" $flag
	done
	refused 125 'is not empty' record -p "$target" -o .

	weft create s --no-output
	run -125 weft record -o trace -p "$(own_daemon)"
	[[ $output == *'is the daemon that would write the trace'* ]]
}

@test "with a command, --duration ends the recording, and then the command and its descendants" {
	run -3 record --duration 1h -- sh -c 'exit 3'
	run -1 grep SIGTERM summary
	record --duration 1ms -- sleep 1000
	grep -q 'the recording is over, so sleep gets SIGTERM' summary
	record --duration 300ms -- sh -c 'sleep 1000 & echo $! >pid; wait'
	[ ! -s pid ] || is_gone "$(<pid)"
}
