#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2154 # "run --separate-stderr" sets stderr and stderr_lines.
#
# Traces whose times and losses must be exact are written here, byte by byte.

load ../lib/common

export TZ=UTC

# bytes WIDTH NUMBER...: writes little-endian integers.
bytes()
{
	local width=$1 number i byte

	shift
	for number; do
		for ((i = 0; i < width; i++)); do
			printf -v byte '\\x%02x' $((number >> 8 * i & 255))
			printf %b "$byte"
		done
	done
}

# metadata FOLDER UUID_DIGIT EVENT CONTEXT: a trace with one event, and two numbers as its context.
metadata()
{
	mkdir -p "$1"
	cat >"$1/metadata" <<-END
		/* CTF 1.8 */
		typealias integer { size = 32; } := u32;
		typealias integer { size = 64; } := u64;
		trace {
			major = 1; minor = 8; byte_order = le;
			uuid = "00000000-0000-0000-0000-00000000000$2";
			packet.header := struct { u32 magic; u32 stream_instance_id; };
		};
		clock { name = wall; freq = 1000000000; offset_s = 3600; absolute = true; };
		typealias integer { size = 64; map = clock.wall.value; } := ns;
		stream {
			packet.context := struct {
				ns timestamp_begin; ns timestamp_end; u64 content_size; u64 packet_size;
				u64 packet_seq_num; u64 events_discarded; u64 cpu_id;
			};
			event.header := struct { ns timestamp; };
			event.context := struct { $4 };
		};
		event { name = "$3"; fields := struct { u64 n; }; };
	END
}

