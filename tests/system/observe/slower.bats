#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# --slower-than keeps the surroundings of slow spans, and counts all spans. A loaded machine can make
# any request slow, so each test holds the trace against what the program itself measured.
# shellcheck disable=SC2016,SC2030,SC2031 # jq has variables too, and each test sets its own.

load ../lib/common
load ../lib/perfetto
load ../lib/program
load ../lib/report

SERVER=$PROGRAMS/requests

teardown()
{
	touch go
	[ -z "${target-}" ] || kill -KILL "$target" 2>/dev/null || :
	[ -z "${home-}" ] || rm -rf "$home"
	rm -rf trace text
}

# figures_hold LIMIT_MS [NAME]
figures_hold()
{
	"$TOP/tests/system/lib/check-kept.py" "${2:-server:request}" "$(($1 * 1000000))" out report.json
}

# babeltrace2 has no complaint, finds no event twice, and agrees with "weft view". Leaves "text".
readers_agree()
{
	trace_text trace >text 2>complaints
	diff /dev/null complaints
	[ -z "$(grep server: text | uniq -d)" ]
	[ "$(weft view trace | grep -vc -e ' --- ')" -eq "$(wc -l <text)" ]
}

# has_request ID: "text" has its beginning.
has_request()
{
	grep -q "request_begin: .* id = $1," text
}

# maybe_slow LIMIT_MS: prints the ids of the requests that may have taken longer.
maybe_slow()
{
	awk -v limit="$1" '$3 > limit * 1e6 { print $1 }' out
}

has_kept()
{
	jq -e "$1" trace/kept.json >/dev/null 2>&1
}

# The process of the recorder that has the sieve.
keeper()
{
	pgrep -P "$RECORDER" -x weft
}

@test "one slow request among many is kept with its neighbours, and all are counted" {
	record --slower-than 200ms -- "$SERVER" fast=100000 idle=1200 fast=50 sleep=400 fast=50 \
		idle=200 fast=100000
	grep -E '^weft: spans: +200101 timed, [1-9][0-9]* slower than 200 ms; the longest took .* \(server:request\)$' summary
	report
	figures_hold 200
	holds '.losses == [] and .gaps == [] and noted("kept") and (noted("spans-near-loss") | not) and
		(span("server:request") | .unpaired == 0 and .open == 0) and
		any(.slowest[]; .fields == "id=100050" and (.lost | not)) and .trace.kept.spans == 200101'
	grep -E '^trace: [0-9]+ events in .* kept of .*, none lost$' report.txt
	readers_agree
	has_request 100049
	has_request 100050
	if [ "$(maybe_slow 200)" = 100050 ]; then
		run ! has_request 0
		run ! has_request 200100
		[ "$(weft view trace | grep -c 'left out by --slower-than')" -eq 2 ]
	fi
	[ ! -e trace/.pipe ]
	# A part of the recording is read as a part of it.
	weft view trace/ust | diff - <(weft view trace)
	weft report --json --begin 0s trace >report.json
	holds 'noted("kept-only") and (.trace.kept.counts_all | not)'
}

@test "the stored figures are those that the report finds in the same events" {
	local figures='span("server:request") | del(.slow, .self_ns, .over_time)'

	for count in 10 5000; do
		# A span that never ends has everything kept.
		record --slower-than 1ms -- "$SERVER" outer fast=$count nested=2 moved=2 pair=2 jump=2 \
			nested=0 pair=0 moved=0 fast=$count
		report
		holds 'span("server:request") | .count == 2 * $count + 8 and .unpaired == 1' --argjson count $count
		holds 'span("server:outer").open == 1'
		mv report.json stored.json
		rm trace/kept.json
		report
		holds "($figures) == (\$stored[0] | $figures)" --slurpfile stored stored.json
	done
}

@test "events with every kind of field, and with a call stack, pass through unchanged" {
	record -- "$PROGRAMS/view-kinds" text
	events >expected
	record --slower-than 1ms -t callstack-user -- sh -c \
		'"$0" outer touch=ready await=go & until [ -e ready ]; do sleep 0.01; done; "$1" text; touch go' \
		"$SERVER" "$PROGRAMS/view-kinds"
	events | sed -E 's/\{ vpid = .*callstack_user = [^}]*\},? ?//' | grep '^kinds:' | diff -u -b expected -
	[ "$(wc -l <expected)" -eq 6 ]
}

@test "with no slow span, the count and the longest are all there is" {
	record --slower-than 1h -- "$SERVER" fast=3000 sleep=5
	grep -E '^weft: spans: +3001 timed, 0 slower than 3600 s; the longest took ' summary
	grep 'kept:    only the counts' summary
	report
	figures_hold 3600000
	holds '.trace.events == 0 and .slowest == [] and noted("none-slow")'
	grep 'No span took longer than .*The longest of the 3001 took' report.txt
	weft report --html page.html trace
	run -0 weft view trace
	[[ $output == *"--slower-than kept no span"* ]]
	run -0 babeltrace2 trace

	record --slower-than 1ms -- true
	grep 'spans:   none. --slower-than times' summary
}

