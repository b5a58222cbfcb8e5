# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs in a guest: streams the kernel's and a program's events to a relay there, and follows them.

await()
{
	until "$@"; do
		sleep 0.1
	done
}

# Fails, and does not hang, if the reader has ended.
await_shown()
{
	until grep -q "$1" s.live; do
		kill -0 "$reader"
		sleep 0.1
	done
}

is_followed()
{
	babeltrace2 -i lttng-live net://127.0.0.1:7003 | grep -q ' 1 client'
}

mkdir /tmp/plugins
cp /lib/babeltrace-plugin-* /tmp/plugins
export HOME=/tmp LTTNG_RELAYD_HEALTH=/tmp/health BABELTRACE_PLUGIN_PATH=/tmp/plugins
ip link set lo up
lttng-relayd -o /out/relayed -C tcp://127.0.0.1:7001 -D tcp://127.0.0.1:7002 -L tcp://127.0.0.1:7003 &
relay=$!

await weft create s --live=100ms --set-url net://127.0.0.1:7001:7002
babeltrace2 --clock-cycles --no-delta --fields=emf -i lttng-live \
	"net://127.0.0.1:7003/host/$(uname -n)/s" >s.live 2>s.warnings &
reader=$!
await is_followed

echo 0 >/sys/devices/system/cpu/cpu1/online
weft enable-event -u 'order:*,sal_*'
weft enable-event -k --syscall getppid
weft start
order getppid 200
await_shown order:turn

# The daemon wakes to a tick that is due, and to a CPU that it does not know and that has events.
# Its drain threads go first.
weft enable-event -k sched_process_exec
daemon=$(cat /dev/shm/weft-1-0.pid)
for task in /proc/"$daemon"/task/*; do
	taskset -p 1 "${task##*/}"
	[ "$(cat "$task/comm")" != weftd-drain ] || chrt -f -p 50 "${task##*/}"
done
kill -STOP "$daemon"
echo 1 >/sys/devices/system/cpu/cpu1/online
taskset 2 /bin/puppet emit 100
kill -CONT "$daemon"

weft stop 2>summary
await_shown 'step: .* n = 99 '
weft destroy
wait $reader
kill $relay "$daemon"
await test ! -e "/proc/$daemon"
wait
sleep 1
