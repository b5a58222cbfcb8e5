#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# SDT probes: their arguments, their pairs and their semaphores, through the observer and through
# the daemon.

load ../lib/common
load ../lib/instance
load ../lib/report

SOURCES=$TOP/tests/system/programs/sdt
LINKERS=(bfd gold lld mold)

setup_file()
{
	local linker

	cd "$BATS_FILE_TMPDIR" || return
	gcc -O2 -fPIE -c "$SOURCES/marked.c"
	for linker in "${LINKERS[@]}"; do
		gcc -fuse-ld="$linker" -o "$linker" marked.o
	done
}

# marked [LINKER]: each test has a copy of its own, since the daemon's probes are in every process.
marked()
{
	need_tracefs
	rm -f marked
	cp "$BATS_FILE_TMPDIR/${1:-bfd}" marked
}

# The names and payloads of the probes' events.
hits()
{
	trace_text trace | grep -v ' weft_[a-z]*:' |
		sed -E 's/^\[[0-9]+\] //; s/: \{ cpu_id.*\}, \{/: {/; s/,? weft_span = 0x[0-9A-F]+//'
}

# ask NUMBER: the served program passes its probe with that number, and its answer is in $answer.
ask()
{
	echo "$1" >&"${COPROC[1]}"
	read -r answer <&"${COPROC[0]}"
}

is_raised()
{
	ask 0
	[[ $answer == raised* ]]
}

answers()
{
	ask 0
	[ "$answer" = "$1" ]
}

# Its daemon, if it has one, then ends by itself.
recorder_kill()
{
	local daemon keeper

	daemon=$(daemon_pid) || :
	keeper=$(pgrep --parent "$RECORDER" --exact weft) || :
	kill -KILL "$RECORDER" ${keeper:+"$keeper"}
	[ -z "$daemon" ] || eventually is_gone "$daemon"
}

@test "arguments come from constants, registers of each width, memory and variables" {
	local flags

	need_tracefs
	[ "$(uname -m)" = x86_64 ] || skip "this machine is no x86-64"
	for flags in -O2 -O0 '-O2 -fno-pie -no-pie'; do
		# shellcheck disable=SC2086 # several flags
		gcc $flags -o marked "$SOURCES/marked.c"
		record --userspace-probe 'sdt:marked:app:values(i64 small, i32 tiny, i32 middle, i64 large, string text)' \
			--userspace-probe 'sdt:marked:app:spelled(i32 high, i32 low, i32 middle, string text)' \
			--userspace-probe 'sdt:marked:app:real(f64 real)' \
			--userspace-probe 'sdt:marked:app:indexed(hex8 low, u32 _, hex16 half)' -- ./marked values
		hits >found
		grep -v '^real\|^indexed' found | diff -u "$SOURCES/values.txt" -
		grep -qx 'real: { real = 2.5 }' found
		grep -qx 'indexed: { low = 0xF7, half = 0x80F7 }' found
	done
}

@test "the notes of a binary whose sections have been moved lead to the right places" {
	marked
	python3 - <<-'END'
		import re, struct
		data = bytearray(open("marked", "rb").read())
		for note in re.finditer(b"\3\0\0\0stapsdt\0", bytes(data)):
		    addresses = struct.unpack_from("3Q", data, note.end())
		    struct.pack_into("3Q", data, note.end(), *(each + 0x10000 for each in addresses))
		open("marked", "wb").write(data)
	END
	record --userspace-probe 'sdt:marked:app:hit(i32 n)' --userspace-probe sdt:marked:app:other -- ./marked hits
	[ "$(hits | grep -c '^hit: { n = [123] }\|^other: ')" -eq 6 ]
}

@test "a glob gives each probe the leading arguments that it has, and a pair is a span" {
	marked
	record --userspace-probe 'sdt:marked:app:job*(string what)' -- ./marked jobs one
	diff -u - <(hits) <<-'END'
		job_begin: { what = "one" }
		job__step_begin: { }
		job__step_end: { unwound = 0 }
		job_end: { what = "one", unwound = 0 }
	END
	report
	holds 'span("job") | .count == 1 and .min_ns >= 20e6'
	grep -q 'what="one"' report.txt
}

@test "naming half of a pair plants the other half" {
	marked
	record --userspace-probe 'sdt:marked:app:job__start(string what)' -- ./marked jobs one two
	report
	holds '[.spans[] | [.name, .count]] == [["job", 2]]'
}

