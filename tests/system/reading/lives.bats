#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's, or an inner shell's.
# shellcheck disable=SC2030,SC2031 # A test changes these variables only for itself.
#
# The file of lives, which says how long a thread that hung went on living. See hanger.c.

load ../lib/instance
load ../lib/report

HANGER=$PROGRAMS/hanger

now_ns()
{
	python3 -c 'import time; print(time.monotonic_ns())'
}

# lives_hold FILTER [FOLDER]: it is true of the file, whose lives are cut off as a reader does that.
# $h is what the hanger wrote, and $gone a time at which it had ended, or the recording had.
lives_hold()
{
	cat hung "${2:-trace}/.lives"
	jq -Rne --slurpfile hung hung --argjson gone "${GONE:-$(now_ns)}" '
		$hung[0] as $h | [inputs / " "] as $lines |
		($lines[] | select(.[0] == "until")[1] | tonumber) as $until |
		{ pauses: [$lines[] | select(.[0] == "pause")[1:] | map(tonumber)],
		  threads: [$lines[] | select(.[0] == "thread") | (.[1:6] | map(tonumber)) as $n |
			{ tid: $n[0], pid: $n[1], pid_ns: $n[2], first: $n[3],
			  last: ([$n[4], $until] | min), name: (.[6:] | join(" ")) }] } |
		def life($tid): [.threads[] | select(.tid == $tid and .pid == $h.pid and
			.pid_ns == $h.pid_ns)] | max_by(.last);
		def main: life($h.pid);
		def seen_to_the_end: main | .first <= $h.began + 11e6 and .last >= $h.ended and .last <= $gone;
		'"$1" "${2:-trace}/.lives"
}

# The end of a process is dated early if the watcher happens to be awake then, so a test of that date
# has a few tries. No try may date it late.
exactly_ended()
{
	local try

	for try in 1 2 3 4 5; do
		echo "try $try"
		rm -f hung
		"$@" || :
		lives_hold 'all(.threads[]; .last <= $gone)' || return
		! lives_hold seen_to_the_end || return 0
	done
	return 1
}

# hang_in_background [WRAPPER]...: leaves its pid in $HUNG.
hang_in_background()
{
	rm -f hung
	"$@" "$HANGER" never 30 3>&- &
	HUNG=$!
	echo "$HUNG" >"$WEFT_RUNDIR/hanger-$HUNG.pid"
	eventually test -e hung
}

hanger_session()
{
	weft create s "$@"
	weft enable-event -u 'hanger:*'
	weft add-context -u -t vpid -t vtid -t procname
	weft start
}

# signalled SIGNAL: records a hanger until it gets that signal.
signalled()
{
	record_in_background -- "$HANGER" never 300
	eventually test -e hung
	kill "-$1" "$(jq .pid hung)"
	wait_for_recorder
}

@test "weft record notes the end of a command that exits, crashes or is killed in a span" {
	exactly_ended record -- "$HANGER" exit 300
	lives_hold 'life($h.worker) | .name == "a) b?c" and .first >= $h.began and .last > .first'
	exactly_ended record -- "$HANGER" crash 300
	exactly_ended signalled INT
	exactly_ended signalled KILL
}

@test "weft record notes the ends of descendants, and of no program that does not use Weft" {
	exactly_ended record -- timeout 1 "$HANGER" never 300
	record -- sh -c 'sleep 0.1; ("$0" exit 600; :); sleep 0.3' "$HANGER"
	lives_hold 'main.last > $h.began and all(.threads[]; .pid == $h.pid)'
}

@test "a life ends with its process, though the recording goes on or the recorder is stopped" {
	local keeper

	record -- sh -c '"$0" exit 300; python3 -c "$1" >gone; sleep 0.5' "$HANGER" \
		'import time; print(time.monotonic_ns())'
	GONE=$(<gone) lives_hold 'main.last | . > $h.began and . <= $gone'

	rm hung
	record_in_background -- "$HANGER" never 300
	eventually test -e hung
	keeper=$(pgrep --parent "$RECORDER" --exact weft)
	stop_process "$keeper"
	kill -KILL "$(jq .pid hung)"
	eventually is_gone "$(jq .pid hung)"
	GONE=$(now_ns)
	kill -CONT "$keeper"
	wait_for_recorder || (($? == 137))
	lives_hold 'main.last | . > $h.began and . <= $gone'
}

@test "a life has the name that the command took at its last moment" {
	record -- "$HANGER" rename 300
	lives_hold 'main.name == "last words"'
}

