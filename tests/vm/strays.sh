# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs programs whose arenas the module no longer offers, and makes the traces that strays.bats judges.

eventually()
{
	until "$@"; do
		sleep 0.1
	done
}

session_start()
{
	weft create "$1" -o "$1"
	weft enable-event -u 'sal_*'
	weft start
}

session_end()
{
	weft status --json >"$1.json"
	weft destroy
}

is_resumed()
{
	weft status >status.txt && ! grep -q mending status.txt
}

# daemon_end SIGNAL UID
daemon_end()
{
	pid=$(cat "${WEFT_RUNDIR:-/dev/shm}/weft-1-$2.pid")
	kill "-$1" "$pid"
	eventually test ! -e "/proc/$pid"
}

# maps_arenas COUNT: root's daemon maps so many of the module's arenas.
maps_arenas()
{
	[ "$(grep -c weft-base "/proc/$(cat /dev/shm/weft-1-0.pid)/maps")" -eq "$1" ]
}

chmod 1777 .
export HOME=/out

# The module is unloaded under three programs, of which one is in another instance.
mkdir /dev/shm/other
puppet touch one await unloaded emit 5 touch four await killed emit 5 touch five await reloaded emit 5 &
su user -c 'puppet touch two await reloaded emit 7' &
WEFT_RUNDIR=/dev/shm/other puppet touch three await reloaded emit 100 &
eventually test -e one -a -e two -a -e three
weft doctor >doctor-before
rmmod weft
weft doctor >doctor-after
session_start root
touch unloaded
eventually test -e four
daemon_end KILL 0
touch killed
eventually test -e five

eventually is_resumed
insmod /weft.ko
su user -c 'weft create mine -o mine && weft enable-event -u "sal_*" && weft start'
touch reloaded
wait
su user -c 'weft status --json >mine.json && weft destroy'
daemon_end TERM 1000
# What remains is the new arena of each user.
eventually maps_arenas 2
session_end root

# A container has /dev/weft. Its folder is removed while it runs, and with that its arena.
session_start shared
folder=$(weft share --all-users box)
su user -c "WEFT_RUNDIR=$folder puppet emit 5 touch six await removed emit 5" &
eventually test -e six
maps_arenas 3
rm -r "$folder"
weft status
touch removed
wait
eventually maps_arenas 2
session_end shared
daemon_end TERM 0

# A run folder is replaced while no daemon runs. The module then has another name for the instance.
mkdir /dev/shm/again
WEFT_RUNDIR=/dev/shm/other puppet touch seven await replaced &
export WEFT_RUNDIR=/dev/shm/again
puppet touch eight await replaced &
echo $! >displaced.pid
eventually test -e seven -a -e eight
rmdir /dev/shm/again
session_start again
session_end again
touch replaced
wait
daemon_end TERM 0
unset WEFT_RUNDIR

# Only the kernel knows the children of a tracked process. It forgets them with the channel.
resumed_into()
{
	eventually is_resumed
	eventually has_its_rules "$1.json"
}

# Status answers while a new daemon still applies the rules, and the kill's gap is open until then.
has_its_rules()
{
	weft status --json >"$1" &&
		! tr -d ' \n' <"$1" | grep -q '"cause":"daemon_killed"[^}]*"end_ns":null'
}

weft create family -o family
weft enable-event -k --syscall getpriority
weft track -k --pid=$$
weft start
daemon_end KILL 0
resumed_into family-kept
daemon_end KILL 0
rmmod weft
resumed_into family-unloaded
weft track -k --pid --all
weft track -k --pid=$$
daemon_end KILL 0
resumed_into family-tracefs
weft destroy
daemon_end TERM 0
insmod /weft.ko

weft record -o shm --backend=shm -- env -u WEFT_BACKEND puppet emit 5 2>shm.txt
