#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The code in a report, from traces whose every stack and time is given.

load ../lib/common
load ../lib/report
load ../lib/stacks

IDS='@vpid=7 @vtid=7 @procname=app'
declare -gA OFFSETS

setup_file()
{
	cd "$BATS_FILE_TMPDIR" || return
	for name in loop serve parse lookup rebuild hash flush; do
		echo "int $name(int n) { return n + ${#name}; }"
	done >app.c
	echo 'int main(void) { return 0; }' >>app.c
	cc -Wl,--build-id=0x0102030405060708 -o app app.c
}

setup()
{
	cd "$BATS_TEST_TMPDIR" || return
	while read -r offset _ name; do
		OFFSETS[$name]=$((0x$offset + 1))
	done < <(nm --defined-only "$BATS_FILE_TMPDIR/app")
	: >own
	echo "0 0 weft_stack:binary $IDS index=1 path=$BATS_FILE_TMPDIR/app build_id=,1,2,3,4,5,6,7,8" >stacks
	at 0 weft_thread:on
}

# at TIME EVENT [FIELD]...
at()
{
	echo "$1 0 $2 $IDS ${*:3}" >>own
}

# stack TIME running|leaving FRAME...: the outermost comes first. An address is the kernel's.
stack()
{
	local kernel='' binaries='' offsets='' period=''

	for frame in "${@:3}"; do
		if [[ $frame == 0x* ]]; then
			kernel=,$frame$kernel
		else
			binaries+=,1 offsets=,${OFFSETS[$frame]}$offsets
		fi
	done
	[ "$2" != running ] || period=period_ns=1000000
	echo "$1 0 weft_stack:$2 $IDS $period whole=${WHOLE:-1} kernel=${kernel:-,} binaries=${binaries:-,} offsets=${offsets:-,}" >>stacks
}

# samples FROM COUNT FRAME...: one in the middle of each millisecond.
samples()
{
	local i

	for ((i = 0; i < $2; i++)); do
		stack $(($1 + 1000 * i + 500)) running "${@:3}"
	done
}

# waits FROM UNTIL FRAME...
waits()
{
	stack $(($1 - 1)) leaving "${@:3}"
	at "$1" weft_thread:off preempted=0
	at "$2" weft_thread:on
}

span()
{
	at "$1" "app:${3:-job}_begin"
	at "$2" "app:${3:-job}_end"
}

# symbol ADDRESS NAME
symbol()
{
	echo "0 0 weft_stack:kernel_symbol $IDS address=$1 size=16 name=$2" >>stacks
}

# The stacks have a stream of their own.
traced()
{
	sort -sn own | write
	sort -sn stacks | write apart
	mv apart/ust trace/observed
	report "$@"
}

@test "the function that made the difference comes first, before one that is always hot" {
	for start in 100000 200000 300000; do
		span $start $((start + 20000))
		samples $start 20 main loop serve parse
	done
	# A stray sample does not move the start of the stacks.
	stack 319999 running main loop
	span 400000 432000
	samples 400000 20 main loop serve parse
	samples 420000 12 main loop serve lookup rebuild hash
	traced --slowest 1
	section_is "Slowest spans" <<-END
		app:job  32.00 ms  at 0.400000s in app 7
		running  32.00 ms 100%
		in hash, under lookup: 12 of 32 samples, against none in 3 fast spans
		12 samples  serve > lookup > rebuild > hash
		20 samples  serve > parse  (when fast: 20.0)
	END
}

@test "few samples name no function, nor do samples that cover little" {
	span 1000 5000
	samples 1000 4 main loop serve hash
	span 10000 110000 serve
	samples 10000 10 main loop serve hash
	traced
	section_is "Slowest spans" <<-END
		app:serve  100.0 ms  at 0.010000s in app 7
		running  100.0 ms 100%
		10 samples, for only 10% of the time
		10 samples  serve > hash
		app:job  4.000 ms  at 0.001000s in app 7
		running  4.000 ms 100%
		4 samples, too few to single out a function
		4 samples  main > loop > serve > hash
	END
}

