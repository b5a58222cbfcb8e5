# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Runs in a guest with a region of 16 MiB, and makes the recordings that persistent.bats judges.

export HOME=/out

await()
{
	until "$@" >/dev/null 2>&1; do
		sleep 0.05
	done
}

# end_daemon SIGNAL [UID]
end_daemon()
{
	local pid

	pid=$(cat "/dev/shm/weft-1-${2:-0}.pid")
	kill "-$1" "$pid"
	await test ! -e "/proc/$pid"
}

# load PARAMETER...: as the next boot would.
load()
{
	[ ! -e /dev/weft ] || await rmmod weft
	insmod /weft.ko "$@"
}

# refused NAME COMMAND...
refused()
{
	local name=$1

	shift
	if "$@" 2>"$name.refusal"; then
		return 1
	fi
}

as_user()
{
	su user -c "$*"
}

box()
{
	weft create box --snapshot --persistent -o snapshots
}

refusals()
{
	refused no-snapshot weft create box --persistent
	refused no-module box
	load persistent=off
	refused no-region box
	end_daemon TERM
	load "persistent=$WEFT_REGION" early_kib=0
	refused not-root as_user HOME="$PWD" weft create mine --snapshot --persistent
	end_daemon TERM 1000
	box
	refused second weft create other --snapshot --persistent -o other
	refused discard weft enable-channel -u --discard c
	refused size weft enable-channel -k --subbuf-size 4M --num-subbuf 4 c
	refused filter weft enable-event -k sched_switch --filter 'next_tid == 1'
	# Each fits alone.
	weft enable-channel -k --subbuf-size 1M --num-subbuf 4 k
	weft enable-channel -u --subbuf-size 1M --num-subbuf 4 u
	weft enable-event -k -c k sched_switch
	weft enable-event -u -c u -a
	refused both weft start
	weft destroy
	weft doctor >destroyed.doctor
}

# The daemon is killed in the middle. One program begins before the session, and sleeps through it.
two_users()
{
	as_user puppet emit 5 touch ready await go emit 10 touch sent await end &
	await test -e ready
	sleep 1000 &
	echo $! >sleeper
	sh -e /first-box
	weft enable-event -k --syscall getppid,write
	weft enable-event -k signal_generate
	weft enable-event -u --retain 'sql:*'
	puppet other kept emit 1000
	weft clear
	touch go
	await test -e sent
	order getppid 100
	end_daemon KILL
	order getppid 100
	weft status --json >status.json
	weft status >status.txt
	weft list >list.txt
	weft add-trigger --condition event-rule-matches --type user --name 'sql:other' \
		--action snapshot-session box --name triggered --path "$PWD/triggered"
	order getppid 100
	puppet other last
	await sh -c 'ls -d triggered/triggered-*'
	weft snapshot record "$PWD/live"
	end_daemon TERM
	touch end
	kill "$(cat sleeper)" || :
	wait

	load "persistent=$WEFT_REGION" early_kib=0
	refused left box
	weft list >left.txt
	weft doctor >left.doctor
	sh -e /next-boot >report.txt
	box
}

# A program in a file arena runs beside one in the module's.
outsiders()
{
	box
	weft enable-channel -u --realtime r
	weft enable-event -u -c r 'sal_*'
	weft start
	puppet emit 3 touch ready await end &
	await test -e ready
	WEFT_BACKEND=shm puppet emit 7
	weft snapshot record --json >snapshot.json
	weft stop
	weft status --json >status.json
	end_daemon TERM
	touch end
	wait
	weft recover -o crash
}

# No daemon can resume the session, so the module lets go of its kernel channel.
orphan()
{
	box
	weft enable-event -k --syscall getppid
	weft add-context -k -t procname
	weft start
	order getppid 100
	end_daemon KILL
	rm -r /dev/shm/weft-1-0.state
	await sh -c 'weft doctor | grep "^limited  *region .* is left"'
	weft recover -o crash
}

# In the smallest region, users come until one has no room.
smallest()
{
	load "persistent=1M@${WEFT_REGION#*@}"
	box
	weft enable-event -u 'sal_*'
	weft enable-event -k sched_switch
	weft start
	for uid in 1000 1001 1002 1003 1004; do
		echo "u$uid:x:$uid:$uid::/:/bin/sh" >>/etc/passwd
		su "u$uid" -c 'puppet emit 10'
	done
	weft status --json >status.json
	end_daemon TERM
	weft recover -o crash
}

part refusals refusals
part two-users two_users
part outsiders outsiders
part orphan orphan
part smallest smallest
