#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# LTTng's macros record what they do under LTTng.

load ../lib/common
load ../lib/lttng

STRICT=(-pedantic -Wshadow -Wconversion -Wcast-qual -Wundef -Wredundant-decls -Wformat=2)

# Prints the events with their log levels.
levelled_events()
{
	babeltrace2 --no-delta --fields=loglevel trace 2>&1 |
		sed -E '/ lttng_ust_(statedump|lib):/d; s/^\[[^]]+\] //; s/ \{ cpu_id = [^}]*\},//; s/ \{ vpid = [^}]*\},//'
}

records_every_field()
{
	build "$@" "${STRICT[@]}" -o fields "$SOURCES"/fields{,-provider}.c
	record ./fields
	levelled_events | diff -u "$SOURCES/fields.txt" -
}

@test "every macro records what LTTng does, with gcc" {
	records_every_field gcc -std=c99 -Wstrict-prototypes -Wmissing-prototypes
	records_every_field gcc -O2 -flto -flto-partition=max -fvisibility=hidden -Wl,--gc-sections
}

@test "every macro records what LTTng does, with clang" {
	need clang
	records_every_field clang -O2 -Wstrict-prototypes -Wmissing-prototypes
}

@test "every macro records what LTTng does, in C++" {
	need g++ clang++
	records_every_field g++ -xc++ -std=c++11 -O2 -Wold-style-cast -Wzero-as-null-pointer-constant
	records_every_field clang++ -xc++ -std=c++20 -Wold-style-cast
}

@test "no probe reads out of bounds" {
	records_every_field gcc -O1 -fsanitize=address,undefined -fno-sanitize-recover=all
}

@test "version 1 of the macros records the same, with version 0 turned off" {
	mkdir -p tests/system/programs/lttng
	for file in fields.h fields.c fields-provider.c; do
		sed -E 's/\<(TRACEPOINT_|TP_)/LTTNG_UST_&/g; s/\<ctf_/lttng_ust_field_/g
			s/\<TRACE_/LTTNG_UST_TRACEPOINT_LOGLEVEL_/; s/_INSTANCE\(all, \w+,/& all,/
			s/\<(do_tracepoint|tracepoint_enabled|tracepoint|tracef|tracelog)\(/lttng_ust_&/' \
			"$SOURCES/$file" >"tests/system/programs/lttng/$file"
	done
	echo 'int tracepoint, TP_ARGS, TRACE_INFO; int ctf_string(void);' >>tests/system/programs/lttng/fields-provider.c
	cp "$SOURCES/fields.txt" tests/system/programs/lttng
	SOURCES=tests/system/programs/lttng records_every_field gcc -DLTTNG_UST_COMPAT_API_VERSION=1
}

@test "weft list shows events, instances and levels without running the program" {
	need jq
	compile cc -c "$SOURCES/fields-provider.c"
	weft list fields-provider.o >listing
	[ "$(cut -d '(' -f 1 listing | xargs)" = "$(echo all:{arrays,enums,first,floats,integers,more_floats,route,second,sequences,ten,texts})" ]
	grep -Fx 'all:second(i32 n, string text)' listing
	[ "$(weft list --json fields-provider.o | jq -c '[.. | .level? | numbers]')" = '[13,13,13,14,0,13,13,4,13,13,13]' ]
}

@test "an instance may have a class from another provider's library" {
	provider base <<<'TRACEPOINT_ENUM(base, state, TP_ENUM_VALUES(ctf_enum_value("on", 1)))
		TRACEPOINT_EVENT_CLASS(base, switch, TP_ARGS(int, n), TP_FIELDS(ctf_enum(base, state, int, n, n)))'
	provider lamp <<<'LTTNG_UST_TRACEPOINT_EVENT_INSTANCE(base, switch, lamp, lit, TP_ARGS(int, n))'
	program lamp.h 'tracepoint(lamp, lit, 1);'
	build cc -shared -fPIC -fvisibility=hidden -o base.so base.c
	build cc main.c lamp.c ./base.so
	traces ./a.out <<<'lamp:lit: { n = ( "on" : container = 1 ) }'
	[ "$(weft list a.out | head -1)" = 'lamp:lit()' ]
}

@test "blobs are bytes, and text is not read past its NUL" {
	provider p <<<'TRACEPOINT_EVENT(p, e, TP_ARGS(const char *, text), TP_FIELDS(
		lttng_ust_field_fixed_length_blob(fixed, text, 2, "text/plain")
		lttng_ust_field_variable_length_blob(variable, text, size_t, 1, "text/plain")
		lttng_ust_field_fixed_length_blob_nowrite(unseen, text, 2, "text/plain")
		lttng_ust_field_variable_length_blob_nowrite(unseen2, text, size_t, 1, "text/plain")
		ctf_array_text(char, array, text, 64) ctf_sequence_text(char, sequence, text, int, 64)))'
	program p.h 'char *page = mmap(0, 1 << 17, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
		munmap(page + (1 << 16), 1 << 16);
		tracepoint(p, e, strcpy(page + (1 << 16) - 3, "ab"));
		tracepoint(p, e, NULL);'
	build cc -include sys/mman.h main.c p.c
	traces ./a.out <<-'EOF'
		p:e: { fixed = [ [0] = 0x61, [1] = 0x62 ], _variable_length = 1, variable = [ [0] = 0x61 ], array = "ab", _sequence_length = 64, sequence = "ab" }
		p:e: { fixed = [ [0] = 0x0, [1] = 0x0 ], _variable_length = 0, variable = [ ], array = "", _sequence_length = 64, sequence = "" }
	EOF
}

