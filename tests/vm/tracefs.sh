# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs in a guest that has not loaded the module yet, and makes the traces that tracefs.bats judges.

TRACEFS=/sys/kernel/tracing

daemon_kill()
{
	local pid

	pid=$(cat /dev/shm/weft-1-0.pid)
	kill -KILL "$pid"
	while [ -e "/proc/$pid" ]; do
		sleep 0.1
	done
}

# leftovers: what daemons have in tracefs.
leftovers()
{
	ls $TRACEFS/instances
	cut -d ' ' -f 2 $TRACEFS/dynamic_events
}

# ask NUMBER: has "workload inspect" hit its probes, and prints what it sees of them.
ask()
{
	echo "$1" >&3
	head -n 1 <&4
}

inspector_start()
{
	mkfifo orders answers
	workload inspect <orders >answers &
	exec 3>orders 4<answers
}

takeover()
{
	mkfifo go
	sh -c 'read -r _ <go; workload flow 1 300 50 >last; read -r _ <go; workload marks 1000001 1030000' &
	weft create s -o trace
	weft enable-channel -k --subbuf-size=64k --num-subbuf=4 c
	weft enable-event -k -c c syscall_entry_getpgid
	weft enable-event -k -c c at --probe=ksys_sync
	weft add-context -k -t pid
	weft track -k --pid=$!
	weft start
	echo >go
	for _ in 1 2; do
		daemon_kill
		workload marks 2000000 2000000
		weft status
	done
	touch end
	until [ -s last ]; do
		sleep 0.1
	done
	weft stop
	weft status --json >whole.json
	weft start
	daemon_kill
	echo >go
	wait $!
	weft stop
	weft status --json >status.json
	weft destroy
	leftovers >left
}

# Another instance's daemon removes what the killed one left, and nothing of one that lives.
swept()
{
	mkdir /tmp/living /tmp/other
	WEFT_RUNDIR=/tmp/living weft create l --no-output
	WEFT_RUNDIR=/tmp/living weft enable-event -k living --probe=ksys_read
	leftovers >living
	weft create s -o trace
	weft enable-event -k syscall_entry_getpgid
	weft create probes --no-output
	weft enable-event -k at --probe=ksys_sync
	weft enable-event -k plain --userspace-probe=workload:plain_function
	weft start s
	weft start probes
	workload marks 1 2
	sleep 0.3
	daemon_kill
	workload marks 3 4
	leftovers >killed
	WEFT_RUNDIR=/tmp/other weft record -o /tmp/other/trace -- true
	leftovers >left
	weft stop s
	weft start s
	workload marks 5 6
	weft stop s
	weft status --json s >status.json
	WEFT_RUNDIR=/tmp/living weft destroy l
	kill "$(cat /tmp/living/weft-1-0.pid)"
}

emptied()
{
	insmod /bin/late.ko
	weft create s -o trace
	weft enable-event -k 'late:*,syscall_entry_getpgid'
	weft start
	weft stop
	weft status --json >before.json
	weft start
	kill -STOP "$(cat /dev/shm/weft-1-0.pid)"
	workload marks 1 2
	rmmod late
	kill -CONT "$(cat /dev/shm/weft-1-0.pid)"
	workload marks 3 4
	weft stop
	weft status --json >status.json
}

hotplug()
{
	weft create s -o trace
	weft enable-event -k plain --userspace-probe=workload:plain_function
	weft start
	taskset -c 1 workload probed 1
	echo 0 >/sys/devices/system/cpu/cpu1/online
	echo 1 >/sys/devices/system/cpu/cpu1/online
	weft status
	taskset -c 1 workload probed 2
	weft stop
	weft status --json >status.json
}

# This one is through the module.
unplanted()
{
	local pids

	inspector_start
	ask 1 >before
	weft record -o trace --userspace-probe workload:plain_function \
		--userspace-probe sdt:workload:workload:guarded -- sh -c 'echo $$ >ready; exec sleep 1000' &
	until [ -s ready ]; do
		sleep 0.1
	done
	ask 1 >during
	pids="$(pidof weftd) $(cat ready)"
	kill -STOP $!
	# shellcheck disable=SC2086 # a list
	kill -KILL $pids $!
	for _ in $(seq 300); do
		ask 1 >after
		! cmp -s before after || break
		sleep 0.1
	done
	exec 3>&-
	weft list >recovered 2>&1
	leftovers >left
}

chmod 1777 .
export HOME=/out

for name in takeover swept emptied hotplug; do
	part "$name" "$name"
done
daemon_end
insmod /weft.ko
part unplanted unplanted
daemon_end
