#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# Reports and exports name the code that real programs spent their time in. A busy machine adds
# waits for a CPU, so no test asks which cause is the longest.

load ../lib/common
load ../lib/markdown
load ../lib/perfetto
load ../lib/report
load ../lib/stacks

SOURCE=$TOP/tests/system/programs/observed/costly.c

setup_file()
{
	((EUID == 0)) || { skip_file "it takes root" && return; }
	cd "$BATS_FILE_TMPDIR" || return
	costly_build cc
	record --stacks -- ./costly sort copy recursion inlined sync sleep
}

teardown()
{
	[ -z "${recorder-}" ] || kill -KILL "$recorder" 2>/dev/null || :
	[ -z "${server-}" ] || kill -KILL "$server" 2>/dev/null || :
}

# costly_build COMPILER [FLAG]...
costly_build()
{
	"$@" -O2 -g -fomit-frame-pointer -D_GNU_SOURCE -pthread -I"$TOP/lib/include" -o costly "$SOURCE" \
		-L"$WEFT_BUILD/lib" -Wl,-rpath,"$WEFT_BUILD/lib" -lweft
}

shared_trace()
{
	ln -s "$BATS_FILE_TMPDIR/trace" trace
}

# way_holds WAY KIND FILTER: it is true of the code of that kind of cause, in that way's span.
way_holds()
{
	code_holds 'first(.slowest[] | select(.fields | contains($way))) | code($kind) | '"$3" \
		--arg way "\"$1\"" --arg kind "$2"
}

# line_in FUNCTION TEXT: the first line of costly.c, from that function on, that has the text.
line_in()
{
	awk -v name=" $1(" -v text="$2" 'index($0, name) { on = 1 } on && index($0, text) { print "costly.c:" NR; exit }' "$SOURCE"
}

@test "a hot loop is named under a library's call, over a library's, in a recursion, and inlined" {
	shared_trace
	report --slowest 1000
	way_holds sort running '.function.name == "compare_rows" and .function.caller == "sort_rows" and
		.function.fast_samples == 0 and .fast_spans.count > 0 and own == "serve sort_rows compare_rows"'
	way_holds copy running '.function.name == "copy_rows" and own == "serve copy_rows" and .stacks[0].frames[-1].library'
	way_holds recursion running '.function.name == "weigh_leaf" and
		names == "serve walk_forest walk_tree walk_list walk_tree weigh_leaf"'
	way_holds inlined running '.function.name == "mix_bits" and .function.line == "'"$(line_in mix_bits WORK)"'" and
		names == "serve hash_rows hash_row mix_bits" and [.stacks[0].frames[].inlined] == [null, null, true, true]'
	grep -E "^ +in compare_rows \($(line_in compare_rows WORK)\), under sort_rows: [0-9]+ of [0-9]+ samples" report.txt
	holds 'all(.events[]; .name | startswith("weft_stack:") | not) and (noted("no-counters") or noted("no-stacks") | not)'
}

@test "a sleep and a sync are named with the kernel's frames, and without the scheduler's" {
	shared_trace
	report --slowest 1000
	way_holds sleep blocked '.function.name == "back_off" and .function.line == "'"$(line_in back_off usleep)"'" and
		.function.duration_ns > 150e6 and own == "serve back_off" and
		([.stacks[0].frames[] | select(.kernel).name] | length <= 4 and (.[0] | test("nanosleep")) and
			all(test("schedule|perf_|entry_") | not))'
	# Memory has nothing to wait for.
	[[ $(stat -fc %T "$BATS_FILE_TMPDIR") == @(tmpfs|ramfs|overlay*) ]] ||
		way_holds sync blocked '.function.name == "save_rows" and
			any(.stacks[].frames[]; .kernel and (.name | test("fsync")))'
}

@test "the code of a thread that was waited for is named, among the kernel's events" {
	need_tracefs
	costly_build clang
	record --kernel --stacks -- ./costly inlined held
	report --slowest 1000
	way_holds inlined running 'names == "serve hash_rows hash_row mix_bits"'
	way_holds held blocked '.function.name == "ask_other"'
	code_holds 'first(.slowest[] | select(.fields | contains("held"))).waited_for[0] |
		.thread.name == "answerer" and (code("running") | .function.name == "find_answer" and own == "answer find_answer")'
}

