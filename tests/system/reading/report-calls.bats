#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# Reports on the calls of real programs, where their order does not say which exit is whose.

load ../lib/instance
load ../lib/report
load ../lib/calls

PYTHON=${WEFT_PYTHON:-/usr/bin/python3}
export PYTHONDONTWRITEBYTECODE=1

setup_file()
{
	need g++ clang++
	need_python_package
	wanderers_build {g++,clang++}:2
}

# Each function has the figures that the program's own numbers give.
timed_truly()
{
	weft view --json trace | /usr/bin/python3 "$TOP/tests/system/lib/pair-calls.py" >truth.json
	weft report --json --top all trace >report.json
	jq -c --slurpfile truth truth.json '. as $report | $truth[0].functions | to_entries[] |
		.key as $name | .value as $true | first(($report.spans[] | select(.name == $name)), {}) |
		select(.max_ns == null or
			[.finished, .unpaired, .open] != [$true.finished, $true.unpaired, 0] or
			([.min_ns - $true.min_ns, .max_ns - $true.max_ns, .mean_ns - $true.mean_ns] |
				any(fabs > 1))) | [$name, $true, del(.over_time, .function, .histogram)]' report.json |
		diff /dev/null -
	jq -e '.paired > 3' truth.json
}

@test "functions have their own times in regular programs, and in both processes of a fork" {
	wander timed_truly plain threads deep fork fork,throw
}

@test "functions have their own times across exceptions and jumps" {
	wander timed_truly throw jump growing deep,throw deep,jump
	WEFT_SEED=2 wander timed_truly deep,jump
}

@test "functions have their own times on fibers" {
	wander timed_truly fibers{,\,carved,\,moving}{,\,throw,\,jump}
}

@test "functions have their own times among signals" {
	wander timed_truly timer timer,{alternate,escape,escape\,alternate}
}

@test "the helper with the fewest fields gives the same times" {
	KIND=-fast wander timed_truly plain throw jump fibers,moving
}

# tree_is PATTERN <EXPECTED: the rows of the call tree with such names, as "CALLER > NAME COUNT".
tree_is()
{
	jq -r --arg pattern "^($1)\$" 'foreach .tree[] as $row ([]; .[:$row.depth] + [$row.name | sub(" \\(.*"; "")];
		select(.[-1] | test($pattern)) | "\(.[-2] // "") > \(.[-1]) \($row.count)")' report.json |
		sort | diff -u <(sort <&4) -
} 4<&0

@test "a call after a catch belongs to the function that caught" {
	cat >app.cc <<-'EOF'
		extern "C" {
		void fail(int i) { if (i % 2) throw i; }
		void parse(int i) { fail(i); }
		void small() {}
		void large() { volatile char bytes[500] = {}; }
		void catcher(int i, void (*then)()) { try { parse(i); } catch (int) {} then(); }
		void retrier() { for (int i = 0; i < 5; i++) try { fail(i); } catch (int) {} }
		}
		int main() { catcher(1, small); catcher(1, large); retrier(); }
	EOF
	clang++ -finstrument-functions -o app app.cc
	record --functions -- ./app
	report --top all >/dev/null
	tree_is 'small|large|fail' <<-'EOF'
		catcher > small 1
		catcher > large 1
		parse > fail 0
		retrier > fail 3
	EOF
	holds 'span("fail") | .finished == 3 and .unpaired == 4 and .open == 0'
}

@test "fibers do not nest in one another, nor their scheduler's calls in them" {
	cat >app.c <<-'EOF'
		#include <stdlib.h>
		#include <ucontext.h>
		ucontext_t host, fibers[3];
		void work(void) {}
		void choose(void) {}
		void yield(int i) { swapcontext(&fibers[i], &host); }
		void task(int i) { work(); yield(i); work(); swapcontext(&fibers[i], &host); work(); }
		int main(void)
		{
			for (int i = 0; i < 3; i++) {
				getcontext(&fibers[i]);
				fibers[i].uc_stack = (stack_t){ malloc(65536), 0, 65536 };
				fibers[i].uc_link = &host;
				makecontext(&fibers[i], (void (*)(void))task, 1, i);
			}
			for (int turn = 0; turn < 9; turn++) {
				if (turn % 2)
					choose();
				swapcontext(&host, &fibers[2 - turn % 3]);
			}
		}
	EOF
	cc -finstrument-functions -o app app.c
	record --functions -- ./app
	report --top all >/dev/null
	tree_is 'task|work|yield|choose' <<-'EOF'
		main > task 3
		main > choose 4
		task > work 9
		task > yield 3
	EOF
}

