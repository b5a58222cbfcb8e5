#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The field weft_span, as babeltrace2 reads it.

load ../lib/instance
load ../lib/identities

IDENTITIES=$PROGRAMS/identities
FLAGS=(-D_GNU_SOURCE -I "$TOP/lib/include" -pthread)
SHARED=(-L "$WEFT_BUILD/lib" -lweft "-Wl,-rpath,$WEFT_BUILD/lib")

# build COMPILER OPTION...: makes "identities".
build()
{
	need "$1"
	"$@" "${FLAGS[@]}" -o identities "$TOP/tests/system/programs/identities.c" "${SHARED[@]}"
}

# stacks_are_told_apart COMMAND...
stacks_are_told_apart()
{
	local where

	record -- "$@" threads
	threads_expected | identities_are
	for where in main thread; do
		record -- "$@" fibers $where
		fibers_expected | identities_are
	done
}

coroutines_expected()
{
	cat <<-'END'
	begin 0 BLOCK 0, begin 1 TASK 0, begin 2 TASK 0, begin 3 TASK 0
	begin 11 BLOCK 1, end 11 BLOCK 1, end 1 TASK 0
	begin 12 BLOCK 0, end 12 BLOCK 0, end 2 MOVED 0
	end 3 TASK 0
	begin 21 BLOCK 1, begin 22 BLOCK 2, end 22 BLOCK 2, end 21 BLOCK 1
	begin 23 BLOCK 1, end 23 BLOCK 1, end 0 BLOCK 0
	END
}

# coroutines_pair COMPILER OPTION...
coroutines_pair()
{
	need "$1"
	"$@" -std=c++20 -Wall -Wextra -Wpedantic -Wshadow -Werror "${FLAGS[@]}" -o coroutines \
		"$TOP/tests/system/programs/coroutines.cc" "${SHARED[@]}"
	record -- ./coroutines
	coroutines_expected | identities_are
}

# in_session RULE-ARGUMENT... -- SCENARIO...: records with a session's default settings.
in_session()
{
	local rule=()

	while [ "$1" != -- ]; do
		rule+=("$1")
		shift
	done
	rm -rf trace
	weft create s -o trace
	weft enable-event -u "${rule[@]}"
	weft start
	"$IDENTITIES" "${@:2}"
	weft destroy
}

@test "recursion counts its depth up to 511, and back to 0" {
	record -- "$IDENTITIES" recursion 600
	{ nested begin 0 600 0 && nested end 0 600 0 && whole 9999 BLOCK 0; } | identities_are
}

@test "the depth is right after longjmp, wherever it lands and however it was compiled" {
	local options counts

	for options in 'gcc -O0' 'gcc -O2' 'clang -O2'; do
		# shellcheck disable=SC2086 # a list of words
		build $options
		for counts in '1 1' '1 600' '7 2' '8 1' '9 3' '100 50'; do
			# shellcheck disable=SC2086
			record -- ./identities jumps $counts
			# shellcheck disable=SC2086
			jumps_expected $counts | identities_are
		done
	done
}

@test "exit() names the blocks that a jump has left, and none that is still open" {
	record -- "$IDENTITIES" exit 2 2
	{ nested begin 0 2 0 && nested begin 1000 2 2 && echo 'left 1001 BLOCK 3, left 1000 BLOCK 2'; } | identities_are
	record -- "$IDENTITIES" exit 20 2
	{ nested begin 0 20 0 && nested begin 1000 2 20 && echo 'left ? BLOCK 20'; } | identities_are
	record -- "$IDENTITIES" exit 20 0
	nested begin 0 20 0 | identities_are
	run -1 grep -r weft:left trace
}

@test "so does a return from main(), wherever the guard lay" {
	local padding

	for ((padding = 0; padding < 640; padding += 32)); do
		record -- "$IDENTITIES" return $padding
		identities_are <<<'begin 0 BLOCK 0, left 0 BLOCK 0'
	done
}

