# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2016 # Filters have a $ of their own.
#
# Runs in a guest that has not loaded the module, and makes the traces that kernel-events.bats
# judges. That file names the parts: $BOTH run through tracefs and then through the module, $MODULE
# only through the module, and $ONCE load the module themselves. $SOURCES may leave out tracefs.

TRACEFS=/sys/kernel/tracing
CPUS=/sys/devices/system/cpu

# timed COMMAND...: adds its name, start and end to "durations".
timed()
{
	local start

	start=$(cut -d ' ' -f 1 /proc/uptime)
	"$@"
	echo "$2 $start $(cut -d ' ' -f 1 /proc/uptime)" >>durations
}

everything()
{
	weft create all -o trace
	weft enable-channel -k --subbuf-size=4M --num-subbuf=8 c
	weft enable-event -k -c c -a
	timed weft start
	workload mixed 3
	timed weft stop
	weft status --json >status.json
	timed weft destroy
	weft create next --no-output
	weft enable-event -k -a
	timed weft start
	weft destroy
}

probes()
{
	weft create s -o trace
	weft enable-event -k at --probe=ksys_sync
	weft enable-event -k void --function=ksys_sync
	weft enable-event -k duplicate --function=f_dupfd
	weft enable-event -k plain --userspace-probe=workload:plain_function
	weft enable-event -k guarded --userspace-probe=sdt:workload:workload:guarded
	weft enable-event -k twice --userspace-probe=sdt:workload:workload:twice
	weft enable-event -k nowhere --probe=no_such_function 2>refusal || :
	weft add-context -k -t callstack-kernel -t procname
	weft start
	sync
	workload probed 7
	sh -c 'echo 3>/dev/null >/dev/null'
	weft disable-event -k plain
	workload probed 2
	weft stop
	weft save -o saved
	weft destroy
	cat $TRACEFS/dynamic_events >left
	grep -E ' (ksys_sync|f_dupfd)$' /proc/kallsyms >symbols
	weft record -o recorded --userspace-probe workload:plain_function -- workload probed 4
}

filters()
{
	weft create s -o trace
	weft enable-event -k --syscall getpgid --filter='pid > 5000007 && $ctx.nice == 0'
	weft enable-event -k syscalls:sys_enter_getpgid --filter='pid == 5000002'
	weft enable-event -k sched:sched_process_exec --filter='filename == "*/workl*"'
	weft add-context -k -t pid -t tid -t vpid -t vtid -t procname -t prio -t pid_ns -t net_ns -t mnt_ns
	weft start
	workload marks 1 9 &
	echo $! >pid
	wait
	renice -n 5 -p "$(cut -d ' ' -f 4 /proc/self/stat)"
	sleep 0.1
	workload marks 11 12
	weft enable-event -k --syscall getpgid
	workload marks 3 3
	weft enable-event -k sched_switch --filter='$ctx.interrupt == 1' 2>refusal || :
	weft stop
	weft status --json >status.json
	stat -Lc %i /proc/self/ns/pid /proc/self/ns/net /proc/self/ns/mnt >spaces
}

ask()
{
	echo "$1" >&3
	read -r _ <&4
}

tracking()
{
	mkfifo orders answers
	workload obey <orders >answers &
	exec 3>orders 4<answers
	weft create s -o trace
	weft enable-event -k syscall_entry_getpgid
	weft track -k --pid=$!
	weft start
	workload marks 50 50
	ask 1
	weft track -k --pid=1
	weft untrack -k --pid=$!
	ask 2
	weft untrack -k --pid --all
	ask 3
	weft track -k --pid=$! --no-children
	ask 4
	workload marks 51 51
	weft track -k --pid --all
	ask 5
	workload marks 52 52
	exec 3>&-
}

calls()
{
	weft record -o trace --syscall linkat -- workload strings
	for program in /bin/workload.*; do
		[ ! -e "$program" ] || weft record -o narrow --syscall linkat,getpgid -- \
			sh -c "$program strings; $program marks 1 1; workload marks 2 2"
	done
}

late_module()
{
	weft create s -o trace
	weft enable-event -k 'late:*'
	weft start
	# The daemon meets the news of the module and the request together.
	kill -STOP "$(cat /dev/shm/weft-1-0.pid)"
	insmod /bin/late.ko || :
	(sleep 1 && kill -CONT "$(cat /dev/shm/weft-1-0.pid)") &
	weft status --json >loaded.json
	echo 3 >/sys/module/late/parameters/fire
	weft list -k >listed
	weft status >/dev/null
	if [ ! -e /dev/weft ]; then
		weft stop
		weft start
		rmmod late
		insmod /bin/late.ko
		weft status >/dev/null
	fi
	echo 0 >/sys/module/late/parameters/fire
	weft destroy
	rmmod late
}

state()
{
	sleep 1000 7</script &
	echo $! >pid
	until [ -e /proc/$!/fd/7 ] && grep -q '(sleep) S' /proc/$!/stat; do
		sleep 0.1
	done
	weft create s -o trace
	weft enable-event -k 'lttng_statedump_*,block_rq_*'
	weft start
	dd if=/dev/zero of=/dev/vda bs=4096 seek=3 count=1 conv=fsync
	weft regenerate statedump
	kill $!
	cat /sys/class/block/vda/dev >disk
}

packets()
{
	weft record -o trace --no-contexts -k net_dev_queue,net_if_receive_skb -- workload packets >out
}

namespaces()
{
	weft record -o trace --kernel -- workload namespaces
}