@test "a life does not go on through the program that an exec has started" {
	record -- "$HANGER" exec 300
	lives_hold 'main | .name == "hanger" and .last > $h.began and .last < $gone - 0.9e9'
}

@test "a life has the ids of the thread's own pid namespace" {
	need_user_namespaces
	unshare -Urpf --mount-proc true || skip "this user may not create a user namespace"
	record -- unshare -Urpf --mount-proc "$HANGER" exit 300
	lives_hold '$h.pid == 1 and main.last > $h.began and life($h.worker).last > $h.began'
}

@test "the last snapshot of a flight recording has the command's end" {
	flown()
	{
		record --flight -- "$HANGER" exit 300
		cp trace/last-*/.lives trace/
	}
	exactly_ended flown
}

@test "the file has the clock of its traces, and other readers do not notice it" {
	local clock

	record -- "$HANGER" exit 100
	clock=$(sed -n '/^clock/,/^}/p' trace/ust/uid/*/*/metadata)
	[ "$(head -2 trace/.lives)" = "weft-lives 1
clock $(sed -n 's/^\toffset = \(.*\);/\1/p' <<<"$clock") $(</proc/sys/kernel/random/boot_id) $(uname -n)" ]
	babeltrace2 trace >with 2>&1
	rm trace/.lives
	babeltrace2 trace 2>&1 | diff with -
	[ "$(wc -l <with)" -eq 2 ]
}

@test "a stop and a destroy note the threads that still run, up to the end of the events" {
	hanger_session -o trace
	hang_in_background
	weft stop
	GONE=$(now_ns)
	lives_hold 'seen_to_the_end and life($h.worker).name == "a) b?c" and (.threads | unique_by(.tid) | length == 2)'
	weft regenerate metadata
	weft destroy
	lives_hold 'seen_to_the_end and .pauses == []'

	unset GONE
	hanger_session -o second
	hang_in_background
	weft destroy
	lives_hold 'seen_to_the_end and (.threads | unique_by(.tid) | length == 4)' second
}

@test "each chunk has the threads that ran at its end" {
	local first

	hanger_session -o trace
	hang_in_background
	weft rotate
	first=$(now_ns)
	weft destroy
	GONE=$first lives_hold seen_to_the_end trace/archives/*-0
	lives_hold "seen_to_the_end and main.last > $first" trace/archives/*-1
	[ "$(ls -A trace)" = archives ]
}

@test "a snapshot has the threads, also a trigger's, and not beyond the session's stop" {
	hanger_session --snapshot -o snapshots
	hang_in_background
	weft snapshot record -n asked
	lives_hold seen_to_the_end snapshots/asked-*

	weft add-trigger --condition event-rule-matches --type user --name sql:other \
		--action snapshot-session s
	"$PUPPET" other x
	eventually compgen -G 'snapshots/snapshot-*'
	lives_hold seen_to_the_end snapshots/snapshot-*

	weft stop
	GONE=$(now_ns)
	weft snapshot record -n stopped
	lives_hold seen_to_the_end snapshots/stopped-*
}

@test "pauses are noted, also through the death of a daemon, and a clear forgets them" {
	local times=()

	hanger_session -o trace
	hang_in_background
	for command in stop start; do
		times+=("$(now_ns)")
		weft "$command"
		times+=("$(now_ns)")
	done
	paused=".pauses | length == 1 and (.[0] | .[0] >= ${times[0]} and .[0] <= ${times[1]} and
		.[1] >= ${times[2]} and .[1] <= ${times[3]})"
	lives_hold "$paused"
	daemon=$(own_daemon)
	kill -KILL "$daemon"
	eventually is_gone "$daemon"
	weft stop s
	lives_hold "seen_to_the_end and ($paused)"
	weft clear s
	lives_hold '.pauses == [] and .threads == []'
}

@test "to disable a rule or a channel, or to untrack, counts as a pause" {
	hanger_session -o trace
	hang_in_background
	weft disable-event -u 'hanger:*'
	weft disable-channel -u channel0
	weft track -u --vpid 1
	weft track -u --vpid 2
	weft untrack -u --vpid 2
	weft stop
	lives_hold '(.pauses | length == 4) and .threads == []'
}

@test "a folder that is recorded into again keeps no old life" {
	record -- "$HANGER" exit 100
	rm -r trace/*
	run -1 weft view trace
	[[ $output == *"it is empty"* ]]
	weft record -o trace -- "$PUPPET" emit 1
	lives_hold 'main == null'

	record -- "$HANGER" exit 100
	rm -r trace/*
	hanger_session -o trace
	[ ! -e trace/.lives ]
}

@test "a session has no life of another user's program" {
	need_other_users
	cp "$HANGER" copy/tests/system/programs/
	HANGER=$PWD/copy/tests/system/programs/hanger
	weft create first --no-output
	hang_in_background setpriv --reuid=1001 --regid=1001 --clear-groups
	hang_in_background setpriv --reuid=1002 --regid=1002 --clear-groups
	as 1002 sh -ec 'weft create s -o trace; weft enable-event -u -a; weft start; weft destroy'
	lives_hold 'main.last >= $h.ended and all(.threads[]; .pid == $h.pid)'
}

# To open a pipe in place of its mappings takes for ever, as it can for a process that is stuck.
@test "a snapshot, a stop and the recorder all end though a process is stuck" {
	((EUID == 0)) || skip "it takes root"
	unshare --mount true || skip "root may not mount here"
	mkfifo pipe
	hang_in_background
	unshare --mount weft create s --snapshot -o snapshots
	weft enable-event -u 'hanger:*'
	weft start
	nsenter --mount --target "$(own_daemon)" mount --bind "$PWD/pipe" "/proc/$HUNG/maps"
	weft snapshot record
	weft stop
	lives_hold '.threads == []' snapshots/*

	unshare --mount weft record -o trace -- sh -ec 'mount --bind pipe /proc/$$/maps
		exec "$0" exit 300' "$HANGER"
	[ "$(babeltrace2 trace | wc -l)" -eq 2 ]
}

@test "a recording succeeds if the file cannot be written" {
	hanger_session -o trace
	mkdir -p trace/.lives/taken
	hang_in_background
	weft destroy
	[ "$(ls -A trace)" = $'.lives\nust' ]
	weft report trace
}

@test "past 1,024 pauses the oldest are joined, so none is forgotten" {
	local second

	hanger_session --snapshot -o snapshots
	hang_in_background
	weft stop
	weft start
	second=$(now_ns)
	request "$(printf '{"verb": "stop", "session": "s"}\n{"verb": "start", "session": "s"}\n%.0s' {1..1030})" >replies
	weft snapshot record
	lives_hold ".pauses | length == 1024 and .[0][0] < $second and .[0][1] > $second and
		(flatten | . == sort)" snapshots/*
}

# open_for NAME FILTER [FOLDER]: the report has one open span of that name, and FILTER is true of its
# bound. $slept is the time for which the hanger hung, and $most the time since it began.
open_for()
{
	weft report --json "${3:-trace}" >report.json
	jq -c .spans report.json
	holds '($h.ended - $h.began) as $slept | ($gone - $h.began + 50e6) as $most |
		span($name) | .open == 1 and (.open_max_ns | '"$2"')' \
		--arg name "$1" --argjson h "$(<hung)" --argjson gone "${GONE:-$(now_ns)}"
}

@test "a report gives a span that hung the time until its process ended, and no more" {
	exactly_ended record -- "$HANGER" exit 300
	open_for hanger:request '. >= $slept'
	open_for hanger:job '. >= 10e6 and . <= $most'
	exactly_ended signalled KILL
	open_for hanger:request '. >= $slept'
	exactly_ended record -- timeout 1 "$HANGER" never 300
	open_for hanger:request '. >= $slept'

	nearly_bounded trace record -- sh -c '"$0" exit 600; python3 -c "$1" >gone; sleep 1; "$2" emit 1' \
		"$HANGER" 'import time; print(time.monotonic_ns())' "$PUPPET"
	GONE=$(<gone) open_for hanger:request '. <= $most'
}

@test "a report gives a span that hangs the time until the snapshot or the stop" {
	hanger_session --snapshot -o snapshots
	hang_in_background
	weft snapshot record
	open_for hanger:request '. >= $slept and . <= $most' snapshots
	kill "$HUNG"
	weft destroy

	hanger_session -o trace
	hang_in_background
	weft stop
	GONE=$(now_ns)
	sleep 0.3
	weft destroy
	open_for hanger:request '. >= $slept and . <= $most'
	open_for hanger:job '. >= 30e6 and . <= $most'
}

@test "a report does not take a span for open whose end came after its rule was disabled" {
	hanger_session -o trace
	hang_in_background
	weft disable-event -u 'hanger:*'
	weft destroy
	weft report --json trace >report.json
	holds 'span("hanger:request") | .open == 0 and .unpaired == 1'
}

# The trace has the beginning of the first step, and then the end of the second and all of the third.
@test "a report does not join a pair with no identity across a pause" {
	local pid

	hanger_session -o trace
	"$HANGER" steps 3 3>&- &
	pid=$!
	eventually test -e step-0
	weft stop
	kill -USR1 $pid
	eventually test -e step-1
	weft start
	kill -USR1 $pid
	eventually test -e step-2
	kill -USR1 $pid
	wait $pid
	weft destroy
	weft report --json trace >report.json
	jq -c .spans report.json
	holds 'span("hanger:step") | .finished == 1 and .open == 0 and .unpaired >= 1'
}

@test "a report passes over damaged lives, and believes none past the end of the events" {
	local line

	exactly_ended record -- "$HANGER" exit 300
	line=$(jq -r '"thread \(.pid) \(.pid) \(.pid_ns) \(.began)"' hung)
	printf '%s\n' "$line" "$line -1 x" "$line 99999999999999999999 x" 'pause 9 1' pause 'later 1' \
		"$line 2000000000000000000 hanger" >>trace/.lives
	open_for hanger:request '. >= $slept and . <= $most'
	echo weft-lives 2 | cat - trace/.lives >later
	mv later trace/.lives
	open_for hanger:request '. < $slept'
	rm trace/.lives
	mkfifo trace/.lives
	open_for hanger:request '. < $slept'
}

@test "a span whose end a filter or a rule leaves out has not hung" {
	local rule

	cat >once.c <<-END
		#include <unistd.h>
		#include <weft/weft.h>
		WEFT_SPAN(app, job, (u32, n));
		int main(void) { { weft_scope(app, job, 1); } usleep(100000); }
	END
	cc -I"$TOP/lib/include" once.c -o once -L"$WEFT_BUILD/lib" -lweft -Wl,-rpath,"$WEFT_BUILD/lib"
	for rule in '--filter=n==1' '--event=app:job_begin'; do
		rm -rf trace
		weft record -o trace "$rule" -- ./once
		weft report --json trace >report.json
		holds 'span("app:job") | .open == 0 and .unpaired == 1'
	done
}

@test "a span counts as begun no earlier than its rule was enabled" {
	local pid enabled_ns

	cat >slow.c <<-END
		#include <stdio.h>
		#include <weft/weft.h>
		WEFT_SPAN(app, job);
		WEFT_EVENT(other, tick);
		int main(void) { getchar(); weft_trace(other, tick); getchar(); weft_scope(app, job); puts("in"); fflush(stdout); getchar(); }
	END
	cc -I"$TOP/lib/include" slow.c -o slow -L"$WEFT_BUILD/lib" -lweft -Wl,-rpath,"$WEFT_BUILD/lib"
	weft create s -o trace
	weft enable-event -u 'other:*'
	weft add-context -u -t vpid -t vtid
	weft start
	mkfifo steps
	./slow <steps >said 3>&- &
	pid=$!
	{
		echo
		sleep 0.5
		echo
		eventually test -s said
		enabled_ns=$(now_ns)
		weft enable-event -u 'app:*' >&2
		sleep 0.1
	} >steps
	wait $pid
	enabled_ns=$(($(now_ns) - enabled_ns))
	weft destroy
	weft report --json trace >report.json
	holds 'span("app:job") | .open == 1 and .max_ns >= 100e6 and .max_ns <= $most' --argjson most $enabled_ns
}

# The daemon's looks are 100 ms apart. A busy machine may delay one, so a test of how near the bound
# comes has a few tries. No try may put it too late.
# nearly_bounded FOLDER COMMAND...: the command records a hang into that folder.
nearly_bounded()
{
	local try

	for try in 1 2 3 4 5; do
		echo "try $try"
		rm -rf hung "$1"
		"${@:2}"
		open_for hanger:request '. <= $most' "$1" || return
		! open_for hanger:request '. >= $slept - 250e6' "$1" || return 0
	done
	return 1
}

# plain_session [FLAG]...: it has no contexts.
plain_session()
{
	weft create s "$@"
	weft enable-event -u 'hanger:*'
	weft start
}

# hang_ends COMMAND...: runs it, and sets $GONE once the process that hung has gone.
hang_ends()
{
	"$@" 3>&- || (($? == 137))
	eventually test -e hung
	eventually is_gone "$(jq .pid hung)"
	GONE=$(now_ns)
	sleep 0.3
}

# in_session SETUP COMMAND...
in_session()
{
	"$1" -o trace
	hang_ends "${@:2}"
	weft destroy
}

hang_and_kill()
{
	"$HANGER" never 600 &
	eventually test -e hung
	kill -KILL $!
	wait $!
}

watcher_has_ended()
{
	! grep -qsx weftd-lives "/proc/$(own_daemon)"/task/*/comm
}

@test "a hang that a kill or an _exit ends in a default session fails a comparison" {
	cat >quick.c <<-END
		#include <weft/weft.h>
		WEFT_SPAN(hanger, request);
		int main(void) { for (int i = 0; i < 100; i++) { weft_scope(hanger, request); } }
	END
	cc -I"$TOP/lib/include" quick.c -o quick -L"$WEFT_BUILD/lib" -lweft -Wl,-rpath,"$WEFT_BUILD/lib"
	plain_session -o old
	./quick
	weft destroy

	nearly_bounded trace in_session plain_session hang_and_kill
	run -3 weft report --compare --threshold 10%,1ms old trace
	[[ $output == *hanger:request*slower* ]]
	nearly_bounded trace in_session plain_session "$HANGER" exit 600
	run -3 weft report --compare --threshold 10%,1ms old trace
	[[ $output == *hanger:request*slower* ]]
}

@test "a session follows a program with contexts, a forked child, an orphan and an old shell's exec" {
	nearly_bounded trace in_session hanger_session "$HANGER" exit 600
	lives_hold 'life($h.worker) | .name == "a) b?c" and .last > .first and .last <= $gone'
	nearly_bounded trace in_session plain_session "$HANGER" child 600
	nearly_bounded trace in_session plain_session "$HANGER" orphan 600
	nearly_bounded trace in_session plain_session \
		sh -c '"$1" emit 1; sleep 2.5; exec "$0" exit 600' "$HANGER" "$PUPPET"
}

@test "a session follows an old process that loads a traced library" {
	cat >plugin.c <<-END
		#include <unistd.h>
		#include <weft/weft.h>
		WEFT_SPAN(hanger, request);
		void hang(void) { weft_scope(hanger, request); sleep(1); _exit(0); }
	END
	cc -shared -fPIC -I"$TOP/lib/include" plugin.c -o plugin.so -L"$WEFT_BUILD/lib" -lweft \
		-Wl,-rpath,"$WEFT_BUILD/lib"
	cat >host.c <<-END
		#include <dlfcn.h>
		#include <stdlib.h>
		#include <unistd.h>
		int main(void)
		{
			if (system("$PUPPET emit 1") || sleep(3))
				return 1;
			((void (*)(void))dlsym(dlopen("./plugin.so", RTLD_NOW), "hang"))();
		}
	END
	cc host.c -o host -ldl
	plain_session -o trace
	./host
	weft destroy
	weft report --json trace >report.json
	holds 'span("hanger:request") | .open == 1 and .open_max_ns > 0'
}

@test "a session follows a program in another pid namespace" {
	need_user_namespaces
	unshare -Urpf --mount-proc true || skip "this user may not create a user namespace"
	plain_session -o trace
	unshare -Urpf --mount-proc "$HANGER" exit 1000
	weft destroy
	lives_hold '$h.pid == 1 and main.last > $h.began and life($h.worker).last > $h.began'
}

@test "a session's life does not go on through the program that an exec has started" {
	plain_session -o trace
	"$HANGER" exec 1000
	weft destroy
	lives_hold 'main | .name == "hanger" and .last > $h.began and .last < $gone - 0.9e9'
}

@test "a snapshot and a chunk have a program that has ended, and the next chunk does not" {
	in_snapshot()
	{
		plain_session --snapshot -o snapshots
		hang_ends "$HANGER" exit 600
		weft snapshot record
		weft destroy
	}
	in_chunk()
	{
		plain_session -o trace
		hang_ends "$HANGER" exit 600
		weft rotate
		weft destroy
	}
	nearly_bounded snapshots in_snapshot
	nearly_bounded trace in_chunk
	lives_hold 'main != null' trace/archives/*-0
	lives_hold '.threads == []' trace/archives/*-1
}

@test "the daemon stops looking when the last program has ended, and begins again for the next" {
	again()
	{
		plain_session -o trace
		"$HANGER" exit 300
		eventually watcher_has_ended
		weft clear
		hang_ends "$HANGER" exit 600
		weft destroy
	}
	nearly_bounded trace again
}

@test "a session has no life of another user's program that has ended" {
	need_other_users
	cp "$HANGER" copy/tests/system/programs/
	HANGER=$PWD/copy/tests/system/programs/hanger
	weft create first --no-output
	as 1002 sh -ec 'weft create s -o trace; weft enable-event -u -a; weft start'
	as 1001 "$HANGER" exit 1000
	rm hung
	as 1002 "$HANGER" exit 1000
	as 1002 weft destroy s
	lives_hold 'main.last > $h.began and all(.threads[]; .pid == $h.pid)'
}
