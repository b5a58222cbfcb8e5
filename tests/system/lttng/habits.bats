#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What the provider headers of real projects do, whether or not LTTng's manual allows it.

load ../lib/common
load ../lib/lttng

NUMBER='TP_ARGS(int, n), TP_FIELDS(ctf_integer(int, n, n))'

# in_both_languages ARGUMENT... <EXPECTED
in_both_languages()
{
	local compiler

	need g++ clang
	cat >expected
	for compiler in gcc clang "g++ -xc++" "clang++ -xc++"; do
		# shellcheck disable=SC2086 # a list of words
		build $compiler "$@"
		traces ./a.out <expected
	done
}

@test "versions 0 and 1 mix in a header, and headers of each in a file" {
	provider old <<<"TRACEPOINT_EVENT(old, e, LTTNG_UST_TP_ARGS(int, n), TP_FIELDS(lttng_ust_field_integer(int, n, n)))"
	provider new <<<"TRACEPOINT_EVENT(new, e, $NUMBER)"
	sed -i -E '/^#/s/\<TRACEPOINT_/LTTNG_UST_&/' new.h
	echo '#include "old.h"' >>new.c
	program new.c 'tracepoint(new, e, 1); lttng_ust_tracepoint(old, e, 2);'
	build cc main.c
	printf '%s\n' 'new:e: { n = 1 }' 'old:e: { n = 2 }' | traces ./a.out
}

@test "a C++ temporary lives until its field is recorded" {
	need g++
	provider p <<<'#include <string>
		#include <vector>
		TRACEPOINT_EVENT(p, e, TP_ARGS(const std::string &, text), TP_FIELDS(
			ctf_string(a, (text + std::string(300, 97)).c_str())
			ctf_sequence(int, v, std::vector<int>(2, 5).data(), size_t, 2)
			ctf_string(b, (text + " and enough to need the heap").c_str())
			ctf_integer(size_t, n, std::string(400, 98).size())))'
	program p.c 'tracepoint(p, e, std::string("x"));'
	build g++ -xc++ main.c
	MALLOC_PERTURB_=35 GLIBC_TUNABLES=glibc.malloc.tcache_count=0 traces ./a.out <<-EOF
		p:e: { a = "x$(printf 'a%.0s' {1..300})", _v_length = 2, v = [ [0] = 5, [1] = 5 ], b = "x and enough to need the heap", n = 400 }
	EOF
}

@test "pointers, const types, bool and enums are integers, and an int is a float's bits" {
	provider p <<<'#ifndef TRACEPOINT_HEADER_MULTI_READ
		enum sign { MINUS = -1, PLUS = 1 };
		#endif
		TRACEPOINT_EVENT(p, e, TP_ARGS(void *, p, bool, b, const int *, v), TP_FIELDS(
			ctf_integer(void *, p, p) ctf_integer_hex(const void *, h, p) ctf_integer(const int, c, *v)
			ctf_integer(bool, b, b) ctf_integer(enum sign, s, MINUS) ctf_float(int, f, 0x40000000)
			ctf_float(long double, l, 0.5) ctf_array(const int, v, v, 1) ctf_array_hex(void *, ps, &p, 1)))'
	program p.c 'const int v = -4; tracepoint(p, e, (void *)16, true, &v);'
	in_both_languages main.c <<<'p:e: { p = 16, h = 0x10, c = -4, b = 1, s = -1, f = 2, l = 0.5, v = [ [0] = -4 ], ps = [ [0] = 0x10 ] }'
}

@test "a provider in C serves a caller in C++, although they spell bool differently" {
	need g++
	provider p <<<'TRACEPOINT_EVENT(p, e, TP_ARGS(bool, b), TP_FIELDS(ctf_integer(bool, b, b)))'
	program p.h 'tracepoint(p, e, true);'
	sed -i '1s/.*/extern "C" {\n&\n}/' main.c
	compile cc -c -DTRACEPOINT_CREATE_PROBES -xc p.h -o p.o
	build g++ -DTRACEPOINT_DEFINE p.o -xc++ main.c
	traces ./a.out <<<'p:e: { b = 1 }'
}

@test "an array or a string may come through a pointer of another type" {
	provider p <<<'TRACEPOINT_EVENT(p, e, TP_ARGS(const uint16_t *, words, const unsigned char *, text), TP_FIELDS(
		ctf_array(uint8_t, bytes, words, 2) ctf_string(text, text) ctf_string(any, (const void *)text)))'
	program p.c 'const uint16_t word = 0x0101; tracepoint(p, e, &word, (const unsigned char *)"hi");'
	in_both_languages main.c <<<'p:e: { bytes = [ [0] = 1, [1] = 1 ], text = "hi", any = "hi" }'
}

@test "an event may have no arguments and no fields" {
	provider p <<<'TRACEPOINT_EVENT(p, a, TP_ARGS(void), TP_FIELDS())
		TRACEPOINT_EVENT(p, b, TP_ARGS(), TP_FIELDS(ctf_integer(int, n, 1)))
		TRACEPOINT_EVENT(p, c, TP_ARGS(int, unused), TP_FIELDS())'
	program p.c 'tracepoint(p, a); tracepoint(p, b, ); do_tracepoint(p, a); tracepoint(p, c, 0);'
	printf '%s\n' 'p:a: { }' 'p:b: { n = 1 }' 'p:a: { }' 'p:c: { }' | in_both_languages -pedantic main.c
}

