# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs in a guest that has not loaded the module. For fields.bats, ftrace records one run within a
# session through tracefs and another through the module.

TRACEFS=/sys/kernel/tracing
EVENTS='block:block_rq_issue block:block_rq_complete block:block_bio_queue sched:sched_switch'

record_all()
{
	for source in tracefs module; do
		[ $source = tracefs ] || insmod /weft.ko
		weft create $source -o $source
		weft enable-event -k "$(echo "$EVENTS" | tr ' ' ,)"
	done
	weft start tracefs
	weft start module
	echo 0 >$TRACEFS/tracing_on
	echo 2048 >$TRACEFS/buffer_size_kb
	echo "$EVENTS" >$TRACEFS/set_event
	echo 1 >$TRACEFS/tracing_on
	varied requests /dev/vda
	varied zones /dev/nullb0
	varied states
	# The threads of a CPU that goes down are parked.
	echo 0 >/sys/devices/system/cpu/cpu1/online
	echo 0 >$TRACEFS/tracing_on
	echo 1 >/sys/devices/system/cpu/cpu1/online
	weft destroy -a
	cat $TRACEFS/trace >ftrace
	cat /sys/class/block/vda/dev /sys/class/block/nullb0/dev >disks
}

modprobe null_blk zoned=1 zone_size=1 gb=1
part all record_all
daemon_end
