#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Kernel events with no module, while the session changes or its daemon is killed. Each test records
# only processes of its own, and probes only its own copy of a program. tests/vm/tracefs.bats has
# what another test's daemon could disturb.

load ../lib/flight
load ../lib/kernel

FIRST=100000000

# flow_prepare PAUSE-US FORK-PERIOD: has "workload flow" start at a line in "go", as process $FLOW.
flow_prepare()
{
	mkfifo go
	sh -c 'read -r _ <go; exec "$@"' sh "$PROGRAMS/workload" flow "$FIRST" "$@" >last 3>&- &
	FLOW=$!
}

workload_copy()
{
	cp "$PROGRAMS/workload" .
	export LD_LIBRARY_PATH=$WEFT_BUILD/lib
}

# marks FIRST LAST: the marks of "text" in that range, in order of size.
marks()
{
	sed -nE 's/.*syscall_entry_getpgid: .* pid = ([0-9]+) }$/\1/p' text |
		awk -v first="$1" -v last="$2" '$1 - 5000000 >= first && $1 - 5000000 <= last { print $1 - 5000000 }' | sort -n
}

flow_is_whole()
{
	diff <(seq "$FIRST" "$(cat last)") <(marks "$FIRST" $((2 * FIRST))) | head >missing
	cat missing
	[ ! -s missing ]
}

# flow_end: ends the session too, which must have lost nothing, and leaves its trace in "text".
flow_end()
{
	touch end
	wait "$FLOW"
	weft stop
	weft status --json s >status.json
	jq -e '[.channels[].lost[]] | add == 0' status.json
	weft destroy
	kernel_text trace/kernel
}

ask()
{
	echo "$1" >&"${COPROC[1]}"
	read -r "${2:-_}" <&"${COPROC[0]}"
}

@test "untracking a process costs another none of its events, nor its children" {
	local round

	need_tracefs
	flow_prepare 200 3
	coproc { exec "$PROGRAMS/workload" obey 3>&-; }
	weft create s -o trace
	weft enable-event -k syscall_entry_getpgid
	sleep 1000 3>&- &
	weft track -k --pid="$FLOW,$COPROC_PID,$!"
	weft start
	echo >go
	ask 1
	weft untrack -k --pid="$COPROC_PID"
	ask 2
	weft untrack -k --pid=$!
	kill $!
	for round in 3 5 7; do
		weft track -k --pid="$COPROC_PID"
		ask "$round"
		weft untrack -k --pid="$COPROC_PID"
		ask $((round + 1))
	done
	flow_end
	jq -e '.gaps == [] and .notes == []' status.json
	flow_is_whole
	[ "$(marks 1 999 | xargs)" = '1 3 5 7 101 103 105 107' ]
}

@test "an untracked process takes no room, and nor do its orphans and later children" {
	local daemon

	need_tracefs
	mkfifo orders
	sh -c 'while read -r order; do eval "$order"; done' <>orders 3>&- &
	weft create s -o trace
	weft enable-channel -k --subbuf-size=4k --num-subbuf=2 c
	weft enable-event -k -c c syscall_entry_getpgid,sched_switch
	weft track -k --pid=$!
	weft start
	echo "(sh -c 'echo \$\$ >orphan; until [ -e go ]; do sleep 0.05; done
		\"$PROGRAMS/workload\" marks 1 100000; touch finished' &); touch left" | tr '\n' ';' | sed 's/;$/\n/' >orders
	eventually test -e left -a -s orphan
	weft untrack -k --pid=$!
	weft clear
	daemon=$(own_daemon)
	stop_process "$daemon"
	touch go
	eventually test -e finished
	kill -CONT "$daemon"
	echo exit >orders
	weft stop
	[ "$(channel_has '.recorded + (.lost | add)')" -eq 0 ]
}

@test "adding processes and changing rules costs the tracked ones nothing" {
	local round pids=()

	need_tracefs
	flow_prepare 200 0
	weft create s -o trace
	weft enable-event -k syscall_entry_getpgid
	weft track -k --pid="$FLOW"
	weft start
	echo >go
	for round in 1 2; do
		sleep 1000 3>&- &
		pids+=($!)
		weft track -k --pid=$! --no-children
		weft track -k --pid=$!
		weft enable-event -k --syscall getppid,sync
		weft enable-event -k 'task:*,raw_syscalls:sys_exit'
		weft disable-event -k --syscall getppid,sync
		weft disable-event -k 'task:*,raw_syscalls:sys_exit'
	done
	kill "${pids[@]}"
	flow_end
	jq -e '.gaps == []' status.json
	flow_is_whole
}

