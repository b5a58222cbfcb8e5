# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2016
#
# Runs in a small guest that has only busybox, a C library and what "make board" gave, for
# board.bats to judge. Its clock counts instructions, and skips the time in which it idles.

export PATH="/opt/a board/bin:$PATH" LD_LIBRARY_PATH="/opt/a board/lib"

# Prints how often the daemon's threads have gone to sleep, in all.
sleeps()
{
	cat /proc/"$daemon"/task/*/status | awk '/^voluntary_ctxt/ { sum += $2 } END { print sum }'
}

# Prints the nanoseconds in which CPUs were busy, and the timers' interrupts, plus constants.
machine_work()
{
	awk '/^now at/ { now = $3 } /idle_sleeptime/ { busy += now - $3 } /nr_events/ { count += $3 }
		END { printf "%.0f %d\n", busy, count }' /proc/timer_list
}

# watch NAME: after two idle minutes, watches for two more. It prints that name, the daemon's wake-ups
# in a minute and its KiB in memory beside buffers, and then the whole machine's instructions in a
# second and timer interrupts in a minute.
watch()
{
	local wakes

	sleep 120
	wakes=$(sleeps)
	# shellcheck disable=SC2046
	set -- "$1" $(machine_work && sleep 120 && machine_work)
	awk -v name="$1" -v wakes=$((($(sleeps) - wakes) / 2)) -v work="$((($4 - $2) / 120)) $((($5 - $3) / 2))" '
		/^[0-9a-f]+-/ { is_buffer = $2 ~ /s$/ && $3 !~ /^0+$/ }
		/^Rss:/ && !is_buffer { kib += $2 }
		END { print name, wakes, kib, work }' "/proc/$daemon/smaps" >>idle
}

# watch_session NAME FLAG...: watches such a session alone, and then with a program that sleeps.
watch_session()
{
	local name=$1

	shift
	weft create "$@"
	weft enable-event -k sched_process_exec
	weft enable-event -u -a
	weft start
	watch "$name"
	sleeper &
	watch "$name-program"
	kill $!
	weft destroy
}

mount -o remount,ro /
touch /root/file 2>refusal || :
cp /proc/meminfo .

recording record 'weft record --kernel -- weft-bench --periods=100 && mv weft-trace-* trace'
recording bench 'weft record -o trace --realtime --drain-cpus=0 --drain-priority=10 -- weft-bench --periods=200'
recording fileless 'weft record -o trace --backend=shm -- weft-bench --periods=1'
recording compressed 'weft record -o trace --compress --kernel -- weft-bench --periods=100'
recording helped '
	time -v -o record.time weft record -o trace --locks --malloc --kernel -- sh -c "plain allocate && plain lock"
	weft view trace >view.txt
	time -v -o report.time weft report trace >report.txt
	weft report --json trace >report.json
	weft report --html report.html trace
	weft export --perfetto -o trace.pftrace trace'
recording functions 'weft record -o trace --functions -- instrumented allocate && weft view trace >view.txt'
recording lttng 'weft record -o trace -- fields'
recording why 'time -v -o why.time weft why -o trace --call "shop::cart::add[long]" -- called method'
recording foreign '
	cp -r ../fileless/trace .
	for file in $(find trace -name metadata); do echo "/* CTF 1.8 */" >$file; done
	weft view trace'
recording counter '
	weft add-context --list >names
	weft record -o trace -t perf:thread:INST_RETIRED:u -t perf:thread:instructions -- tour'

daemon_end
weftd --daemonize
daemon=$(cat /dev/shm/weft-1-0.pid)
watch unused
recording session '
	weft create -o trace >&2
	weft enable-event -k sched_process_exec >&2
	weft enable-event -u -a >&2
	weft start >&2
	weft-bench --periods=100
	weft status --json >status.json
	weft destroy >&2'
# This comes first, since it ends the early channel, whose write-backs the others would count.
[ -z "${WEFT_REGION-}" ] || watch_session persistent --snapshot --persistent -o /tmp/persistent
watch_session writing -o /tmp/writing
watch_session snapshot --snapshot -o /tmp/snapshot
watch destroyed

[ -z "${WEFT_REGION-}" ] || recording box '
	weft create box --snapshot --persistent -o /tmp/box >&2
	weft enable-event -k sched_switch >&2
	weft enable-event -u -a >&2
	weft start >&2
	weft-bench --periods=10 >&2'
daemon_end
[ -z "${WEFT_REGION-}" ] || recording recovered '
	time -v -o recover.time weft recover -o trace
	weft report --json trace >report.json'
