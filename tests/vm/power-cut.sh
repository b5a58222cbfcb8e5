# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Cuts the power as soon as commands have called their traces written. Each case has a disk and a
# daemon of its own, so that no sync helps another. power-cut.bats reads the disks.

COUNT=20000

# The kernel must not write anything of its own accord.
echo 0 >/proc/sys/vm/dirty_writeback_centisecs

case_enter()
{
	export WEFT_RUNDIR="/dev/shm/$1"
	cd "/disks/$1" || exit
}

# case_prepare NAME: mounts the disk of that serial number, and records into it.
case_prepare()
{
	local serial

	serial=$(grep -lx "$1" /sys/block/*/serial)
	mkdir -p "/disks/$1" "/dev/shm/$1"
	mount -t ext4 -o commit=3600,noauto_da_alloc "/dev/$(basename "${serial%/*}")" "/disks/$1"
	case_enter "$1"
	case $1 in
	*-unsynced) WEFT_TEST_DISK=/tmp/disk LD_PRELOAD=/lib/disk.so weftd --daemonize --no-kernel ;;
	*) weftd --daemonize --no-kernel ;;
	esac
	case $1 in
	snapshot*)
		weft create s --snapshot -o new/trace
		weft enable-channel -u --subbuf-size 256k c
		;;
	*)
		weft create s -o new/trace
		weft enable-channel -u --subbuf-size 64k --blocking-timeout inf --tracefile-size 64k c
		;;
	esac
	weft enable-event -u -c c 'sal_*,sql:*'
	weft start
	puppet emit $COUNT
}

case_announce()
{
	case_enter "$1"
	case $1 in
	snapshot*) weft snapshot record ;;
	rotate*) weft rotate ;;
	stop*) weft stop ;;
	restart*)
		weft stop
		weft start
		puppet other 'a new kind of event'
		until grep -qs 'sql:other' new/trace/ust/uid/*/*/metadata; do
			sleep 0.1
		done
		# Another program's sync commits the journal, and with it the rename of the metadata.
		dd if=/dev/zero of=other count=1 conv=fsync
		;;
	esac
}

mkdir /tmp/disk
touch /tmp/disk/skip
cases=$(for file in /sys/block/vd*/serial; do cat "$file" && echo; done) pids=
for name in $cases; do
	case_prepare "$name"
done
for name in $cases; do
	case_announce "$name" &
	pids="$pids $!"
done
for pid in $pids; do
	wait "$pid"
done
power_cut
