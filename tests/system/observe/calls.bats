#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# --call times each call as the program's own clock does, and leaves the program as it was.

load ../lib/common
load ../lib/called
load ../lib/program

CALLED=$PROGRAMS/called/called

setup()
{
	cd "$BATS_TEST_TMPDIR" || return
	((EUID == 0)) || skip "it takes root"
}

teardown()
{
	[ -z "${target-}" ] || kill -KILL "$target" 2>/dev/null || :
	[ -z "${RECORDER-}" ] || kill -KILL "$RECORDER" 2>/dev/null || :
	[ -z "${home-}" ] || rm -rf "$home"
}

# start COMMAND...: "go" ends each of its waits.
start()
{
	mkfifo input
	"$@" <input >out 3>&- &
	target=$!
	exec 5>input
}

go()
{
	echo >&5
}

has_waited()
{
	[ "$(grep -c ^waiting out)" -ge "$1" ]
}

# launch FLAG...: begins to attach. The daemon of a killed recording may still write to its folder.
launch()
{
	rm -rf trace summary
	ln -s "take$((++nr_takes))" trace
	env --default-signal weft record -o "take$nr_takes" "$@" -p "$target" 2>summary 3>&- 5>&- &
	RECORDER=$!
}

attach()
{
	launch "$@"
	eventually grep -qs '^weft: recording ' summary
}

detach()
{
	kill -INT "$RECORDER"
	wait_for_recorder
}

# span_is NAME FILTER: of the report's row for that span.
span_is()
{
	weft report --json trace >report.json
	jq -e --arg name "$1" ".spans[] | select(.name == \$name) | debug | $2" report.json
}

# The recorder's claim is a lock on the byte that its system's name hashes to. See tracefs.c.
system_of_recorder()
{
	in_tracefs ls events | python3 -c 'import sys
for name in sys.stdin.read().split():
    value = 0xcbf29ce484222325
    for byte in name.encode():
        value = (value ^ byte) * 0x100000001b3 % 2**64
    if str(value >> 2) in sys.argv[1].split():
        print(name)' "$(grep -hs OFDLCK "/proc/$RECORDER"/fdinfo/*)" | grep ^weft_probe_
}

is_defined()
{
	in_tracefs test -e "events/$1"
}

is_gone()
{
	! is_defined "$1"
}

# The target's code in memory is that of its files.
is_unplanted()
{
	python3 - "$target" <<-'EOF'
		import sys
		memory = open(f"/proc/{sys.argv[1]}/mem", "rb", 0)
		for line in open(f"/proc/{sys.argv[1]}/maps"):
		    span, rights, offset, _, _, *path = line.split()
		    start, end = (int(word, 16) for word in span.split("-"))
		    if "x" in rights and path and path[0].startswith("/"):
		        with open(path[0], "rb") as file:
		            file.seek(int(offset, 16))
		            code = file.read(end - start)
		        memory.seek(start)
		        if memory.read(len(code)) != code:
		            sys.exit(f"{path[0]} has a probe")
	EOF
}

@test "calls that return, recurse or end in a tail call have the times that the program saw" {
	with_calls record -- "$CALLED" plain recursion tail method
	calls_are returned=40
	[ "$(counted recorded)" -eq "$(trace_text trace | wc -l)" ]
	span_is recurses '[.count, .open, .unpaired, .unwound] == [31, 0, 0, 0]'
	span_is 'cart::operator()' '.count == 1'
	jq -e '[.tree[] | select(.name | startswith("chain")) | [.name, .depth]] | sort ==
		[["chained", 1], ["chains", 0]]' report.json
}

@test "a call that an exception or a jump leaves is unwound at that time, and is never slow or open" {
	with_calls record -- "$CALLED" throw cleanup jump thread signal vanish
	calls_are 'returned=14 unseen=2 unwound=12'
	span_is throws '[.count, .open, .unpaired, .unwound] == [0, 0, 0, 3]'
	span_is vanishes '[.count, .open, .unpaired, .unwound] == [0, 0, 1, 0]'
	jq -e '[.slowest[].name] - ["throws", "cleans", "jumps", "vanishes"] == [.slowest[].name]' report.json
	weft report trace | grep -E '^  span .* unwound  +unpaired$'
	weft view trace | grep -E ' throws_end unwound=1 '
	weft export --perfetto -o trace.pftrace trace
}