@test "a span with more events than memory holds is kept whole" {
	record --slower-than 100ms -- "$SERVER" fast=10 busy=1000000 fast=10
	report
	figures_hold 100
	holds '.losses == [] and (noted("kept-in-part") | not) and (slowest("server:request").lost | not)'
	(($(du -sb trace | cut -f1) > 40 << 20))
	weft view --event server:tick trace |
		awk -F 'number=' '/server:tick/ && $2 + 0 != count++ { exit 1 } END { exit count != 1000000 }'
	babeltrace2 -o dummy trace 2>&1 | diff /dev/null -
}

@test "a span that never ends takes a bounded part of the disk, and hides no other" {
	record --slower-than 20ms --keep 16M -- "$SERVER" outer fast=200000 idle=1200 fast=8 sleep=100 \
		busy=1000000 idle=100
	(($(du -sb trace | cut -f1) < 16 << 20))
	report
	figures_hold 20
	holds 'span("server:outer").open == 1 and noted("kept-in-part") and .losses == []'
	grep 'A span server:outer that had no end within' report.txt
	grep 'A span server:request that took' report.txt
	readers_agree
	[ "$(maybe_slow 20 | wc -l)" -gt 2 ] || has_request 200008
}

@test "of many slow spans the slowest are kept, and nothing is joined across what is left out" {
	local steps=()

	# The pause is longer than a margin, and the ticks use up what more may be kept.
	for ms in {2..41}; do
		steps+=(busy=900 idle=70 "pair=$ms")
	done
	record --slower-than 1ms --keep 1M -- "$SERVER" "${steps[@]}"
	(($(du -sb trace | cut -f1) < 1 << 20))
	report --slowest 100
	figures_hold 1
	holds '.trace.kept | .slow >= 40 and .kept_ns < .recorded_ns'
	holds '.losses == [] and .gaps == []'
	# Each span that is shown is one that the program had, with its own duration.
	holds '[$truth | split("\n")[] | select(. != "") | split(" ") | map(tonumber)] as $requests |
		(.slowest | length > 1 and length < 40) and
		all(.slowest[]; $requests[.fields | ltrimstr("id=") | tonumber] as [$id, $least, $most] |
			.duration_ns >= $least * 0.99 and .duration_ns <= $most * 1.01)' --rawfile truth out
	holds '.slowest[0].duration_ns == span("server:request").max_ns'
	readers_agree
}

@test "memory and disk do not grow with the length of the recording" {
	local peak=() size=()

	need_no_sanitizer "a sanitizer holds freed memory back"
	record_in_background --slower-than 1us --keep 8M -- "$SERVER" flood=1000000 touch=0 await=go0 \
		flood=5000000 touch=1 await=go1
	for round in 0 1; do
		eventually test -e $round
		eventually has_kept ".spans[0].count == $((round ? 6000000 : 1000000))"
		peak+=("$(awk '/^VmHWM/ { print $2 }' "/proc/$(keeper)/status")")
		size+=("$(du -sk trace | cut -f1)")
		touch go$round
	done
	wait_for_recorder
	echo "peak ${peak[*]} KiB, disk ${size[*]} KiB"
	# The second round alone has 400 MiB of events. Packets may take 128 MiB while a writer stalls.
	((peak[1] < 160 << 10 && size[0] < 8 << 10 && size[1] < 8 << 10))
	[ "$(counted recorded)" -eq 12000000 ]
}

@test "what was kept is readable after the recorder is killed, and so is a span that hangs" {
	record_in_background --slower-than 50ms -- "$SERVER" fast=1000 sleep=100 idle=1200 hang=go
	eventually has_kept '.slowest[0] and .stretches[-1][1] > .slowest[0].begin_ns + 2e9'
	daemon=$(pgrep -P "$RECORDER" -x weftd)
	kill -KILL "$RECORDER"
	wait "$RECORDER" || :
	eventually test ! -e "/proc/$daemon/fd/0"
	touch go
	report
	holds 'noted("kept-unfinished") and span("server:request").finished == 1001 and
		any(.slowest[]; .fields == "id=1000")'
	trace_text trace >text
	has_request 1001
	weft recover trace
	trace_text trace | diff text -
}

@test "a daemon that is killed costs no span, and repeats none" {
	record_in_background --slower-than 50ms -- "$SERVER" fast=20000 touch=ready fast=300000 await=go \
		sleep=100 fast=20000
	eventually test -e ready
	kill -KILL "$(pgrep -P "$RECORDER" -x weftd)"
	eventually grep -q 'a new one has taken over' summary
	touch go
	wait_for_recorder
	report
	figures_hold 50
	trace_text trace >text
	has_request 320000
}