@test "a span whose end is skipped has no time, and holds no later span" {
	marked
	record --userspace-probe 'sdt:marked:app:job*(string what)' -- ./marked jobs fail a jump b fail c jump fail
	report
	holds 'span("job") | [.count, .unpaired, .unwound, .open] == [3, 1, 4, 0]'
	holds 'span("job__step") | [.count, .unpaired, .unwound, .open] == [6, 0, 2, 0]'
	holds '[.tree[] | [.depth, .name]] == [[0, "job"], [1, "job__step"]]'
}

@test "a span that is still running at the end is open" {
	marked
	record --userspace-probe 'sdt:marked:app:job__start(string what)' -- ./marked jobs one exit
	report
	holds 'span("job") | [.finished, .open, .unwound] == [1, 1, 0]'
}

@test "probes that the daemon plants keep their events, and make spans whose end may be skipped" {
	local flags=() name

	marked
	for name in job__{,step__}{start,done}; do
		flags+=(--userspace-probe "sdt:marked:app:$name")
	done
	record "${flags[@]}" -- ./marked jobs fail a jump b jump
	[ ! -e trace/observed ]
	[ "$(hits | grep -cE '^job__(step__)?(start|done): \{ ip = 0x[0-9A-F]+ \}$')" -eq 15 ]
	report
	holds 'span("job") | [.count, .unpaired, .open] == [2, 3, 0] and .min_ns >= 20e6'
	holds '[.tree[] | [.depth, .name]] == [[0, "job"], [1, "job__step"]]'
	weft export --perfetto -o exported trace
	grep -qa job__step exported
}

@test "spans that nest in one frame are paired, on both routes" {
	marked
	record --userspace-probe 'sdt:marked:app:walk__*(i32 depth)' -- ./marked walk
	report
	holds 'span("walk") | [.count, .unpaired] == [3, 0]'
	record --userspace-probe sdt:marked:app:walk__entry --userspace-probe sdt:marked:app:walk__return -- ./marked walk
	report
	holds 'span("walk") | [.count, .unpaired] == [3, 0]'
	# The observer cannot look ahead, so it gives up the first of these.
	record --userspace-probe 'sdt:marked:app:job__start()' -- ./marked jobs nest nest nest
	report
	holds 'span("job") | [.count, .unwound] == [5, 1]'
	record --userspace-probe sdt:marked:app:job__start --userspace-probe sdt:marked:app:job__done -- ./marked jobs nest nest
	report
	holds 'span("job") | [.count, .unpaired] == [4, 0]'
}

@test "a command's probes fire from its start, whichever linker made it" {
	local linker

	for linker in "${LINKERS[@]}"; do
		marked "$linker"
		record --userspace-probe 'sdt:marked:app:hit(i32 n)' --userspace-probe sdt:marked:app:other -- ./marked hits
		[ "$(hits | sed 's/^other: .*/other/' | xargs)" = 'hit: { n = 1 } other hit: { n = 2 } other hit: { n = 3 } other' ]
	done
}

@test "so do those of a library and of a static program from lld" {
	need_tracefs
	gcc -O2 -fuse-ld=lld -fPIC -shared -Dmain=library_main -o libmarked.so "$SOURCES/marked.c"
	gcc -o user -xc - -L. -lmarked -Wl,-rpath,"$PWD" <<<'int library_main(int, char **); int main(int c, char **v) { return library_main(c, v); }'
	record --userspace-probe 'sdt:libmarked.so:app:hit(i32 n)' -- ./user hits
	[ "$(hits | wc -l)" -eq 3 ]
	gcc -fuse-ld=lld -static -o marked "$BATS_FILE_TMPDIR/marked.o"
	record --userspace-probe 'sdt:marked:app:hit(i32 n)' -- ./marked hits
	[ "$(hits | wc -l)" -eq 3 ]
}

@test "a running program gets its semaphore raised, and is as before once the recorder is killed" {
	local linker before

	for linker in "${LINKERS[@]}"; do
		marked "$linker"
		coproc { exec ./marked serve 3>&-; }
		ask 0
		before=$answer
		record_in_background -p "$COPROC_PID" --userspace-probe 'sdt:marked:app:hit(i32 n)'
		eventually is_raised
		recorder_kill
		eventually answers "$before"
		kill "$COPROC_PID"
		wait || :
	done
}

@test "a program from lld that a watched process starts is raised too, and is left as it was" {
	local before

	marked lld
	before=$(./marked serve <<<0)
	mkfifo in answers
	coproc { exec sh -c 'cat answers & exec cat >in' 3>&-; }
	record_in_background --userspace-probe 'sdt:marked:app:hit(i32 n)' -- sh -c './marked serve <in >answers; :'
	eventually is_raised
	recorder_kill
	eventually answers "$before"
}