@test "a call's stacks start at its function, and so do those of an instrumented one" {
	need_tracefs
	record --stacks --call sort_rows -- "$BATS_FILE_TMPDIR/costly" sort
	report
	code_holds 'slowest("sort_rows") | code("running") | own == "sort_rows compare_rows"'
	costly_build cc -finstrument-functions -finstrument-functions-exclude-function-list=used_us,weft_
	record --stacks --functions -- ./costly inlined
	report
	code_holds 'slowest("hash_row") | code("running") | own == "hash_row mix_bits"'
}

@test "with no spans, each thread has the code in which it ran and waited" {
	costly_build cc
	record --stacks -- env WEFT_DISABLE=1 ./costly held
	report
	code_holds '(.spans | length) == 0 and
		(first(.lives[] | select(.name == "answerer")) | code("running").function.name == "find_answer") and
		(first(.lives[] | select(.name == "costly")) | any(code("blocked").stacks[].frames[]; .name == "ask_other"))'
}

@test "a stripped function is one, by its start, and debug files or a sysroot give its name back" {
	costly_build cc -Wl,--export-dynamic
	start=$(nm costly | awk '$3 == "compare_rows" { sub(/^0+/, "", $1); print $1 }')
	mkdir debug
	cp costly debug/whole
	strip costly
	record --stacks -- ./costly sort
	report --slowest 1000
	way_holds sort running '.function.name == "costly+0x'"$start"'" and .function.samples > 0.75 * .samples'
	holds 'any(.notes[]; .code == "no-symbols" and (.text | contains("costly: it is stripped")))'
	report --slowest 1000 --debug-dir debug
	way_holds sort running '.function.name == "compare_rows"'
	mkdir -p "board$PWD"
	mv debug/whole "board$PWD/costly"
	rm costly
	report --slowest 1000 --sysroot board
	way_holds sort running '.function.name == "compare_rows"'
}

@test "a program that has gone is found among the recording's copies, and no other build is" {
	costly_build cc
	record --stacks -- ./costly sort
	copy=trace/.binaries/$(readelf -n costly | awk '/Build ID/ { print $3 }')
	mkdir -p trace/.binaries
	mv costly "$copy"
	report --slowest 1000
	way_holds sort running '.function.name == "compare_rows"'
	costly_build cc -Wl,--build-id=0x1234
	cp costly "$copy"
	report --slowest 1000
	way_holds sort running '.function.name | startswith("costly+0x")'
}

@test "C++ has short names, and the program's function is named before the templates that it uses" {
	cat >shop.cc <<'C'
#include <algorithm>
#include <ctime>
#include <vector>
namespace shop {
namespace {
template <typename T> struct Table {
	std::vector<T> rows = std::vector<T>(5000);
	__attribute__((noinline)) Table &operator<<(T key)
	{
		std::stable_sort(rows.begin(), rows.end(), [key](T a, T b) { return (a ^ key) < (b ^ key); });
		return *this;
	}
};
}
}
int main()
{
	shop::Table<int> table;

	for (int i = 0; clock() < CLOCKS_PER_SEC / 4; i++)
		table << i;
}
C
	c++ -O2 -g -o shop shop.cc
	record --stacks -- ./shop
	report
	code_holds '.lives[0] | code("running") | .function.name == "shop::Table::operator<<" and
		(.function.symbol | contains("Table<int>::operator<<(int)")) and (names | contains(" std::stable_sort "))'
}

@test "code that is in no binary is called so" {
	[ "$(uname -m)" = x86_64 ] || skip "this machine is no x86-64"
	cat >jit.c <<'C'
#include <string.h>
#include <sys/mman.h>
#include <time.h>
int main(void)
{
	/* 1: dec %edi; jnz 1b; ret */
	void (*count)(int) = memcpy(mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), "\xff\xcf\x75\xfc\xc3", 5);

	while (clock() < CLOCKS_PER_SEC / 5)
		count(1000000);
}
C
	cc -O2 -o jit jit.c
	record --stacks -- ./jit
	report
	code_holds '.lives[0] | code("running").stacks[0].frames[-1].name == "[JIT or unknown code]"'
}

