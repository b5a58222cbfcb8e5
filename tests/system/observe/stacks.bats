#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# --stacks records the frames that the program's own unwinder finds, and nothing else of its stack.

load ../lib/common
load ../lib/program

WAYS=(plain library recursion large signal thread child)

setup()
{
	cd "$BATS_TEST_TMPDIR" || return
	((EUID == 0)) || skip "it takes root"
}

teardown()
{
	[ -z "${target-}" ] || kill -KILL "$target" 2>/dev/null || :
	[ -z "${recorder-}" ] || kill -KILL "$recorder" 2>/dev/null || :
	[ -z "${home-}" ] || rm -rf "$home"
}

# stacks_are <EXPECTED: see check-stacks.py.
stacks_are()
{
	trace_text trace >text
	diff -u - <("$TOP/tests/system/lib/check-stacks.py" out <text)
}

# all_ways_give KINDS
all_ways_give()
{
	printf "%s $1\n" "${WAYS[@]}" | stacks_are
}

until_true()
{
	local end=$((SECONDS + 60))

	while ((SECONDS < end)); do
		! "$@" || return 0
		sleep 0.05
	done
	return 1
}

has_held_stack()
{
	trace_text trace 2>/dev/null | "$TOP/tests/system/lib/check-stacks.py" out | grep -q ' waiting$'
}

# discarded_from STEM: how many events babeltrace2's warnings say that those streams have lost.
discarded_from()
{
	sed -nE "s/.*discarded ([0-9]+) event.*$1_[0-9].*/\1/p" warnings | awk '{ sum += $1 } END { print sum }'
}

# is_in_state PID LETTER
is_in_state()
{
	grep -q "^State:.$2" "/proc/$1/status"
}

@test "stacks without frame pointers are those of the program's own unwinder" {
	record --stacks -- "$PROGRAMS/stacked" "${WAYS[@]}"
	all_ways_give "leaving running"
	grep -qx "weft: stacks:  $(grep -cE ' weft_stack:(running|leaving): ' text) taken, .*" summary
	[ "$(counted recorded)" -eq "$(wc -l <text)" ]
	grep -E ' weft_stack:kernel_symbol: .* name = "[a-z_]*nanosleep[a-z_]*"' text
}

@test "stacks are the same from other compilers and linkers, and in static programs" {
	need clang ld.lld mold
	for command in "gcc -static" "gcc -no-pie -Os -fuse-ld=mold" "clang -fuse-ld=lld"; do
		$command -O2 -pthread -o program "$TOP/tests/system/programs/observed/stacked.c"
		record --stacks -- ./program "${WAYS[@]}"
		all_ways_give "leaving running"
	done
}

@test "a program that has its tables only among its debugging information is unwound by those" {
	need clang
	for compiler in "gcc -gz" clang; do
		# The program's own unwinder needs the twin, whose code is the same.
		$compiler -O2 -pthread -o twin "$TOP/tests/system/programs/observed/stacked.c"
		$compiler -O2 -g -fno-asynchronous-unwind-tables -pthread -o program \
			"$TOP/tests/system/programs/observed/stacked.c"
		[ "$(nm twin | grep -i ' t ')" = "$(nm program | grep -i ' t ')" ]
		record --stacks -- ./program library
		read -r _ tid _ <out
		./twin library | awk -v tid="$tid" '{ $2 = tid } 1' >out
		stacks_are <<<"library leaving running"
	done
}

@test "a stack that is deeper than its copy is cut short, and read whole if its thread sleeps on" {
	mkfifo input
	exec 7<>input
	weft record -o trace --stacks -- "$PROGRAMS/stacked" held <input >out 2>summary 3>&- &
	recorder=$!
	until_true has_held_stack
	echo >&7
	wait $recorder
	stacks_are <<<"held leaving-cut running-cut waiting"
}

@test "a thread that has been asleep since before the recording gets its stack" {
	mkfifo input
	exec 7<>input
	"$PROGRAMS/stacked" held <input >truth 3>&- &
	target=$!
	until_true test -s truth
	until_true is_in_state $target S
	record --stacks -p $target --duration 10ms
	cp truth out
	stacks_are <<<"held waiting"
	grep -E " weft_thread:found: .* vtid = $target,.* running = 0" text
}

