#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A recording from outside stays right while programs fork, start threads and rewrite their files.

load ../lib/common
load ../lib/program

setup()
{
	cd "$BATS_TEST_TMPDIR" || return
	((EUID == 0)) || skip "it takes root"
}

teardown()
{
	[ -z "${target-}" ] || kill -KILL "$target" 2>/dev/null || :
	[ -z "${RECORDER-}" ] || kill -KILL "$RECORDER" 2>/dev/null || :
}

@test "a launcher's child keeps its probes when its own children and threads end" {
	local kernel

	program -O2 -include sched.h <<-'EOF'
		__attribute__((noipa)) void *probed(void *arg) { return arg; }

		int main(void)
		{
			cpu_set_t one = { 0 };
			pthread_t thread;

			probed(NULL);
			while (access("go", F_OK))
				usleep(10000);
			CPU_SET(sched_getcpu(), &one);
			sched_setaffinity(0, sizeof(one), &one);
			for (int i = 0; i < 100; i++) {
				if (!fork())
					_exit(!!probed(NULL));
				wait(NULL);
				pthread_create(&thread, NULL, probed, NULL);
				pthread_join(thread, NULL);
				probed(NULL);
			}
		}
	EOF
	has_call() { trace_text trace 2>/dev/null | grep -q probed_end; }
	for kernel in '' --uname-2.6; do
		rm -rf trace go
		setarch "$(arch)" $kernel weft record -o trace --call ./program:probed -- \
			sh -c './program; true' 2>summary 3>&- &
		RECORDER=$!
		eventually has_call
		touch go
		wait_for_recorder
		[ "$(trace_text trace | grep -c 'probed_end: .*unwound = 0')" -eq 301 ]
		[ ! -e trace/gaps ]
	done
}

@test "a probed program that is rewritten in place runs its new code, and the trace has a gap" {
	local source='__attribute__((noipa)) long probed(long x) { return x + ADDED; }
		int main(void) { printf("%ld\n", probed(5)); }'

	program -O2 -DADDED=100000 <<<"$source"
	mv program new
	program -O2 -DADDED=1 <<<"$source"
	record --call ./program:probed -- sh -c './program; cat new >program; ./program'
	[ "$(xargs <out)" = '6 100005' ]
	grep -q 'program" was opened for writing' summary
	trace_text trace/gaps | grep -q 'cause = "unwatched"'
}

@test "a program that is rewritten in place is not unwound as the old one" {
	cp /bin/sh program
	mkfifo input
	exec 7<>input
	# shellcheck disable=SC2016 # for the inner shell
	weft record -o trace --stacks -- sh -c './program -c "read line"; cat "$0" >program; ./program plain' \
		"$PROGRAMS/stacked" <input >out 2>summary 3>&- &
	RECORDER=$!
	is_named() { trace_text trace 2>/dev/null | grep -q 'weft_stack:binary: .*/program"'; }
	eventually is_named
	echo >&7
	wait_for_recorder
	[ "$(trace_text trace | "$TOP/tests/system/lib/check-stacks.py" out)" = 'plain leaving running' ]
}

@test "threads that each start the next do not use up the recorder's descriptors" {
	local before

	program <<-'EOF'
		static void *relay(void *count)
		{
			pthread_t next;

			usleep(30000);
			printf("%ld\n", (long)count);
			fflush(stdout);
			pthread_create(&next, NULL, relay, count + 1);
			pthread_detach(next);
		}

		int main(void)
		{
			relay(NULL);
			pause();
		}
	EOF
	./program >out 3>&- &
	target=$!
	weft record -o trace --stacks -p $target 2>summary 3>&- &
	RECORDER=$!
	eventually grep -qs '^weft: recording ' summary
	before=$(wc -l <out)
	has_gone_on() { (($(wc -l <out) > before + 80)); }
	eventually has_gone_on
	# A thread that is given events costs four for each CPU.
	(($(find "/proc/$RECORDER/fd" -lname '*perf_event*' | wc -l) < 40 * 4 * $(nproc --all)))
	kill "$target"
	wait_for_recorder
}

@test "the copy of a deleted program has its holes" {
	local id

	id=$(readelf -n "$PROGRAMS/stacked" | sed -n 's/.*Build ID: //p')
	cp "$PROGRAMS/stacked" gone
	truncate -s 1G gone
	record --stacks -- sh -c 'exec 5<gone && rm gone && /proc/self/fd/5 plain'
	cmp -n "$(stat -c %s "$PROGRAMS/stacked")" "trace/.binaries/$id" "$PROGRAMS/stacked"
	(($(du -sm trace/.binaries | cut -f1) < 100))
}

@test "a result has the type that DWARF gives, and is absent if that is no known number" {
	local name calls=()

	program -O2 <<-'EOF'
		#define KEPT __attribute__((noipa))
		typedef const int status;
		enum sign { MINUS = -2 };
		KEPT status an_int(long x) { return x; }
		KEPT unsigned char a_byte(long x) { return x; }
		KEPT long a_long(long x) { return x; }
		KEPT _Bool a_bool(long x) { return x; }
		KEPT enum sign an_enum(long x) { return x - 1; }
		KEPT char *a_pointer(long x) { return (char *)16; }
		KEPT double a_double(long x) { return x; }
		KEPT void nothing(long x) { }

		int main(void)
		{
			an_int(-1), a_byte(-1), a_long(-1), a_bool(-1), an_enum(-1), a_pointer(-1), a_double(-1), nothing(-1);
		}
	EOF
	for name in an_int a_byte a_long a_bool an_enum a_pointer a_double nothing; do
		calls+=(--call "$name")
	done
	results() { weft view trace | sed -n 's/.*_end \(.*\)unwound=0.*/[\1]/p' | tr -d ' \n'; }
	record "${calls[@]}" -- ./program
	results
	[ "$(results)" = '[ret=-1][ret=255][ret=-1][ret=1][ret=-2][ret=0x10][][]' ]
	strip -g program
	record --call an_int --call 'a_long(i64 ret)' -- ./program
	[ "$(results)" = '[][ret=-1]' ]
}
