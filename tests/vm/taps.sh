# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2016,SC2094 # A pipeline waits for what its own end writes.
#
# Runs in a guest that has not loaded the module, and makes the traces that taps.bats judges.

TRACEFS=/sys/kernel/tracing
AWKWARD=/sys/module/awkward/parameters

order()
{
	echo "$*" >$AWKWARD/order
}

# session EVENTS: the trace will be in the folder "trace".
session()
{
	[ ! -e $AWKWARD ] || echo 0 >$AWKWARD/nr_marks
	weft create s -o trace
	weft enable-event -k "$@"
}

session_end()
{
	weft stop s 2>&1 | tee summary
	weft status --json s >status.json
	[ ! -e $AWKWARD ] || cat $AWKWARD/nr_marks >marks
	weft destroy s
}

# The second rule matches nothing of the module, which is loaded well after the start.
loading()
{
	session 'awkward:*'
	weft enable-event -k 'task:*'
	weft start
	sh -c :
	sleep "${1:-0}"
	insmod /bin/awkward.ko at_init=5
	weft status >/dev/null
	order mark 2
	session_end
	rmmod awkward
}

loading_later()
{
	loading 3
}

loading_unwanted()
{
	session 'task:*'
	weft start
	insmod /bin/awkward.ko at_init=5
	weft status >/dev/null
	rmmod awkward
	session_end
}

loading_unattended()
{
	session 'awkward:*'
	weft enable-event -k 'task:*'
	weft start
	sh -c :
	sleep 0.2
	daemon_end -KILL
	insmod /bin/awkward.ko at_init=5
	weft status >/dev/null
	order mark 2
	session_end
	rmmod awkward
}

# The next module to load gets the ids of the events of the one that failed.
loading_fails()
{
	session 'awkward:*,late:*'
	weft start
	! insmod /bin/awkward.ko at_init=3 fail=1 2>refusal || return
	insmod /bin/late.ko
	echo 3 >/sys/module/late/parameters/fire
	insmod /bin/awkward.ko at_init=5
	session_end
	rmmod late
	rmmod awkward
}

nested()
{
	session 'awkward:*'
	weft start
	order nest 40
	order mark 7
	session_end
}

# The kernel follows two calls at a time, and has missed some returns before the session starts.
returns()
{
	echo 'r2:few/return awkward_recurse' >>$TRACEFS/kprobe_events
	echo 1 >$TRACEFS/events/few/return/enable
	order recurse 9
	session few:return
	weft enable-event -k own --function=awkward_recurse
	weft start
	order recurse 5
	daemon_end -KILL
	order recurse 6
	weft status >/dev/null
	session_end
	echo 0 >$TRACEFS/events/few/return/enable
	echo -:few/return >>$TRACEFS/kprobe_events
}

new_cpu()
{
	echo 0 >/sys/devices/system/cpu/cpu1/online
	session awkward:mark
	weft enable-event -k probed --probe=awkward_mark
	weft start
	for online in 1 0 1; do
		echo $online >/sys/devices/system/cpu/cpu1/online
	done
	session_end
}

# An event probe comes only through the module's instance, which a kprobe has also been in.
removal()
{
	echo 'e:only/instance awkward.mark' >>$TRACEFS/dynamic_events || return 0
	echo 'p:passing/by awkward_recurse' >>$TRACEFS/dynamic_events
	session only:instance
	weft start
	weft record -o passing -k passing:by -- true
	order tick 1
	echo -:passing/by >>$TRACEFS/dynamic_events
	order tick 0
	session_end
	echo -:only/instance >>$TRACEFS/dynamic_events
}

# hits: fires a kprobe and a uprobe 3 times each, and prints the kernel's counts of their traps.
hits()
{
	order mark 3
	workload probed 3
	echo "$(awk '{ print $2 }' $TRACEFS/kprobe_profile) $(awk '{ print $3 }' $TRACEFS/uprobe_profile)"
}

# Another session's end removes every probe that nothing holds.
unplanting()
{
	session in_kernel --probe=awkward_mark
	weft enable-event -k in_program --userspace-probe=workload:plain_function
	weft start
	hits >traps
	weft stop
	hits >>traps
	weft record -o other -k task:task_rename -- true
	weft start
	hits >>traps
	weft disable-event -k in_kernel
	hits >>traps
	session_end
}

# A BPF program comes and goes on another tool's uprobe, and nobody asks for a status meanwhile.
hiding()
{
	session own --userspace-probe=workload:plain_function
	echo "p:other/user /bin/workload:$(sed -n 's/.*:\(0x[0-9a-f]*\).*/\1/p' $TRACEFS/uprobe_events)" \
		>>$TRACEFS/uprobe_events
	weft enable-event -k other:user
	weft start
	# A user who can bring no BPF program makes no gap.
	echo 2 >/proc/sys/kernel/perf_event_paranoid
	su user -c "neighbour glance $(cat $TRACEFS/events/other/user/id)"
	workload probed 2
	# The daemon looks for guests once a second.
	sleep 3
	{
		until [ -s ready ]; do sleep 0.02; done
		workload probed 3
	} | neighbour hide probe "$(cat $TRACEFS/events/other/user/id)" >ready
	until weft status --json | grep -q '"end_ns": *[0-9]'; do
		sleep 0.1
	done
	workload probed 4
	session_end
	echo -:other/user >>$TRACEFS/uprobe_events
}

# Nothing is drained while the daemon is stopped, and the filter would have rejected every mark.
filtered()
{
	echo 0 >$AWKWARD/nr_marks
	weft create s -o trace
	weft enable-channel -k --subbuf-size=4k --num-subbuf=2 small
	weft enable-event -k -c small awkward:mark --filter='n < 0'
	weft start
	kill -STOP "$(cat /dev/shm/weft-1-0.pid)"
	order mark 1000
	kill -CONT "$(cat /dev/shm/weft-1-0.pid)"
	session_end
}

uname -r >version
part tracefs/loading loading_later
part tracefs/loading_unwanted loading_unwanted
part tracefs/loading_unattended loading_unattended
insmod /bin/awkward.ko
part tracefs/returns returns
rmmod awkward
daemon_end
insmod /weft.ko
for name in loading loading_unattended loading_fails; do
	part "module/$name" "$name"
done
insmod /bin/awkward.ko
for name in nested returns new_cpu removal unplanting hiding filtered; do
	part "module/$name" "$name"
done
daemon_end
rmmod awkward
