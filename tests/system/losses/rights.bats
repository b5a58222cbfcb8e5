#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A member of the daemon's group reaches nothing through root's daemon that it cannot reach itself.

# shellcheck disable=SC2030,SC2031 # Each test has its own $output.
load ../lib/disk

ALICE=60001

# Root's daemon and a sleeping process hold a folder that all may write to, inside one that only root
# may enter.
daemon_in_hiding()
{
	need_other_users
	mkdir -m 700 private
	mkdir -m 777 private/inner
	watched weftd --no-kernel --group=users 3>&- 7<private/inner &
	eventually test -S "$WEFT_RUNDIR/weft-1-0.socket"
	eventually test -s "$WEFT_RUNDIR/weft-1-0.pid"
	INNER=/proc/self/root$PWD/private/inner
	(cd private/inner && exec sleep 120 3>&- >/dev/null 2>&1) &
	SLEEPER=$!
	eventually test "/proc/$SLEEPER/cwd" -ef private/inner
}

member()
{
	as "$ALICE,$(getent group users | cut -d : -f 3)" "$@"
}

refused()
{
	run -1 member "$@"
	echo "$output"
	[[ $output == *'through a link of /proc'* ]]
}

nothing_was_planted()
{
	kill "$SLEEPER"
	[ -z "$(ls -A private/inner)" ]
}

@test "no folder that a member names may lead through a link of /proc" {
	local path

	daemon_in_hiding
	member ln -s "/proc/$SLEEPER/cwd" link
	member ln -s link/. link-to-link
	member weft create s --snapshot --no-output
	member weft enable-event -u 'sal_*'
	member weft start
	for path in "/proc/$SLEEPER/cwd" /proc/self/cwd /proc/thread-self/cwd "$INNER" /dev/fd/7 \
		"/proc/$(own_daemon)/fd/7" /dev/stdout link link-to-link; do
		refused weft create t -o "$path/planted"
		refused weft create t --snapshot -o "$path"
		refused weft snapshot record -s s "$path/planted"
		refused weft snapshot add-output -s s "$path/planted"
		refused weft add-trigger --condition event-rule-matches --name 'sal_*' \
			--action snapshot-session s --path "$path/planted"
	done
	nothing_was_planted
}

@test "a saved session's folder may not lead through a link of /proc" {
	daemon_in_hiding
	member weft create s -o trace
	member weft enable-event -u 'sal_*'
	member weft start
	member weft save s -o saved
	member weft destroy
	refused weft load -i saved s --override-url "/proc/$SLEEPER/cwd/planted"
	nothing_was_planted
}

@test "a link of /proc that is planted in the output folder leads nowhere" {
	local archive=20200101T000000+0000-20200101T000001+0000

	daemon_in_hiding
	member weft create s -o trace
	member weft enable-event -u 'sal_*'
	member ln -s "/proc/$SLEEPER/cwd" trace/ust
	"$PUPPET" emit 1
	run -1 member weft start
	member rm trace/ust
	member weft start
	member ln -s "/proc/$SLEEPER/cwd" trace/archives
	refused weft rotate

	mkdir -m 777 private/inner/$archive-{0,1,2}
	truncate -s 1M private/inner/$archive-{0,1,2}/file
	member weft enable-rotation --keep 4k
	rm private/inner/$archive-{0,1,2}/file
	rmdir private/inner/$archive-{0,1,2}
	nothing_was_planted
}

@test "a probe's binary may not lie behind a link of /proc" {
	need_tracefs
	# shellcheck disable=SC2016 # for the inner shell
	in_tracefs sh -c 'cd "$0" && exec weftd --daemonize' "$PWD" 3>&-
	weft create s -o trace
	run request "$(jq -nc --arg place "/proc/self/root$PUPPET:main" \
		'{verb: "enable-event", session: "s", kernel: true, names: ["x"], userspace_probe: $place}')"
	echo "$output"
	[[ $output == *'through a link of /proc'* ]]
}

@test "the daemon has no capability while it writes for a member, and has them again afterwards" {
	daemon_in_hiding
	member weft create s -o hers
	member weft enable-event -u 'sal_*'
	member weft start
	"$PUPPET" emit 10
	member weft rotate
	member weft destroy
	numbers_are 0-9 hers
	grep " $PWD/hers" disk/log >calls
	grep -q '^pwrite .*/channel0_' calls
	[ "$(cut -d ' ' -f 3,4 calls | sort -u)" = "$ALICE 0" ]

	member mkdir -m 700 closed
	weft create s -o closed/trace
	[ "$(grep -h CapEff "/proc/$(own_daemon)"/task/*/status | sort -u)" = "$(grep CapEff /proc/$$/status)" ]
	nothing_was_planted
}

@test "ordinary links are followed, but not another user's in a folder that all share" {
	daemon_in_hiding
	member mkdir real elsewhere
	member ln -s real near
	member ln -s "$PWD/near/../near" far
	member weft create s -o far/new/trace
	member ln -s ../../../elsewhere real/new/trace/ust
	member weft enable-event -u 'sal_*'
	member weft start
	"$PUPPET" emit 10
	member weft destroy
	numbers_are 0-9 elsewhere

	run -1 weft create s -o near/roots
	[[ $output == *'Permission denied'* ]]
	member ln -s loop loop
	run -1 member weft create s -o loop/trace
	[[ $output == *'Too many levels'* ]]
	nothing_was_planted
}
