# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs in a guest that has not loaded the module, and makes the traces that sessions.bats judges.

await()
{
	until [ -e "$1" ]; do
		sleep 0.1
	done
}

chmod 1777 .
export HOME=/out

# One program starts before the module and the daemon, and the daemon before the module.
su user -c 'puppet emit 5 touch running await started emit 5' &
await running
weft create root -o root
weft enable-event -u 'sal_*'
insmod /weft.ko
weft enable-event -k sched_process_exec
weft enable-channel -k --overwrite --subbuf-size=4k --num-subbuf=2 small
weft enable-event -k -c small --syscall getppid
weft start
su user -c 'weft create mine -o mine && weft enable-event -u "sal_*" && weft start'
touch started
wait

su user -c 'puppet emit 3'
kill -STOP "$(cat /dev/shm/weft-1-0.pid)"
order getppid 5000
kill -CONT "$(cat /dev/shm/weft-1-0.pid)"

su user -c 'weft destroy'
weft stop
weft status --json >status.json
weft destroy
for pid in "$(cat /dev/shm/weft-1-0.pid)" "$(cat /dev/shm/weft-1-1000.pid)"; do
	kill "$pid"
	while [ -e "/proc/$pid" ]; do
		sleep 0.1
	done
done
sleep 1
