#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's, or an inner shell's.
#
# What a report says of a program that an exec replaces with one that is not traced. See leaver.c.

load ../lib/instance
load ../lib/program
load ../lib/report

LEAVER=$PROGRAMS/leaver
SLEEP=$(command -v sleep)

# spans_are FILTER: it is true of both of the leaver's spans.
spans_are()
{
	weft report --json trace >report.json
	jq -c '(.spans[] | del(.histogram, .over_time)), .unfreed, .locks' report.json
	grep -v '^clock' trace/.lives || :
	holds "all(span(\"leaver:request\"), span(\"leaver:job\"); $1) and
		([.spans[].name | select(test(\"^leaver:\"))] | length == 2)"
}

were_left()
{
	spans_are '.open == 0 and .unpaired == 1 and .count == 0'
}

have_hung()
{
	spans_are '.open == 1 and .unpaired == 0'
}

# in_session COMMAND...
in_session()
{
	rm -rf trace
	weft create s -o trace
	weft enable-event -u 'leaver:*'
	[ ! "${WITH_IDS-}" ] || weft add-context -u -t vpid -t vtid
	[ ! "${WITH_DUMPS-}" ] || weft enable-event -u 'lttng_ust_statedump:*'
	weft start
	"$@"
	weft destroy
}

@test "with no helper, an exec of a program that lives on leaves the spans unpaired" {
	for who in main worker child; do
		for delay in 0 200; do
			record -- "$LEAVER" $who $delay "$SLEEP" 0.7
			were_left
		done
	done
	record -- sh -c '"$@"; :' sh "$LEAVER" main 0 "$SLEEP" 0.7
	were_left
}

@test "with no helper, so does an exec of a program that exits at once" {
	for who in main worker; do
		for delay in 0 200; do
			record -- "$LEAVER" $who $delay "$SLEEP" 0
			were_left
		done
	done
	program -static <<<'int main(void) { }'
	record -- "$LEAVER" worker 100 ./program x
	were_left
}

@test "a note of an exec counts only for its own process, and only within the recording" {
	local head started line

	record -- "$LEAVER" main 200 ./missing x
	read -ra line < <(awk '$1 == "thread" && $2 == $3' trace/.lives)
	head="exec ${line[2]} ${line[3]}" started=${line[4]}
	printf '%s\n' "$head $started 2000000000000000000" "$head $started $((started - 20000000))" \
		"$head ${line[5]} ${line[5]}" "exec ${line[2]} 1 $started ${line[5]}" "$head $started" \
		"renamed ${head#* } $started ${line[5]} leaver" >>trace/.lives
	have_hung
	echo "$head $started ${line[5]}" >>trace/.lives
	were_left
}

@test "a program that records into another instance is no hang, and passes a comparison" {
	cat >quick.c <<-'END'
		#include <unistd.h>
		#include <weft/weft.h>
		WEFT_SPAN(leaver, request);
		int main(int argc, char **argv) { { weft_scope(leaver, request); } sleep(argc - 1); }
	END
	cc -I"$TOP/lib/include" quick.c -o quick -L"$WEFT_BUILD/lib" -lweft -Wl,-rpath,"$WEFT_BUILD/lib"
	printf '#!/bin/sh\nWEFT_BACKEND=shm WEFT_RUNDIR=%s exec ./quick slowly\n' "$WEFT_RUNDIR" >elsewhere
	chmod +x elsewhere
	weft record -o old -- ./quick
	for delay in 0 200; do
		record -- "$LEAVER" main $delay ./elsewhere x
		were_left
		weft report --compare --threshold 10%,1ms old trace
	done
}

@test "a span does not last through a program of the same name, nor one that a shell reaps" {
	local took_ns

	mkdir other
	program <<-'EOF'
		int main(void) { struct timespec t; clock_gettime(CLOCK_MONOTONIC, &t);
			dprintf(1, "%lld\n", t.tv_sec * 1000000000LL + t.tv_nsec); usleep(20000); }
	EOF
	mv program other/leaver
	for shell in 'exec "$@"' '"$@"; :'; do
		for delay in 400 420 440; do
			record -- sh -c "$shell" sh "$LEAVER" main $delay other/leaver x
			took_ns=$(($(<out) - 10#$(babeltrace2 --clock-cycles trace | sed -n '1s/^\[\([0-9]*\).*/\1/p')))
			spans_are ".unpaired == 1 or .open_max_ns <= $took_ns"
		done
	done
}

@test "with each helper, an exec leaves the spans, releases the blocks and ends the waits" {
	for flag in --malloc --locks --functions; do
		for way in 'main 0' 'worker 0' 'child 0' 'main 0.5' 'worker 0.5'; do
			record $flag -- sh -c '"$@"; :' sh "$LEAVER" "${way% *}" 50 "$SLEEP" "${way#* }"
			were_left
			holds 'all(.unfreed[]?; .bytes != 4242 and .unsure_bytes != 4242) and .deadlocks // [] == [] and
				.trace.duration_ns as $all | all(.locks[]?; .max_ns <= $all)'
		done
	done
}

@test "an exec that fails, or that a child of vfork makes, changes nothing" {
	for way in 'main ./missing' 'worker ./missing' "vfork $SLEEP"; do
		set -- "$LEAVER" "${way% *}" 50 "${way#* }" 0
		record -- "$@"
		have_hung
		record --malloc --locks -- "$@"
		have_hung
		holds 'any(.unfreed[]; .bytes == 4242) and (.locks[0] | .open == 1 and .max_ns > 50e6)'
		in_session "$@"
		have_hung
	done
}

@test "in a session, an exec of a program that lives on leaves the spans unpaired" {
	for who in main worker child; do
		in_session "$LEAVER" $who 500 "$SLEEP" 0.8
		were_left
		WITH_IDS=yes in_session "$LEAVER" $who 0 "$SLEEP" 0.8
		were_left
	done
	# Nothing says which process the second thread was in, unless the daemon has seen it.
	in_session "$LEAVER" main 0 "$SLEEP" 0.8
	spans_are '.unpaired == 1 or (.name == "leaver:job" and .open_max_ns == 0)'
}

@test "a span does not last through a program that uses Weft and fires no event" {
	cat >silent.c <<-'END'
		#include <unistd.h>
		#include <weft/weft.h>
		WEFT_EVENT(silent, never);
		int main(int argc, char **argv) { if (argc > 2) weft_trace(silent, never); usleep(600000); }
	END
	cc -I"$TOP/lib/include" silent.c -o silent -L"$WEFT_BUILD/lib" -lweft -Wl,-rpath,"$WEFT_BUILD/lib"
	for delay in 0 200; do
		KEEP_ENVIRONMENT=yes record -- "$LEAVER" main $delay ./silent x
		were_left
	done
	KEEP_ENVIRONMENT=yes in_session "$LEAVER" main 500 ./silent x
	were_left
	KEEP_ENVIRONMENT=yes WITH_IDS=yes WITH_DUMPS=yes in_session "$LEAVER" main 0 ./silent x
	were_left
}

@test "a program that an untraced one has started by an exec still hangs" {
	set -- sh -c 'sleep 0.3; exec "$@"' sh "$LEAVER" main 0 ./missing x
	record -- "$@"
	have_hung
	in_session sh -c '"$0" emit 1; exec "$@"' "$PUPPET" "$@"
	have_hung
}

@test "each call of the exec family is announced, and has its arguments, environment and errno" {
	program <<-'EOF'
		int main(int argc, char **argv) {
			char *show = "echo $0 $1 $WORD", *words[] = { "sh", "-c", show, "a", "b", 0 }, *own[] = { "WORD=own", 0 };
			for (int i = 0; i < 18; i++) {
				char *path = i % 2 ? "/bin/sh" : "/missing", *file = i % 2 ? "sh" : "missing";
				if (fork()) { wait(0); continue; }
				switch (i / 2) {
				case 0: execl(path, "sh", "-c", show, "a", "b", NULL); break;
				case 1: execlp(file, "sh", "-c", show, "a", "b", NULL); break;
				case 2: execle(path, "sh", "-c", show, "a", "b", NULL, own); break;
				case 3: execv(path, words); break;
				case 4: execvp(file, words); break;
				case 5: execve(path, words, own); break;
				case 6: execvpe(file, words, own); break;
				case 7: fexecve(open(i % 2 ? path : "/dev/null", O_RDONLY), words, own); break;
				case 8: execveat(AT_FDCWD, path, words, own, 0); }
				dprintf(1, "%m\n");
				_exit(0); } }
	EOF
	WORD=inherited ./program >expected
	WORD=inherited record --malloc -- ./program
	diff -u expected out
	[ "$(events | grep -c '^weft_process:exec:')" -eq 18 ]
	[ "$(events | grep -c '^weft_process:exec_failed:')" -eq 9 ]
}

@test "a loss after the announcement of an exec leaves the blocks unsure" {
	local app='@vpid=10 @vtid=10 @procname=app @ip=0x9'

	write <<-EOF
		0 0 weft_process:start $app pid_ns=1 started=5 forked_from=0
		1 0 lttng_ust_libc:malloc $app size=7 ptr=0x10
		2 0 weft_process:exec $app
		5 0 lost: 1
		9 0 app:tick $app
	EOF
	report
	holds '.unfreed[0] | .count == 0 and .unsure_bytes == 7'
}
