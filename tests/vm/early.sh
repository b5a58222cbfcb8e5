# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Loads the module several times with an early channel, and makes the traces that early.bats judges.

TRACING=/sys/kernel/tracing

# reload [PARAMETER]...: from here until "witness_end", ftrace too records each program that is run.
reload()
{
	daemon_end
	[ ! -e /dev/weft ] || rmmod weft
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
	weft report trace >report
}

unasked()
{
	reload
	insmod /bin/sleepy.ko result=-5 || :
	weft create s -o trace
	weft enable-event -k 'sched_*,module_init_*'
	weft start
	weft stop
	daemon_end
	rmmod weft
	insmod /weft.ko early_kib=-2 || echo $? >negative
	insmod /weft.ko early_kib=1048576 || echo $? >huge
	# Nothing takes this one over.
	insmod /weft.ko early_kib=100
}

export HOME=/out
grep -q tracefs /proc/mounts || mount -t tracefs nodev $TRACING
mkdir $TRACING/instances/witness
for name in seamless overwritten snapshot recorded unasked; do
	part $name $name
done
rmdir $TRACING/instances/witness