@test "fibers keep their calls, also in another thread, and a throw in one leaves the others alone" {
	with_calls record -- "$CALLED" fibers
	calls_are 'returned=18 unwound=27'
	span_is yields '[.count, .open, .unpaired, .unwound] == [9, 0, 0, 0]'
	with_calls record -- "$CALLED" jumping_fibers
	calls_are 'returned=6 unwound=3'
}

@test "a child returns from no call that it did not begin, an exec unwinds, and an exit leaves open" {
	with_calls record -- "$CALLED" fork exec
	calls_are 'open=1 returned=4 unwound=2'
	span_is forks '[.count, .open, .unpaired] == [1, 0, 0]'
	span_is exits '[.finished, .open, .unpaired] == [0, 1, 0]'
	span_is executes '[.count, .open, .unwound] == [0, 0, 1]'
}

@test "other compilers and linkers, and a static program, give the same calls" {
	local source=$TOP/tests/system/programs/called build

	for build in 'clang++ -fuse-ld=lld -fno-plt' 'g++ -static -fcf-protection'; do
		$build -O2 -g -w -pthread -o other -xc -D_GNU_SOURCE "$source"/{called,far}.c \
			-xc++ "$source/thrower.cc"
		with_calls record -- ./other tail cleanup jump thread fork
		calls_are 'open=1 returned=(11|10 unseen=1) unwound=7'
	done
}

@test "a server that throws, jumps and then goes idle has no open call but the one that it is in" {
	start "$CALLED" early throw jump wait late
	eventually has_waited 1
	with_calls attach
	go
	eventually has_waited 2
	go
	eventually has_waited 3
	sleep 0.1
	detach
	calls_are 'absent=1 open=1 returned=1 unwound=3'
	span_is stays '.finished == 0 and .open == 1 and .open_max_ns >= 100e6'
	jq -e '[.spans[] | select(.open > 0) | .name] == ["stays"]' report.json
	is_unplanted
	go
	wait "$target"
}

@test "a command that hangs in its first call has that call open until the recording ends" {
	mkfifo input
	exec 5<>input
	# shellcheck disable=SC2016 # for the inner shell
	record_in_background --call "$CALLED:stays(i64 id)" -- sh -c 'exec "$0" late <input' "$CALLED"
	eventually has_waited 1
	sleep 0.1
	kill -TERM "$RECORDER"
	wait_for_recorder || :
	span_is stays '.finished == 0 and .open == 1 and .open_max_ns >= 100e6'
}

has_more_groups()
{
	[ "$(in_tracefs ls "events/$1" | grep -c ^group)" -gt "$2" ]
}

is_polling()
{
	grep -qs poll "/proc/$RECORDER"/task/*/wchan && ! grep -qsE '^State:.[RD]' "/proc/$RECORDER"/task/*/status
}

@test "a return address that only the running program shows is probed for the later calls" {
	need_tracefs
	start "$CALLED" wait pointed wait pointed_again
	eventually has_waited 1
	attach --call 'tails_pointer(i64 id)'
	system=$(system_of_recorder)
	code=$(grep -m1 'r-xp.*libfar' "/proc/$target/maps" | cut -d' ' -f1)
	go
	eventually has_more_groups "$system" 1
	# The observer plants the probe, and only then sleeps again.
	eventually eval "grep -A12 ^$code /proc/$target/smaps | grep -qE '^Anonymous: +[1-9]'"
	eventually is_polling
	go
	wait_for_recorder
	calls_are 'returned=2|returned=1 unseen=1'
}

@test "a call whose end was lost is not timed by the end of a later one" {
	start taskset -c "$(awk '{ print $39 }' /proc/self/stat)" "$CALLED" wait loss
	eventually has_waited 1
	attach --call 'floods(i64 id)' --call 'plain(i64 id)'
	go
	eventually has_waited 2
	stop_process "$RECORDER"
	go
	eventually has_waited 3
	kill -CONT "$RECORDER"
	eventually is_polling
	go
	wait_for_recorder
	calls_are 'absent=1 lost=1'
	[ "$(counted lost)" -gt 0 ]
	span_is floods '[.count, .open, .near_loss] == [0, 0, 1]'
}

