# SPDX-License-Identifier: MIT
# shellcheck shell=dash
#
# Makes what recover.bats judges. The guest has 128 MiB, and starts with a full region of 32 MiB.

# refused TEXT COMMAND...
refused()
{
	local text=$1

	shift
	if "$@" >said 2>&1; then
		return 1
	fi
	grep "$text" said
}

left()
{
	refused 'only root can read' su user -c 'weft recover -o mine'
	refused 'only root can clear' su user -c 'weft recover --discard'
	mkdir small
	mount -t tmpfs -o size=1m none small
	refused 'No space left' weft recover -o small
	[ -z "$(ls small)" ]
	umount small
	mount -t tmpfs -o size=30m none small
	weft recover -o small/found >summary
	refused 'Permission denied' su user -c 'ls small/found/box'
	umount small
	refused 'holds no recording' weft recover -o again
	[ ! -e again ]
}

live()
{
	# This leaves a file arena, whose empty rings must not take the session's folder.
	WEFT_BACKEND=shm puppet emit 1
	weft create box --snapshot --persistent -o /tmp/box
	weft enable-channel -u c --subbuf-size 4k --num-subbuf 8
	weft enable-event -u -c c 'sal_*'
	weft start
	puppet emit 100
	weft recover -o first >summary
	puppet emit 100000000 &
	until weft recover -o /tmp/busy | grep 'written, [1-9][0-9]* earlier'; do
		rm -r /tmp/busy
	done
	for copy in 1 2 3 4 5; do
		weft recover -o "busy$copy" >>summary
	done
	kill $!
	wait
	weft recover --discard | grep 'no recording to discard'
	daemon_end
	refused 'weft recover' weft create other --snapshot --persistent
	weft recover --discard | grep Discarded
	weft create other --snapshot --persistent
}

part left left
part live live
daemon_end
