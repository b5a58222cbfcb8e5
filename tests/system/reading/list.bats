#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2154 # "run --separate-stderr" sets stderr.

load ../lib/common

# Two files that share one event, and give another's name different fields.
write_sources()
{
	cat >shop.h <<-END
		#include <weft/weft.h>
		WEFT_EVENT(shop, order, (u64, id), (string, item));
	END
	cat >main.c <<-END
		#include "shop.h"
		WEFT_EVENT(shop, clash, (u8, a));
		int main(void) { weft_printf("hello"); return 0; }
	END
	cat >other.c <<-END
		#include "shop.h"
		WEFT_EVENT(shop, clash, (f64, longer));
		WEFT_SPAN(job, step, (u32, n));
	END
}

compile()
{
	"${COMPILER:-cc}" -O2 -I"$TOP/lib/include" -I"$TOP/module/uapi" -L"$WEFT_BUILD/lib" "$@"
}

lists_shop()
{
	weft list "$1" >seen 2>&1
	diff -u - seen <<-END
		job:step_begin(u32 n, hex64 weft_span)
		job:step_end(hex64 weft_span)
		shop:clash(u8 a)
		shop:clash(f64 longer)
		shop:order(u64 id, string item)
		weft:printf(string msg)
	END
}

# list_refuses FILE TEXT
list_refuses()
{
	run -1 --separate-stderr timeout 60 weft list "$1"
	echo "$stderr"
	[[ -z $output && $stderr == "weft: "*"\"$1\""*"$2"* ]]
}

@test "list reads programs and libraries, however they were linked" {
	local flags

	write_sources
	for flags in -no-pie '-fPIE -pie' -s '-static -s' '-fPIC -shared -s' \
		'-flto -Wl,--gc-sections'; do
		# shellcheck disable=SC2086
		compile $flags -o shop main.c other.c -lweft -pthread
		lists_shop shop
	done
}

@test "list reads objects and archives" {
	write_sources
	compile -c main.c other.c
	ld -r -o both.o main.o other.o
	lists_shop both.o
	ar rcs libshop.a main.o other.o
	lists_shop libshop.a
	truncate -s -100 libshop.a
	list_refuses libshop.a "is cut short"
}

@test "list reads a library for 32-bit ARM" {
	need arm-linux-gnueabihf-gcc
	write_sources
	COMPILER=arm-linux-gnueabihf-gcc compile -fPIC -shared -s -o libshop.so main.c other.c
	lists_shop libshop.so
}

@test "list spells kinds as the source does, and finds a program on PATH" {
	PATH=$PROGRAMS:$PATH weft list view-kinds >seen
	diff -u - seen <<-END
		kinds:arrays(array(i16, 2) pair, array(i16) some, array(i16) empty, bytes raw, u32 _own_length)
		kinds:enums(enum(size) named, enum(size) unnamed)
		kinds:integers(i8 small, i64 least, u64 most, hex16 mask, bool yes, ptr address)
		kinds:nothing()
		kinds:reals(f32 single, f64 tenth, f64 sum)
		kinds:text(string value)
	END
}

@test "list prints JSON" {
	need jq
	weft list --json "$PROGRAMS/view-kinds" | jq -e '(.events | length) == 6 and .events[5] ==
		{ name: "kinds:text", level: 13, fields: [{ name: "value", kind: "string" }] }'
}

@test "list escapes names" {
	need jq
	sed 's/kinds:text/kinds:\x1b\xffxt/g' "$PROGRAMS/view-kinds" >odd
	weft list odd | grep -Fx 'kinds:\x1b\xffxt(string value)'
	weft list --json odd | jq -e '.events[0].name == "kinds:\\x1b\\xffxt"'
}

@test "list points from a program with no events to its libraries" {
	write_sources
	compile -fPIC -shared -o libshop.so other.c -lweft
	echo 'int main(void) { return 0; }' >plain.c
	compile -o user plain.c -Wl,--no-as-needed,-rpath-link,"$WEFT_BUILD/lib" -L. -lshop -lweft -lm
	run -0 --separate-stderr weft list user
	[[ -z $output && $stderr == *"no events of its own"*": libshop.so" ]]

	compile -DWEFT_NO_PROBES -o bare main.c other.c
	run -0 --separate-stderr weft list --json bare
	[[ $output == *'"events": []'* && $stderr == *'"bare" defines no events.'* ]]
}

@test "list explains a file that it cannot read" {
	local size

	mkdir folder
	mkfifo fifo
	touch empty
	echo 'some words' >words
	printf '#!/bin/sh\nexec shop\n' >wrapper
	objcopy --only-keep-debug "$PROGRAMS/view-kinds" debug
	sed 's/WEv1/WEv2/g' "$PROGRAMS/view-kinds" >newer
	list_refuses missing "No such file"
	list_refuses folder "is a folder"
	list_refuses fifo "is not a regular file"
	list_refuses empty "is empty"
	list_refuses words "is not an ELF file"
	list_refuses wrapper "is a script"
	list_refuses debug "only debugging information"
	list_refuses newer "unknown format"
	for size in 4 40 5000 -1; do
		head -c $size "$PROGRAMS/view-kinds" >short
		list_refuses short "is cut short"
	done
}
