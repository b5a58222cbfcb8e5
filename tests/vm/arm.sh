# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2016
#
# Runs in an ARM guest, and makes the recordings that arm.bats judges.

export record='weft record -o trace --backend=module'
events=$((MANY / 10))

# faults_record NAME: the first faulter is not tracked.
faults_record()
{
	recording "$1" '
		mkfifo go finished
		(read -r _ <go; faulter 300 >stranger; echo >finished) &
		weft record -o trace --kernel -- sh -c "echo >go; taskset -c 1 faulter 1000; read -r _ <finished"'
	recording "$1-hotplug" '
		weft create hotplug -o trace >&2
		weft enable-event -k exceptions_page_fault_user >&2
		weft add-context -k -t pid >&2
		weft start >&2
		weft status --json >before.json
		echo 0 >/sys/devices/system/cpu/cpu1/online
		echo 1 >/sys/devices/system/cpu/cpu1/online
		until weft status --json | grep -q cpu_unprobed; do
			sleep 0.1
		done
		taskset -c 1 faulter 100
		weft stop >&2
		weft status --json >status.json
		weft destroy >&2'
}

case $(uname -m) in
aarch64)
	musl=arm64-musl soak='3 4000000'
	recording mixed "$record"' -- sh -ec "for n in 0 2 4; do order turn \$n; order.armhf turn \$((n + 1)); done"'
	recording compat "$record -- stress.armhf run $events"
	recording compat-getppid "$record --syscall getppid -- order.armhf getppid 500"
	if [ "$LONG" ]; then
		recording stepped "$record -- victims kill-stepped 0"
		soak='10 30000000'
	fi
	;;
*)
	musl=armhf-musl soak='2 1000000'
	# The kernel would otherwise mend a misaligned access, and say nothing.
	echo 5 >/proc/cpu/alignment
	recording idle "$record --syscall getppid -- order idle" &
	recording arm-mode "LD_LIBRARY_PATH=/lib/armhf-arm $record -- stress.armhf-arm run $events"
	recording arm-aligned "LD_LIBRARY_PATH=/lib/armhf-arm $record -- aligned.armhf-arm"
	recording contexts '
		weft create contexts -o trace >&2
		for order in procname,vtid,pthread_id procname,pthread_id,vtid vtid,procname,pthread_id \
			vtid,pthread_id,procname pthread_id,procname,vtid pthread_id,vtid,procname; do
			channel=$(echo $order | tr , -)
			weft enable-event -u -c $channel aligned:text >&2
			weft add-context -u -c $channel -t $(echo $order | sed "s/,/ -t /g") >&2
		done
		weft start >&2
		sh -c "echo \$\$ >pid && exec aligned"
		weft destroy >&2'
	;;
esac

recording stress "$record -- stress run $events"
recording disarmed "$record --discard -- stress disarmed 40000"
recording user "su user -c 'weft record -o trace --backend=shm -- stress run 8000'"
recording tour "$record -- tour"
recording threads "$record -- identities threads"
recording fibers "$record -- identities fibers thread"
recording jumps "$record -- identities jumps 9 3"
recording aligned "$record -- aligned"
recording getppid "$record --syscall getppid -- order getppid 1000"
recording token "$record -- order token 200"
recording victims "$record -- victims kill-copying 20"
recording filter "$record -f '(wide & 3) == 1 && length >= 5 && text == \"c*\" && real < 60.0' -- aligned"
recording realtime "$record --realtime --buffer-size=64k -- steady thread 20000"
recording opened "LD_LIBRARY_PATH=/lib/$musl $record -- opener.$musl 300 /lib/plugin.so.$musl"
recording linked "$record -- linked.$musl 200"
recording device 'device'
recording counters "$record -t perf:thread:page-faults,perf:thread:cpu-migrations -- counted churn 8"
recording cpu-counters "$record --syscall munmap -t perf:cpu:faults,perf:cpu:page-faults -- counted churn 8"
wait

recording soak "echo $soak >rate && soak.sh $soak $((${soak#* } / 2)) 1200ms"

# Only to shorten the test: the kernel takes some grace periods to let go of each event.
echo 1 >/sys/kernel/rcu_expedited
recording everything '
	weft create all -o trace
	weft enable-channel -k --subbuf-size=1M --num-subbuf=8 c
	weft enable-event -k -c c -a
	weft enable-event -k -c c synced --probe=ksys_sync
	weft start
	sh -c "sync; trap : USR1; kill -USR1 \$\$; cat /etc/passwd"
	weft stop
	weft status --json >status.json
	weft destroy'
faults_record faults

daemon_end

if [ -e /proc/cpu/alignment ]; then
	cp /proc/cpu/alignment .
	# busybox could not run a program that was last read in 2040.
	mount -o remount,noatime /
	recording late-date "dated 2208988800 $record --syscall getppid -- order getppid 3"
fi

# tracefs lacks the CPU's counter, so a kernel channel that comes late has another clock.
rmmod weft
recording clocks '
	weft create clocks --snapshot -o trace
	weft enable-event -u "order:*"
	weft start
	weft enable-event -k --syscall getppid
	order getppid 3
	weft snapshot record --max-size 1M
	weft destroy'
faults_record faults-tracefs
daemon_end
