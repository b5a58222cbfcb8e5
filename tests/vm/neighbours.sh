# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2016
#
# Runs in a guest that has not loaded the module, and records beside other tools for neighbours.bats.

TRACEFS=/sys/kernel/tracing

# neighbour_start NAME ARGUMENT...: it leaves its counts in the last line of NAME.count.
neighbour_start()
{
	local name="$1"

	shift
	[ -p input ] || { mkfifo input && exec 5<>input; }
	neighbour "$@" <input >"$name.count" 5>&- &
	neighbours="$neighbours $!"
	until [ -s "$name.count" ]; do
		kill -0 $!
		sleep 0.02
	done
}

neighbours_end()
{
	exec 5>&-
	for neighbour in $neighbours; do
		wait "$neighbour"
	done
	neighbours=''
	rm input
}

# attach MODE ROUND: to a tracepoint, to another tool's probes, and to Weft's own kprobes if that can
# be done. The module closes those to others, unless they have a user when the session starts.
attach()
{
	local event id

	neighbour_start "$2-signal" "$1" tracepoint "$(cat $TRACEFS/events/signal/signal_generate/id)"
	for event in held/user $(sed 's/^[^:]*://; s/ .*//' $TRACEFS/kprobe_events); do
		id=$(cat "$TRACEFS/events/$event/id")
		if [ -e /dev/weft ] && [ "$2" != before ] && [ "$event" != "${event#weft_probe_}" ]; then
			neighbour hide probe "$id" </dev/null 2>>refusals || continue
		fi
		neighbour_start "$2-${event%/*}-${event#*/}" "$1" probe "$id"
	done
}

# Each event fires that many times, on the first CPU.
fire()
{
	taskset 1 workload probed "$1"
	taskset 1 workload marks 1 "$1"
	taskset 1 sh -c 'trap "" USR1; for _ in $(seq "$0"); do kill -USR1 $$; done' "$1"
}

session()
{
	weft create "$1" -o "$1"
	weft enable-event -k signal_generate
	weft enable-event -k own_kernel --function=__x64_sys_getpgid
	weft enable-event -k own_user --userspace-probe=workload:plain_function
	offset=$(sed -n 's/.*fd.[0-9]*:\(0x[0-9a-f]*\).*/\1/p' $TRACEFS/uprobe_events)
	[ -d $TRACEFS/events/other ] || cat >>$TRACEFS/dynamic_events <<-END
		p:other/kernel __x64_sys_getpgid
		r:other/return __x64_sys_getpgid
		p:other/user /bin/workload:$offset
		p:held/user /bin/workload:$offset
	END
	weft enable-event -k 'other:*'
	weft add-context -k -t procname
}

session_end()
{
	weft stop "$1"
	weft status --json "$1" >"$1.json"
	weft destroy "$1"
}

beside_bpf()
{
	session before
	attach hide before
	weft enable-event -k held:user
	weft start
	fire 100
	session_end before
	neighbours_end

	session during
	weft start
	fire 30
	attach hide during
	fire 40
	weft status >/dev/null
	neighbours_end
	fire 30
	session_end during

	session flickering
	weft start
	attach flicker flickering
	fire 500
	neighbours_end
	session_end flickering
}

# Two sessions, and two instances of ftrace, of which one is enabled first and one has a filter.
beside_ftrace()
{
	session first
	session second
	mkdir $TRACEFS/instances/other
	echo 1024 | tee $TRACEFS/buffer_size_kb >$TRACEFS/instances/other/buffer_size_kb
	echo other:kernel other:return >$TRACEFS/instances/other/set_event
	weft start first
	weft start second
	echo 'common_pid > 0' >$TRACEFS/events/other/filter
	echo other:kernel other:return >$TRACEFS/set_event
	fire 300
	cat $TRACEFS/instances/other/trace $TRACEFS/trace >ftrace
	echo >$TRACEFS/set_event
	echo 0 >$TRACEFS/events/other/filter
	echo >$TRACEFS/trace
	rmdir $TRACEFS/instances/other
	session_end first
	session_end second
}

# The module's own instance is switched off, first with no BPF program there and then with one.
beside_reset()
{
	session spared
	weft start
	fire 50
	echo 0 >$TRACEFS/instances/weft.ko/tracing_on
	fire 50
	session_end spared

	session told
	weft start
	echo 0 >$TRACEFS/instances/weft.ko/events/enable
	neighbour_start told hide probe "$(cat $TRACEFS/events/other/kernel/id)"
	session_end told
	neighbours_end
}

# Each other kind of event that a user can define, if this kernel has it. "kinds" lists those.
beside_definitions()
{
	local trigger=$TRACEFS/events/syscalls/sys_enter_getpgid/trigger
	local histogram='hist:keys=common_pid:onmatch(syscalls.sys_enter_getpgid).made(pid)'

	: >kinds
	! echo 'f:kind/function __x64_sys_getpgid' >>$TRACEFS/dynamic_events || echo kind:function >>kinds
	! echo 'e:kind/event syscalls.sys_enter_getpgid' >>$TRACEFS/dynamic_events || echo kind:event >>kinds
	if echo 's:made u64 pid' >>$TRACEFS/dynamic_events && echo "$histogram" >>$trigger; then
		echo synthetic:made >>kinds
	fi
	[ -s kinds ] || return 0
	weft record -o trace -k "$(xargs <kinds | tr ' ' ,)" -- workload marks 1 100 2>summary
	! grep -q synthetic kinds || echo "!$histogram" >>$trigger
	while read -r kind; do
		echo "-:${kind%:*}/${kind#*:}" >>$TRACEFS/dynamic_events
	done <kinds
}

# Perf counts a wake-up for the task that is woken, whoever's function built the record.
beside_perf()
{
	taskset -p 1 "$(cut -d ' ' -f 4 /proc/self/stat)"
	mkfifo orders answers
	workload obey <orders >answers &
	pid=$!
	echo $pid >pid
	exec 3>orders 4<answers
	echo 0 >&3 && read -r _ <&4
	weft create trace -o trace
	weft enable-event -k sched_waking,task_newtask
	weft start
	sleep 0.2
	neighbour_start wakes count "$(cat $TRACEFS/events/sched/sched_waking/id)" "$pid" "pid == $pid" 3>&-
	neighbour_start forks count "$(cat $TRACEFS/events/task/task_newtask/id)" "$pid" 'pid > 0' 3>&-
	for n in $(seq 20); do
		echo "$n" >&3 && read -r _ <&4
	done
	sleep 0.2
	neighbours_end
	session_end trace
	exec 3>&-
}

uname -r >version
part tracefs-bpf beside_bpf
part tracefs-kinds beside_definitions
daemon_end
# With no direct probe on sched_waking, a tap takes it.
insmod /weft.ko without_probes=2
part module-bpf beside_bpf
part module-ftrace beside_ftrace
part module-reset beside_reset
part module-kinds beside_definitions
part module-perf beside_perf
ls $TRACEFS/instances >instances
echo >$TRACEFS/dynamic_events
daemon_end
