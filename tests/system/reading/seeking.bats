#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# --begin and --end read little, and give what a whole reading gives for that time.

load ../lib/instance
load ../lib/reading

export TZ=UTC

# time_of PATTERN: the time of day of the first such line in "whole.txt".
time_of()
{
	grep -m 1 -E "$1" whole.txt | cut -d ' ' -f 1
}

# Prints how many bytes a command reads from streams.
bytes_read()
{
	ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 strace -f -qq -y -e trace=pread64 -o calls "$@" >/dev/null
	awk '/channel0_[0-9a-z]*(\.zst)?>/ || /resumed/ { sum += $NF } END { print sum + 0 }' calls
}

# window_holds BEGIN END FLAG...: the JSON is that of the whole trace, from BEGIN to END.
window_holds()
{
	weft view --json "${@:3}" trace | paste -d ' ' <(weft view "${@:3}" trace | cut -d ' ' -f 1) - |
		awk -v begin="$1" -v end="$2" '$1 >= begin && $1 <= end' | cut -d ' ' -f 2- >expected.json
	weft view --json --begin "$1" --end "$2" "${@:3}" trace >part.json
	[ -s part.json ]
	diff -u expected.json part.json
}

# A program starts in the middle of a flood, and only fires its probe after that.
late_program_record()
{
	cc -g -I"$TOP/lib/include" -D_GNU_SOURCE -o located \
		"$TOP/tests/system/programs/located.c" -L"$WEFT_BUILD/lib" -lweft "-Wl,-rpath,$WEFT_BUILD/lib"
	# shellcheck disable=SC2016 # for the inner shell
	record -t ip "$@" -- taskset -c "$(taskset -cp $$ | grep -oE '[0-9]+$')" sh -ec '
		"$0" emit 150000
		./located wait go >started &
		until [ -s started ]; do sleep 0.01; done
		"$0" emit 150000 other mark emit 100 touch go
		wait' "$PUPPET"
	weft view trace >whole.txt
}

late_program_is_named()
{
	window_holds "$(time_of 'text="mark"')" "$(time_of located:here)"
	grep -E '"located:here".*"inner\+0x[0-9a-f]+ \(located.c:[0-9]+\)"' part.json
}

@test "a seek reads a small part of the trace, and knows the binaries from before it" {
	local flag whole part

	need strace
	for flag in '' --compress; do
		rm -f go started
		# shellcheck disable=SC2086 # perhaps no flag
		late_program_record $flag
		late_program_is_named
		whole=$(bytes_read weft view trace)
		part=$(bytes_read weft view --begin "$(time_of 'text="mark"')" trace)
		echo "it reads $part bytes of $whole"
		((part > 0 && part < whole / 3))
	done
}

@test "a seek gives the same with the released index, with a wrong one, and with none" {
	local index at

	late_program_record
	index=$(find trace -name '*.idx' -printf '%s %p\n' | sort -n | tail -n 1 | cut -d ' ' -f 2)
	packets shorten "$index"
	late_program_is_named
	# Every entry now says that its packet ends at once.
	for ((at = 16 + 72 + 32; at < $(stat -c %s "$index") - 72; at += 72)); do
		packets poke "$index" $at 0000000000000000
	done
	late_program_is_named
	rm "$index"
	late_program_is_named
}

@test "report and export take a window, and know the names from before it" {
	local flags=(--by callback --names 'frame:named,symbol') begin end

	record -- "$PROGRAMS/callbacks" stall 100000 99000 30
	weft view trace >whole.txt
	begin=$(time_of ' n=98990$') end=$(time_of ' n=99010$')
	weft report --json --begin "$begin" --end "$end" "${flags[@]}" trace >report.json
	jq -e '.trace.events == 41 and ([.spans[] | {(.name): .count}] | add) ==
		{"frame:callback[on_stall]": 1, "frame:callback[on_message]": 10, "frame:callback[on_timer]": 9}' report.json
	# The time of a span leads to it, as it does in a whole report.
	weft view --begin "$(jq '.slowest[0].at_ns' report.json)ns" trace | head -n 1 | grep ' n=99000$'
	weft export --perfetto --begin "$begin" --end "$end" "${flags[@]}" trace >trace.pb
	grep -aqF 'frame:callback[on_stall]' trace.pb
	(($(stat -c %s trace.pb) < 5000))
	run -1 weft report --begin 1h trace
	[[ $output == *'the flags select none of the events'* ]]
}

@test "a seek knows which thread has the CPU, and which process it belongs to" {
	local pid

	need_tracefs
	record --kernel --buffer-size=16M -- "$WEFT_BUILD/examples/orders"
	weft view trace >whole.txt
	pid=$(weft view --json trace | jq -s 'first(.[].context.vpid | values)')
	window_holds "$(sed -n "$(($(wc -l <whole.txt) * 9 / 10))p" whole.txt | cut -d ' ' -f 1)" \
		"$(tail -n 1 whole.txt | cut -d ' ' -f 1)" --pid "$pid"
	grep -q sched_waking part.json
}

@test "a window has the losses that reach into it, and no others" {
	local round

	session --subbuf-size 4k --num-subbuf 2
	for round in 1 2 3; do
		stop_process "$(own_daemon)"
		"$PUPPET" cpu 0 emit $((round * 1000))
		kill -CONT "$(own_daemon)"
		weft stop
		weft start
	done
	weft destroy
	weft view trace >whole.txt
	[ "$(grep -c -- '--- lost' whole.txt)" -eq 3 ]
	weft view --begin "$(grep ' n=0$' whole.txt | sed -n 3p | cut -d ' ' -f 1)" trace | grep -- '--- lost' |
		diff -u <(grep -- '--- lost' whole.txt | tail -n 1) -
}