# Buffers this small are drained all the time, and draining allocates pages.
own_draining()
{
	weft record -o trace --buffer-size=64k --kernel -k kmem_mm_page_alloc -- workload mixed 2
}

hotplug()
{
	local cpu

	cpu=$(sed 's/.*-//' $CPUS/present)
	echo "$cpu" >cpu
	cat $CPUS/possible >possible
	echo 0 >"$CPUS/cpu$cpu/online"
	grep MemFree /proc/meminfo >memory
	weft create s -o trace
	weft enable-event -k syscall_entry_getpgid,task:task_rename
	weft enable-event -u 'order:*'
	weft start
	grep MemFree /proc/meminfo >>memory
	weft status --json >before.json
	for round in 1 2; do
		echo 1 >"$CPUS/cpu$cpu/online"
		weft status --json >after.json
		taskset -c "$cpu" sh -c "workload marks $round $round; order turn $round"
		echo 0 >"$CPUS/cpu$cpu/online"
	done
	weft stop
	weft status --json >end.json
}

# One run, as ftrace, a session with no module and a session with it each saw it.
against_ftrace()
{
	local instance=$TRACEFS/instances/reference event
	local events='sched:sched_switch sched:sched_waking sched:sched_wakeup sched:sched_wakeup_new
		sched:sched_migrate_task sched:sched_process_fork sched:sched_process_exec
		sched:sched_process_exit irq:softirq_entry irq:softirq_raise
		signal:signal_generate signal:signal_deliver task:task_newtask task:task_rename
		kmem:mm_page_alloc kmem:kmalloc timer:hrtimer_start sock:inet_sock_set_state
		net:net_dev_queue net:netif_rx tcp:tcp_destroy_sock sched:sched_process_wait'

	mkdir -p $instance
	echo 0 >$instance/tracing_on
	echo 8192 >$instance/buffer_size_kb
	# Without this, newer kernels print the flags of some calls by name.
	echo 1 >$instance/options/verbose
	for event in $events 'syscalls:*'; do
		echo "$event" >>$instance/set_event
	done
	for source in $SOURCES; do
		[ "$source" = tracefs ] || insmod /weft.ko "$@"
		weft create "$source" -o "$source"
		weft enable-channel -k --subbuf-size=2M c
		weft enable-event -k -c c "$(echo "$events" | xargs | tr ' ' ,)"
		weft enable-event -k -c c --syscall -a
		weft add-context -k -t tid
	done
	for source in $SOURCES; do
		weft start "$source"
	done
	echo 1 >$instance/tracing_on
	workload mixed 5 >pids
	sleep 0.2
	echo 0 >$instance/tracing_on
	weft destroy -a
	cat $instance/trace >ftrace
	rmdir $instance
}

module_remove()
{
	daemon_end
	while [ -e /dev/weft ] && ! rmmod weft; do
		sleep 0.2
	done
}

with_probes()
{
	against_ftrace
}

without_probes()
{
	against_ftrace without_probes=0xffffffffffffffff
}

# A kprobe within the module's own writer interrupts each record with another.
nesting()
{
	weft create s -o trace
	weft enable-event -k syscall_entry_getpgid
	weft enable-event -k nested --probe=weft:weft_contexts_write
	weft add-context -k -t procname
	weft start
	workload marks 1 300
	weft stop
	weft status --json >status.json
}

# The second successor cannot take the channel over, and nobody else would know its key.
killed()
{
	weft create s -o trace
	weft enable-event -k syscall_entry_getpgid,task:task_rename
	weft start
	workload marks 1 2
	daemon_end -KILL
	workload marks 3 4
	weft status
	workload marks 5 6
	weft stop
	weft start
	daemon_end -KILL
	grep -c ' equip_cpu.*weft' /proc/vmallocinfo >rings
	weftd -d --no-kernel
	weft status
	grep -c ' equip_cpu.*weft' /proc/vmallocinfo >>rings || :
	daemon_end
}

# Another instance's daemon tries to remove the probes of a channel that the module keeps.
swept_sites()
{
	weft create s -o trace
	weft enable-event -k twice --userspace-probe=sdt:workload:workload:twice
	weft start
	daemon_end -KILL
	mkdir /tmp/sweeper
	WEFT_RUNDIR=/tmp/sweeper weft record -o /tmp/sweeper/trace -- true
	cat $TRACEFS/uprobe_events >kept
	workload probed 5
	weft stop
	weft status --json >status.json
	weft destroy
	cat $TRACEFS/uprobe_events >left
}

# Root's daemon serves the user's arena too, and marks go on all the while.
random_calls()
{
	local count=0 quota=/sys/module/weft/parameters/user_mib before

	before=$(cat $quota)
	echo 96 >$quota
	weft create s -o trace
	weft enable-event -k syscall_entry_getpgid
	weft enable-event -u 'order:*'
	weft start
	su user -c 'order turn 1'
	su user -c "unprivileged $SEED $ROUNDS; echo \$? >verdict" &
	until [ -s verdict ]; do
		workload marks $((count + 1)) $((count + 100))
		count=$((count + 100))
		sleep 0.3
	done
	echo $count >count
	weft stop
	weft status --json >status.json
	echo "$before" >$quota
	[ "$(cat verdict)" = 0 ]
}

chmod 1777 .
export HOME=/out
ip link set lo up

for name in $BOTH; do
	[ "$SOURCES" = module ] || part "tracefs/$name" "$name"
done
daemon_end
insmod /weft.ko
for name in $BOTH $MODULE; do
	part "module/$name" "$name"
done
for name in $ONCE; do
	module_remove
	part "both/$name" "$name"
done
module_remove
