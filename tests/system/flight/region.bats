#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# "weft recover" on images of a persistent region. See programs/region/region-writer.c.

load ../lib/disk

# A user's event of "ticks" takes so many bytes, and a block of 4 KiB holds 102 of them.
RECORD_BYTES=40

# image [NOTE-MEMBERS] <SCRIPT: writes "image", whose session is "box", and each event's place.
image()
{
	{
		cat
		echo "note 1 {\"name\":\"box\"${1:+,$1}}"
	} | "$PROGRAMS/region-writer" image >places
}

# ticks FIRST LAST [RING]: those events, each at as many milliseconds.
ticks()
{
	seq "$1" "$2" | awk -v ring="${3:-0}" '{ print $1 * 1000, ring, "t:tick 7 n=" $1 }'
}

# spoil OFFSET [COUNT]: writes over so many bytes of the image.
spoil()
{
	head -c "${2:-1}" /dev/zero | tr '\0' '\252' | dd of=image bs=1 seek="$1" conv=notrunc status=none
}

# place N: where the Nth event of the script lies.
place()
{
	sed -n "$1p" places
}

recovered()
{
	rm -rf out
	weft recover -o out image | tee summary
	trace_text out >text 2>warnings
}

ticks_are()
{
	diff <(sed -nE 's/.* t:tick: .* n = ([0-9]+) .*/\1/p' text) <(for range in $1; do seq "${range%-*}" "${range#*-}"; done)
}

setting_is()
{
	find out -name metadata >all
	[ -s all ]
	[ -z "$(xargs grep -Lx "	$1 = $2;" <all)" ]
}

# The summary, the trace and the report have the same counts: EVENTS EARLIER LOST GAPS
counts_are()
{
	grep "^events:  $1 written, $2 earlier ones gone, " summary
	(($4 && !$3)) || grep -E "^events: .* gone, $3 lost" summary
	[ "$(grep -c '^gap: ' summary)" -eq "$4" ]
	[ "$(grep -cv ' weft:gap: ' text)" -eq "$1" ]
	[ "$(grep -c ' weft:gap: ' text)" -eq "$4" ]
	[ "$(awk '/discarded [0-9]+ event/ { sum += $4 } END { print sum + 0 }' warnings)" -eq "$3" ]
	weft report --json out | jq -c '[.trace.events, .trace.earlier_events // 0, .trace.lost_events, (.gaps | length)]' |
		diff - <(echo "[$1,$2,$3,$4]")
}