@test "real losses are counted, in kept time or not" {
	record --slower-than 50ms --discard --buffer-size 8k -- "$SERVER" flood=300000 idle=1200 sleep=100 \
		idle=200 flood=300000
	(($(counted lost) > 0))
	report
	holds '.trace.lost_events == $lost and noted("lost") and
		span("server:request").count <= $recorded / 2' \
		--argjson lost "$(counted lost)" --argjson recorded "$(counted recorded)"
	[ "$(babeltrace2 trace 2>&1 >/dev/null |
		awk '/discarded [0-9]+ event/ { sum += $4 } END { print sum }')" -eq "$(counted lost)" ]
}

@test "a compressed recording reads the same, and keeps the map of binaries" {
	record --slower-than 50ms --compress -t ip -- "$SERVER" fast=100000 idle=1200 fast=10 sleep=100
	compgen -G 'trace/ust/uid/*/*/*.zst'
	report
	figures_hold 50
	weft view --event server:request_begin trace | grep 'id=100010' | grep -w serve
}

@test "the export marks what was left out" {
	need_perfetto
	record --slower-than 200ms -- "$SERVER" idle=1200 sleep=300 idle=300
	exported
	rows_are "SELECT DISTINCT name FROM slice ORDER BY name" <<-END
		left out by --slower-than
		server:request
	END
}

@test "a wait is followed to a thread that fell asleep in time that is left out" {
	need_tracefs
	record --slower-than 200ms --kernel --stacks -- "$SERVER" hold fast=1000 idle=1500 \
		fast=10 held=400
	report
	figures_hold 200
	grep -E 'waited .* for holder' report.txt
	grep 'blocked in rt_sigtimedwait' report.txt
	grep 'in holder_run' report.txt
	trace_text trace >text
	[ "$(maybe_slow 200)" != 1010 ] || run ! grep sched_process_exec text
}

@test "the calls of a running process are timed, and one that is unwound is never slow" {
	need_tracefs
	"$SERVER" touch=ready await=go fast=2000 jump=300 fast=10 idle=1200 sleep=200 >out 3>&- &
	target=$!
	eventually test -e ready
	weft record -o trace -p $target --call 'serve(u32 id)' --slower-than 100ms 2>summary 3>&- &
	RECORDER=$!
	eventually grep -q '^weft: recording' summary
	touch go
	wait_for_recorder
	report
	figures_hold 100
	holds 'span("serve") | .count == 2011 and .unwound == 1 and .slow >= 1 and .max_ns >= 2e8'
	holds 'all(.slowest[]; .fields | test("id=2000\\b") | not) and
		any(.slowest[]; .name == "serve" and (.fields | test("id=2011\\b")))'
	grep '1 more were unwound' summary
}

@test "the calls of many threads, and SDT pairs, have the figures that the report finds" {
	local figures='[.spans[] | del(.slow, .self_ns, .over_time)] | sort_by(.name)'

	need_tracefs
	program -O1 -includesys/sdt.h <<-'END'
		__attribute__((noinline)) void descend(int depth)
		{
			DTRACE_PROBE(shop, step__start);
			usleep(1000);
			DTRACE_PROBE(shop, step__done);
			if (depth)
				descend(depth - 1);
			usleep(1);
		}
		void *run(void *unused)
		{
			for (int i = 0; i < 20; i++)
				descend(2);
			return 0;
		}
		__attribute__((noinline)) void all(void)
		{
			pthread_t threads[4];
			for (int i = 0; i < 4; i++)
				pthread_create(&threads[i], 0, run, 0);
			for (int i = 0; i < 4; i++)
				pthread_join(threads[i], 0);
		}
		int main() { all(); }
	END
	record --slower-than 1ms --call descend --call all --userspace-probe sdt:./program:shop:step__start \
		--userspace-probe sdt:./program:shop:step__done -- ./program
	report
	holds '[.spans[].count] | sort == [1, 240, 240]'
	mv report.json stored.json
	rm trace/kept.json
	report
	holds "($figures) == (\$stored[0] | $figures)" --slurpfile stored stored.json
}

@test "weft why ends at the first slow span" {
	"$SERVER" touch=ready await=start fast=1000 sleep=300 await=go >out 3>&- &
	target=$!
	eventually test -e ready
	weft why -o trace -p $target --slower-than 200ms >report.txt 2>summary 3>&- &
	RECORDER=$!
	eventually grep -q '^weft: recording' summary
	touch start
	wait_for_recorder
	grep -A1 '^Slowest spans' report.txt | grep server:request
	kill -0 $target
}

