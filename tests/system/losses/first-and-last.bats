#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Events that come before a program's own constructors, or after its main(), are recorded.

load ../lib/common
load ../lib/lttng

# Writes a library that knows no tracer, and calls the program from its constructor and destructor.
neighbour_build()
{
	cc -shared -fPIC -o libneighbour.so -x c - <<-'END'
		void fire(int n);
		void neighbour(void) {}
		__attribute__((constructor)) static void first(void) { fire(1); }
		__attribute__((destructor)) static void last(void) { fire(8); }
	END
}

# main_write: its steps are numbered in the order in which they run.
main_write()
{
	cat >main.cc <<-'END'
		#include <dlfcn.h>
		#include <stdlib.h>
		extern "C" void fire(int n), neighbour(void);
		__attribute__((constructor(101))) static void first() { fire(2); }
		__attribute__((destructor(101))) static void last() { fire(7); }
		static struct global { global() { fire(3); } ~global() { fire(6); } } global;
		int main()
		{
			neighbour();
			atexit([] { fire(5); });
			if (dlclose(dlopen("./plugin.so", RTLD_NOW)))
				return 1;
			fire(4);
		}
	END
}

NEIGHBOUR=(-rdynamic -L. -lneighbour "-Wl,-rpath,.")

@test "a probe is recorded from another library's constructor to that library's destructor" {
	local weft=(-I "$TOP/lib/include" -L "$WEFT_BUILD/lib" -lweft "-Wl,-rpath,$WEFT_BUILD/lib") flags

	neighbour_build
	main_write
	printf '#include <weft/weft.h>\nWEFT_EVENT(p, e, (i32, n));\nvoid fire(int n) { weft_trace(p, e, n); }\n' >fire.c
	cc -shared -fPIC -o plugin.so fire.c "${weft[@]}"
	for flags in -O0 '-O2 -flto -no-pie -Wl,--gc-sections' --coverage; do
		# shellcheck disable=SC2086 # a list of words
		g++ $flags main.cc -x c fire.c "${NEIGHBOUR[@]}" "${weft[@]}"
		printf 'p:e: { n = %d }\n' {1..8} | traces ./a.out
	done
}

@test "so is a tracepoint of LTTng's" {
	neighbour_build
	main_write
	provider p <<<'TRACEPOINT_EVENT(p, e, TP_ARGS(int, n), TP_FIELDS(ctf_integer(int, n, n)))'
	echo 'void fire(int n) { tracepoint(p, e, n); }' >>p.c
	build cc -shared -fPIC -o plugin.so p.c
	compile cc -c p.c
	build g++ main.cc p.o "${NEIGHBOUR[@]}"
	printf 'p:e: { n = %d }\n' {1..8} | traces ./a.out
}

@test "with a static libweft, a probe is recorded from the program's earliest constructor" {
	printf '#include <weft/weft.h>\nWEFT_EVENT(p, e, (i32, n));\nvoid fire(int n) { weft_trace(p, e, n); }\n' >fire.c
	echo 'void say(void) { weft_printf("early"); }' >>fire.c
	echo 'void fire(int n), say(void);
		__attribute__((constructor(101))) static void first(void) { say(); fire(1); }
		int main(void) { fire(2); }' >main.c
	cc -static main.c fire.c -I "$TOP/lib/include" "$WEFT_BUILD/lib/libweft.a"
	printf '%s\n' 'weft:printf: { msg = "early" }' 'p:e: { n = '{1,2}' }' | traces ./a.out
}