@test "a session that starts in the midst of a recursion pairs what follows" {
	local helpers=$WEFT_BUILD/lib/weft/lttng/lib program

	cat >app.cc <<-'EOF'
		#include <unistd.h>
		extern "C" void down(int level)
		{
			char byte;

			if (level == 6)
				throw level;
			if (level == 2)
				write(1, "\n", 1), read(0, &byte, 1);
			try { down(level + 1); } catch (int) { if (level > 4) throw; usleep(50000); }
		}
		int main() { down(0); }
	EOF
	clang++ -w -finstrument-functions -o app app.cc
	mkfifo go
	weft create s -o trace
	weft enable-event -u -a
	weft add-context -u -t vpid -t vtid
	LD_PRELOAD=$(echo "$helpers"/liblttng-ust-{cyg-profile,dl}.so) ./app <>go >ready 3>&- &
	program=$!
	eventually test -s ready
	weft start
	echo >go
	wait "$program"
	weft destroy
	report --top all >/dev/null
	holds 'span("down") | .finished == 2 and .min_ns >= 50e6 and .open + .unpaired == 5 and .unpaired >= 2'
}

@test "asyncio's coroutines last from start to finish, and one that hangs is open" {
	cat >app.py <<-'EOF'
		import asyncio, os
		async def fetch(seconds):
		    await asyncio.sleep(seconds)
		async def handler(seconds):
		    await fetch(seconds)
		async def hung():
		    await asyncio.Event().wait()
		async def cancelled():
		    await asyncio.sleep(1000)
		async def stream():
		    for _ in range(2):
		        await asyncio.sleep(0.03)
		        yield
		async def main():
		    tasks = [asyncio.create_task(start()) for start in (hung, cancelled)]
		    await asyncio.gather(handler(0.1), handler(0.02), handler(0.02))
		    tasks[1].cancel()
		    async for _ in stream():
		        pass
		    os._exit(0)
		asyncio.run(main())
	EOF
	record --python -- "$PYTHON" app.py
	report --top all >/dev/null
	jq '.spans[].name |= sub(" \\(app.py.*"; "")' report.json >short && mv short report.json
	holds 'all(span("handler", "fetch"); .finished == 3 and .min_ns >= 20e6 and .max_ns >= 100e6)'
	holds 'span("cancelled") | .finished == 1 and .min_ns >= 100e6'
	holds 'span("stream") | .finished == 1 and .min_ns >= 60e6'
	holds 'span("hung") | .finished == 0 and .open == 1 and .open_max_ns >= 160e6'
	tree_is fetch <<<'handler > fetch 3'
}

@test "greenlets, and a fork, leave Python's calls their own times" {
	cat >app.py <<-'EOF'
		import os, time
		from greenlet import getcurrent, greenlet
		main = getcurrent()
		def step(): pass
		def work():
		    main.switch()
		    step()
		def split():
		    return os.fork()
		first, second = greenlet(work), greenlet(work)
		first.switch()
		time.sleep(0.05)
		second.switch(), first.switch()
		time.sleep(0.05)
		second.switch()
		if split():
		    os.wait()
	EOF
	record --python -- "$PYTHON" app.py
	report --top all >/dev/null
	jq '.spans[].name |= sub(" \\(app.py.*"; "")' report.json >short && mv short report.json
	holds 'span("work") | .finished == 2 and .min_ns >= 50e6 and .open + .unpaired == 0'
	holds 'span("split") | .finished == 1 and .open + .unpaired == 0'
	tree_is step <<<'work > step 2'
}

# left NAME...: each of these began once, and has no time.
left()
{
	local name

	for name; do
		holds "span(\"$name\") | [.finished, .open, .unpaired] == [0, 0, 1] and .max_ns == null"
	done
}

# still_open NAME...: each of these was open through the program's last sleep of 50 ms.
still_open()
{
	local name

	for name; do
		holds "span(\"$name\") | .open == 1 and .unpaired == 0 and .open_max_ns >= 50e6"
	done
}