@test "arguments and fields are evaluated once if the event is enabled, and otherwise not at all" {
	provider p <<<'TRACEPOINT_EVENT(p, on, TP_ARGS(int *, n), TP_FIELDS(ctf_integer(int, n, ++*n)))
		TRACEPOINT_EVENT_INSTANCE(p, on, off, TP_ARGS(int *, n))'
	program p.h 'int n[2] = { 0 }, *at = n;
		tracepoint(p, off, at++);
		do_tracepoint(p, off, at);
		tracepoint(p, on, at++);
		printf("%d %d %d %d\n", n[0], (int)(at - n), !!tracepoint_enabled(p, on), !!tracepoint_enabled(p, off));'
	build cc main.c p.c
	traces -e p:on ./a.out <<<'p:on: { n = 1 }'
	[ "$(cat out)" = "1 1 1 0" ]
	[ "$(WEFT_DISABLE=1 ./a.out)" = "0 0 0 0" ]
}

@test "constructors and destructors may fire tracepoints" {
	provider p <<<'TRACEPOINT_EVENT(p, e, TP_ARGS(int, n), TP_FIELDS(ctf_integer(int, n, n)))'
	program p.h 'tracepoint(p, e, 2);'
	echo '__attribute__((constructor)) static void first(void) { tracepoint(p, e, 1); }
		__attribute__((destructor)) static void last(void) { tracepoint(p, e, 3); }' >>main.c
	build cc main.c p.c
	printf 'p:e: { n = %d }\n' 1 2 3 | traces ./a.out
}

@test "native probes and LTTng's share a file and a library" {
	provider p <<<'TRACEPOINT_EVENT(p, e, TP_ARGS(int, n), TP_FIELDS(ctf_integer(int, n, n)))'
	program p.c 'weft_trace(native, e, 1); tracepoint(p, e, 2); weft_printf("3"); tracef("4");'
	sed -i '1i #include <weft/weft.h>\nWEFT_EVENT(native, e, (i32, n));
		1a #include <lttng/tracef.h>' main.c
	build cc main.c -L"$WEFT_BUILD/lib" -lweft
	traces ./a.out <<-'EOF'
		native:e: { n = 1 }
		p:e: { n = 2 }
		weft:printf: { msg = "3" }
		lttng_ust_tracef:event: { _msg_length = 1, msg = "4" }
	EOF
	[ "$(ldd a.out | grep -c 'libweft\.so')" -eq 1 ]
}

@test "tracef keeps a long text whole, and errno" {
	program lttng/tracef.h 'static const int widths[] = { 1, 256, 257, 4096, 4097, 100000, 1000000 };
		errno = ENOENT;
		for (int i = 0; i < 7; i++)
			tracef("%0*d", widths[i], 7);
		tracef("%m");'
	build cc main.c
	{
		for width in 1 256 257 4096 4097 100000; do
			printf 'lttng_ust_tracef:event: { _msg_length = %d, msg = "%0*d" }\n' $width $width 7
		done
		echo 'lttng_ust_tracef:event: { _msg_length = 25, msg = "No such file or directory" }'
	} >expected
	record ./a.out
	events 2>warnings | grep ^lttng_ust_tracef: | cmp expected -
	[ "$(counted lost)" -eq 1 ]
}

@test "tracelog has an event for each level, and takes version 0's names and variables" {
	levels=(EMERG ALERT CRIT ERR WARNING NOTICE INFO DEBUG_{SYSTEM,PROGRAM,PROCESS,MODULE,UNIT,FUNCTION,LINE} DEBUG DEBUG)
	program lttng/tracelog.h 'for (int level = TRACE_EMERG; level <= TRACE_DEBUG + 1;) tracelog(level++, "x");'
	build cc main.c
	record ./a.out
	for i in "${!levels[@]}"; do
		echo "TRACE_${levels[i]} ($((i < 14 ? i : 14))) lttng_ust_tracelog:LTTNG_UST_TRACEPOINT_LOGLEVEL_${levels[i]}:" \
			'{ line = 4, file = "main.c", func = "main", _msg_length = 1, msg = "x" }'
	done | diff -u - <(levelled_events)
}