@test "arguments come from registers and the stack, and a string that cannot be read says so" {
	with_arguments record -- "$CALLED" arguments
	arguments_are_right
}

@test "a function is found in a library, by its short name, and in a file that is loaded or run later" {
	record --call 'far_away(i64 id)' -- "$CALLED" tail
	span_is far_away '.count == 1'
	record --call 'far:far_away' --call 'libc:fork' -- "$CALLED" tail fork
	span_is far_away '.count == 1'
	span_is fork '.count == 1'
	# shellcheck disable=SC2016 # for the inner shell
	record --call "$CALLED:throws(i64 id)" -- sh -c '"$0" throw; "$0" 5 throw' "$CALLED"
	calls_are unwound=2
	program <<-'EOF'
		int main(void)
		{
			unsigned long (*sum)(long, const char *, int) = dlsym(dlopen("libz.so.1", RTLD_NOW), "adler32");

			printf("ret = %lu,\n", sum(1, "abc", 3));
		}
	EOF
	record --call 'z:adler32(i64 _, string text, u64 ret)' -- ./program
	events | grep -Fx 'adler32_begin: { text = "abc" }'
	events | grep -F "adler32_end: { $(<out) unwound = 0 }"
}

@test "a function is found in a container, and in a program whose file is gone" {
	need_user_namespaces
	mkdir inner
	# shellcheck disable=SC2016 # for the inner shell
	start unshare --mount sh -c 'mount -t tmpfs none inner && cp "$0" "${0%/*}/libfar.so" inner &&
		exec 6<inner/called && rm inner/called && LD_LIBRARY_PATH=$PWD/inner exec /proc/self/fd/6 wait throw tail' "$CALLED"
	eventually has_waited 1
	attach --call 'throws(i64 id)' --call 'libfar:far_away'
	go
	wait_for_recorder
	span_is throws '.unwound == 1'
	span_is far_away '.count == 1'
}

@test "a kernel that plants only an event's first probe gets an event for each" {
	setarch --uname-2.6 weft record -o trace --call 'plain(i64 id)' -- "$CALLED" plain >out
	calls_are returned=1
}

# refused STATUS CALL TEXT [COMMAND]: the command does not run, and no trace is left.
refused()
{
	local status=0

	record --call "$2" -- "${4-$CALLED}" plain || status=$?
	[[ $status == "$1" && $(<summary) == *$3* && ! -s out && ! -e trace ]]
}

@test "each mistake gets its cause and its cure before the command runs" {
	refused 125 recurse 'no function "recurse"*recurses*write FILE:recurse'
	refused 125 cart::add 'add?long?*add?char const'
	refused 125 nowhere:plain '"nowhere" is neither the program*Give the file'
	refused 125 ./none:plain 'cannot read "./none": No such file'
	refused 125 /etc/passwd:plain 'not an ELF binary'
	refused 125 'plain(f64 x)' '"x" is passed in a floating-point register*Name it "_"'
	refused 2 'plain(int x)' 'cannot fetch "int"*Its kinds are i8'
	refused 2 'plain(array(u8) x)' 'cannot fetch "array"'
	refused 2 'plain(i32 x' 'arguments are written (KIND NAME, ...)'
	refused 2 'plain(i32)' 'arguments are written (KIND NAME, ...)'
	refused 2 'plain(i32 x, u8 x)' 'two arguments are named "x"'
	refused 2 'plain(f32 ret)' 'a float is returned'
	refused 2 'plain(u8 unwound)' 'their own field "unwound"'
	refused 2 ':plain' '--call takes'
	refused 2 '' '--call takes'
	cp "$PROGRAMS/called/libfar.so" .
	strip -o stripped "$CALLED"
	refused 125 plain 'stripped' ./stripped
	run -125 weft record -o trace --call plain --call called:plain -- "$CALLED"
	[[ $output == *'are the same code'* ]]
	run -127 weft record -o trace --call plain -- ./absent

	home=$(mktemp -d)
	cp "$WEFT_BUILD"/bin/weft{,d} "$home"
	chmod 777 "$home"
	run -125 setpriv --reuid=65534 --regid=65534 --clear-groups "$home/weft" record -o "$home/trace" \
		--call libc:fork -- true
	[[ $output == *'only root may plant a probe'*'Use sudo'* ]]
}