@test "folding loses no function, a tail call keeps its callee, and a cut stack says so" {
	span 1000 31000 serve
	samples 1000 15 main serve lookup parse lookup parse lookup rebuild lookup hash hash hash
	samples 16000 10 main flush
	WHOLE=0 samples 26000 5 rebuild hash
	traced
	section_is "Slowest spans" <<-END
		app:serve  30.00 ms  at 0.001000s in app 7
		running  30.00 ms 100%
		in hash: 20 of 30 samples
		15 samples  serve > lookup > parse > lookup > rebuild > lookup > hash
		5 samples  ... > rebuild > hash
		10 samples  flush
	END
}

@test "scattered stacks are joined where they start alike" {
	local time=1000

	span 1000 49000 serve
	for branch in lookup rebuild; do
		for first in parse hash flush loop; do
			for second in parse hash flush loop; do
				[ $first != $second ] || continue
				samples $time 2 main serve $branch $first $second
				time=$((time + 2000))
			done
		done
	done
	traced
	code_holds '.slowest[0] | code("running") | .samples == 48 and .stack_count == 8 and
		all(.stacks[]; .samples == 6 and (.frames | length == 4 and .[-1].name == "..."))'
}

@test "a lost stack takes only itself: no earlier one stands in, and no time or pair is in doubt" {
	symbol 0x100 do_syscall_64
	symbol 0x200 sys_fsync
	symbol 0x300 schedule
	symbol 0x400 perf_trace_sched_switch
	span 1000 101000
	waits 2000 62000 main serve flush 0x101 0x201 0x210 0x301 0x401
	echo "64000 0 lost: 1" >>stacks
	at 63000 weft_thread:off preempted=0
	at 100000 weft_thread:on
	traced
	section_is "Slowest spans" <<-END
		app:job  100.0 ms  at 0.001000s in app 7
		blocked  97.00 ms  97%  until it ran again
		in flush: 60.00 ms in 1 wait
		60.00 ms  main > serve > flush > [kernel] sys_fsync > [unknown]
		37.00 ms  with no stack
		running  3.000 ms   3%
	END
	holds '.losses == [{ stream: "observed/c_0", events: 1, packets: 0, gaps: 1, only_stacks: true }] and
		noted("stacks-lost") and (noted("lost") | not)'
}

@test "no function is named for sleeps that mostly have no stacks" {
	waits 1000 31000 main serve flush
	for ((time = 32000; time < 132000; time += 2500)); do
		at $time weft_thread:off preempted=0
		at $((time + 2000)) weft_thread:on
	done
	traced
	holds '.threads[0].mostly == "blocked" and (.lives[0].causes[0].code | has("function") | not)'
	grep -qx ' *most of this has no stack:' report.txt
	rm -r trace
	waits 140000 300000 main serve flush
	traced
	holds '.threads[0].mostly == "blocked, under flush"'
}

@test "a library's function comes first if the program only calls it" {
	echo "0 0 weft_stack:binary $IDS index=2 path=/usr/lib/libpack.so.1 build_id=,1,2,3,4,5,6,7,8" >>stacks
	mkdir -p root/usr/lib
	cp "$BATS_FILE_TMPDIR/app" root/usr/lib/libpack.so.1
	cp --parents "$BATS_FILE_TMPDIR/app" root
	span 1000 21000 serve
	samples 1000 19 main serve flush rebuild hash
	sed -i 's/binaries=,1,1,/binaries=,2,2,/' stacks
	samples 20000 1 main serve flush
	traced --sysroot root
	grep -qx ' *in rebuild, called by flush: 19 of 20 samples' report.txt
}

# kernel TIME CPU EVENT [FIELD]...: in the thread of the stacks.
kernel()
{
	echo "$1 $2 $3 @tid=7 @interrupt=0 ${*:4}" >>own
}