@test "a plain user gets samples and the stack of a long sleep, and a sleep is told from a preemption" {
	(($(</proc/sys/kernel/perf_event_paranoid) == 2)) || skip "perf_event_paranoid is not 2"
	home=$(mktemp -d -p /tmp)
	cp "$WEFT_BUILD"/bin/weft{,d} "$PROGRAMS/stacked" "$home"
	chown 65534 "$home"
	cd "$home"
	# On one CPU, the two cannot compute without taking turns.
	setpriv --reuid=65534 --regid=65534 --clear-groups ./weft record -o trace --stacks -- \
		taskset -c "$(awk '{ print $39 }' /proc/self/stat)" \
		sh -c './stacked plain library recursion >/dev/null & ./stacked plain library recursion; wait' >out
	trace_text trace >text
	"$TOP/tests/system/lib/check-stacks.py" out <text | sed 's/ waiting$//' |
		diff - <(printf '%s running\n' plain library recursion)
	read -r _ tid _ <out
	grep -q " weft_thread:off: .* vtid = $tid,.* preempted = 1" text
	(($(grep -c " weft_thread:off: .* vtid = $tid,.* preempted = 0" text) >= 3))
	run -1 grep -q weft_stack:kernel_symbol text

	rm -r trace
	mkfifo input
	exec 7<>input
	setpriv --reuid=65534 --regid=65534 --clear-groups ./weft record -o trace --stacks -- \
		./stacked held <input >out 3>&- &
	recorder=$!
	until_true has_held_stack
	echo >&7
	wait $recorder
}

@test "the trace holds nothing of the stack's memory" {
	program -O2 <<'C'
int main(int argc, char **argv)
{
	volatile char secret[4000];

	for (int i = 0; i < sizeof(secret); i++)
		secret[i] = "swordfish"[i % 9];
	for (int i = 0; i < 20; i++)
		usleep(100);
	return 0;
}
C
	record --stacks -- ./program
	trace_text trace | grep -q weft_stack:leaving
	run -1 grep -r swordfis trace
}

@test "a library that replaces another at its address is not mistaken for it" {
	for name in one two; do
		cc -O2 -shared -fPIC -o $name.so -xc - <<C
#include <unistd.h>
int run(void) { volatile char room[$([ $name = one ] && echo 16 || echo 100)]; room[0] = 0; usleep(1000); return room[0]; }
C
	done
	program -O2 <<'C'
int main(int argc, char **argv)
{
	for (int i = 1; i < argc; i++) {
		void *library = dlopen(argv[i], RTLD_NOW);
		int (*run)(void) = dlsym(library, "run");

		printf("%p\n", run);
		run();
		dlclose(library);
	}
}
C
	record --stacks -- ./program ./one.so ./two.so ./one.so ./two.so
	[ "$(sort -u out | wc -l)" -eq 1 ]
	trace_text trace >text
	one=$(sed -nE 's/.* index = ([0-9]+), path = ".*one.so".*/\1/p' text)
	two=$(sed -nE 's/.* index = ([0-9]+), path = ".*two.so".*/\1/p' text)
	# The first two frames are libc's.
	sed -nE "s/.*:leaving: .* whole = 1,.* binaries = \[ [^,]*, [^,]*, [^,]*, \[3\] = ($one|$two),.*/\1/p" text |
		uniq | diff - <(printf '%s\n' "$one" "$two" "$one" "$two")
}

@test "a binary that has been deleted, or is in another mount namespace, is kept with the trace" {
	id=$(readelf -n "$PROGRAMS/stacked" | sed -n 's/.*Build ID: //p')
	mkdir inner
	# shellcheck disable=SC2016
	record --stacks -- unshare -m sh -c 'mount -t tmpfs none inner && cp "$0" inner &&
		inner/stacked plain' "$PROGRAMS/stacked"
	stacks_are <<<"plain leaving running"
	cmp "trace/.binaries/$id" "$PROGRAMS/stacked"

	cp "$PROGRAMS/stacked" gone
	record --stacks -- sh -c 'exec 5<gone && rm gone && /proc/self/fd/5 plain'
	stacks_are <<<"plain leaving running"
	cmp "trace/.binaries/$id" "$PROGRAMS/stacked"

	record --stacks -- "$PROGRAMS/stacked" plain
	[ ! -e "trace/.binaries/$id" ]
}

