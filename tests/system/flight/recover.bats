#!/usr/bin/env bats
# SPDX-License-Identifier: MIT

load ../lib/flight

# in_next_boot COMMAND...
in_next_boot()
{
	echo 01234567-89ab-cdef-0123-456789abcdef >boot_id
	# shellcheck disable=SC2016
	unshare --mount sh -c 'mount --bind boot_id /proc/sys/kernel/random/boot_id && exec "$@"' - "$@"
}

@test "a copied arena file alone gives the events, their contexts and their dates" {
	weft create s --snapshot -o snapshots
	weft enable-event -u 'sal_*'
	weft add-context -u -t procname -t vtid
	weft start
	"$PUPPET" emit 500
	babeltrace2 --clock-seconds --no-delta "$(snapshot)" | grep sal_ >expected
	kill_daemon
	cp --sparse=always "$WEFT_RUNDIR"/*.arena copy
	rm -r "${WEFT_RUNDIR:?}"/*
	weft recover -o trace copy
	numbers_are 0-499 trace/s
	babeltrace2 --clock-seconds --no-delta trace | grep sal_ >found
	diff <(cut -d' ' -f2- expected) <(cut -d' ' -f2- found)
	paste expected found | tr -d '[]' | awk -F'\t' '($1 - $2) ^ 2 > 1e-6 { exit 1 }'
	holds 1 'bin_info.*system/programs/puppet' trace
}

@test "recovering changes nothing, and can leave out what was written" {
	session
	"$PUPPET" emit 10 touch 1 await a emit 10 3>&- &
	eventually test -e 1
	weft stop
	weft start
	kill_daemon
	touch a
	wait $!
	weft recover -o all
	numbers_are 0-19 all
	weft recover --unwritten -o rest "$WEFT_RUNDIR"
	numbers_are 10-19 rest
	weft stop
	numbers_are 0-19
}

@test "an instance on a disk outlasts a reset, and the programs and daemon of the next boot" {
	((EUID == 0)) || skip "it takes root"
	[ "$(stat -fc %T .)" != tmpfs ] || skip "/tmp is a tmpfs"
	rmdir "$WEFT_RUNDIR"
	mkdir persistent
	ln -s "$PWD/persistent" "$WEFT_RUNDIR"
	flight_session --subbuf-size 4k
	"$PUPPET" emit 100
	kill_daemon
	in_next_boot "$PUPPET" emit 100000
	in_next_boot weftd --daemonize
	[ "$(weft list --json | jq '.sessions | length')" -eq 0 ]
	in_next_boot weft recover -o trace
	numbers_are 0-99
	grep -F "$(cat /proc/sys/kernel/random/boot_id)" trace/s/ust/uid/*/*/metadata
}

@test "a trace whose stream and index end in zeroes, as after a power cut, is mended" {
	session
	"$PUPPET" cpu 0 emit 10
	weft destroy
	truncate -s +113 trace/ust/uid/*/*/c_0
	truncate -s +120 trace/ust/uid/*/*/index/c_0.idx
	weft recover trace
	numbers_are 0-9
}

@test "a trace that ends inside a packet is mended, and other files stay" {
	session --tracefile-size 1G
	"$PUPPET" cpu 0 emit 50000
	run -1 weft recover trace
	[[ $output == *"a daemon is writing"* ]]
	weft destroy
	stream=$(echo trace/ust/uid/*/*/c_[0-9]*)
	truncate -s -100 "$stream"
	run ! babeltrace2 -o dummy trace
	echo mine >"${stream%/*}/.notes"
	weft recover trace | grep '1 of its streams mended'
	[[ $(numbers) =~ ^0-[1-4][0-9]{4}$ ]]
	[ ! -s warnings ]
	weft recover trace | grep 'needs no mending'
	[ -s "${stream%/*}/.notes" ]
}

@test "what cannot be recovered is refused with its cause" {
	run -1 weft recover
	[[ $output == *"there is no arena in $WEFT_RUNDIR"* ]]
	((EUID)) || [[ $output == *"load the weft module with its region"* ]]
	echo text >file
	run -1 weft recover file
	[[ $output == *"not an arena"* ]]
	run -1 weft recover absent
	[[ $output == *"No such file"* ]]
	mkdir empty
	run -1 weft recover empty
	[[ $output == *"neither an arena nor a trace"* ]]
	"$PUPPET" emit 1
	run -1 weft recover
	[[ $output == *"no session was recording"* ]]
	session
	head -c 20M "$WEFT_RUNDIR"/*.arena >short
	run -1 weft recover short
	[[ $output == *"the file ends before the buffers"* ]]
	[ -z "$(find . -name 'weft-recovered*')" ]
}

@test "another user's arena cannot pass for root's" {
	((EUID == 0)) || skip "it takes root"
	session
	"$PUPPET" emit 2
	cp --sparse=always "$WEFT_RUNDIR"/*.arena theirs
	chown 1001 theirs
	weft recover -o found theirs
	[ "$(ls found/s/ust/uid)" = 1001 ]
}

@test "an arena whose channel has no label still gives its events" {
	session
	"$PUPPET" emit 20
	kill_daemon
	cp --sparse=always "$WEFT_RUNDIR"/*.arena copy
	offset=$(grep -abo WeftLbl1 copy | cut -d: -f1)
	printf x | dd of=copy bs=1 seek="$offset" conv=notrunc
	weft recover -o found copy
	numbers_are 0-19 found/unnamed
}
