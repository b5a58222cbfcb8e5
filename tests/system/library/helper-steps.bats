#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The lock helper's waits in steps, which it makes for a persistent channel.

load ../lib/common

setup_file()
{
	export STEPPING=$BATS_FILE_TMPDIR/stepping
	cc -g -D_GNU_SOURCE -pthread -rdynamic -o "$STEPPING" "$TOP/tests/system/programs/helpers/stepping.c"
}

@test "a wait in steps ends as a plain one does for each kind of mutex, and names the holder" {
	record --locks -- "$STEPPING" kinds
	[ "$(wc -l <out)" -eq 5 ]
	events | grep :weft_waiting: | grep -o 'mutex = [^,]*, owner = [0-9]*' | tr A-F a-f >seen
	run -1 grep -vxFf seen out
}

@test "a long wait for a mutex with a priority ceiling leaves the thread its own priority" {
	chrt --fifo 2 true || skip "this user may not use SCHED_FIFO"
	record --locks -- chrt --fifo 1 "$STEPPING" ceiling
}
