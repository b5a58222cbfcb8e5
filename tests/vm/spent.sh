# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Fills the module's registries with and without a daemon, and makes the trace that spent.bats judges.

eventually()
{
	until "$@"; do
		sleep 0.1
	done
}

# fill FIRST LAST: each run adds 2 MiB of events. A registry holds 16 MiB.
fill()
{
	su user -c "for run in \$(seq $1 $2); do excess filler \$run; done"
}

chmod 1777 .
export HOME=/out
# A user who kept every arena would pass this quota, and go on in files.
echo 4 >/sys/module/weft/parameters/user_arenas

su user -c 'puppet emit 5 touch running await filled emit 5' &
eventually test -e running
fill 1 18

weft create s -o trace
weft enable-channel -u --subbuf-size=64K c
weft enable-event -u -c c 'sal_*,excess:e*00'
weft start
fill 19 28
touch filled
wait

# Like valgrind, strace refuses mremap(), so this program must open its arena again to map a channel.
strace -o /dev/null -e inject=mremap:error=EINVAL puppet touch traced await replaced emit 4 &
eventually test -e traced

# Root's next program finds its arena spent, and nobody to adopt the fresh one.
excess fill-up
daemon=$(cat /dev/shm/weft-1-0.pid)
weft status >/dev/null
kill -STOP "$daemon"
puppet emit 3
kill -CONT "$daemon"
weft status >/dev/null
touch replaced
wait

weft stop
weft status --json >status.json
weft destroy
ls /dev/shm >files
kill "$daemon"
eventually test ! -e "/proc/$daemon"
sleep 1
