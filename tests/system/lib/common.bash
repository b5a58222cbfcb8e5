# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the tests that record share. Each test runs in an empty folder of its own.

bats_require_minimum_version 1.5.0

TOP=$(readlink -f "$(dirname "${BASH_SOURCE[0]}")/../../..")
WEFT_BUILD=$(readlink -m "${WEFT_BUILD:-$TOP/build}")
PROGRAMS=$WEFT_BUILD/tests/system/programs
export TOP WEFT_BUILD PROGRAMS PATH=$WEFT_BUILD/bin:$PATH LC_ALL=C
# How many events a test of volume emits. "make check-long" raises it.
export MANY=${WEFT_MANY:-500000}
# How often a test repeats a race.
export ROUNDS=${WEFT_ROUNDS:-25}
unset WEFT_BACKEND WEFT_DISABLE WEFT_RUNDIR GLIBC_TUNABLES
# The daemon aborts if one of its threads waits where it must not.
export WEFT_CHECK_THREADS=1

setup()
{
	cd "$BATS_TEST_TMPDIR" || return
	file_skip_apply
}

# skip_file REASON: for setup_file, where bats 1.8 takes a skip for a failure.
skip_file()
{
	echo "$1" >"$BATS_FILE_TMPDIR/skipped"
}

file_skip_apply()
{
	[ ! -e "$BATS_FILE_TMPDIR/skipped" ] || skip "$(<"$BATS_FILE_TMPDIR/skipped")"
}

# Some traces take hundreds of megabytes, and bats would keep them until its last test.
teardown()
{
	rm -rf "$BATS_TEST_TMPDIR/trace"
}

# record ARGUMENT...: records into "trace". The command's output goes to "out", weft's to "summary".
record()
{
	local status=0

	rm -rf trace
	timeout -k 5 300 weft record -o trace "$@" >out 2>summary || status=$?
	cat summary
	return $status
}

# without_rseq COMMAND...: programs that the command starts take the spare rings.
without_rseq()
{
	GLIBC_TUNABLES=glibc.pthread.rseq=0 "$@"
}

# counted recorded|lost|spare: a number from the summary. It gives 0 for spare rings that took only
# a part of the events, if that is under 10 or at most one in 100.
counted()
{
	case $1 in
	recorded) sed -nE 's/^weft: events: +([0-9]+) recorded.*/\1/p' summary ;;
	lost) sed -nE 's/^weft: events: .* ([0-9]+) lost$/\1/p' summary ;;
	spare) sed -nE 's/^weft: spare: +([0-9]+) event.*/\1/p' summary | grep . || echo 0 ;;
	esac
}

# trace_text FOLDER: prints a trace as babeltrace2 does, with times in nanoseconds.
trace_text()
{
	babeltrace2 --clock-cycles --no-delta --fields=emf "$1"
}

# Prints each event's name and payload, without the identity of a span.
events()
{
	local -

	set -o pipefail
	trace_text trace | sed -E 's/^\[[0-9]+\] //; s/ \{ cpu_id = [0-9]+ \},?//; s/ \{ vpid = [^}]*\},?//
		s/,? weft_span = 0x[0-9A-F]+ \}$/ }/'
}

# events_are <EXPECTED: babeltrace2 reads exactly these events, with no complaint.
events_are()
{
	events >events.txt 2>&1 || echo "babeltrace2 failed" >>events.txt
	diff -u - events.txt
}