# sleeps FROM UNTIL WAKER RESULT FRAME...: in a call of poll().
sleeps()
{
	kernel $(($1 - 2)) 0 syscall_entry_poll n=1
	stack $(($1 - 1)) leaving "${@:5}"
	{
		switch "$1" 0 app/7 1 swapper/0 | sed 's/ prev_comm/ @tid=7 @interrupt=0&/'
		wake "$2" 1 app/7 0 | sed "s/ comm=/ @tid=20 @interrupt=$([ "$3" = peer ] && echo 0 || echo 2)&/"
		switch $(($2 + 1)) 0 swapper/0 0 app/7 | sed 's/ prev_comm/ @tid=0 @interrupt=0&/'
	} >>own
	kernel $(($2 + 2)) 0 syscall_exit_poll "ret=$4"
}

with_kernel()
{
	rm -rf trace
	{
		switch 0 0 swapper/0 0 app/7
		switch 0 1 swapper/0 0 peer/20
		switch 900000 1 peer/20 1 swapper/0
	} | sed 's/ prev_comm/ @tid=0 @interrupt=0&/; /=peer prev/s/@tid=0/@tid=20/' >own
	sed -i '2,$d' stacks
}

@test "a wait reaches back over the sleeps at its stack that a time-out or a signal ended" {
	with_kernel
	span 1000 200000
	sleeps 2000 12000 interrupt 0 main serve parse
	sleeps 12100 62100 interrupt 0 main serve flush
	sleeps 62200 162200 interrupt -4 main serve flush
	sleeps 162300 163300 peer 1 main serve flush
	echo "163000 1 db:commit_begin @vpid=20 @vtid=20 @procname=peer" >>own
	echo "163400 1 db:commit_end @vpid=20 @vtid=20 @procname=peer" >>own
	traced
	holds 'slowest("app:job") | [.causes[] | select(.kind == "blocked") | [.detail, .duration_ns, .code.duration_ns]] ==
		[["woken by a signal", 100e6, 100e6], ["woken by a timer", 60e6, 60e6], ["woken by peer 20", 1e6, 1e6]] and
		(.waited_for[0] | [.waited_ns, .resumed_ns, .duration_ns, .spans[0].name] == [151e6, 150e6, 151e6, "db:commit"])'
	grep -q 'app 7 waited 151.0 ms, over several sleeps, for peer 20, which was:' report.txt
}

@test "a wait does not reach back over a sleep that got its data, over work, or out of its span" {
	local result next begin

	while read -r result next begin; do
		with_kernel
		span "$begin" 200000
		sleeps 2000 52000 interrupt "$result" main serve flush
		sleeps "$next" $((next + 50000)) peer 1 main serve flush
		traced
		holds 'slowest("app:job").waited_for[0] | .waited_ns == 50e6 and (has("resumed_ns") | not)'
	done <<-END
		1 52100 1000
		0 72000 1000
		0 52100 52050
	END
}

@test "a sample between two close page faults stands under the time amid them" {
	with_kernel
	span 1000 21000
	samples 0 11 main serve parse
	samples 11000 10 main serve hash
	for ((time = 11050; time < 21000; time += 100)); do
		kernel $time 0 x86_exceptions_page_fault_user address=0
	done
	for ((time = 1500; time < 21000; time += 1000)); do
		kernel $((time - 1)) 0 timer_hrtimer_expire_entry now=0
		kernel $((time + 1)) 0 timer_hrtimer_expire_exit now=0
	done
	traced
	code_holds '.slowest[0] | [code("running", "faulting") | .samples, .function.name] == [10, "parse", 10, "hash"]'
}

@test "a long span has all its samples and waits, and none of its neighbours'" {
	samples 0 50 main loop parse
	span 50000 3050000
	stack 0 running main serve hash
	stack 0 leaving main serve flush
	tail -n2 stacks >pair
	head -n-2 stacks >kept
	awk '{ $1 = ""; for (i = 0; i < 3000; i++) print 50000 + 1000 * i + 100 * NR $0 }' pair | cat kept - >stacks
	awk -v ids="$IDS" 'BEGIN { for (t = 50000; t < 3050000; t += 1000)
		print t + 201, 0, "weft_thread:off", ids, "preempted=0\n" t + 701, 0, "weft_thread:on", ids }' >>own
	samples 3050000 50 main loop parse
	traced
	code_holds '.slowest[0] | .blended and (code("running") | [.samples, .stack_count, .function.name] == [3000, 1, "hash"]) and
		(code("blocked") | [.waits, .duration_ns, .function.name] == [3000, 1500e6, "flush"])'
}

