#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Build systems find the prefix, and LTTng's own examples build in it as they are.

load ../lib/common
load ../lib/lttng

EXAMPLES=usr/share/doc/liblttng-ust-dev/examples

# Container images often have dpkg leave documentation out.
find_examples()
{
	local cache=$HOME/.cache/weft/liblttng-ust-dev

	examples=/$EXAMPLES
	[ ! -f "$examples/demo/demo.c" ] || return 0
	examples=$cache/$EXAMPLES
	[ ! -f "$examples/demo/demo.c" ] || return 0
	need apt-get
	mkdir -p "$cache"
	apt-get download liblttng-ust-dev
	dpkg -x liblttng-ust-dev_*.deb "$cache"
}

# example NAME [MAKE-ARGUMENT]...: its Makefile writes beside its sources, so it is given links.
example()
{
	find_examples
	ln -s "$examples/$1"/* .
	CPATH=$LTTNG_PREFIX/include LIBRARY_PATH=$LTTNG_PREFIX/lib make -s CFLAGS='-Wall -Werror' "${@:2}"
	export LD_LIBRARY_PATH=$LTTNG_PREFIX/lib
}

# Two examples sleep after each of 100,000 events.
without_sleep()
{
	echo 'int usleep(unsigned int us) { return 0; }' | cc -shared -o no-sleep.so -xc -
	record env LD_PRELOAD=./no-sleep.so "$@"
}

# payload N: the fields that demo and hello-static-lib record.
payload()
{
	printf '{ intfield = %d, intfield2 = 0x%X, longfield = %d, netintfield = %d, netintfieldhex = 0x%X, ' "$1"{,,,,}
	echo 'arrfield1 = [ [0] = 1, [1] = 2, [2] = 3 ], arrfield2 = "test", _seqfield1_length = 4,' \
		'seqfield1 = [ [0] = 116, [1] = 101, [2] = 115, [3] = 116 ], _seqfield2_length = 4,' \
		'seqfield2 = "test", stringfield = "test", floatfield = 2222, doublefield = 2 }'
}

@test "the example easy-ust" {
	example easy-ust
	without_sleep ./sample
	[ "$(own_events | uniq -c)" = ' 100000 sample_component:message: { message = "Hello World" }' ]
}

@test "the example gen-tp" {
	example gen-tp PYTHON=
	without_sleep ./sample
	[ "$(own_events | uniq -c)" = ' 100000 sample_tracepoint:message: { message = "Hello World\n" }' ]
}

@test "the example demo" {
	example demo
	LD_LIBRARY_PATH='' ./demo
	{
		echo 'ust_tests_demo:starting: { value = 123 }'
		for i in {0..4}; do
			echo "ust_tests_demo2:loop: $(payload "$i")"
		done
		echo 'ust_tests_demo:done: { value = 456 }'
		echo 'ust_tests_demo3:done: { value = 42 }'
	} | traces sh ./demo-trace
}

@test "the example demo-tracef" {
	example demo-tracef
	printf 'lttng_ust_tracef:event: { _msg_length = 46, msg = "This is a \\"mystring test\\" formatted %d event 42" }\n' \
		{0..4} {0..4} | traces sh -c './demo-tracef && ./demo-vtracef'
}

@test "the example demo-tracelog" {
	example demo-tracelog
	name=lttng_ust_tracelog:LTTNG_UST_TRACEPOINT_LOGLEVEL_ERR
	line=$(grep -n 'lttng_ust_tracelog(' demo-tracelog.c | cut -d : -f 1)
	printf "$name: { line = $line, file = \"demo-tracelog.c\", func = \"main\", _msg_length = 17, msg = \"%s\" }\n" \
		"Error condition "{0..4} | traces ./demo-tracelog
	line=$(grep -n 'lttng_ust_vtracelog(' demo-vtracelog.c | cut -d : -f 1)
	printf "$name: { line = $line, file = \"demo-vtracelog.c\", func = \"print_err\", _msg_length = 52, msg = \"%s\" }\n" \
		'This is a \"mystring test\" formatted '{0..4}' error event 42' | traces ./demo-vtracelog
}

@test "the example hello-static-lib" {
	example hello-static-lib
	record -e 'ust_tests_hello:*' ./hello
	[ "$(counted recorded) $(counted lost)" = "1000000 0" ]
	own_events | head -1000 >first
	for i in {0..999}; do
		printf 'ust_tests_hello:tptest: '
		payload "$i"
	done | diff - first
}

@test "the CMake example, with only CMAKE_PREFIX_PATH set" {
	need cmake g++
	find_examples
	PKG_CONFIG_PATH='' CMAKE_PREFIX_PATH=$LTTNG_PREFIX cmake "$examples/cmake-multiple-shared-libraries" >log
	grep -F "Found LTTngUST: $LTTNG_PREFIX/lib/liblttng-ust.so" log | grep -F '"2.13.5"'
	make -s -j2 tester
	traces ./tester <<-'EOF'
		gydle_om:align_query: { query_name = "moleculeX" }
		gydle_om:test_alignment: { alignment = "my-alignment" }
	EOF
}

@test "an install works after it is moved, and takes none of LTTng's sonames" {
	make -s -C "$TOP" B="$WEFT_BUILD" install DESTDIR="$PWD/stage" PREFIX=/opt/weft
	mv stage/opt/weft moved
	prefix=$PWD/moved/lib/weft/lttng
	export PKG_CONFIG_PATH=$prefix/lib/pkgconfig PATH=$prefix/bin:$PWD/moved/bin:$PATH
	pkg-config --atleast-version=2.10 lttng-ust
	echo 'TRACEPOINT_EVENT(p, e, TP_ARGS(int, n), TP_FIELDS(ctf_integer(int, n, n)))' >p.tp
	lttng-gen-tp p.tp
	program p.h 'lttng_ust_init_thread(); tracepoint(p, e, 1);'
	# shellcheck disable=SC2046 # a list of words
	cc -include lttng/ust-thread.h main.c p.o $(pkg-config --cflags --libs lttng-ust) -llttng-ust-common
	traces ./a.out <<<'p:e: { n = 1 }'
	[ "$(ldd a.out | grep -c "libweft.* => $PWD/moved/")" -eq 2 ]
	traces env LD_LIBRARY_PATH="$prefix/lib" LD_PRELOAD=liblttng-ust-fork.so:liblttng-ust-fd.so ./a.out \
		<<<'p:e: { n = 1 }'
	[ "$(readelf -d "$prefix"/lib/*.so | grep -c '\[liblttng')" -eq 0 ]
	[ -z "$(find moved -xtype l)" ]
}

@test "lttng-gen-tp finds the provider past comments and directives, and passes flags on" {
	mkdir "my dir"
	cat >"my dir/a-b.tp" <<-'EOF'
		#define UNUSED \
			TRACEPOINT_EVENT(no, e, TP_ARGS(), TP_FIELDS())
		/* TRACEPOINT_EVENT(nor, this
		 **/
		LTTNG_UST_TRACEPOINT_EVENT ( // TRACEPOINT_EVENT(never,
			p, e, TP_ARGS(), TP_FIELDS(ctf_string(url, "http://" HOST "/$HOME\\")))
	EOF
	CFLAGS="-DHOST='\"a b\"'" lttng-gen-tp "my dir/a-b.tp"
	program "my dir/a-b.h" 'tracepoint(p, e);'
	build cc main.c "my dir/a-b.o"
	# shellcheck disable=SC2016 # it must come through as it is
	traces ./a.out <<<'p:e: { url = "http://a b/$HOME\\" }'
	lttng-gen-tp "my dir/a-b.tp" --output=other.h
	[ "$(echo other.*)" = other.h ]
}

@test "lttng-gen-tp says what is wrong" {
	printf 'TRACEPOINT_EVENT(%s, e, TP_ARGS(), TP_FIELDS())\n' a b >two.tp
	: >none.tp
	while IFS='|' read -r arguments message; do
		# shellcheck disable=SC2086 # a list of words
		run -2 lttng-gen-tp $arguments
		[ "$output" = "lttng-gen-tp: $message" ]
	done <<-'EOF'
		|name a template. See lttng-gen-tp --help.
		two.tp|"two.tp" has the providers a b. Give each its own template.
		none.tp|"none.tp" defines no event. It needs an LTTNG_UST_TRACEPOINT_EVENT().
		absent.tp|cannot read the template "absent.tp".
		two.tp -o two.x|the output "two.x" must end in .h, .c or .o.
		two.tp -o two.o|"two.o" is made from "two.c". Add -o for that.
		two.tp --fast|unknown option --fast. See lttng-gen-tp --help.
	EOF
	echo 'TRACEPOINT_EVENT(a, e, TP_ARGS(no_such_type, n), TP_FIELDS())' >bad.tp
	run -1 lttng-gen-tp bad.tp
}
