#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Every other test relies on tests/run to count it truly, and on tests/isolate to keep the machine out.

# shellcheck disable=SC2016 # The dollars are for the planted tests.
load ../lib/common

# Each test has a tree of its own, with the two scripts and an empty list of skips.
setup()
{
	cd "$BATS_TEST_TMPDIR" || return
	mkdir -p tests/{unit,system/topic} build/tests/unit
	cp "$TOP"/tests/{run,isolate} tests
	touch tests/skips
}

# plant BODY...: writes a file that has a test for each.
plant()
{
	local body number=0

	for body; do
		printf '@%s "planted %d" {\n%s\n}\n' test $((++number)) "$body"
	done >tests/system/topic/planted.bats
}

run_planted()
{
	WEFT_BUILD=$PWD/build tests/run "$@" 3>&-
}

@test "a skip fails the run, unless the list has its file, its message and a reason" {
	local entry

	plant true 'skip "no moon"'
	for entry in '' 'vm/* | no moon | It is day.' '* | no | It is day.' '* | no moon | ' \
		'# * | no moon | It is day.'; do
		echo "$entry" >tests/skips
		run -1 run_planted system
		[[ ${lines[-2]} == 'FAILED '*/planted.bats*'planted 2 # skip no moon'*'does not list'* ]]
		[ "${lines[-1]}" = '1 passed, 1 failed' ]
	done
	echo 'system/topic/* | no moon | It is day.' >tests/skips
	run -0 run_planted system
	[ "${lines[-2]}" = '# 1 skipped: no moon' ]
	[ "${lines[-1]}" = '1 passed, 0 failed, 1 skipped' ]
	plant skip
	run -1 run_planted system
}

@test "a skip in a cmocka program must be on the list too" {
	cat >tests/unit/planted.c <<-'END'
		#include "tests/unit/unit.h"
		static void moon_is_seen(void **state) { skip(); }
		int main(void)
		{
			const struct CMUnitTest tests[] = { cmocka_unit_test(moon_is_seen) };
			return cmocka_run_group_tests(tests, NULL, NULL);
		}
	END
	cc -I"$TOP" -o build/tests/unit/planted tests/unit/planted.c -lcmocka
	run -1 run_planted unit
	[[ ${lines[-2]} == 'FAILED tests/unit/planted.c'*moon_is_seen*'does not list'* ]]
	echo 'unit/planted.c | moon_is_seen | It is day.' >tests/skips
	run -0 run_planted unit
}

@test "each skip in the tree is on the list, and each line of the list is in the tree" {
	{
		grep -rhoP --include='*.bats' --include='*.bash' --exclude=run.bats \
			'\b(skip|skip_file|need_no_sanitizer) "\K(\\"|[^"$])+' "$TOP/tests" | tr -d \\\\
		awk '/^static void/ { split($3, name, "(") } /\tskip\(\);/ { print name[1] }' "$TOP"/tests/unit/*.c
	} | sort -u >used
	awk -F ' [|] ' '/^[^#]/ { print $2 }' "$TOP/tests/skips" | sort -u | diff -u - used
}

@test "a missing package fails a test" {
	plant "load '$TOP/tests/system/lib/common'; need sh no-such-tool; true"
	run -1 run_planted system
	[[ $output == *'no-such-tool is not installed'*'0 passed, 1 failed' ]]
}

@test "a folder and a filter choose tests, and a choice of none fails" {
	plant true false
	run -1 run_planted tests/system/topic
	[ "${lines[-1]}" = '1 passed, 1 failed' ]
	run -0 run_planted --filter 'planted 1' tests/system/topic
	[ "${lines[-1]}" = '1 passed, 0 failed' ]
	run -1 run_planted --filter 'planted 3' system
	run -1 run_planted tests/unit
}

@test "a test gets the settings of the tests, and no other of the caller's" {
	plant '[ -z "$WEFT_DISABLE$LTTNG_HOME$PYTHONPATH$CFLAGS$NO_COLOR$COLUMNS$MAKEFLAGS$LD_PRELOAD" ]' \
		'[ "$TZ $LC_ALL $(umask)" = "UTC C 0022" ] && [ ! -e ~/.gitconfig ]' \
		'[ "$WEFT_SEED $WANTED" = "7 yes" ]' \
		'[ "$(command -v sort)" = /usr/bin/sort ]'
	mkdir bin
	ln -s /usr/bin/sort bin
	touch .gitconfig
	umask 077
	WEFT_DISABLE=1 LTTNG_HOME=/ PYTHONPATH=/ CFLAGS=-x NO_COLOR=1 COLUMNS=9 MAKEFLAGS=n \
		LD_PRELOAD=libm.so.6 TZ=UTC+5 LC_ALL=C.UTF-8 HOME=$PWD PATH=$PWD/bin:$PATH \
		WEFT_SEED=7 WEFT_KEEP=WANTED WANTED=yes run_planted system
}

@test "a test sees neither the machine's daemons nor its module" {
	((EUID == 0)) || skip "it takes root"
	unshare --mount true || skip "root may not mount here"
	plant '[ -z "$(find /dev/weft /dev/shm/* /run/lttng/* 2>/dev/null)" ]' \
		'[ -c /dev/null ] && script -qec "test -t 1" /dev/null'
	export -f run_planted
	# Empty files stand for them, in a /dev and a /run that only this test has.
	unshare --mount bash -ec 'mkdir dev
		mount -t tmpfs tmpfs dev
		cp -a /dev/{null,urandom,ptmx,fd,stdin,stdout,stderr} dev
		mkdir dev/{shm,pts}
		mount --bind /dev/pts dev/pts
		mount -t tmpfs tmpfs /run
		mount --move dev /dev
		mkdir /run/lttng
		touch /dev/weft /dev/shm/weft-1-0.socket /run/lttng/client-lttng-sessiond
		run_planted system'
}
