# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs in a guest that has hardware counters, and makes the traces that counters.bats judges.

# record NAME ARGUMENT...: leaves the trace NAME, NAME.out and NAME.summary.
record()
{
	local name=$1

	shift
	weft record -o "$name" "$@" >"$name.out" 2>"$name.summary" || echo "status $?" >>"$name.summary"
}

chmod 1777 .
export HOME=/out
both=perf:thread:instructions,perf:thread:cycles

record descriptor -t $both counted loops
sysctl -w kernel.perf_user_access=1
record page -t $both,perf:thread:raw:r8:retired counted loops
record narrow -t $both counted.armhf loops
record narrow-churn -t $both,perf:thread:page-faults counted.armhf churn 80
record sealed -t $both counted sealed
record churn -t $both,perf:thread:page-faults counted churn "${THREADS:?}"
record crowded -t $both counted crowds 1000000
record signals -t $both counted signals
record lent -t $both counted lends
record revoked -t $both counted revokes /proc/sys/kernel/perf_user_access
sysctl -w kernel.perf_user_access=1
record too-many -t "$(seq 9 | sed "s|.*|perf:thread:raw:r&:n|" | xargs | tr " " ,)" true
record absent -t perf:thread:bus-cycles,perf:thread:LLC-prefetches true
record kernel --syscall munmap -k sched_switch \
	-t perf:cpu:cycles,perf:cpu:cpu-cycles,perf:cpu:instructions,perf:cpu:faults,perf:cpu:cs counted churn 8
weft add-context --list >list

# Debian's default, which denies a user every counter.
sysctl -w kernel.perf_event_paranoid=3
su user -c 'weft record -o denied -t perf:thread:cycles true' 2>denied.summary || true
weft create granted -o granted
weft enable-event -u 'counted:*'
weft add-context -u -t vtid,$both
weft start
su user -c 'counted loops && counted sealed'
weft destroy 2>granted.summary

begin()
{
	weft create "$1" -o "$1"
	weft enable-event -u -a -s "$1"
	weft add-context -u -s "$1" -t procname,vpid,pthread_id,vtid,ip,perf:thread:cpu-cycles,$both
	weft start "$1"
}

begin exits
while [ ! -e stop ]; do
	begin other
	weft destroy other
	rm -rf other
	echo >>churned
done >/dev/null 2>&1 &
churner=$!
for round in $(seq "${ROUNDS:?}"); do
	su user -c 'LD_PRELOAD=/lib/liblttng-ust-pthread-wrapper.so counted exits'
	[ "$round" != 5 ] || weft destroy exits
	echo >>finished
done
touch stop
wait $churner

pid=$(cat /dev/shm/weft-1-0.pid)
kill "$pid"
while [ -e "/proc/$pid" ]; do
	sleep 0.1
done
sleep 1
