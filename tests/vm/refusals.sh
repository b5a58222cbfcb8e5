# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Goes ahead of a guest's script that tries each kind of rule on a kernel that forbids or lacks some.

# tries STAGE NAME...: makes each of these recordings, in the folder STAGE-NAME.
tries()
{
	local stage=$1 record='weft record -o trace' work='order getppid 100' name command

	shift
	for name; do
		case $name in
		doctor) command='weft doctor' ;;
		user-doctor) command='su user -c "weft doctor"' ;;
		list) command='weft list -k' ;;
		list-calls) command='weft list -k --syscall' ;;
		user) command="$record -- $work" ;;
		backend) command="$record --backend=module -- $work" ;;
		kernel) command="$record --kernel -- sh -c 'sleep 0.1; $work'" ;;
		direct) command="$record -k sched_switch -- sleep 0.1" ;;
		other) command="$record -k kmem_mm_page_alloc -- $work" ;;
		by-system) command="$record -k kmem:mm_page_alloc -- $work" ;;
		glob) command="$record -k 'sched_*' -- sleep 0.1" ;;
		all) command='weft create all -o trace; trap "weft destroy all" EXIT; weft enable-event -k -a' ;;
		syscall) command="$record --syscall getppid -- $work" ;;
		probe) command="$record --probe do_exit -- $work" ;;
		function) command="$record --function ksys_sync -- sync" ;;
		uprobe) command="$record --userspace-probe /bin/order:main -- $work" ;;
		thread-usage) command="$record -t perf:thread:page-faults -- $work" ;;
		thread-counter) command="$record -t perf:thread:cpu-migrations -- $work" ;;
		cpu-counter) command="$record -k sched_switch -t perf:cpu:cpu-clock -- sleep 0.1" ;;
		esac
		recording "$stage-$name" "$command"
	done
}