@test "names from before --begin are known after it" {
	span 100000 110000
	samples 100000 10 main serve hash
	traced --begin 50ms
	code_holds '.slowest[0].causes[0].code.function.name == "hash"'
	[ "$(weft export --folded --begin 105ms trace)" = "app;main;serve;hash 5" ]
}

@test "the page has a span's slow and fast flame graphs, and those of the whole time" {
	for start in 10000 20000; do
		span $start $((start + 2000)) serve
		samples $start 2 main serve parse
	done
	span 100000 140000 serve
	samples 100000 20 main serve hash
	waits 120000 130000 main serve flush
	samples 130000 10 main serve hash
	traced
	weft report --html page.html trace
	sed -nE 's/^<svg class="f-([a-z]+) [^"]*" x="([0-9]+)[^"]*" width="([0-9]+)[^"]*" y="([0-9]+)".*<title>([a-z]+):.*/\1 \2 \3 \4 \5/p' \
		page.html | diff -u /dev/fd/4 - 4<<-END
			running 0 75 0 running
			running 0 75 18 serve
			running 0 75 36 hash
			blocked 75 25 0 blocked
			blocked 75 25 18 serve
			blocked 75 25 36 flush
			running 0 100 0 running
			running 0 100 18 serve
			running 0 100 36 parse
			running 0 100 0 running
			running 0 100 18 app
			running 0 100 36 main
			running 0 100 54 serve
			running 0 88 72 hash
			running 88 11 72 parse
			blocked 0 100 0 blocked
			blocked 0 100 18 app
			blocked 0 100 36 main
			blocked 0 100 54 serve
			blocked 0 100 72 flush
		END
	grep -q '<p>in hash: 30 of 30 samples, against none in 2 fast spans</p>' page.html
}

@test "stacks that make no sense, and names that attack, stay text" {
	symbol 0x100 $'operator<&>;\e[2J'
	span 1000 21000
	samples 1000 10 main 0x100
	span 30000 50000
	for fields in 'kernel=, binaries=, offsets=,' 'kernel=,0,-1 binaries=,1,1,1 offsets=,-1' 'kernel=, binaries=,9,0,-1 offsets=,1,2,3,4'; do
		echo "35000 0 weft_stack:running $IDS period_ns=-1 whole=1 $fields"
		echo "35000 0 weft_stack:leaving $IDS whole=0 $fields"
	done >>stacks
	traced
	weft report --html page.html trace
	weft view trace >view.txt
	weft export --folded -o folded.txt trace
	weft export --perfetto -o trace.pb trace
	run ! grep -e $'\e' report.txt view.txt folded.txt page.html
	run ! grep 'operator<' page.html
	grep -x 'app;main;operator<&>:.*_\[k\] 10' folded.txt
	grep -F 'operator&lt;&amp;&gt;' page.html
}

@test "without stacks, the report and the folded export say what to record" {
	span 1000 21000
	at 2000 weft_thread:off preempted=0
	at 20500 weft_thread:on
	sort -sn own | write
	report
	holds 'noted("no-stacks") and (has("flames") | not)'
	run -1 weft export --folded trace
	[[ $output == *"has no stacks."*"Record with --stacks." ]]
	run -2 weft export --folded --perfetto trace
	run -2 weft export --perfetto --waiting -o trace.pb trace
}

# peak_kib SAMPLES KINDS
peak_kib()
{
	rm -rf trace
	"$TOP/tests/system/lib/many-stacks.py" trace "$1" "$2"
	command time -f %M -o peak weft report --json trace >report.json
	holds '.flames.running[0].count == '"$1" >&2
	cat peak
}

@test "memory grows neither with the number of samples, nor without end with that of stacks" {
	need time
	need_no_sanitizer "a sanitizer holds freed memory back"
	short=$(peak_kib 5000 100)
	long=$(peak_kib 100000 100)
	varied=$(peak_kib 100000 100000)
	echo "$short $long $varied"
	((long < short + 3072 && varied < 200 * 1024))
}