# need COMMAND-OR-PATH...: .ci/deps installs each of them, so one that is missing fails the test.
need()
{
	local name

	for name; do
		[[ $name == /* && -e $name ]] || command -v "$name" >/dev/null || {
			echo "$name is not installed. Run \".ci/deps check\"."
			return 1
		}
	done
}

need_python_package()
{
	[ -d "$WEFT_BUILD/lib/weft/python" ] || {
		echo 'Weft was built without Python. Run ".ci/deps check", and build it again.'
		return 1
	}
}

need_user_namespaces()
{
	unshare --map-root-user true 2>/dev/null || skip "this user may not create a user namespace"
}

# need_no_sanitizer REASON: see tests/fuzz/sanitized.
need_no_sanitizer()
{
	[ -z "${WEFT_SANITIZED:-}" ] || skip "$1"
}

need_no_thread_sanitizer()
{
	[ "${WEFT_SANITIZED:-}" != threads ] || skip "ThreadSanitizer has a thread that wakes ten times a second"
}

need_two_cpus()
{
	(($(nproc) >= 2)) || skip "it takes two CPUs"
}

# sequences_hold FOLDER LIST [--gaps]: see check-sequences.c. Leaves what it counted in "tally".
sequences_hold()
{
	local -

	set -o pipefail
	trace_text "$1" | grep -Fv ' victim:filler: ' |
		"$PROGRAMS/check-sequences" "${@:3}" "$2" | tee tally
}

# tallied found|absent|migrations
tallied()
{
	sed -n "s/^$1 //p" tally
}

# The trace holds just what "out" lists, and the summary agrees.
all_arrived()
{
	sequences_hold trace out
	[ "$(counted recorded)" -eq "$(tallied found)" ]
	[ "$(counted lost)" -eq 0 ]
}

# An event takes a spare ring too if it is restarted again and again, which is rare.
took_rseq()
{
	[ "$(counted spare)" -le $(($(counted recorded) / 100)) ]
}

took_spares()
{
	[ "$(counted spare)" -eq "$(counted recorded)" ]
}

# turns FOLDER: see turns.awk.
turns()
{
	local -

	set -o pipefail
	trace_text "$1" | awk -f "$TOP/tests/system/lib/turns.awk"
}

# record_in_background ARGUMENT...: as record, but leaves weft's pid in $RECORDER.
record_in_background()
{
	rm -rf trace summary
	# A shell ignores some signals on behalf of what it starts in the background.
	env --default-signal weft record -o trace "$@" >out 2>summary 3>&- &
	RECORDER=$!
}

wait_for_recorder()
{
	local status=0

	wait "$RECORDER" || status=$?
	cat summary
	return $status
}

# eventually COMMAND...
eventually()
{
	local deadline=$((SECONDS + 120))

	until "$@"; do
		((SECONDS < deadline)) || return
		sleep 0.02
	done
}

is_stopped()
{
	! ps -L -o stat= -p "$1" | grep -q '^[^TtZ]'
}

# stop_process PID: kill returns before the threads have stopped, and one of them may still drain.
stop_process()
{
	kill -STOP "$1"
	eventually is_stopped "$1"
}

# The daemon of the recording in the background.
daemon_pid()
{
	pgrep --parent "$RECORDER" --exact weftd
}

# with_daemon_stopped CONDITION OPTION... -- COMMAND...: the daemon drains nothing until CONDITION.
with_daemon_stopped()
{
	local condition=$1 options=() daemon

	while shift && [ "$1" != -- ]; do
		options+=("$1")
	done
	rm -f ready go
	mkfifo go
	record_in_background "${options[@]}" -- sh -c 'echo $$ >ready; cat go; exec "$@"' "$@"
	eventually test -s ready
	daemon=$(daemon_pid)
	stop_process "$daemon"
	: >go
	eventually "$condition" || kill "$RECORDER"
	kill -CONT "$daemon"
	wait_for_recorder
}

is_asleep()
{
	grep -q '^State:.*sleeping' "/proc/$1/status"
}

command_has_finished()
{
	[ -s out ]
}

# in_tracefs COMMAND...: most machines have tracefs mounted, and a second mount in that place fails.
in_tracefs()
{
	# shellcheck disable=SC2016 # for the inner shell
	unshare --mount sh -ec '[ "$(stat -fc %T "$0")" = tracefs ] || mount -t tracefs tracefs "$0"
		cd "$0"
		exec "$@"' /sys/kernel/tracing "$@"
}

need_tracefs()
{
	((EUID == 0)) || skip "it takes root"
	[ ! -e /dev/weft ] || skip "the module is loaded"
	[ "$(readlink /proc/self/ns/pid)" = 'pid:[4026531836]' ] || skip "this is a pid namespace"
	grep -qw tracefs /proc/filesystems || skip "this kernel has no tracefs"
	unshare --mount true || skip "root may not mount here"
	in_tracefs test -d instances
	in_tracefs test -w instances || skip "tracefs is read-only here"
}