@test "a child that is forked while a process is added is recorded, or is in a gap" {
	local pids=()

	need_tracefs
	# The longer the kernel's list is, the longer the kernel takes to copy it.
	coproc { exec "$PROGRAMS/workload" threads 3000 3>&-; }
	read -r <&"${COPROC[0]}"
	flow_prepare 0 1
	weft create s -o trace
	weft enable-event -k syscall_entry_getpgid
	weft track -k --pid="$FLOW"
	weft start
	echo >go
	weft track -k --pid="$COPROC_PID"
	while ((${#pids[@]} < 3)); do
		sleep 1000 3>&- &
		pids+=($!)
		weft track -k --pid=$!
	done
	kill "${pids[@]}"
	flow_end
	jq .gaps status.json
	# Each child has ended before the next is made, so a missing mark lies between its neighbours.
	babeltrace2 --clock-seconds trace/kernel | sed -nE 's/^\[([0-9.]+)\].* pid = ([0-9]+) }$/[\1, \2]/p' |
		jq -se --slurpfile status status.json --argjson last "$((5000000 + $(cat last)))" '
			[range(1; length) as $i | select(.[$i][1] != .[$i - 1][1] + 1) | [.[$i - 1][0], .[$i][0]]] as $holes |
			.[-1][1] == $last and all($holes[]; . as [$from, $to] |
				any($status[0].gaps[]; .cause == "thread_missed" and .begin_ns < $to * 1e9 and .end_ns > $from * 1e9))'
}

@test "the count of losses has only the channel's own events" {
	need_tracefs
	with_daemon_stopped command_has_finished --buffer-size=8k -k syscall_entry_getpgid -- \
		sh -c "'$PROGRAMS/workload' marks 1 50000; for n in \$(seq 50); do '$PROGRAMS/workload' marks 1 1; done; echo done"
	[ "$(counted lost)" -gt 10000 ]
	[ $(($(counted recorded) + $(counted lost))) -eq 50050 ]
}

@test "a thread that has gone before the daemon reads its events still has its ids" {
	local daemon

	need_tracefs
	weft create s -o trace
	weft enable-event -k syscall_entry_getpgid
	weft add-context -k -t pid -t vpid -t procname
	mkfifo orders
	flow_prepare 200 0
	weft track -k --pid="$FLOW"
	weft start
	"$PROGRAMS/workload" obey <orders >/dev/null 3>&- &
	weft track -k --pid=$!
	daemon=$(own_daemon)
	stop_process "$daemon"
	echo 1 >orders
	wait $!
	kill -CONT "$daemon"
	kill "$FLOW"
	weft destroy
	kernel_text trace/kernel
	grep -q "{ pid = $!, vpid = $!, procname = \"workload\" }, { pid = 5000001 }" text
	grep -Eq '\{ pid = ([0-9]+), vpid = \1, procname = "workload" }, \{ pid = 5000101 }' text
}

@test "the hits of a uprobe are in order with system calls and the program's events" {
	need_tracefs
	workload_copy
	record --buffer-size=16M -k syscall_entry_getpgid \
		--userspace-probe ./workload:plain_function -- ./workload framed 20000
	[ "$(counted lost)" -eq 0 ]
	kernel_text trace
	grep -oE ' (workload:inside|syscall_entry_getpgid|plain_function):' text | paste - - - | uniq -c >turns
	[ "$(xargs <turns)" = '20000 workload:inside: syscall_entry_getpgid: plain_function:' ]
}

@test "the hits of a uprobe that find no room are counted" {
	need_tracefs
	workload_copy
	with_daemon_stopped command_has_finished --buffer-size=8k \
		--userspace-probe ./workload:plain_function -- sh -c 'taskset -c 0 ./workload probed 40000; echo done'
	[ "$(counted lost)" -gt 1000 ]
	[ $(($(counted recorded) + $(counted lost))) -eq 40000 ]
}

@test "a killed daemon leaves no uprobe planted, and the next one plants it again after a gap" {
	local before after killed_ns

	need_tracefs
	workload_copy
	coproc { exec ./workload inspect 3>&-; }
	ask 1 before
	weft create s -o trace
	weft enable-event -k plain --userspace-probe=./workload:plain_function
	weft enable-event -k guarded --userspace-probe=sdt:./workload:workload:guarded
	weft track -k --pid="$COPROC_PID"
	weft start
	./workload probed 100
	ask 2 after
	[[ $before == *' 0' && $after == *' 1' && ${after%% *} != "${before%% *}" ]]
	weft stop
	ask 4 after
	[ "$after" = "$before" ]
	weft start
	killed_ns=$(date +%s%N)
	kill_daemon
	ask 8 after
	[ "$after" = "$before" ]
	# Any other daemon that starts meanwhile removes the instance, with its list of children.
	eventually gaps_match "map(select(.cause != \"children_forgotten\") | [.cause, .end_ns > $killed_ns]) == [[\"daemon_killed\", true]]"
	ask 16
	weft destroy
	ask 32 after
	[ "$after" = "$before" ]
	kernel_text trace/kernel
	[ "$(grep -c ' plain: ' text) $(grep -c ' guarded: ' text)" = '18 18' ]
}

@test "killing weft record and its daemon leaves no uprobe planted" {
	local before after daemon

	need_tracefs
	workload_copy
	coproc { exec ./workload inspect 3>&-; }
	ask 1 before
	record_in_background --userspace-probe ./workload:plain_function \
		--userspace-probe sdt:./workload:workload:guarded -- sh -c 'echo $$ >ready; exec sleep 1000'
	eventually test -s ready
	ask 1 after
	[[ $after == *' 1' && ${after%% *} != "${before%% *}" ]]
	daemon=$(daemon_pid)
	stop_process "$RECORDER"
	kill -KILL "$daemon" "$RECORDER" "$(cat ready)"
	eventually is_gone "$daemon"
	ask 1 after
	[ "$after" = "$before" ]
}

@test "when one of the kernel's buffers is full, the trace has no event within the time of that loss" {
	need_tracefs
	workload_copy
	# The calls overflow tracefs. The hits come later, and have room in the ring of perf.
	with_daemon_stopped command_has_finished --buffer-size=8k -k syscall_entry_getpgid \
		--userspace-probe ./workload:plain_function -- taskset -c 0 sh -c \
		'./workload probed 5; ./workload marks 1 100000; ./workload probed 7; echo done'
	[ $(($(counted recorded) + $(counted lost))) -eq 100012 ]
	trace_text trace 2>/dev/null >text
	[ "$(grep -c ' plain_function: ' text)" -eq 5 ]
}
