# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2016
#
# Burdens the machine in known ways for system.bats, without the module and then with it. Each
# burden is a script, so that its thread has a name of its own in the report.

HEAT=/sys/module/heat/parameters
CLOCKS=/sys/devices/system/cpu/cpufreq

# actor NAME: makes a command of the script on standard input.
actor()
{
	{ echo '#!/bin/sh' && cat; } >"/bin/$1"
	chmod +x "/bin/$1"
}

for name in hot capped cool; do
	actor $name <<-'END'
		i=0
		while [ $i -lt 1500 ]; do i=$((i + 1)); done
	END
done
actor stormy <<-END
	echo 1 >$HEAT/storm
END

# The cooling device holds CPU 0 at 600 MHz, and an administrator CPU 1 at 1 GHz.
actor heat <<-END
	await() { until [ "\$(cat $CLOCKS/policy\$1/cpuinfo_cur_freq)" = \$2 ]; do :; done; }
	taskset -c 0 cool
	echo 80000 >$HEAT/temperature
	echo 90000 >$HEAT/temperature
	echo 1000000 >$CLOCKS/policy1/scaling_max_freq
	await 0 600000
	await 1 1000000
	taskset -c 0 hot
	taskset -c 1 capped
	echo 50000 >$HEAT/temperature
	echo 40000 >$HEAT/temperature
	echo 1500000 >$CLOCKS/policy1/scaling_max_freq
	await 0 1500000
	await 1 1500000
	taskset -c 1 stormy
END

# The sleeper's timer and the disk's run out on one CPU, at about the same times.
actor disk <<-'END'
	taskset -c 1 usleep 200000 &
	taskset -c 1 dd if=/dev/slow of=/dev/null bs=8k skip=100 count=10 iflag=direct
	wait
END

actor memory <<-'END'
	echo $$ >/cgroup/small/cgroup.procs
	exec cat /dev/fast >/dev/null
END

actor load <<-'END'
	grep '^cpu1 ' /proc/stat >inner
	usleep 500000
	grep '^cpu1 ' /proc/stat >>inner
END

burdens()
{
	local scene=disk

	[ ! -e $HEAT ] || scene="$scene; heat"
	cat "$SLOW/stat" >disk.stat
	grep '^pgsteal ' /cgroup/small/memory.stat >stolen
	grep '^cpu1 ' /proc/stat >outer
	weft record -o trace --kernel -- sh -ec "$scene; memory; echo 1 >/proc/sys/vm/compact_memory; load"
	grep '^cpu1 ' /proc/stat >>outer
	grep '^pgsteal ' /cgroup/small/memory.stat >>stolen
	cat "$SLOW/stat" >>disk.stat
}

# CPU 0 is cooled before the recording begins, and nothing changes in it.
steady()
{
	echo 80000 >$HEAT/temperature
	echo 90000 >$HEAT/temperature
	until [ "$(cat $CLOCKS/policy0/cpuinfo_cur_freq)" = 600000 ]; do :; done
	weft record -o trace --kernel -- taskset -c 0 hot
}

# disk_make NAME SETTING=VALUE...
disk_make()
{
	local name=$1 setting

	mkdir "/config/nullb/$name"
	shift
	for setting in "$@" power=1; do
		echo "${setting#*=}" >"/config/nullb/$name/${setting%=*}"
	done
	# Before Linux 6.0 a disk was named by its number.
	[ -e "/dev/$name" ] || ln -s "nullb$(cat "/config/nullb/$name/index")" "/dev/$name"
}

export HOME=/out
echo 1 >/sys/kernel/rcu_expedited
modprobe null_blk nr_devices=0
mkdir /config /cgroup
mount -t configfs none /config
mount -t cgroup2 none /cgroup
echo +memory >/cgroup/cgroup.subtree_control
mkdir /cgroup/small
echo 4M >/cgroup/small/memory.max
disk_make slow size=16 irqmode=2 completion_nsec=20000000
disk_make fast size=12 irqmode=1
SLOW=/sys/block/$(basename "$(realpath /dev/slow)")
echo mq-deadline >"$SLOW/queue/scheduler" || :
if [ -e /bin/heat.ko ]; then
	insmod /bin/heat.ko
	echo performance | tee $CLOCKS/policy*/scaling_governor
fi

part tracefs burdens
insmod /weft.ko
part module burdens
[ ! -e $HEAT ] || part steady steady