# packet CPU SEQUENCE LOST_SO_FAR NS...: one event at each time, with that time as its field.
packet()
{
	local cpu=$1 sequence=$2 lost=$3 bits=$(((64 + 24 * ($# - 3)) * 8)) ns
	local times=(0 "${@:4}")

	shift 3
	bytes 4 0xc1fc1fc1 "$cpu"
	bytes 8 "${1:-0}" "${times[-1]}" $bits $bits "$sequence" "$lost" "$cpu"
	for ns; do
		bytes 8 "$ns"
		bytes 4 7 8
		bytes 8 "$ns"
	done
}

user_metadata()
{
	metadata "$1" 1 app:tick 'u32 vpid; u32 vtid;'
}

# small_trace FOLDER NS...
small_trace()
{
	user_metadata "$1"
	packet 0 0 0 "${@:2}" >"$1/main_0"
}

# refuses TEXT COMMAND...: it fails with one message, of a cause that has TEXT and a cure.
refuses()
{
	run -1 --separate-stderr timeout 60 "${@:2}"
	echo "$stderr"
	[[ -z $output && ${#stderr_lines[@]} -eq 2 && ${stderr_lines[0]} == "weft: "*"$1"* ]]
}

@test "view merges kernel and user traces in time order" {
	small_trace trace/ust/uid/1000/64-bit 5 2000000010
	metadata trace/kernel 2 sched_tick 'u32 tid; u32 cycles;'
	packet 1 0 0 1500 >trace/kernel/main_1
	weft view trace >seen 2>&1
	diff -u - seen <<-END
		01:00:00.000000005 +0.000000000  cpu0  7/8  app:tick n=5
		01:00:00.000001500 +0.000001495  cpu1  /7   sched_tick n=1500 [cycles=8]
		01:00:02.000000010 +1.999998510  cpu0  7/8  app:tick n=2000000010
	END
}

@test "view shows once what overlapping chunks share" {
	user_metadata trace/first
	user_metadata trace/second
	(packet 0 0 0 1 && packet 0 1 0 2) >trace/first/main_0
	(packet 0 1 0 2 && packet 0 2 0 3) >trace/second/main_0
	[[ $(weft view trace | sed 's/.* n=//' | xargs) == "1 2 3" ]]
}

@test "view marks lost events and lost packets" {
	user_metadata trace
	(packet 0 0 0 10 && packet 0 1 42 20 && packet 0 5 42 30) >trace/main_0
	weft view trace >seen 2>&1
	diff -u - seen <<-END
		01:00:00.000000010 +0.000000000  cpu0  7/8  app:tick n=10
		01:00:00.000000010 --- lost 42 events of main_0 between here and 01:00:00.000000020 ---
		01:00:00.000000020 +0.000000010  cpu0  7/8  app:tick n=20
		01:00:00.000000020 --- lost 3 packets of main_0 between here and 01:00:00.000000030 ---
		01:00:00.000000030 +0.000000010  cpu0  7/8  app:tick n=30
	END
}

@test "view shows every kind of field" {
	record -- "$PROGRAMS/view-kinds"
	weft view trace | sed -E 's|^[0-9:.]{18} \+[0-9.]+  cpu[0-9]+ +view-kinds ([0-9]+)/\1  ||' >seen
	diff -u - seen <<-END
		kinds:integers small=-1 least=-9223372036854775808 most=18446744073709551615 mask=0xbeef yes=1 address=0x0
		kinds:reals single=0.1 tenth=0.1 sum=0.30000000000000004
		kinds:enums named=few(2) unnamed=-7
		kinds:arrays pair=[1,-2] some=[1,-2,3] empty=[] raw=[0x1,0xff] _own_length=5
		kinds:nothing
	END
}

@test "view keeps UTF-8, and escapes whatever could control a terminal" {
	cp "$PROGRAMS/view-kinds" $'a\e[2Jb'
	LD_LIBRARY_PATH=$WEFT_BUILD/lib record -e kinds:text -- $'./a\e[2Jb' 'é 日本 🧵' \
		$'\e[31m\a\x7f\r\n\t"\\' $'\xc2\x9b \x9b' $'\xe2\x80\xae' \
		$'\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xff \xe6\x97'
	weft view trace | sed -E 's|^.* cpu[0-9]+ +||; s| [0-9/]+  kinds:text||' >seen
	diff -u - seen <<-'END'
		a\x1b[2Jb value="é 日本 🧵"
		a\x1b[2Jb value="\x1b[31m\x07\x7f\r\n\t\"\\"
		a\x1b[2Jb value="\xc2\x9b \x9b"
		a\x1b[2Jb value="\xe2\x80\xae"
		a\x1b[2Jb value="\xc0\xaf \xed\xa0\x80 \xf4\x90\x80\x80 \xff \xe6\x97"
	END
}

@test "view with no folder takes the newest recording" {
	refuses "no weft-trace-" weft view
	small_trace weft-trace-20250102-000000-10 3
	small_trace weft-trace-20250102-000000-9 2
	small_trace weft-trace-20250102-000000 1
	touch weft-trace-20250103-000000.tar
	run -0 --separate-stderr weft view
	[[ $output == *" n=3" && $stderr == *weft-trace-20250102-000000-10 ]]
}

@test "view says that a trace has no events" {
	small_trace trace
	run -0 --separate-stderr weft view trace
	[[ -z $output && $stderr == *'"trace" has no events'* ]]
}

@test "view is quiet on a closed pipe, and not on a full disk" {
	# More text than a pipe holds, so that a write follows the reader's exit.
	record -- "$PROGRAMS/view-kinds" {1..20000}
	env --default-signal=PIPE weft view trace 2>errors | head -n 1
	[[ ${PIPESTATUS[0]} -eq 141 && ! -s errors ]]
	env --ignore-signal=PIPE weft view trace 2>errors | head -n 1
	[[ ${PIPESTATUS[0]} -eq 0 && ! -s errors ]]
	run -1 sh -c 'weft view trace >/dev/full'
	[[ $output == *"No space left"* ]]
}

@test "view explains a folder that holds no trace" {
	mkdir -p empty foreign/sub
	touch foreign/sub/notes
	refuses '"missing": No such file' weft view missing
	refuses 'Not a directory' weft view foreign/sub/notes
	refuses '"empty" holds no trace: it is empty' weft view empty
	refuses '"foreign" holds no trace: no file' weft view foreign
	echo 'Name: something else' >foreign/sub/metadata
	refuses '"foreign/sub/metadata" is cut short, damaged, or not CTF' weft view foreign
}

@test "view names what it may not read" {
	local path plain=()

	((EUID)) || plain=(setpriv --bounding-set '-dac_override,-dac_read_search')
	small_trace trace/ust 1
	for path in trace trace/ust trace/ust/metadata trace/ust/main_0; do
		chmod a-r $path
		refuses "\"$path\": Permission denied" "${plain[@]}" weft view trace
		chmod u+r $path
	done
}

@test "view explains a damaged length on which babeltrace crashes" {
	user_metadata trace
	sed -i 's/u64 n;/u32 n; u32 items[n];/' trace/metadata
	packet 0 0 0 0xffffffff >trace/main_0
	# GLib complains first.
	run -1 weft view trace
	[[ $output == *'weft: '*'"trace", which is probably damaged'* ]]
}

@test "view names a file that is cut short" {
	local size

	for size in 100 70 10; do
		small_trace trace 1 2
		truncate -s $size trace/main_0
		refuses 'trace/main_0" is cut short' weft view trace
	done
	truncate -s 300 trace/metadata
	refuses '"trace/metadata" is cut short' weft view trace
}

@test "view reads metadata in packets, and refuses half of one" {
	local bits

	small_trace trace 1
	mv trace/metadata text
	bits=$((($(wc -c <text) + 37) * 8))
	(bytes 4 0x75d11d57 0 0 0 0x1000000 0 $bits $bits && bytes 1 0 0 0 1 8 && cat text) \
		>trace/metadata
	[[ $(weft view trace) == *" n=1" ]]
	truncate -s 300 trace/metadata
	refuses '"trace/metadata" is cut short' weft view trace
}

@test "view fails on a trace whose time goes back" {
	small_trace trace 1 9 5 10
	run -1 --separate-stderr weft view trace
	[[ ${#stderr_lines[@]} -eq 2 && $stderr == *'cannot read the trace in "trace" to its end'* ]]
}

@test "the example records each file's checksum under spans" {
	printf foobar >six
	run -1 record -- "$WEFT_BUILD/examples/checksum" six missing
	grep -Fx '85944171f73967e8  six' out
	weft view trace | sed -E 's|^.*/[0-9]+  +||; s/(weft_span)=0x[0-9a-f]+$/\1/' | sort >seen
	diff -u - seen <<-END
		checksum:done path="six" size=6 sum=0x85944171f73967e8
		checksum:failed path="missing" error=2
		checksum:file_begin path="missing" weft_span
		checksum:file_begin path="six" weft_span
		checksum:file_end weft_span
		checksum:file_end weft_span
		checksum:open_begin weft_span
		checksum:open_begin weft_span
		checksum:open_end weft_span
		checksum:open_end weft_span
		checksum:read_begin offset=0 weft_span
		checksum:read_begin offset=6 weft_span
		checksum:read_end weft_span
		checksum:read_end weft_span
		weft:printf msg="2 files on 2 threads"
	END
}