# leaping COMPILER [ARGUMENT]...: records leaps.c, in the mode $MODE, and reports on it.
leaping()
{
	echo "$* $MODE"
	"$@" -finstrument-functions -I"$TOP/lib/include" -o app "$TOP/tests/system/programs/calls/leaps.c" \
		-L"$WEFT_BUILD/lib" -lweft -Wl,-rpath,"$WEFT_BUILD/lib"
	record --functions -- ./app "$MODE"
	grep -qx landed out
	report --top all >/dev/null
}

@test "calls and blocks that a jump has left have no time, though the thread then only sleeps" {
	local build

	export ASAN_OPTIONS=detect_leaks=0
	for build in gcc\ -{O0,O2\ -D_FORTIFY_SOURCE=2,fsanitize=address} clang\ -O2; do
		for MODE in longjmp _longjmp siglongjmp handler alternate; do
			# shellcheck disable=SC2086 # It has several words.
			leaping $build
			left outer inner leaps:within
			still_open main lander leaps:around
		done
	done
}

@test "a call after a jump belongs to the function in which it landed" {
	LEAPS_CALL=1 MODE=longjmp leaping gcc
	tree_is large <<<'leaps:around > large 1'
	LEAPS_CALL=1 MODE=fiber leaping gcc
	tree_is large <<<'lander > large 1'
}

@test "an inlined call that a jump may have left has no time" {
	MODE=inlined leaping gcc -O2
	left inlined outer inner
	still_open main lander
}

@test "after a jump to an unknown place, only later exits say which calls are open" {
	echo 'int _setjmp(void *place) { return 0; }' >opaque.c
	cc -shared -fPIC -o opaque.so opaque.c
	MODE=siglongjmp leaping gcc -L. -Wl,--no-as-needed,-rpath,"$PWD" -l:opaque.so
	events | grep -E 'weft_jump.* to ?= ?0x0\b'
	left outer inner leaps:within lander main
	MODE=returning leaping gcc -L. -Wl,--no-as-needed,-rpath,"$PWD" -l:opaque.so
	left outer inner leaps:within
	still_open main
}

@test "a fiber that is never resumed has open calls, but for those that a jump has left" {
	MODE=fiber leaping gcc
	left outer inner
	still_open main task lander
	holds 'span("descend") | .open == 3 and .total_ns == .open_max_ns'
}

@test "fibers that switch by _longjmp keep their calls' times" {
	MODE=switching leaping gcc -U_FORTIFY_SOURCE
	holds 'span("switcher") | .finished == 1 and .min_ns >= 50e6 and .open + .unpaired == 0'
	holds 'span("switch_to") | .finished == 3 and .open + .unpaired == 0'
	still_open main
}

# Its function "run" catches, and then sleeps until the program ends.
catcher_write()
{
	cat >catcher.cc <<-'EOF'
		#include <stdlib.h>
		#include <unistd.h>
		#define APART extern "C" __attribute__((noinline))
		APART void inner() { throw 7; }
		APART void outer() { inner(); }
		APART void run() { try { outer(); } catch (int seven) { if (seven != 7) abort(); } usleep(50000); exit(0); }
	EOF
}

@test "calls that an exception has left have no time, though the thread then only sleeps" {
	local level

	catcher_write
	echo 'int main() { run(); }' >>catcher.cc
	for level in 0 2; do
		clang++ -O$level -finstrument-functions -o app catcher.cc
		record --functions -- ./app
		report --top all >/dev/null
		left outer inner
		still_open main run
	done
}

@test "a C program's plugins catch with their own C++ runtimes" {
	local plugin

	catcher_write
	clang++ -shared -fPIC -finstrument-functions -o shared.so catcher.cc
	clang++ -shared -fPIC -finstrument-functions -static-libstdc++ -o own.so catcher.cc
	cat >app.c <<-'EOF'
		#include <dlfcn.h>
		int main(int argc, char **argv)
		{
			if (dlerror() || !dlopen(argv[1], RTLD_NOW))
				return 1;
			((void (*)(void))dlsym(dlopen(argv[2], RTLD_NOW), "run"))();
		}
	EOF
	cc -finstrument-functions -o app app.c -ldl
	for plugin in shared:own own:shared; do
		record --functions -- ./app "$PWD/${plugin%:*}.so" "$PWD/${plugin#*:}.so"
		report --top all >/dev/null
		left outer inner
		still_open main run
	done
}