@test "a note says where the function was inlined, and that a copy of it has other arguments" {
	program -O2 -fipa-cp-clone <<-'EOF'
		volatile int sink;
		int both(int n) { return sink += n; }
		static __attribute__((noinline)) int changed(int unused, int n) { return sink += n; }
		int (*volatile pointer)(int) = both;
		int main(int argc, char **argv) { return both(argc) + pointer(argc) + changed(7, argc) < 0; }
	EOF
	record --call both --call 'changed(i32 unused, i32 n)' -- ./program
	grep 'note: .*inlined.*main' summary
	grep 'note: the compiler changed the arguments of "changed\.' summary
	events | grep -Fx 'changed_begin: { }'
	span_is both '.count == 1'
}

janitor_of_recorder()
{
	pgrep --parent "$RECORDER" --exact weft-janitor
}

@test "after kill -9 nothing stays planted, and the janitor or the next recording removes the definitions" {
	need_tracefs
	start "$CALLED" wait
	eventually has_waited 1
	attach --call plain
	system=$(system_of_recorder)
	run ! is_unplanted
	kill -KILL "$RECORDER"
	wait "$RECORDER" || :
	is_unplanted
	eventually is_gone "$system"

	attach --call plain
	system=$(system_of_recorder)
	kill -KILL "$(janitor_of_recorder)" "$RECORDER"
	wait "$RECORDER" || :
	is_unplanted
	record --call plain -- "$CALLED"
	is_gone "$system"
}

@test "a definition that another tool has in use is not removed until that tool has left it" {
	need_tracefs
	start "$CALLED" wait
	eventually has_waited 1
	attach --call plain
	system=$(system_of_recorder)
	program <<-'EOF'
		#include <linux/perf_event.h>
		int main(int argc, char **argv)
		{
			struct perf_event_attr attr = { PERF_TYPE_TRACEPOINT, sizeof(attr), atol(argv[1]) };

			dprintf(1, "%d\n", syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) >= 0);
			return getchar() != EOF;
		}
	EOF
	mkfifo hold
	./program "$(in_tracefs cat "events/$system/group0/id")" <hold >opened 3>&- 5>&- &
	exec 6>hold
	eventually grep -qx 1 opened
	sites=$(in_tracefs grep -c "$system" uprobe_events)
	detach
	is_unplanted
	record --call plain -- "$CALLED" 6>&-
	[ "$(in_tracefs grep -c "$system" uprobe_events)" -eq "$sites" ]
	exec 6>&-
	wait $!
	record --call plain -- "$CALLED"
	eventually is_gone "$system"
}

has_answered()
{
	[ "$(grep -c ^rounds out)" -ge "$1" ]
}

@test "a program that throws, jumps, forks and exits runs as untraced, through attaches and kills" {
	local nr_answers=0 i

	RANDOM=${WEFT_SEED:=$SRANDOM}
	echo "WEFT_SEED=$WEFT_SEED"
	start "$CALLED" serve
	for ((i = 0; i < ${WEFT_ROUNDS:-6}; i++)); do
		if ((i % 3 == 1)); then
			with_calls launch
			sleep "0.$(printf %03d $((RANDOM % 400)))"
		else
			with_calls attach
			# The second answer follows a whole round.
			go && go
			eventually has_answered $((nr_answers += 2))
		fi
		if ((i % 3 == 0)); then
			detach >/dev/null
			span_is throws '.unwound > 0 and .finished == 0' &>verdict || { cat summary verdict && false; }
			rm -r "take$nr_takes"
			continue
		fi
		# Every other kill comes as weft lets go.
		((i % 6 != 2)) || { kill -INT "$RECORDER" && sleep "0.$(printf %03d $((RANDOM % 100)))"; }
		kill -KILL "$RECORDER" 2>/dev/null || :
		wait "$RECORDER" || :
	done
	is_unplanted
	exec 5>&-
	wait "$target"
	[ "$(tail -n 1 out)" = served ]
}
