#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The real-time preset.

load ../lib/instance

need_privilege()
{
	((EUID == 0)) || skip "it takes root"
	chrt --fifo 1 true || skip "this user may not use SCHED_FIFO"
}

# Small rings, so that the program also enters blocks, passes the watermark and finds them full.
is_steady()
{
	record --realtime --buffer-size=64k "${@:2}" -- "$PROGRAMS/steady" "$1" 50000
	sequences_hold trace out --gaps
	[ "$(tallied found)" -eq "$(counted recorded)" ]
	[ $(($(counted recorded) + $(counted lost))) -eq 50000 ]
}

# drain_threads: the policy, priority and CPUs of each.
drain_threads()
{
	local task

	for task in /proc/"$(own_daemon)"/task/*; do
		[ "$(<"$task/comm")" = weftd-drain ] || continue
		awk '{ printf "%s %s ", $41, $40 }' "$task/stat"
		sed -n 's/^Cpus_allowed_list:\s*//p' "$task/status"
	done | sort -u
}

drain_threads_are()
{
	[ "$(drain_threads)" = "$1" ]
}

@test "from its first event, a program's probes take no page fault and make no system call" {
	need_privilege
	is_steady main
	is_steady main -f 'n >= 0'
	record --realtime -t vuid,pid_ns,ip,callstack-user -- "$PROGRAMS/steady" main 1000
	[ "$(counted recorded)" -gt 1000 ]
}

@test "so do those of another thread, and of a forked child, after weft_prepare_thread()" {
	need_privilege
	is_steady thread
	is_steady child
}

@test "so do those of a program that is older than the session" {
	need_privilege
	"$PROGRAMS/steady" late 2000 >out 2>said 3>&- &
	eventually grep -q waiting said
	weft create s -o trace
	weft enable-channel -u --realtime c
	weft add-context -u -c c -t vpid -t vtid -t procname
	weft enable-event -u -c c 'sequence:*'
	weft start
	wait $!
	weft destroy
	sequences_hold trace out
}

@test "control: without the preset, the same program faults, and dies of a system call" {
	need_privilege
	run -1 record --discard -- "$PROGRAMS/steady" unconfined 50000
	[[ $output == *" page faults"* ]]
	run -159 record --discard -- "$PROGRAMS/steady" main 50000
}

@test "a normal user can lock all memory within 8 MiB while no session records" {
	need_other_users
	cp "$PROGRAMS/steady" copy/tests/system/programs
	as 1000 weft create s -o trace
	as 1000 prlimit --memlock=8388608 copy/tests/system/programs/steady main 1000
	[ -n "$(find "$WEFT_RUNDIR" -user 1000 -name '*.arena')" ]
}

@test "drain threads run on the chosen CPU at the chosen priority, in a loaded session too" {
	local cpu

	need_privilege
	cpu=$(sed -n 's/^Cpus_allowed_list:.*\b\([0-9]\+\)$/\1/p' /proc/self/status)
	session --realtime --drain-cpus="$cpu" --drain-priority=7
	eventually drain_threads_are "1 7 $cpu"
	weft status | grep -c -e "Drained on CPUs: $cpu" -e "priority: 7" -e Real-time -e "Read timer: 10000" | grep -x 4
	weft save -o saved
	weft destroy
	rm -r trace
	weft load -i saved s
	eventually drain_threads_are "1 7 $cpu"
	"$PUPPET" emit 10
	weft destroy s
	numbers_are 0-9
}

@test "settings that cannot work are refused at once" {
	local list

	weft create s -o trace
	run -1 weft enable-channel -u --realtime --blocking-timeout=1s c
	[[ $output == *"never waits"* ]]
	for list in x 1- 1-0 '0,' 0,,1 -1 ' 0' 4096 0-99999999999999999999; do
		run -1 weft enable-channel -u --drain-cpus="$list" c
		[[ $output == *"not \"$list\""* ]]
	done
	run -1 weft enable-channel -u --drain-cpus=0,4095 c
	[[ $output == *"CPU 4095, which is not online"* ]]
	run -1 weft enable-channel -u --drain-cpus="$(seq -s , 0 99)" c
	[[ $output == *"at most 127 characters"* ]]
	run -2 weft enable-channel -u --drain-priority=100 c
	run -2 weft record --drain-priority=0 -- true
	run -2 weft record --drain-cpus= -- true
	[ "$(request '{"verb": "status", "session": "s"}' | jq '.status.channels | length')" -eq 0 ]
}

@test "a priority that the daemon may not take is refused, with the cure" {
	need_other_users
	run -125 as 1000 prlimit --rtprio=0 weft record -o trace --drain-priority=5 -- true
	[[ $output == *"may not drain at SCHED_FIFO priority 5"*"ulimit -r 5"* ]]
}