@test "weft view prints a stack by its names, or as it is" {
	shared_trace
	weft view --event 'weft_stack:*' trace >text
	grep -m1 -E ' weft_stack:leaving .* main > serve_all > serve > back_off > .* > \[kernel\] .*nanosleep' text
	weft view --json --event weft_stack:running trace | jq -se 'any(.stack[-2:] == ["hash_row", "mix_bits"])'
	weft view --no-symbols --event weft_stack:running trace >text
	grep -m1 ' offsets=\[' text
	run ! grep mix_bits text
}

@test "the folded export has each sample once, with its recursion, or else the time of the waits" {
	shared_trace
	cp -r trace/ weft-trace-20270101-000000
	follow reading '--folded'
	weft export --folded trace | cmp - running.folded
	mv running.folded folded
	run ! grep -vE '^costly(;[^;]+)+ [0-9]+$' folded
	[ "$(awk '{ sum += $NF } END { print sum }' folded)" -eq "$(trace_text trace | grep -c ' weft_stack:running: ')" ]
	[ -z "$(sed 's/ [0-9]*$//' folded | sort | uniq -d)" ]
	grep -E ';serve;walk_forest;(walk_tree;walk_list;){10,19}walk_tree;weigh_leaf ' folded
	awk '/;back_off;.*nanosleep_\[k\]/ { sum += $NF } END { exit sum < 150000 }' waiting.folded
}

@test "Perfetto has each sample at its time with its frames, and the stacks of waits as instants" {
	need_perfetto
	shared_trace
	exported
	babeltrace2 --clock-seconds --no-delta trace |
		awk '/ weft_stack:running: / { gsub(/[^0-9]/, "", $1); match($0, /vtid = [0-9]+/); print $1, substr($0, RSTART + 7, RLENGTH - 7) }' |
		rows_are 'SELECT ts, tid FROM perf_sample JOIN thread USING (utid) ORDER BY ts'
	rows_are "CREATE VIEW calls AS SELECT site.id, parent_id, frame.name, mapping.name AS file FROM stack_profile_callsite site
			JOIN stack_profile_frame frame ON frame.id = frame_id JOIN stack_profile_mapping mapping ON mapping.id = frame.mapping" \
		"SELECT DISTINCT a.name, b.name, a.file FROM perf_sample JOIN calls a ON a.id = callsite_id
			JOIN calls b ON b.id = a.parent_id WHERE a.name = 'mix_bits'" \
		"SELECT count(*) > 0 FROM bars WHERE name = 'weft_stack:leaving' AND fields GLOB 'stack=*serve > back_off > *'" \
		"SELECT count(*) FROM bars WHERE name = 'costly:request' AND dur > 0" <<-END
			mix_bits hash_row $BATS_FILE_TMPDIR/costly
			1
			206
		END
}

@test "Debian's redis-server under load: one slow command among 100,000 is found, with its function" {
	need redis-server redis-cli redis-benchmark
	need_tracefs
	redis-server --port 0 --unixsocket socket --save '' --dir . --enable-debug-command yes >/dev/null 3>&- &
	server=$!
	disown
	eventually redis-cli -s socket ping
	redis-cli -s socket debug populate 600000
	weft record -o trace --stacks --call call -p $server 2>summary 3>&- &
	recorder=$!
	eventually grep -q 'recording process' summary
	redis-benchmark -s socket -n 50000 -t get -P 20 -q
	redis-cli -s socket keys '*absent'
	redis-benchmark -s socket -n 50000 -t get -P 20 -q
	kill -TERM $recorder
	wait $recorder || :
	recorder=
	cat summary
	[ "$(redis-cli -s socket ping)" = PONG ]
	report --slowest 300 >/dev/null
	# It is the slowest, unless a busy machine has kept a fast one waiting for longer.
	code_holds 'span("call").count > 100000 and (.slowest | max_by(code("running").samples // 0) | code("running") |
		(.function.caller // .function.name) == "keysCommand" and .function.samples > 0.5 * .samples and
		.function.fast_samples == 0 and (names | startswith("call keysCommand")))'
	grep -m1 -E '^ +in .*keysCommand: [0-9]+ of [0-9]+ samples, against none in [0-9]+ fast spans' report.txt
}
