# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Makes the traces that early.bats judges. It runs under busybox init, which has run "weft boot".
# The boot before panicked with no daemon.

TRACING=/sys/kernel/tracing

# unload: as a reboot would, but it leaves the region as it is.
unload()
{
	kill "$(cat /dev/shm/weft-1-0.pid)" 2>/dev/null || :
	while [ -e /dev/weft ] && ! rmmod weft 2>/dev/null; do
		sleep 0.1
	done
}

first_boot()
{
	[ "$(cat /proc/1/comm)" = init ]
	cp -RL /var/lib/weft/last crash
	weft save -o .
	weft boot >again
	puppet emit 3
	unload
	weft boot
	cp -RL /var/lib/weft/last trace
	ls /var/lib/weft >folders
	su user -c 'weft boot' 2>unprivileged || :
}

# With counters, call stacks, a CPU that comes later, and records that interrupt others.
sealed()
{
	unload
	echo 0 >/sys/devices/system/cpu/cpu1/online
	insmod /weft.ko "persistent=$WEFT_REGION"
	weft recover --discard
	weft create s --snapshot --persistent -o snapshots
	weft enable-event -k sched_process_exec
	weft enable-event -k nested --probe=weft:weft_contexts_write
	weft add-context -k -t tid -t callstack-kernel -t perf:cpu:cpu-clock
	weft start
	echo 1 >/sys/devices/system/cpu/cpu1/online
	taskset -c 1 /bin/true
	weft stop
	weft snapshot record
	unload
	insmod /weft.ko "persistent=$WEFT_REGION"
	weft recover -o trace
}

full_disk()
{
	sh -e /saving
	weft start
	puppet emit 4
	unload
	mkdir disk
	mount -t tmpfs -o size=8m tmpfs disk
	cat /dev/zero >disk/filler || :
	weft boot -o disk 2>full || echo $? >>statuses
	weft save -o fallback
	unload
	rm disk/filler
	mount -o remount,ro disk
	weft boot -o disk 2>read-only || echo $? >>statuses
	unload
	mount -o remount,rw disk
	weft boot -o disk
	weft save -o .
	puppet other x
	until ls -d disk/boot-*/sessions/mine/*; do
		sleep 0.1
	done
	cp -R disk kept
	cp -R disk/boot-*/recovered/mine evidence
	unload
	umount disk
}

# reload [PARAMETER]...: from here until "witness_end", ftrace too records each program that is run.
reload()
{
	unload
	insmod /weft.ko "$@"
	: >$TRACING/instances/witness/trace
	echo 1 >$TRACING/instances/witness/events/sched/sched_process_exec/enable
}

witness_end()
{
	weft stop
	echo 0 >$TRACING/instances/witness/events/sched/sched_process_exec/enable
	grep -o 'filename=[^ ]* pid=[0-9]*' $TRACING/instances/witness/trace >witnessed
	weft status --json >status.json
}

# churn CPU: runs programs there for as long as the file "busy" exists.
churn()
{
	taskset -c "$1" sh -c 'while [ -e busy ]; do /bin/true; done' &
}

seamless()
{
	reload early_kib=4096
	insmod /bin/sleepy.ko result=-19 || :
	: >busy
	churn 0
	churn 1
	weft create none -o none
	weft enable-event -k --syscall getppid
	weft add-trigger --condition=event-rule-matches --type=kernel --name=sched_process_exit \
		--action=stop-session absent
	weft start
	weft create s -o trace
	# This ring is far smaller than what the early channel holds.
	weft enable-channel -k --subbuf-size=64k --num-subbuf=4 small
	weft add-context -k -c small -t tid -t procname -t callstack-kernel -t perf:cpu:cpu-clock
	weft enable-event -k -c small 'sched_switch,sched_process_exec,module_init_*'
	weft start
	rm busy
	wait
	insmod /bin/sleepy.ko
	rmmod sleepy
	witness_end
	weft create second -o second
	weft enable-event -k sched_process_exec
	weft start
	weft stop
}

many_programs()
{
	for _ in $(seq 60); do
		/bin/true
	done
}

overwritten()
{
	reload early_kib=16
	many_programs
	weft create s -o trace
	weft enable-event -k sched_process_exec
	weft start
	witness_end
}

snapshot()
{
	reload early_kib=16
	many_programs
	weft create s --snapshot -o trace
	weft enable-event -k sched_process_exec
	weft start
	witness_end
	weft snapshot record --json >snapshot.json
}

recorded()
{
	reload early_kib=1024
	insmod /bin/sleepy.ko result=-5 || :
	weft record -o trace --kernel -- insmod /bin/sleepy.ko
	rmmod sleepy
	weft view trace >viewed
}

# A persistent channel succeeds one that has overwritten, and then its daemon is killed.
inherited()
{
	reload early_kib=16 "persistent=$WEFT_REGION"
	weft recover --discard
	many_programs
	weft create s --snapshot --persistent -o snapshots
	weft enable-event -k sched_process_exec
	weft start
	daemon_end -KILL
	witness_end
	weft snapshot record --json >snapshot.json
	reload "persistent=$WEFT_REGION"
	weft recover -o trace >recovered
}

other_clock()
{
	local source=/sys/devices/system/clocksource/clocksource0/current_clocksource

	reload early_kib=1024
	insmod /bin/sleepy.ko
	rmmod sleepy
	echo acpi_pm >$source
	weft create s -o trace
	weft enable-event -k sched_switch,sched_process_exec
	weft add-context -k -t tid
	weft start
	witness_end
	echo tsc >$source
}

unasked()
{
	reload
	insmod /bin/sleepy.ko result=-5 || :
	weft create s -o trace
	weft enable-event -k 'sched_*,module_init_*'
	weft start
	weft stop
	unload
	insmod /weft.ko early_kib=-2 || echo $? >negative
	insmod /weft.ko early_kib=1048576 || echo $? >huge
	# Nothing takes this one over.
	insmod /weft.ko early_kib=100
}

wrong_region()
{
	unload
	weft boot -o /tmp/wrong persistent=16M@0x1000000 2>said || echo $? >result
	weft status >state
	[ -e /dev/weft ]
	unload
}

export HOME=/out
mkdir $TRACING/instances/witness
for name in first_boot sealed full_disk seamless overwritten ${LONG:+snapshot recorded inherited other_clock unasked} \
	wrong_region; do
	part "$name" "$name"
done
rmdir $TRACING/instances/witness
unload
