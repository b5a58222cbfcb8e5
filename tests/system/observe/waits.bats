#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
# shellcheck disable=SC2030,SC2031 # Each test sets its own target.
#
# Waits that are planted in a program with no probes and no frame pointers are followed to their code.

load ../lib/common
load ../lib/report

teardown()
{
	[ -z "${target-}" ] || kill -KILL "$target" 2>/dev/null || :
	[ -z "${home-}" ] || rm -rf "$home"
}

waiters_record()
{
	need_tracefs
	record --kernel --stacks --call 'serve_request(i32 id)' -- "$PROGRAMS/waiters" "$1"
	report
}

need_real_time()
{
	chrt --fifo 30 true || skip "this user may not use SCHED_FIFO"
}

# pool_start [COMMAND...]: the pool runs until descriptor 7 is closed.
pool_start()
{
	mkfifo input
	"$@" pool 200 <input >out 3>&- &
	target=$!
	exec 7>input
	eventually test -s out
}

pool_is_explained()
{
	report
	holds '(.threads[] | select(.name == "worker-*")) | .count == 200 and .running_ns == 0 and
		.blocked_ns > 0 and .unknown_ns == 0 and (.mostly | test($place))' --arg place "$1"
	holds '(.threads | length) == 3 and (.lives[] | select(.name == "grinder") |
		first(.causes[] | select(.kind == "running")).code.function.name == "grind_index")'
	(($(wc -l <report.txt) < 120))
}

@test "a chain of three threads is followed, and each is named with its function" {
	waiters_record chain
	waits_are chain
	grep -E '^    middle [0-9]+ waited .* for back [0-9]+, which was:$' report.txt
	grep -E '^ +in grind_index \(waiters.c:[0-9]+\): ' report.txt
}

@test "a priority inversion is named, with the function that ran meanwhile" {
	need_real_time
	waiters_record inversion
	waits_are inversion
	weft report --html page.html trace
	sed -n '/Priority inversion for /,$p' page.html | grep -q 'in crunch_numbers '
}

@test "a holder that inherits the waiter's priority makes no inversion" {
	need_real_time
	waiters_record inheritance
	waits_are inheritance
}

@test "a running server with no spans has each thread's time explained, and alike threads together" {
	need_tracefs
	pool_start "$PROGRAMS/waiters"
	record --kernel --stacks -p $target --duration 1s
	pool_is_explained 'under await_work$'
}

@test "a program that hangs, and so fires no event, is asleep for the whole recording" {
	need_tracefs
	sleep 1000 3>&- &
	target=$!
	eventually grep -q nanosleep "/proc/$target/wchan"
	for kernel in --kernel ''; do
		record $kernel --stacks -p $target --duration 200ms
		report
		holds '.lives[0].causes | length == 1 and .[0].kind == "blocked" and
			.[0].duration_ns >= 200e6 and any(.[0].code.stacks[0].frames[]; .name | test("nanosleep"))'
	done
}

@test "a plain user gets that too, and is told what root would add" {
	((EUID == 0)) || skip "it takes root"
	(($(</proc/sys/kernel/perf_event_paranoid) == 2)) || skip "perf_event_paranoid is not 2"
	local as_nobody=(setpriv --reuid=65534 --regid=65534 --clear-groups)

	home=$(mktemp -d -p /tmp)
	cp "$WEFT_BUILD"/bin/weft{,d} "$PROGRAMS/waiters" "$home"
	chown 65534 "$home"
	cd "$home"
	pool_start "${as_nobody[@]}" ./waiters
	"${as_nobody[@]}" ./weft record -o trace --stacks -p $target --duration 1s
	pool_is_explained '^blocked'
	holds 'noted("no-kernel") and (.lives[] | select(.alike == 199) |
		.causes[0].detail == "until it ran again")'
}
