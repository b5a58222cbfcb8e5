# SPDX-License-Identifier: MIT
# shellcheck shell=dash disable=SC2120
#
# Goes ahead of a guest's script that makes several recordings.

# recording NAME COMMAND: runs the command in a new folder. A failure is for the host to report.
recording()
{
	local status=0

	mkdir -m 777 "$1"
	(cd "$1" && sh -ec "$2" >out 2>summary) || status=$?
	echo $status >"$1/status"
	echo "$1: done at $(cut -d ' ' -f 1 /proc/uptime) s"
}

# part FOLDER FUNCTION: the same for a function of the script, whose sessions it then destroys.
part()
{
	mkdir -p "$1"
	chmod 777 "$1"
	set +e
	(set -ex; cd "$1"; "$2") >"$1/log" 2>&1
	echo $? >"$1/status"
	weft destroy -a >/dev/null 2>&1
	set -e
	echo "$1: done at $(cut -d ' ' -f 1 /proc/uptime) s"
}

# daemon_end [-SIGNAL]: ends root's daemon, if there is one, and waits until it has let go of the module.
daemon_end()
{
	local pid

	pid=$(cat /dev/shm/weft-1-0.pid 2>/dev/null) || return 0
	kill "$@" "$pid"
	while [ -e "/proc/$pid" ]; do
		sleep 0.1
	done
	sleep 1
}

# power_cut: ends the guest at once, and its page cache with it. See --resets in "run".
power_cut()
{
	echo '<2>guest loses power' >/dev/kmsg
	echo b >/proc/sysrq-trigger
}