@test "a container's functions are named after it has gone, with a build id or without" {
	for id in sha1 none; do
		cc -O2 -g -pthread -Wl,--build-id=$id -o program "$TOP/tests/system/programs/observed/stacked.c"
		objcopy --only-keep-debug program program.debug
		objcopy --strip-all --add-gnu-debuglink=program.debug program
		mkdir -p inner
		rm -f input && mkfifo input
		exec 7<>input
		unshare -m sh -c 'mount -t tmpfs none inner && mv program program.debug inner &&
			exec inner/program held' <input >$id 3>&- &
		target=$!
		until_true test -s $id
		until_true is_in_state $target S
		record --stacks -p $target --duration 10ms
		echo >&7
		wait $target
		weft view trace | grep :waiting | tee seen
		grep -q 'main > take_way > .*arrive > ' seen
	done
}

@test "damaged tables end a stack, and never the recording" {
	cc -O2 -pthread -o sound "$TOP/tests/system/programs/observed/stacked.c" -D'_Unwind_Backtrace(...)=0' \
		-D_UNWIND_H -D_Unwind_Reason_Code=int -D'_Unwind_GetIPInfo(...)=0' -D_URC_NO_REASON=0 \
		-DBUSY_NS=2000000 -w
	read -r begin size < <(readelf -SW sound | sed 's/^.*\] //' |
		awk '$1 == ".eh_frame_hdr" { print $4 } $1 == ".eh_frame" { print $5 }' | xargs)
	python3 - "$begin" "$size" <<'PYTHON'
import os, random, sys
begin, size = (int(number, 16) for number in sys.argv[1:])
random.seed(1)
for serial in range(40):
    data = bytearray(open("sound", "rb").read())
    for _ in range(1 + serial):
        data[begin + random.randrange(size)] = random.choice([0, 0x0a, 0x0f, 0x2f, 0xff, serial])
    with open(os.open(f"damaged{serial}", os.O_WRONLY | os.O_CREAT, 0o755), "wb") as out:
        out.write(data)
PYTHON
	# shellcheck disable=SC2016
	record --stacks -- sh -c 'printf "%s\n" ./damaged* | xargs -P 4 -I % sh -c "% library signal"'
	[ "$(trace_text trace | grep -c ':binary: .*/damaged[0-9]')" -eq 40 ]
}

@test "what a stopped recorder loses is counted, also if nothing follows it" {
	program -O2 -include sys/resource.h <<'C'
static int ends[2][2];

static void *echo(void *unused)
{
	for (char byte; read(ends[0][0], &byte, 1) && write(ends[1][1], &byte, 1);)
		continue;
}

int main(void)
{
	struct rusage before, after;
	pthread_t thread;
	char byte;

	pipe(ends[0]);
	pipe(ends[1]);
	pthread_create(&thread, NULL, echo, NULL);
	kill(getppid(), SIGSTOP);
	getrusage(RUSAGE_SELF, &before);
	for (int i = 0; i < 100000; i++)
		write(ends[0][1], "", 1) && read(ends[1][0], &byte, 1);
	getrusage(RUSAGE_SELF, &after);
	printf("%d %ld\n", getppid(), after.ru_nvcsw + after.ru_nivcsw - before.ru_nvcsw - before.ru_nivcsw);
}
C
	taskset -c "$(awk '{ print $39 }' /proc/self/stat)" weft record -o trace --stacks -- ./program >out 2>summary 3>&- &
	recorder=$!
	until_true test -s out
	read -r keeper switches <out
	until_true is_in_state "$(pgrep -P "$keeper" -x program)" Z
	kill -CONT "$keeper"
	wait $recorder
	cat summary
	trace_text trace >text 2>warnings
	calls=$(discarded_from calls) stacks=$(discarded_from stacks)
	grep -q " $calls lost: calls, probes or switches" summary
	grep -q " $stacks lost: stacks" summary
	[ "$(counted lost)" -eq $((calls + stacks)) ]
	(($(grep -cE ' weft_thread:(on|off): ' text) + calls >= 2 * switches))
	(($(grep -c ' weft_stack:leaving: ' text) + stacks >= switches))
}

