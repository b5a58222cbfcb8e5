# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2016
#
# Runs in a small guest that has only busybox and what "make board" gave, for board.bats to judge.

# Prints how often the daemon's threads have gone to sleep, in all.
sleeps()
{
	cat /proc/"$daemon"/task/*/status | awk '/^voluntary_ctxt/ { sum += $2 } END { print sum }'
}

# watch NAME SECONDS: prints that name, the daemon's wake-ups, and its KiB in memory beside buffers.
watch()
{
	local before

	# Once it has finished what the last command gave it to do.
	sleep 1
	before=$(sleeps)
	sleep "$2"
	awk -v name="$1" -v wakes=$(($(sleeps) - before)) '
		/^[0-9a-f]+-/ { is_buffer = $2 ~ /s$/ && $3 !~ /^0+$/ }
		/^Rss:/ && !is_buffer { kib += $2 }
		END { print name, wakes, kib }' "/proc/$daemon/smaps" >>idle
}

mount -o remount,ro /
touch /root/file 2>refusal || :
cp /proc/meminfo .

recording record 'weft record --kernel -- weft-bench --periods=100 && mv weft-trace-* trace'
recording bench 'weft record -o trace --realtime --drain-cpus=0 --drain-priority=10 -- weft-bench --periods=200'
recording fileless 'weft record -o trace --backend=shm -- weft-bench --periods=1'
recording compressed 'weft record -o trace --compress --kernel -- weft-bench --periods=100'
recording view 'weft view ../record/trace'

weftd --daemonize
daemon=$(cat /dev/shm/weft-1-0.pid)
watch unused 3
recording session '
	weft create -o trace >&2
	weft enable-event -k sched_process_exec >&2
	weft enable-event -u -a >&2
	weft start >&2
	weft-bench --periods=100
	weft status --json >status.json'
watch quiet 6
weft destroy
watch destroyed 3
daemon_end