@test "macros may name the provider, the arguments and the fields" {
	provider p <<<'#define NAME p
		#define EVENT renamed
		#define FIELD count
		#define ARGUMENTS int, n, const char *, text
		#define COMMON(prefix) ctf_integer(int, prefix##_n, n) ctf_integer(int, FIELD, n)
		#define WRAPPED(name, args, fields) TRACEPOINT_EVENT(NAME, name, TP_ARGS(args), TP_FIELDS(fields))
		TRACEPOINT_EVENT(TRACEPOINT_PROVIDER, EVENT, TP_ARGS(ARGUMENTS), TP_FIELDS(COMMON(my) ctf_string(class, text)))
		TRACEPOINT_LOGLEVEL(NAME, EVENT, TRACE_INFO)
		WRAPPED(outer, TP_ARGS(ARGUMENTS), TP_FIELDS(ctf_string(text, text) ctf_integer(int, int, n)))'
	program p.c 'tracepoint(TRACEPOINT_PROVIDER, EVENT, 1, "a");
		if (tracepoint_enabled(NAME, outer)) do_tracepoint(NAME, outer, 2, "b");'
	in_both_languages main.c <<-'EOF'
		p:renamed: { my_n = 1, count = 1, class = "a" }
		p:outer: { text = "b", int = 2 }
	EOF
}

@test "#ifndef finds tracepoint_enabled and do_tracepoint" {
	provider p <<<"TRACEPOINT_EVENT(p, e, $NUMBER)"
	program p.c '#ifndef tracepoint_enabled
		#error
		#elif !defined(do_tracepoint) || !defined(lttng_ust_tracepoint_enabled)
		#error
		#endif
		tracepoint_enabled(p, e) ? do_tracepoint(p, e, 1) : (void)0;'
	build cc main.c
	traces ./a.out <<<'p:e: { n = 1 }'
}

@test "tracelog.h may follow tracepoint-event.h" {
	provider p <<<"TRACEPOINT_EVENT(p, e, $NUMBER)"
	echo '#include <lttng/tracelog.h>' >>p.h
	program p.c 'tracepoint(p, e, 1); tracelog(TRACE_INFO, "hi");'
	in_both_languages main.c <<-'EOF'
		p:e: { n = 1 }
		lttng_ust_tracelog:LTTNG_UST_TRACEPOINT_LOGLEVEL_INFO: { line = 4, file = "main.c", func = "main", _msg_length = 2, msg = "hi" }
	EOF
}

@test "a program with dynamic linkage needs no tracer, and gets its provider by preload or dlopen" {
	need g++ clang
	provider p <<<"TRACEPOINT_EVENT(p, e, $NUMBER)"
	program p.h 'void *provider;
		if (dlerror() || errno) return 1;
		tracepoint(p, e, 1);
		provider = dlopen("./p.so", RTLD_NOW);
		tracepoint(p, e, 2);
		if (provider) dlclose(provider);
		tracepoint(p, e, 3);'
	build cc -shared -fPIC -o hidden.so -DTRACEPOINT_CREATE_PROBES -xc p.h
	for compiler in "gcc -O2 -flto -flto-partition=max -s -Wl,--gc-sections" "gcc -no-pie -std=c99" \
		"clang -O2" "g++ -xc++" "clang++ -xc++"; do
		# shellcheck disable=SC2086 # a list of words
		compile $compiler -pedantic -DTRACEPOINT_DEFINE -DTRACEPOINT_PROBE_DYNAMIC_LINKAGE main.c -ldl
		[ "$(ldd a.out | grep -c 'weft\|lttng')" -eq 0 ]
		./a.out
		cp hidden.so p.so
		traces ./a.out <<<'p:e: { n = 2 }'
		printf 'p:e: { n = %d }\n' 1 2 3 | traces env LD_PRELOAD=./p.so ./a.out
		rm p.so
	done
}

@test "tracepoint.h brings the system headers that programs expect of it" {
	program lttng/tracepoint.h 'const bool found = dlsym(dlopen(NULL, RTLD_NOW), "puts");
		const uint8_t size = (uint8_t)strlen("four");
		assert(getpid() == syscall(SYS_getpid));
		printf("%d %d\n", found, abs(-size));'
	compile cc main.c -ldl
	[ "$(./a.out)" = "1 4" ]
}

@test "a provider may have thousands of events" {
	seq 3000 | sed "s/.*/TRACEPOINT_EVENT(p, e&, $NUMBER)/" | provider p
	program p.c 'tracepoint(p, e1, 1); tracepoint(p, e1500, 2); tracepoint(p, e3000, 3);'
	build cc main.c
	printf 'p:e%d: { n = %d }\n' 1 1 1500 2 3000 3 | traces ./a.out
	[ "$(weft list a.out | grep -c '^p:e[0-9]*(i32 n)$')" -eq 3000 ]
}

@test "a header may keep helpers for its fields under TRACEPOINT_CREATE_PROBES" {
	provider p <<<'#ifdef TRACEPOINT_CREATE_PROBES
		static int twice(int n) { return 2 * n; }
		#endif
		TRACEPOINT_EVENT(p, e, TP_ARGS(int, n), TP_FIELDS(ctf_integer(int, n, twice(n))))'
	program p.h 'tracepoint(p, e, 2);'
	build cc main.c p.c
	traces ./a.out <<<'p:e: { n = 4 }'
}