@test "a panic ends the kernel's trace, and only the owner can read what was recovered" {
	image <<-EOF
		kernel 2 8192 4096
		user 1000 2 8192 4096
		10 0 switch swapper 0 0 app 7
		20 0 a:b 7 n=1 text=hello
		user 1001 2 8192 4096
		30 2 a:c 8 n=2
		9000 panic 1 7 app out of $(printf '\033')[2Jluck
	EOF
	cp image before
	umask 0
	watched weft recover -o out image >summary
	is_synced out/box
	cmp image before
	[ -z "$(find out/box -perm /077)" ]
	grep -F 'panic:   out of \x1b[2Jluck (on CPU 1, in app, thread 7)' summary
	grep '^How it ended' summary
	run ! grep "$(printf '\033')" summary
	trace_text out >text 2>warnings
	counts_are 4 0 0 0
	diff -u - <(cut -d ' ' -f 1-6 text) <<-EOF
		[00000000001000010000] sched_switch: { cpu_id = 0
		[00000000001000020000] a:b: { cpu_id = 0
		[00000000001000030000] a:c: { cpu_id = 0
		[00000000001009000000] weft_panic: { cpu_id = 1
	EOF
	holds 1 'comm = "app", tid = 7, console = ". 1.0. the last line' out/box/kernel
	holds 1 'a:b: .* vtid = 7 .* text = "hello"' out/box/ust/uid/1000
	holds 1 a:c out/box/ust/uid/1001
	setting_is weft_ended '"panic"'
	setting_is weft_alive_ns 1009000000
	setting_is offset 1700000000000000000
	grep 'kernel_release = "5.4.0-model"' out/box/kernel/metadata
	weft recover -o out image | grep 'into out/box.2$'
}

@test "a reset leaves a possible gap, and other endings none" {
	local ending

	{ echo user 0 1 8192 4096 && ticks 1 5 && echo 6000 write-back && ticks 7 9; } >script
	image <script
	recovered
	ticks_are '1-5 7-9'
	counts_are 8 0 0 1
	grep 'ended: .* no warning' summary
	grep 'gone, and the last may be missing$' summary
	grep 'begin_ns = 1700000001006000000, end_ns = 0, cause = "not_written_back"' text
	setting_is weft_ended '"reset"'
	setting_is weft_written_back_ns 1006000000
	setting_is weft_alive_ns 1009000000
	for ending in shutdown left; do
		{ cat script && echo 10000 $ending; } | image '"paused_ns":1009500000'
		recovered
		counts_are 8 0 0 0
		setting_is weft_ended "\"$ending\""
		grep 'weft_window_end_ns = 1009500000' out/box/ust/uid/0/*/metadata
	done
}

@test "what was overwritten is no loss, and what is damaged is counted at its place" {
	{ echo user 0 1 16384 4096 && echo 0 0 count 4294967000 && ticks 1 500 &&
		echo 500000 0 lost 3 && echo 501000 left; } | image
	recovered
	ticks_are 93-500
	counts_are 408 4294967092 3 0
	grep 'weft_window_begin_ns = 1093000000' out/box/ust/uid/0/*/metadata
	# The numbers wrap at the 296th.
	spoil "$(place 290)" $((10 * RECORD_BYTES))
	spoil $(($(place 500) + 33))
	recovered
	ticks_are '93-289 300-499'
	counts_are 397 4294967092 14 0
	TZ=UTC trace_text out 2>&1 >/dev/null | grep 'discarded 10 events between .22:13:21.2890.* and .22:13:21.2999'
	grep '^damage:  11 of' summary
}

@test "an old line of an earlier lap does not lengthen the window" {
	{ echo user 0 1 16384 4096 && ticks 1 400; } | image
	mv image earlier
	{ echo user 0 1 16384 4096 && ticks 1 900 && echo 901000 left; } | image
	dd if=earlier of=image bs=64 skip=$(($(place 700) / 64)) seek=$(($(place 700) / 64)) count=4 conv=notrunc
	recovered
	ticks_are '493-698 706-900'
	counts_are 401 492 7 0
}

@test "a record that was never committed is left out, so no event comes twice" {
	image <<-EOF
		user 0 3 8192 4096
		1 0 t:tick 7 n=1
		2 0 abort t:tick 7 n=2
		3 1 t:tick 7 n=2
		2000 write-back
		2001 1 t:tick 7 n=3
		2002 1 abort t:tick 7 n=4
		2003 3 t:tick 7 n=4
		2004 2 abort t:tick 7 n=5
	EOF
	recovered
	ticks_are 1-4
	counts_are 4 0 0 1
}

@test "damage that hides the counts, a channel or the clock is a gap" {
	local log=$((128 << 10)) channel=$(((128 + 16) << 10))

	{ echo user 0 1 8192 4096 && ticks 1 5 && echo 6000 left; } |
		image '"channels":[{"name":"c","buffers":[{"seed":@0}]}]'
	mv image whole
	cp whole image
	spoil $channel 1024
	recovered
	ticks_are 1-5
	grep 'cause = "region_damaged", subject = "channel ."c."' text

	cp whole image
	spoil 256 256
	recovered
	counts_are 5 0 0 0
	spoil $(((64 << 10) + 256)) 256
	run -1 weft recover -o out image
	[[ $output == *'damage has left nothing'* ]]

	cp whole image
	spoil $log $((128 + 2 * 4352))
	recovered
	run ! grep t:tick text
	grep 'whose clock is damaged' summary
	grep ' 5 lost' summary

	cp whole image
	spoil $((log + 128 + 2 * 4352)) 1024
	recovered
	setting_is weft_ended '"unknown"'
	grep 'the ending is damaged' summary
}

@test "retained events come once, before all others, and cleared events not at all" {
	image '"since_ns":1250500000,"channels":[{"name":"r","retain":true,"buffers":[{"seed":@0}]},{"name":"c","contexts":[["vtid",0]],"buffers":[{"seed":@1,"starts":[[50,2]]}]}]' <<-EOF
		retained 0 1 8192 4096
		$(ticks 1 3 | sed 's/$/\n0 0 keep/')
		$(ticks 4 5)
		user 0 1 8192 4096
		$(ticks 201 260)
		260000 0 lost 2
		note 2 weft-lives 1|clock 5 - board|until 7|
		300000 left
	EOF
	recovered
	ticks_are '1-5 251-260'
	counts_are 15 0 0 0
	[ "$(grep -c '^.00000000001250999999. t:tick' text)" -eq 5 ]
	grep -x 'clock 1700000000000000000 - board' out/box/.lives
}

@test "the kernel's events are named by the region alone, and the early channel's come once" {
	image <<-EOF
		early 1 8192 4096
		1 0 switch a 1 0 b 2
		2 0 switch b 2 0 a 1
		kernel 2 8192 4096
		0 1 count 9
		note 3 {"4099":"elsewhere x:l","65540":["tapped",["v",1,1,8,0,0]]}
		1 0 switch a 1 0 b 2
		2 0 switch b 2 0 a 1
		3 0 switch a 1 0 c 3
		4 0 kernel 4099 5 0 0 0 0 0
		5 0 kernel 5123 6
		6 0 kernel 5120 7
		7 0 kernel 65540 8
		8 0 kernel 65541 9
		2000 left
	EOF
	recovered
	counts_are 7 9 1 0
	diff -u - <(sed -E 's/^[^ ]* ([^ ]*) .*, (\{ [^ ]* = [^ ]*).*/\1 \2/' text) <<-EOF
		sched_switch: { prev_comm = "a",
		sched_switch: { prev_comm = "b",
		sched_switch: { prev_comm = "a",
		syscall_entry_elsewhere: { x = 5
		syscall_exit_elsewhere: { ret = 6
		syscall_exit_unknown_0: { ret = 7
		tapped: { v = 8
	EOF
}

@test "noise, a short copy and a failed write each get their answer" {
	head -c 1M /dev/urandom >noise
	run -1 weft recover -o out noise
	[[ $output == *'holds no recording'*'loss of power'* ]]
	[ ! -e out ]
	{ echo user 0 1 65536 4096 && ticks 1 500 && echo 501000 left; } | image
	head -c $(($(place 1) + (136 << 10))) image >short
	run -1 weft recover -o part short
	[[ $output == *'Recovered 500 events'*'Copy all of the region'* ]]
	mkdir disk
	echo '*/metadata' >disk/fail
	run -1 watched weft recover -o out image
	[[ $output == *'Input/output error'* && $output != *Recovered* ]]
	[ ! -e out/box ]
	run -2 weft recover --discard image
}

@test "a ring that looks like the start of a long record at every place is read in linear time" {
	printf '%s\n' 'kernel 1 16777216 8388608' '1 0 switch a 1 0 b 2' '2000 left' | image
	# Summing each would take 2^40 steps.
	python3 -c 'import sys; sys.stdout.buffer.write((4 << 20).to_bytes(8, "little") * (1 << 20))' |
		dd of=image bs=64k seek=$(($(place 1) - (8 << 20))) oflag=seek_bytes conv=notrunc
	recovered
	counts_are 1 0 0 0
}

@test "the regions that guests of each architecture left are still read" {
	"$TOP/tests/fuzz/regions.py" "$WEFT_BUILD/bin/weft" 1 0
}