@test "weft:left goes to the sessions that record the end, and is not listed" {
	in_session 'id:*' -- exit 1 1
	identities_are <<<'begin 0 BLOCK 0, begin 1000 BLOCK 1, left 1000 BLOCK 1'
	in_session 'id:other_*,id:span_begin' -- exit 1 1
	identities_are <<<'begin 0 BLOCK 0, begin 1000 BLOCK 1'
	weft list "$IDENTITIES" >listed
	weft list "$WEFT_BUILD/lib/libweft.so" >>listed
	grep -q id:span_end listed
	run -1 grep weft:left listed
}

@test "a session with default settings has tasks, spans that move, and events fired by hand" {
	in_session -a -- tasks
	run -1 grep vtid <(trace_text trace)
	identities_are <<-'END'
	begin 0 BLOCK 0, begin 1 TASK 0, begin 2 TASK 0, begin 3 BLOCK 1, end 3 BLOCK 1
	end 1 TASK 0, end 2 MOVED 0, end ? EARLY 0, begin 4 LOOSE 0, end ? LOOSE 0, end 0 BLOCK 0
	END
}

@test "an end whose beginning was disabled is early, and a disabled end still closes its block" {
	in_session id:span_end -- recursion 2
	identities_are <<<'end ? EARLY 0, end ? EARLY 0, end ? EARLY 0'
	in_session id:span_begin,weft:left -- recursion 2
	identities_are <<<'begin 0 BLOCK 0, begin 1 BLOCK 1, begin 9999 BLOCK 0'
}

@test "a forked child marks the ends of its parent's spans, and has numbers of its own" {
	record -- "$IDENTITIES" fork
	identities_are <<-'END'
	begin 0 BLOCK 0, begin 1 TASK 0
	begin 2 BLOCK 1, end 2 BLOCK 1, end 1 FORKED 0, end 0 FORKED 0
	begin 3 BLOCK 1, end 3 BLOCK 1, end 1 TASK 0, end 0 BLOCK 0
	END
}

@test "threads with the same id, in different namespaces, have different numbers" {
	need_user_namespaces
	# shellcheck disable=SC2016 # for the inner shell
	record -- sh -ec 'for i in 1 2 3 4; do setarch -R unshare --map-current-user --pid --fork "$@"; done' \
		sh "$IDENTITIES" recursion 1
	[ "$(trace_text trace | grep -c 'vtid = 1,')" -eq 16 ]
	for _ in 1 2 3 4; do
		whole 0 BLOCK 0
		whole 9999 BLOCK 0
	done | identities_are
}

@test "a scope is a block on any thread's own stack, and a task on a fiber's" {
	stacks_are_told_apart "$IDENTITIES"
	stacks_are_told_apart prlimit --stack="$(ulimit -Hs | sed 's/[0-9]$/&000/')" "$IDENTITIES"
	record -- prlimit --stack=1500000: "$IDENTITIES" raised-limit
	whole 0 BLOCK 0 | identities_are
}

@test "so it is in a static program, and under valgrind, which finds no fault" {
	need valgrind
	gcc "${FLAGS[@]}" -O2 -static -o static "$TOP/tests/system/programs/identities.c" "$WEFT_BUILD/lib/libweft.a"
	stacks_are_told_apart ./static
	record -- valgrind -q --error-exitcode=1 "$IDENTITIES" threads
	threads_expected | identities_are
	record -- valgrind -q --error-exitcode=1 "$IDENTITIES" exit 12 0
	nested begin 0 12 0 | identities_are
}

@test "coroutines are tasks, which may move or be destroyed, and exceptions end blocks" {
	coroutines_pair g++ -O0
	coroutines_pair g++ -O2
	coroutines_pair clang++ -O0
	coroutines_pair clang++ -O2
}

@test "AddressSanitizer's frames count as the thread's stack" {
	export ASAN_OPTIONS=detect_stack_use_after_return=1:detect_leaks=0
	coroutines_pair g++ -O1 -fsanitize=address
	build gcc -O1 -fsanitize=address
	record -- ./identities recursion 20
	{ nested begin 0 20 0 && nested end 0 20 0 && whole 9999 BLOCK 0; } | identities_are
	record -- ./identities exit 3 0
	nested begin 0 3 0 | identities_are
}