@test "each snapshot of --flight has the observer's events of its window" {
	need_tracefs
	# So many calls take more than the recorder holds.
	id=$((10000 + 2000 * $(getconf _NPROCESSORS_ONLN)))
	record_in_background --flight --stacks --call 'serve(u32 id)' --buffer-size 64k -e server:tick -- \
		"$SERVER" fast=$id idle=300 sleep=20 touch=ready await=go sleep=20 busy=3
	eventually test -e ready
	kill -USR2 "$RECORDER"
	eventually grep -q '^weft: trace:' summary
	touch go
	wait_for_recorder
	[ -z "$(find trace -mindepth 1 -maxdepth 1 ! -name 'snapshot-*' ! -name 'last-*' ! -name .binaries)" ]
	trace_text trace/snapshot-* >text
	grep -q "serve_begin: .* id = $id\b" text
	run ! grep -E "serve_begin: .* id = (0|$((id + 1)))\b" text
	grep -q weft_stack:binary text
	grep -q weft_stack:leaving text
	trace_text trace/last-* >text
	grep -q "serve_begin: .* id = $((id + 2))\b" text
	[ "$(grep -c server:tick text)" -eq 3 ]
	[ "$(cat trace/last-*/{observed,ust/uid/*/*}/metadata | grep -E 'weft_(window|earlier)| offset' | sort -u | wc -l)" -eq 3 ]
	# The snapshots overlap, and no event is shown twice.
	weft view --event 'serve_begin,server:tick' trace >text
	[ "$(grep -c "id=$id\b" text)" -eq 1 ]
	[ "$(grep -c server:tick text)" -eq 3 ]
	report
	holds '.trace.earlier_events > 0 and span("serve").max_ns >= 2e7 and (noted("overlap") | not)'
}

@test "a plain user gets slow spans with their stacks" {
	((EUID == 0)) || skip "it takes root"
	(($(</proc/sys/kernel/perf_event_paranoid) == 2)) || skip "perf_event_paranoid is not 2"
	home=$(mktemp -d /tmp/weft-test-XXXXXX)
	mkdir -p "$home"/tests/system/programs
	cp -a "$WEFT_BUILD"/{bin,lib} "$home"
	cp "$SERVER" "$home"/tests/system/programs
	chown -R nobody "$home"
	setpriv --reuid nobody --regid nogroup --clear-groups "$home/bin/weft" record -o "$home/trace" \
		--stacks --slower-than 100ms -- "$home"/tests/system/programs/requests fast=100 idle=1200 sleep=200 >out
	mv "$home/trace" trace
	report
	figures_hold 100
	holds 'any(.slowest[]; .fields == "id=100" and spent(.kind == "blocked") >= 1e8)'
}

@test "a full disk is an error, and what was stored stays whole" {
	((EUID == 0)) || skip "it takes root"
	unshare --mount true || skip "root may not mount here"
	mkdir disk
	run -125 unshare --mount sh -c 'mount -t tmpfs -o size=2M none disk
		weft record -o disk/trace --slower-than 50ms --keep 100M -- "$0" sleep=100 idle=1200 busy=200000 >out
		status=$?
		cp -a disk/trace trace
		exit $status' "$SERVER"
	[[ $output == *'No space left'* ]]
	report
	figures_hold 50
	holds 'any(.slowest[]; .fields == "id=0") and .losses == []'
	readers_agree
}

@test "flags that cannot work are refused" {
	while IFS='|' read -r flags message; do
		# shellcheck disable=SC2086
		run -2 weft record -o trace $flags -- true
		[[ $output == *"$message"* ]]
		[ ! -e trace ]
	done <<-END
		--slower-than 20|with a unit
		--slower-than 0ms|with a unit
		--slower-than soon|needs a time
		--slower-than 1s --flight|choose one
		--slower-than 1s --no-contexts|excludes --no-contexts
		--slower-than 1s --keep 1k|at least 1M
		--keep 1G|is for --slower-than
	END
	run -127 weft record -o trace --slower-than 1s -- ./absent
	[ ! -e trace ]
}

@test "a damaged list of what was kept is an error, and never a wrong figure" {
	record --slower-than 1ms -- "$SERVER" fast=2000 sleep=5
	mv trace/kept.json sound.json
	for change in '.spans[0].count += 1' '.spans[0].durations[0][0] = 0' '.stretches = [[2, 1]]' \
		'.spans[0].durations[0][1] = -1' '.clock_offset_ns = 9e18' 'del(.stretches)' '[]'; do
		jq "$change" sound.json >trace/kept.json
		run -1 weft report trace
		[[ $output == *'kept.json" is damaged'* ]]
	done
	sed 's/"weft_kept":1/"weft_kept":2/' sound.json >trace/kept.json
	run -1 weft view trace
	[[ $output == *'later release'* ]]
}
