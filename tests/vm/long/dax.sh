# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# The run folder is on a DAX file system. The first boot records and is reset, and the second
# recovers. dax.bats judges the results.

modprobe -a nd_e820 nd_pmem
until [ -b /dev/pmem0 ]; do
	sleep 0.1
done
mkdir /pmem
# The journal must not be committed of its own accord, as it otherwise is every 5 seconds.
mount -t ext4 -o dax=always,commit=3600 /dev/pmem0 /pmem
echo 0 >/proc/sys/vm/dirty_writeback_centisecs
export WEFT_RUNDIR=/pmem/run WEFT_BACKEND=shm

if [ -e /pmem/first-boot-is-over ]; then
	weft recover -o found >summary 2>&1 || :
	umount /pmem
	exit
fi
touch /pmem/first-boot-is-over
mkdir $WEFT_RUNDIR
sync

weft create s --snapshot --no-output
weft enable-channel -u --subbuf-size 256k c
weft enable-event -u -c c '*'
weft start
puppet cpu 0 emit 10000
puppet cpu 1 emit 10000
# This program's events are described in pages of the registry that nothing has touched yet.
aligned >/dev/null
power_cut