@test "an end has the address and the callers of the function that fired it" {
	local address

	build gcc -O2 -fno-omit-frame-pointer -no-pie
	record -t ip,callstack-user -- ./identities tasks
	trace_text trace | sed -nE '/span_end/s/.* ip = (0x\w+), .* \[0\] = \1, \[1\] = (0x\w+).*/\1 \2/p' >addresses
	for address in $(head -n 1 addresses) $(sed -n '3s/ .*//p' addresses); do
		addr2line --functions -e identities "$address" | head -n 1
	done | diff - <(printf '%s\n' block run_tasks task_end)
}

# Each end is that of the innermost open span, and each block is deeper than those around it.
nest_strictly()
{
	identities | awk '
		$1 == "begin" && $3 == "BLOCK" && top && $4 <= depth[top] { print "too shallow at", NR; exit 1 }
		$1 == "begin" { open[++top] = $2 " " $3 " " $4; depth[top] = $4; next }
		$1 != "end" || open[top--] != $2 " " $3 " " $4 { print "unpaired at", NR; exit 1 }
		END { if (top || NR < 1000) exit 1 }'
}

@test "a signal handler's spans have numbers of their own, and nest in those that it interrupts" {
	record -- "$IDENTITIES" signals 500
	nest_strictly
}

@test "so they do if it interrupts each instruction of a beginning and an end" {
	[ "$(uname -m)" = x86_64 ] || skip "this machine is no x86-64"
	record -- "$IDENTITIES" steps
	nest_strictly
}

@test "a span takes 32 fields, and weft_begin() needs no library without probes" {
	cat >wide.c <<-END
	#include <weft/weft.h>
	WEFT_SPAN(id, wide $(printf ', (u8, f%d)' {1..31}), (string, text));
	int main(void)
	{
		weft_span_t span = weft_begin(id, wide, $(printf '%d, ' {1..31}) "last");

		weft_end(id, wide, span);
		return 0;
	}
	END
	for compiler in 'gcc -std=c11' 'clang -std=c11' 'g++ -x c++ -std=c++17' 'clang++ -x c++ -std=c++20'; do
		$compiler -Wall -Wextra -Wpedantic -Wconversion -Werror "${FLAGS[@]}" -DWEFT_NO_PROBES -o bare wide.c
		./bare
		$compiler -Wall -Wextra -Wpedantic -Wconversion -Werror "${FLAGS[@]}" -o wide wide.c "${SHARED[@]}"
		record -- ./wide
		events_are <<-END
		id:wide_begin: { $(for i in {1..31}; do printf 'f%d = %d, ' "$i" "$i"; done)text = "last" }
		id:wide_end: { }
		END
	done
}

@test "a fiber is not taken for a thread's stack, whatever the thread's id is" {
	need_user_namespaces
	cat >ids.c <<-'EOF'
		#include <pthread.h>
		#include <ucontext.h>
		#include <weft/weft.h>
		WEFT_SPAN(app, work);
		static ucontext_t home, fiber;
		static void pause_within(void) { weft_scope(app, work); swapcontext(&fiber, &home); }
		static void *drop_fiber(void *stack) {
			getcontext(&fiber);
			fiber.uc_stack = (stack_t){ .ss_sp = stack, .ss_size = 1 << 16 };
			makecontext(&fiber, pause_within, 0);
			swapcontext(&home, &fiber);
			return 0; }
		int main(void) {
			static char stack[1 << 16];
			for (int i = 0; i < 4000; i++) {
				pthread_t thread;
				pthread_create(&thread, 0, drop_fiber, stack);
				pthread_join(thread, 0); } }
	EOF
	cc "${FLAGS[@]}" -o ids ids.c "${SHARED[@]}"
	record -- unshare -rpf ./ids
	# Bits 39 to 41 are the mode, and 2 is TASK.
	trace_text trace | grep -o 'weft_span = 0x[0-9A-F]*' | while read -r _ _ span; do
		echo $((span >> 39 & 7))
	done | uniq -c | xargs >modes
	[ "$(<modes)" = '4000 2' ]
}
