#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The command "weft record".

load ../lib/common

HARMLESS=$PROGRAMS/harmless

# refused STATUS TEXT ARGUMENT...: weft record ends so, says TEXT, and never starts its command.
refused()
{
	run "-$1" weft record "${@:3}" -- touch started
	[[ $output == *"$2"* ]]
	[ ! -e started ]
}

# Root may write anywhere, until it gives that up.
without_privilege()
{
	if ((EUID == 0)); then
		setpriv --bounding-set=-all --inh-caps=-all "$@"
	else
		"$@"
	fi
}

command_waits()
{
	[[ $(cat "/proc/$(cat ready)/stat") == *" (harmless) S "* ]]
}

# in_private_mounts SCRIPT: runs it in bash, which may mount what it likes.
in_private_mounts()
{
	need_user_namespaces
	timeout 120 unshare --map-root-user --mount bash -ec "$1"
}

@test "the summary gives the backend, the counts, the size and the next command" {
	record --backend=shm -- "$HARMLESS" emit 1234
	all_arrived
	grep -Eq '^weft: backend: shm.*, clock: (tsc|monotonic)$' summary
	grep -Eqx 'weft: events:  1234 recorded, 0 lost' summary
	grep -Eqx 'weft: trace:   (.*/)?trace, [0-9.]+ KiB' summary
	grep -Eqx 'weft: next:    weft view (.*/)?trace' summary
	[ "$(wc -l <summary)" -eq 4 ]
}

@test "the exit status is the command's" {
	run -0 record -- true
	run -42 record -- sh -c "'$HARMLESS' emit 3; exit 42"
	all_arrived
	run -137 record -- sh -c "'$HARMLESS' emit 3; kill -KILL \$\$"
	all_arrived
}

@test "the command keeps its input, output, descriptors and signal state" {
	local probe='cat; ls /proc/self/fd; exec grep -E "^Sig(Blk|Ign)" /proc/self/status'

	sh -c "$probe" <<<input >direct
	weft record -o trace -- sh -c "$probe" <<<input >out
	diff direct out
}

@test "signals are passed on to the command, and the trace is finished" {
	local signal pid status

	mkfifo ready never
	for signal in HUP INT QUIT TERM USR1 USR2; do
		rm -rf trace
		# A shell ignores some signals on behalf of what it starts in the background.
		env --default-signal weft record -o trace -- bash -c "
			trap \"'$HARMLESS' emit 5; exit 33\" $signal
			echo >ready
			for i in {1..600}; do read -rt 0.1 <>never; done" >out 2>summary 3>&- &
		pid=$! status=0
		read -rt 60 <>ready
		kill -$signal $pid
		wait $pid || status=$?
		[ $status -eq 33 ]
		all_arrived
	done
}

@test "-e narrows the events to those that match a glob" {
	record -e 'tour:r*s' -e lazy:event -- "$PROGRAMS/tour"
	grep -E '^(tour:reals|lazy:event):' "$TOP/tests/system/programs/tour.txt" | events_are
}

@test "two recordings at once do not see each other" {
	mkdir inner
	record -- sh -c "cd inner; weft record -o trace -- '$HARMLESS' emit 7 >out 2>summary
		'$HARMLESS' emit 3"
	all_arrived
	cd inner
	all_arrived
}

@test "with --discard, recorded and lost add up, and babeltrace2 counts the same" {
	local rseq

	for rseq in 1 0; do
		# Stopping the daemon would force this too, but a burst that no reader can match is enough
		# when the ring has two blocks and the daemon shares the writers' CPU.
		GLIBC_TUNABLES=glibc.pthread.rseq=$rseq \
			record --discard --buffer-size=256K -- "$PROGRAMS/stress" run "$MANY"
		sequences_hold trace out --gaps 2>warnings
		[ "$(counted lost)" -gt 0 ]
		[ "$(counted recorded)" -eq "$(tallied found)" ]
		[ "$(counted lost)" -eq "$(tallied absent)" ]
		[ "$(awk '/discarded [0-9]+ event/ { n += $4 } END { print n }' warnings)" -eq "$(counted lost)" ]
		grep -Eq "^weft: +$(counted lost) lost: the buffers were full" summary
		run -1 grep '^weft: waited' summary
	done
}

@test "by default a writer waits for room, loses nothing, and the wait is reported" {
	with_daemon_stopped command_waits --buffer-size=256K -- "$HARMLESS" emit 100000
	all_arrived
	grep -Eq '^weft: waited:  [0-9.]+ m?s for room' summary
}

@test "babeltrace2 accepts the index files" {
	local stream

	record -- "$PROGRAMS/stress" run 400000
	for stream in trace/ust/uid/*/64-bit/*_*; do
		[ -s "${stream%/*}/index/${stream##*/}.idx" ]
	done
	babeltrace2 --log-level=I trace -c sink.utils.dummy 2>log
	grep -q 'Building index from .idx file' log
	run -1 grep -E 'Indexing stream file|Invalid LTTng trace index| W ' log

	# The same log does tell of an index that is not believed.
	truncate -s -8 "${stream%/*}/index/${stream##*/}.idx"
	babeltrace2 --log-level=I trace -c sink.utils.dummy 2>log
	grep -q 'Indexing stream file' log
}

