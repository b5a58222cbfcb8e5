#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A child that is forked while another thread has the loader's lock runs as it does untraced.

load ../lib/common

SOURCE=$TOP/tests/system/programs/symbols/forker.c

setup_file()
{
	cd "$BATS_FILE_TMPDIR" || return
	cc -g -rdynamic -fno-builtin -pthread -o forker "$SOURCE" -ldl
	cc -g -rdynamic -fno-builtin -pthread -DWITH_FREE -o closer "$SOURCE" -ldl
	c++ -g -shared -fPIC -finstrument-functions -o plugin.so -I"$TOP/lib/include" -xc++ - \
		-L"$WEFT_BUILD/lib" -lweft -Wl,-rpath,"$WEFT_BUILD/lib" <<-'EOF'
		#include <weft/weft.h>
		WEFT_EVENT(late, comer);
		extern "C" int allocate() { char *volatile block = new char[4001]; delete[] block; return 7; }
		extern "C" int toss() { try { throw 7; } catch (int thrown) { return thrown; } }
		extern "C" int fire() { weft_trace(late, comer); weft_printf("%d", 7); return 7; }
	EOF
	cc -shared -fPIC -o other.so -xc - <<<'int other;'
	cp other.so doomed.so
	cp other.so late.so
	cp plugin.so twin.so
	cp plugin.so triplet.so
}

# runs_alike COMMAND...: it succeeds untraced, and under every helper.
runs_alike()
{
	cp "$BATS_FILE_TMPDIR"/{forker,closer,*.so} .
	"$@"
	record --malloc --functions --locks -- "$@"
}

nr_allocations()
{
	events | grep -c 'lttng_ust_libc:malloc.* size = 4001,'
}

@test "new and delete work in the child, in its threads and in its own child" {
	runs_alike ./forker iterate fork thread allocate allocate fork allocate
	[ "$(nr_allocations)" -eq 3 ]
}

@test "new and delete work in the child of a raw clone" {
	runs_alike ./forker iterate raw allocate
	[ "$(nr_allocations)" -eq 1 ]
}

@test "a catch works in the child" {
	# An unwinder from before GCC 12 takes the lock itself.
	runs_alike ./forker iterate fork toss toss
	[ "$(events | grep -c func_exit)" -eq 2 ]
}

@test "the child opens and closes a library that is loaded already" {
	runs_alike ./forker iterate fork reopen
	[ "$(events | grep -c 'lttng_ust_dl:dlopen.*plugin.so')" -eq 2 ]
}

@test "the child fires its first events" {
	runs_alike ./forker iterate fork fire
	[ "$(events | grep -c late:comer)" -eq 1 ]
}

@test "a child that is forked in the midst of dlclose works" {
	runs_alike ./closer dlclose fork allocate fire
	events | grep -q late:comer
}

@test "a library that is listed but unmapped is not read, even if its addresses are in use again" {
	local step

	for step in unmap reuse; do
		runs_alike ./forker iterate fork $step allocate
		[ "$(nr_allocations)" -eq 1 ]
	done
}

@test "the child can load a library if it was a helper that had the lock" {
	runs_alike ./forker helper fork load allocate
	events | grep -q 'lttng_ust_lib:load.*late.so'
}

@test "a child needs no tgkill to learn that the lock is stuck" {
	local how

	for how in fork raw; do
		NO_TGKILL=1 runs_alike ./forker iterate $how allocate
		[ "$(nr_allocations)" -eq 1 ]
	done
}

@test "a lock that is merely in use costs no getpid" {
	cp "$BATS_FILE_TMPDIR"/{forker,*.so} .
	record --malloc -- ./forker nobody fork no-getpid nested
	[ "$(nr_allocations)" -eq 1 ]
}

@test "the child can load a library while libweft reads another's file, even with no helper" {
	runs_alike ./forker libweft fork load-events
	record -t ip -- ./forker libweft fork load-events
	events | grep -q 'lttng_ust_lib:load.*triplet.so'
}