@test "threads that come and go unread are a gap, and none of them is left running" {
	program -O2 <<'C'
static void *nothing(void *unused)
{
	return NULL;
}

int main(void)
{
	pthread_t thread;

	kill(getppid(), SIGSTOP);
	for (int i = 0; i < 8000; i++)
		pthread_create(&thread, NULL, nothing, NULL) || pthread_join(thread, NULL);
	kill(getppid(), SIGCONT);
	getchar();
}
C
	mkfifo input
	exec 7<>input
	taskset -c "$(awk '{ print $39 }' /proc/self/stat)" weft record -o trace --stacks -- ./program <input 2>summary 3>&- &
	recorder=$!
	all_have_exited() { (($(trace_text trace 2>/dev/null | grep -c ' weft_thread:exit: ') >= 8000)); }
	until_true all_have_exited
	echo >&7
	wait $recorder
	cat summary
	trace_text trace 2>/dev/null | grep ' weft:gap: .* cause = "threads_unread"'
}

@test "threads that start during an attach are each watched once" {
	program -O2 <<'C'
static void *relay(void *unused)
{
	pthread_t next;

	usleep(200);
	pthread_create(&next, NULL, relay, NULL);
	pthread_detach(next);
	usleep(3000);
	return NULL;
}

int main(void)
{
	for (int i = 0; i < 4; i++)
		relay(NULL);
	puts("ready");
	fflush(stdout);
	pause();
}
C
	./program >ready 3>&- &
	target=$!
	until_true test -s ready
	threads_list() { (cd "/proc/$target/task" && printf '%s\n' *); }
	only_main_remains() { [ "$(threads_list | grep -cxFf threads)" -le 1 ]; }
	for _ in 1 2 3; do
		weft record -o trace --stacks -p $target 2>summary 3>&- &
		recorder=$!
		until_true test -s trace/observed/metadata
		# Each time, a thread of each line ends, however busy the machine is.
		for _ in 1 2 3; do
			threads_list >threads
			until_true only_main_remains
		done
		kill $recorder
		wait $recorder || { cat summary && false; }
		# A thread that was watched twice would leave its CPU twice in a row. One that was missed
		# would take its successors with it, and leave fewer than four lines of them.
		trace_text trace 2>/dev/null | sed -nE 's/.* weft_thread:(on|off|exit): .* vtid = ([0-9]+),.*/\2 \1/p' >turns
		grep -q 'lost: calls' summary || awk 'last[$1] == $2 { print; exit 1 } { last[$1] = $2 }' turns
		(($(grep -c exit turns) >= 8))
		rm -r trace
	done
}

@test "a killed recorder's last stacks are a gap, and what it had written is read" {
	sh -c 'while :; do :; done' 3>&- &
	target=$!
	weft record -o trace --stacks -p $target 2>summary 3>&- &
	recorder=$!
	has_samples() { trace_text trace 2>/dev/null | grep weft_stack:running >/dev/null; }
	until_true has_samples
	kill -KILL $recorder
	has_gap() { weft report --json trace | jq -e 'any(.gaps[]; .subject == "calls and stacks")'; }
	until_true has_gap
	run ! grep 'none lost' <(weft report trace)
}

@test "a compressed recording has the same stacks" {
	need zstd
	record --compress --stacks -- "$PROGRAMS/stacked" plain
	ls trace/observed/stacks_*.zst
	find trace -name '*.zst' -exec zstd -qd --rm {} +
	stacks_are <<<"plain leaving running"
}

@test "a process that executes a set-id program is still watched" {
	cp "$PROGRAMS/stacked" program
	chgrp 65534 program
	chmod g+s program
	mkfifo input
	exec 7<>input
	weft record -o trace --stacks -- ./program held thread child <input >out 2>summary 3>&- &
	recorder=$!
	has_gone_on() { trace_text trace 2>/dev/null | grep -q ' procname = "program"'; }
	until_true has_gone_on || { cat summary && false; }
	echo >&7
	wait $recorder
	cat summary
	grep -q 'missing in 1 gap' summary
	trace_text trace >text
	grep -q ' weft:gap: .* cause = "unwatched"' text
	"$TOP/tests/system/lib/check-stacks.py" out <text | tail -n 2 |
		diff - <(printf '%s leaving running\n' thread child)
}

@test "stacks are not sent to a relay" {
	run -125 weft record --stacks --set-url net://127.0.0.1:1:2 -- true
	[[ $output == *"not to a relay"* ]]
}