@test "an empty trace is explained: no program had probes" {
	record -- true
	grep -q '^weft: nothing was recorded: .*libweft' summary
}

@test "an empty trace is explained: -e matched nothing" {
	record -e 'oder:*' -- "$PROGRAMS/order" turn 1
	grep -q '^weft: nothing was recorded: .*-e' summary
	grep -q 'order:turn' summary
}

@test "an empty trace is explained: the events never fired" {
	record -e tour:never_fired -- "$PROGRAMS/tour"
	grep -q '^weft: nothing was recorded: .*fired' summary
}

@test "an empty trace is explained: WEFT_DISABLE is set" {
	WEFT_DISABLE=1 record -- "$PROGRAMS/tour"
	grep -q '^weft: nothing was recorded: .*WEFT_DISABLE' summary
	[ "$(cat out)" = "enabled 0, evaluated 0 0 0" ]
}

@test "a missing or unrunnable command is named, and leaves no folder" {
	run -127 record -- no-such-command
	[[ $output == *no-such-command* ]]
	[ ! -e trace ]
	touch data
	run -126 record -- ./data
	[[ $output == *./data*"Permission denied"* ]]
	[ ! -e trace ]
}

@test "wrong usage is refused before anything starts" {
	run -2 weft record -o trace
	refused 2 --no-such-option -o trace --no-such-option
	refused 2 floppy -o trace --backend=floppy
	refused 2 sundial -o trace --clock=sundial
	refused 2 plenty -o trace --buffer-size=plenty
	refused 2 mood -o trace -t mood
	[ ! -e trace ]
}

@test "an output folder that cannot be written is refused before the command runs" {
	mkdir -m 555 locked
	run -125 without_privilege weft record -o locked/trace -- touch started
	[[ $output == *locked/trace*"Permission denied"* ]]
	run -125 without_privilege weft record -o locked -- touch started
	[[ $output == *locked*"Permission denied"* ]]
	touch file
	refused 125 file/trace -o file/trace
}

@test "a folder that holds a trace, or anything, is refused and left as it was" {
	record -- "$HARMLESS" emit 100
	cp -a trace before
	refused 125 trace -o trace
	diff -r before trace

	mkdir notes
	touch notes/.hidden
	refused 125 notes -o notes
	[ "$(ls -A notes)" = .hidden ]
}

@test "an empty folder is accepted, and kept if the command is missing" {
	mkdir trace
	run -127 weft record -o trace -- no-such-command
	[ -d trace ]
	weft record -o trace -- "$HARMLESS" emit 3 >out 2>summary
	all_arrived
}

@test "--backend=module fails rather than fall back" {
	[ ! -e /dev/weft ] || skip "the module is loaded"
	refused 125 module -o trace --backend=module
	[ ! -e trace ]
}

@test "a program that scribbles over its arena leaves a trace that opens" {
	local seed status

	for seed in $(seq $((WEFT_MANY ? 10 : 3))); do
		echo "seed $seed"
		status=0
		record --backend=shm --buffer-size=256K -- "$PROGRAMS/vandal" scribble "$seed" || status=$?
		[ $status -eq 0 ]
		babeltrace2 trace -c sink.utils.dummy
	done
}

@test "a program that truncates its arena leaves a trace that opens, with only true events" {
	local size

	for size in 0 4096 $((20 << 20)) $((33 << 20)); do
		run record --backend=shm --buffer-size=256K -- "$PROGRAMS/vandal" truncate $size
		[[ $status == 0 || $status == 125 ]]
		sequences_hold trace out --gaps
		[ "$(tallied found)" -gt 0 ]
		[ "$(counted recorded)" -eq "$(tallied found)" ]
	done
}

@test "a full disk is named, the program finishes, and what was written opens" {
	mkdir small
	in_private_mounts "mount -t tmpfs -o size=3m none small
		weft record -o small/trace -- '$HARMLESS' emit 1000000 >out 2>summary || echo \$? >status
		cp -r small/trace trace"
	cat summary
	[ "$(cat status)" -eq 125 ]
	grep -q 'No space left on device' summary
	sequences_hold trace out --gaps
	[ "$(tallied found)" -gt 0 ]
	[ "$(counted recorded)" -eq "$(tallied found)" ]
	[ "$(counted lost)" -eq "$(tallied absent)" ]
}

@test "buffers that do not fit in /dev/shm are refused with the sizes" {
	in_private_mounts "mount -t tmpfs -o size=11m none /dev/shm
		weft record -o trace --backend=shm --buffer-size=64M -- touch started 2>summary ||
			echo \$? >status"
	cat summary
	[ "$(cat status)" -eq 125 ]
	grep -q 'MiB.*free' summary
	[ ! -e started ]
}

@test "nothing is left in /dev/shm or /tmp, however the command ends" {
	mkdir tmp
	TMPDIR=$PWD/tmp in_private_mounts "mount -t tmpfs none /dev/shm
		weft record -o ended --backend=shm -- sh -c \"'$HARMLESS' emit 1; ls /dev/shm >during\"
		weft record -o killed -- sh -c 'kill -KILL \$\$' || true
		weft record -o missing -- no-such-command || true
		weft record -o ended -- true || true
		find /dev/shm tmp -mindepth 1 >after"
	[ -s during ]
	diff /dev/null after
}
