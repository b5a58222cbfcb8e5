#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The events weft_frames and weft_frame of the function helpers.

load ../lib/instance
load ../lib/calls

setup_file()
{
	need g++ clang++
	wanderers_build {g++,clang++}:{0,2}
}

# paired [FILTER]: the manual's rules pair each exit with its own entry.
paired()
{
	weft view --json --no-symbols trace | /usr/bin/python3 "$TOP/tests/system/lib/pair-calls.py" >counts
	jq -c "del(.functions)" counts
	jq -e ".paired > 3 and (${1:-.older == 0})" counts
}

paired_by_order()
{
	paired '.hints == 0 and .older == 0'
}

paired_but_for_the_fork()
{
	paired '.older == 1'
}

@test "regular calls have entries and exits, and nothing else" {
	wander paired_by_order plain threads raise
}

@test "a call that is inlined below pushed arguments or an array is regular" {
	local compiler

	cat >app.c <<-'EOF'
		#define INLINE static inline __attribute__((always_inline))
		void many(long a, long b, long c, long d, long e, long f, long g, long h) {}
		void (*volatile far)(long, long, long, long, long, long, long, long) = many;
		INLINE void leaf(void) { far(1, 2, 3, 4, 5, 6, 7, 8); }
		INLINE void twig(void) { far(1, 2, 3, 4, 5, 6, 7, 8); leaf(); leaf(); }
		__attribute__((noinline)) void pushes(void) { far(1, 2, 3, 4, 5, 6, 7, 8); twig(); twig(); }
		__attribute__((noinline)) void grows(int n) { volatile char bytes[n]; bytes[0] = 0; twig(); }
		int main(int argc, char **argv) { pushes(); grows(argc * 500); }
	EOF
	for compiler in {gcc,clang}\ -O{0,1,2}; do
		$compiler -finstrument-functions -o app app.c
		record --functions -- ./app
		[ "$(events | grep -oE 'func_e[a-z]+|weft_frame' | sort | uniq -c | xargs)" = '22 func_entry 22 func_exit' ]
	done
}

@test "calls are paired across exceptions and jumps, and deeper than the shadow stack" {
	wander paired throw jump growing deep deep,throw deep,jump
}

@test "calls are paired on fibers, also within the thread's stack and from thread to thread" {
	wander paired fibers{,\,carved,\,moving}{,\,throw,\,jump}
	WEFT_SEED=15 wander paired fibers,carved,throw
}

@test "calls are paired when signal handlers interrupt the hooks, or jump out of them" {
	wander paired timer timer,{alternate,escape,escape\,alternate,escape\,jump}
}

@test "a forked child pairs its own calls" {
	wander paired_but_for_the_fork fork fork,throw
}

@test "the helper with the fewest fields says as much" {
	KIND=-fast wander paired_by_order plain
	KIND=-fast wander paired throw jump fibers,moving
}

@test "the calls of a trace that starts late are paired" {
	local total

	WANDERERS=clang++2 wander true deep,throw
	weft view --json --no-symbols trace >all
	total=$(wc -l <all)
	for part in 2 3 5 7; do
		tail -n +$((total / part)) all | sed -n '/"truth:out"/,$p' |
			/usr/bin/python3 "$TOP/tests/system/lib/pair-calls.py" | jq -e '.paired and .older > 0'
	done
}

@test "a function helper has about a kilobyte of variables for each thread" {
	local bytes

	bytes=$(readelf -lW "$WEFT_BUILD/lib/weft/lttng/lib/liblttng-ust-cyg-profile.so" | awk '$1 == "TLS" { print $6 }')
	((bytes > 0 && bytes <= 1024))
}
