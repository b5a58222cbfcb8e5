# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs in a guest that has the module, and kills recordings for killed-record.bats to judge.

export HOME=/out

await()
{
	local tries=0

	until "$@" >/dev/null 2>&1; do
		[ $((tries += 1)) -lt 300 ] || { echo "in vain: $*"; exit 1; }
		sleep 0.1
	done
}

kill_all()
{
	local pid

	kill -KILL "$@" || true
	for pid; do
		await test ! -e "/proc/$pid/fd/0"
	done
}

# A channel's rings are the module's only allocations of a megabyte from vmalloc.
has_no_channel()
{
	! awk '$2 > 1000000' /proc/vmallocinfo | grep -q weft
}

shared_kib()
{
	echo 1 >/proc/sys/vm/stat_refresh
	awk '/^Shmem:/ { print $2 }' /proc/meminfo
}

# The traces count here too, but a recording's buffers are far larger.
has_no_arena()
{
	[ "$(shared_kib)" -le $((first_shared_kib + 4096)) ]
}

# begin NAME [FLAG]...: the daemon is stopped for the second of three rounds of 100 calls.
begin()
{
	rm -f one two go again
	mkfifo go again
	weft record -o "$@" --syscall getppid -- sh -c 'order getppid 100; touch one
		cat go; order getppid 100; touch two; cat again; order getppid 100' 2>"$1.summary" &
	await test -e one
	kill -STOP "$(pidof weftd)"
	: >go
	await test -e two
}

kill_everything()
{
	# shellcheck disable=SC2046 # one word for each process
	kill_all $(pidof weft weftd)
}

command_finish()
{
	: >again
	await sh -c '! pidof order cat'
}

first_shared_kib=$(shared_kib)

begin replaced
kill_all "$(pidof weftd)"
await grep 'taken over' replaced.summary
: >again
wait

for name in both flight; do
	if [ $name = flight ]; then begin $name --flight; else begin $name; fi
	kill_everything
	# The channel stops a second or two after the kill.
	sleep 4
	command_finish
	sleep 1
	weft list 2>$name.said
	await has_no_channel
	await has_no_arena
done

# What no command can recover goes with its folder, or with its file system.
mkdir /tmp/box
mount -t tmpfs none /tmp/box
export WEFT_RUNDIR=/tmp/box
for end in 'rm -r /tmp/box/weft-record-*' 'umount /tmp/box'; do
	rm -rf lost
	begin lost
	kill_everything
	command_finish
	has_no_channel && exit 1
	has_no_arena && exit 1
	sh -c "$end"
	await has_no_channel
	await has_no_arena
done
unset WEFT_RUNDIR

# A lasting daemon's channel follows its state folder through a repair.
weft create lasting -o lasting
weft enable-event -k --syscall getppid
weft enable-event -u 'order:*'
weft add-context -k -t procname
weft start
daemon=$(pidof weftd)
kill -STOP "$daemon"
rm -r /dev/shm/*
kill -CONT "$daemon"
weft status
kill_all "$daemon"
sleep 2
order getppid 100
weft stop
weft start
kill_all "$(pidof weftd)"
has_no_channel && exit 1
rm -r /dev/shm/*
await has_no_channel
