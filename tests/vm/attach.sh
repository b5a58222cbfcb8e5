# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs in a guest that has the module, and attaches to processes for attach.bats to judge.

await()
{
	local tries=0

	until "$@" >/dev/null 2>&1; do
		[ $((tries += 1)) -lt 600 ] || { echo "in vain: $*"; exit 1; }
		sleep 0.1
	done
}

has_no_daemon()
{
	! pidof weftd
}

is_disabled()
{
	! kin enabled 0
}

# A channel's rings are the module's only allocations of a megabyte from vmalloc.
has_no_channel()
{
	! awk '$2 > 1000000' /proc/vmallocinfo | grep -q weft
}

# families COMMAND FLAG...: family 1 is a user's and is the target, and family 2 a bystander.
families()
{
	su user -c 'kin all 2' &
	su user -c 'echo $$ >pid; exec kin all 1' &
	await test -e ready.1 -a -e ready.2
	env -u WEFT_RUNDIR weft "$@" -o trace -p "$(cat pid)" >out 2>summary &
	recorder=$!
	await grep -q recording summary
	touch go last
	wait $recorder
	await test -e orphan.2
	await has_no_daemon
}

default()
{
	families record --kernel
}

named()
{
	mkdir -m 1777 /dev/shm/named
	export WEFT_RUNDIR=/dev/shm/named
	families record --syscall getpgid
	[ -z "$(ls -A $WEFT_RUNDIR)" ]
}

killed()
{
	kin hang 1 &
	target=$!
	await test -e ready.1
	weft record -o trace -p $target --kernel 2>summary &
	await grep -q recording summary
	kin enabled 0
	has_no_channel && exit 1
	kill -KILL $!
	await has_no_daemon
	is_disabled
	await has_no_channel

	# The kernel's channel does not outlive a daemon that is killed too.
	weft record -o both -p $target --kernel 2>both.summary &
	await grep -q recording both.summary
	kill -STOP $!
	kill -KILL "$(pidof weftd)" $!
	await has_no_channel
	weft list
	is_disabled
	daemon_end
	touch go last
	wait $target
}

part default default
part named named
part killed killed
