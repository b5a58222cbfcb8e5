#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# Several machines on one timeline. "make check-clocks" tries many more made-up ones.

load ../lib/common
load ../lib/markdown
load ../lib/perfetto
load ../lib/report

APP='@vpid=7 @vtid=7 @procname=app'
SPANS=(--span 'app:asked,app:heard,id' --span 'app:answered,app:told,id')

# on_host NAME <SCRIPT: writes a trace of that host under "trace". The lines may be in any order.
on_host()
{
	mkdir -p trace
	sort -sn | write "trace/$1"
	sed -i "s/^env {/& hostname = \"$1\";/" "trace/$1"/*/metadata
}

# rounds EVENT AHEAD_US [KEYS] [FROM]: one each 10 ms, so long after the round's true start.
rounds()
{
	local i

	for ((i = ${4:-0}; i < 40; i++)); do
		echo "$((10000 * i + $2)) 0 app:$1 $APP id=$((i % ${3:-40}))"
	done
}

# talk [SLOW_US] [KEYS]: right's clock is 5 s ahead. A question takes 100 us, or that much more in
# all rounds but the even ones, and an answer takes 300 us.
talk()
{
	rm -rf trace
	{ rounds asked 1000 "${2-}" && rounds told $((1500 + ${1:-0})) "${2-}"; } | on_host left
	{
		echo "5000000 0 app:start $APP"
		rounds heard 5001100 "${2-}" | awk -v slow="${1:-0}" '{ $1 += NR % 2 ? 0 : slow } 1'
		rounds answered $((5001200 + ${1:-0})) "${2-}"
	} | on_host right
}

@test "the truth about 60 made-up sets of machines is within their bounds" {
	need python3
	"$TOP/tests/simulator/clocks.py" --first "${WEFT_SEED:-1}" --seeds 60 | tee out
	grep -q 'machines in pieces' out
	grep -q 'machines in a chain' out
}

@test "clocks that jump, stand still or are centuries apart crash no command" {
	need python3
	"$TOP/tests/simulator/clocks.py" --first "${WEFT_SEED:-1}" --seeds 20 --senseless
}

@test "a latency that is below its bound is only an upper limit, and a round trip is exact" {
	talk
	report "${SPANS[@]}" --span app:asked,app:told,id
	holds '.clocks[1] | .status == "aligned" and .reference == "left" and .sent == 40 and .received == 40 and
		(.offset_ns - 5e9 | fabs) <= .error_ns and .error_ns < 220000'
	holds 'span("app:asked -> app:heard") | .count == 40 and .median_ns == null and .histogram == null and
		.ranges.median_ns == [0, 500000]'
	holds 'span("app:asked -> app:told") | .median_ns == 500000 and .ranges == null'
	grep -E '^  app:asked -> app:heard +40 +<= 500 us +<= 500 us' report.txt
	grep -F 'right is 4.9999 s ahead of left' report.txt
	weft report --html page.html "${SPANS[@]}" trace
	grep -F '&lt;= 500 us' page.html
	grep -F 'right is 4.9999 s ahead of left' page.html
}

@test "a longer latency is a range, in the report, a comparison and a deadline" {
	talk
	weft report --json "${SPANS[@]}" trace >old.json
	talk 3000
	report "${SPANS[@]}"
	holds 'slowest("app:asked -> app:heard") | .ranges.duration_ns as [$least, $most] |
		$least <= 3100000 and 3100000 <= $most and $most - $least <= 600000 and .duration_ns == $least'
	run -3 weft report --compare --threshold 1ms --metric max "${SPANS[@]}" old.json trace
	grep -E 'app:heard .* <= 500 us +2\.9 to 3\.5 ms +- +slower' <<<"$output"
	grep -E 'app:told .* <= 500 us +- *$' <<<"$output"
	run -0 weft report --compare --threshold 3ms --metric max "${SPANS[@]}" old.json trace
	grep -E 'app:heard .* unknown' <<<"$output"
	run -3 weft report --json --deadline 1ms "${SPANS[@]}" trace
	jq -e '(.misses | length == 20 and all(.ranges.duration_ns[0] >= 2.9e6)) and
		(.deadlines | map(.met) | add) == 60' <<<"$output"
	run -0 weft report --json --deadline 3.2ms "${SPANS[@]}" trace
	jq -e '.misses == [] and (.deadlines | map(.untimed) | add) == 20' <<<"$output"
}

# has_no_times STATUS [FLAG]...
has_no_times()
{
	report "${@:2}"
	holds '.clocks[1].status == $status and noted("unaligned") and .slowest == [] and
		all(.spans[]; .count == 0 and .open == 0 and .unpaired == 40)' --arg status "$1"
}

@test "with messages one way, none, contradictory ones or --no-align, no span across machines has a time" {
	talk
	has_no_times off "${SPANS[@]}" --no-align
	has_no_times one-way "${SPANS[@]:0:2}"
	weft view --json "${SPANS[@]:0:2}" trace | jq -se 'map(select(.event == "app:heard").time_ns) as $heard |
		map(select(.event == "app:asked").time_ns) | to_entries | all(.value <= $heard[.key])'
	report
	holds '.clocks[0].status == "no-messages" and any(.notes[]; .text | contains("--packets"))'
	{ rounds heard 5001100 && rounds answered 5003000; } | on_host right
	has_no_times contradicted "${SPANS[@]}"
}

@test "keys that repeat align nothing, and are paired only where other messages have done so" {
	talk 0 8
	has_no_times no-messages "${SPANS[@]}"
	holds 'noted("repeated-keys")'
	{ rounds asked 1000 && rounds told 1500 && rounds put 2000 8; } | on_host left
	{ rounds heard 5001100 && rounds answered 5001200 && rounds got 5006000 8; } | on_host right
	report "${SPANS[@]}" --span app:put,app:got,id
	holds 'span("app:put -> app:got") | .count == 40 and .ranges.min_ns[0] > 3.5e6 and .ranges.max_ns[1] < 4.5e6'
	# Each end is put just before its beginning, and so after that of the lap before.
	{ rounds heard 5001100 && rounds answered 5001200 && rounds got 5002010 8; } | on_host right
	{ rounds asked 700 && rounds told 1210 && rounds put 2000 8; } | on_host left
	report "${SPANS[@]}" --span app:put,app:got,id
	holds 'span("app:put -> app:got") | .count == 0 and .open == 0'
}

@test "a span that began before the other machine's trace is not taken to be open" {
	talk
	{ rounds heard 5001100 40 10 && rounds answered 5001200 40 10; } | on_host right
	report "${SPANS[@]}"
	holds 'span("app:asked -> app:heard") | [.finished, .open, .unpaired] == [30, 0, 10]'
}

@test "losses, unfinished recordings and --begin follow the aligned time" {
	talk
	{ rounds heard 5001100 && rounds answered 5001200 && echo '5395000 0 lost: 3'; } | on_host right
	weft view --json "${SPANS[@]}" trace >lines
	jq -se '.[0].time_ns as $first | map(select(.lost)) | length == 1 and .[0].end_ns - $first < 1e9' lines
	weft view "${SPANS[@]}" --begin 100ms --end 109ms trace | awk '{ print $3, $(NF - 1), $NF }' | diff - <(
		printf '%s id=10\n' 'left app:asked' 'right app:heard' 'right app:answered' 'left app:told')
	touch trace/right/.unfinished
	report "${SPANS[@]}"
	holds '[.gaps[] | select(.cause == "unfinished")] | length == 1'
}

@test "a thread that hangs on an aligned machine lives as long as its file of lives says" {
	talk
	{ rounds heard 5001100 && rounds answered 5001200 && echo "5395000 0 app:job_begin $APP"; } | on_host right
	printf '%s\n' 'weft-lives 1' 'clock 3600000000000  right' 'thread 7 7 0 5000000000 5695000000 app' >trace/right/.lives
	report "${SPANS[@]}"
	holds 'slowest("app:job") | .open == "end" and .duration_ns == 300e6'
}

@test "the export gives a slice across machines its limits, and keeps their threads and CPUs apart" {
	need_perfetto
	talk
	{ rounds asked 1000 && rounds told 1500 && switch 10 0 swapper/0 0 app/7 &&
		switch 399000 0 app/7 1 swapper/0; } | on_host left
	{ rounds heard 5001100 && rounds answered 5001200 && switch 5000020 0 swapper/0 0 app/7 &&
		switch 5399000 0 app/7 1 swapper/0; } | on_host right
	exported "${SPANS[@]}" 2>err
	grep -F 'right is 4.9999 s ahead of left' err
	rows_are "SELECT count(*) FROM bars WHERE name = 'app:asked -> app:heard' AND fields GLOB '*weft_most_ns=500000*'" \
		'SELECT tid, cpu, dur / 1000 FROM runs WHERE tid % 10 = 7 ORDER BY tid' <<-END
			40
			7 0 398990
			10000007 1 398980
		END
	exported "${SPANS[@]}" --no-align
	rows_are "SELECT count(*) FROM bars WHERE name GLOB '* -> *'" <<<0
}

@test "bad flags and operands are refused" {
	talk
	for value in 0 -5 nan 300000 5%; do
		run -2 weft report --wander "$value" trace
		[[ $output == *'--wander needs parts per million'* ]]
	done
	run -2 weft view --span app:asked,app:heard trace
	run -2 weft report trace/left missing
	mkdir empty
	run -1 weft report trace/left empty
	[[ $output == *'"empty"'* ]]
}

@test "the manual's examples" {
	talk
	mv trace/left camera
	mv trace/right brake
	example several-boards 'app:answered' >commands
	bash -e commands | tee out
	grep -F 'camera, brake: 161 events' out
	grep -F 'right is 4.9999 s ahead of left' out
}