@test "the time until such a program is noticed is a gap, and the command itself has none" {
	marked lld
	record --userspace-probe 'sdt:marked:app:hit(i32 n)' -- sh -c './marked hits; :'
	trace_text trace/gaps | grep -q 'cause = "semaphore_late"'
	record --userspace-probe 'sdt:marked:app:hit(i32 n)' -- ./marked hits
	[ ! -e trace/gaps ]
}

@test "the daemon raises it in programs that run already or start later, and a kill leaves nothing" {
	local before

	marked lld
	coproc { exec ./marked serve 3>&-; }
	ask 0
	before=$answer
	weft create s -o trace
	run -0 weft enable-event -k hit --userspace-probe=sdt:./marked:app:hit
	[[ $output == *'misses "hit" for a moment'* ]]
	weft start
	is_raised
	kill "$COPROC_PID"
	wait || :
	coproc { exec ./marked serve 3>&-; }
	eventually is_raised
	weft destroy
	answers "$before"
	[ "$(hits | grep -c '^hit: ')" -ge 2 ]

	weft create s --no-output
	weft enable-event -k hit --userspace-probe=sdt:./marked:app:hit
	weft start
	is_raised
	kill -KILL "$(own_daemon)"
	eventually answers "$before"
	weft destroy
}

@test "the daemon probes the code of an indirect function, and the version that is named" {
	need_tracefs
	[ "$(uname -m)" = x86_64 ] || skip "this machine is no x86-64"
	cat >library.c <<-'END'
		static int quick(int n) { return n + 1; }
		static int slow(int n) { return n + 2; }
		static volatile int is_quick = 1;
		static void *choose(void) { return is_quick ? quick : slow; }
		int work_new(int n) __attribute__((ifunc("choose")));
		int work_old(int n) { return n + 3; }
		__asm__(".symver work_new, work@@NEW; .symver work_old, work@OLD");
	END
	cat >user.c <<-'END'
		int work(int n), old(int n);
		__asm__(".symver old, work@OLD");
		int main(void) { return work(work(work(old(0)))) != 6; }
	END
	echo 'OLD { global: work; local: *; }; NEW { global: work; } OLD;' >versions
	gcc -O1 -fPIC -shared -s -Wl,--version-script=versions -o libwork.so library.c
	gcc -o user user.c -L. -lwork -Wl,-rpath,"$PWD"
	record --userspace-probe ./libwork.so:work -- ./user
	[ "$(hits | grep -c '^work: ')" -eq 4 ]
	record --userspace-probe ./libwork.so:work@OLD -- ./user
	[ "$(hits | grep -c '^work: ')" -eq 1 ]

	weft create s -o saved-trace
	weft enable-event -k work --userspace-probe=./libwork.so:work
	weft save -o saved
	weft destroy
	weft load -i saved s
	run -1 weft enable-event -k within --userspace-probe=./libwork.so:work=0x1
	[[ $output == *'"work" is an indirect or a versioned function'* ]]
}

# refused VALUE GLOB
refused()
{
	run ! record --userspace-probe "$1" -- ./marked hits
	cat summary
	# shellcheck disable=SC2053 # a pattern
	[[ $(<summary) == *$2* ]]
}

@test "a wrong probe or list gets its cause and its cure" {
	marked
	refused 'sdt:marked:app:hti(i32 n)' 'no SDT probe "app:hti"*nearest is app:hit'
	refused 'sdt:marked:none:*' 'no SDT probe "none:\*"'
	refused 'sdt:marked:hit(i32 n)' 'sdt:FILE:PROVIDER:NAME'
	refused 'sdt:marked:app:hit(i32 n, i32 more)' 'has 1 argument, and the list names 2'
	refused 'sdt:marked:app:hit(string n)' 'is no pointer'
	refused 'sdt:marked:app:hit(int n)' 'cannot fetch "int"'
	refused 'sdt:marked:app:hit(i32 unwound)' 'another name'
	[ "$(uname -m)" != x86_64 ] || refused 'sdt:marked:app:indexed(u8 low, u32 item)' '"item"*two registers*Name that argument _'
	weft create s --no-output
	run ! weft enable-event -k hit --userspace-probe='sdt:./marked:app:hit(i32 n)'
	[[ $output == *'only "weft record" takes'* ]]
}
