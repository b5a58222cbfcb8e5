# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Kernel sessions beside a disk that hangs, first with the module and then without. The disk hangs
# for the processes of one cgroup, which may read two bytes a second. stalls.bats judges the results.

T=/sys/kernel/tracing SLOW=/sys/fs/cgroup/slow

soon()
{
	timeout 60 "$@"
}

eventually()
{
	for _ in $(seq 300); do
		"$@" && return
		sleep 0.1
	done
	return 1
}

disk_allows()
{
	echo "$(cat /sys/class/block/vda/dev) rbps=$1" >$SLOW/io.max
}

disk_hang()
{
	trap 'disk_allows max' EXIT
	sync
	echo 1 >/proc/sys/vm/drop_caches
	disk_allows 2
}

# waits_in FUNCTION PID
waits_in()
{
	grep -qs "$1" "/proc/$2"/task/*/stack
}

daemon()
{
	cat /dev/shm/weft-1-0.pid
}

# Counts the daemon's threads that wait for a lock of the kernel.
waiters_are_at_least()
{
	[ "$(cat "/proc/$(daemon)"/task/*/stat | grep -c ') D ')" -ge "$1" ]
}

# Another tool writes to tracefs, and the kernel waits for that text with all of tracefs locked.
tracefs_hang()
{
	disk_hang
	sh -c "echo \$\$ >$SLOW/cgroup.procs; exec workload print /disk/pids" \
		>$T/instances/other/set_event_pid &
	eventually waits_in trace_pid_write $!
}

# resume PID...: each of these must have been waiting, and must now succeed.
resume()
{
	local pid

	kill -0 "$@"
	disk_allows max
	for pid; do
		wait "$pid"
	done
}

kernel_session()
{
	weft create "$1" -o "$1"
	weft enable-event -k --syscall getpgid
	weft enable-event -k kmem_mm_page_alloc --filter 'absent == 1'
	weft enable-event -k "$1" --userspace-probe=/bin/workload:plain_function
	weft enable-event -u 'sal_*'
}

programs_are_recorded()
{
	soon weft create programs -o programs
	soon weft enable-event -u 'sal_*'
	soon weft start
	puppet emit 10
	soon weft destroy programs
}

commands()
{
	local waiters='' command

	kernel_session running
	weft start
	kernel_session ending
	weft start
	kernel_session starting
	tracefs_hang
	for command in 'destroy ending' 'start starting' 'list -k --fields' \
		'enable-event -s running -k entered --function=vfs_read'; do
		# shellcheck disable=SC2086 # a command and its flags
		weft $command >/dev/null &
		waiters="$waiters $!"
	done
	eventually waiters_are_at_least 4
	soon weft status running --json >status.json
	programs_are_recorded
	# shellcheck disable=SC2086 # a list of pids
	resume $waiters
	workload marks 1 3
	weft destroy -a
	cat $T/dynamic_events >left
}

new_daemon()
{
	kernel_session running
	weft start
	weft add-trigger --name t --condition event-rule-matches --type kernel \
		--name kmem_mm_page_alloc --filter 'order == 99' --action stop-session running
	weft add-trigger --name u --condition event-rule-matches --type user --name 'none:*' \
		--action stop-session running
	weft save running -o before
	daemon_end -KILL
	tracefs_hang
	programs_are_recorded
	weft save running -o after &
	resume $!
	eventually sh -c 'weft list-triggers | grep kmem_mm_page_alloc'
	weft list-triggers --json >triggers.json
	weft remove-trigger t
	weft remove-trigger u
	workload marks 1 3
	weft destroy -a
}

own_probe()
{
	local holder

	# The kernel reads only a binary that some process has mapped.
	cp /bin/workload /disk/
	workload hold /disk/workload >mapped &
	holder=$!
	eventually test -s mapped
	weft create hanging -o hanging
	weft enable-event -k x --userspace-probe=/disk/workload:plain_function
	daemon >$SLOW/cgroup.procs
	disk_hang
	weft start hanging &
	eventually waits_in 'filemap_\|wait_on_page' "$(daemon)"
	kernel_session running
	soon weft start running
	workload marks 1 3
	soon weft destroy running
	resume $!
	kill $holder
	wait $holder || rm /disk/workload
}

round()
{
	for name in commands new_daemon own_probe; do
		part "$1/$name" $name
	done
	daemon_end
}

mkdir /disk
mke2fs /dev/vda 8192 >/dev/null
mount -t ext4 /dev/vda /disk
echo 1 >/disk/pids
mount -t cgroup2 cgroup2 /sys/fs/cgroup
echo +io >/sys/fs/cgroup/cgroup.subtree_control
mkdir $SLOW
mkdir $T/instances/other

round module
rmmod weft
round tracefs

rmdir $T/instances/other
umount /disk
