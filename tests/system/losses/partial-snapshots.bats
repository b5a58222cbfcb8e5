#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A snapshot is whole, or there is nothing left of it.

# shellcheck disable=SC2030,SC2031 # Each test has its own $output.
load ../lib/disk

# The snapshot has the events 0-99 on the disk, and goes on for an hour.
snapshot_is_growing()
{
	flight_session
	weft add-trigger --name t --condition event-rule-matches --name sql:other \
		--action snapshot-session s --after 1h
	"$PUPPET" emit 100 other now
	eventually compgen -G 'snapshots/.*/ust/uid/*/*/c_*'
}

@test "a snapshot fails and leaves nothing, whichever of its syncs fails" {
	local what

	watched weftd --daemonize --no-kernel 3>&-
	flight_session
	"$PUPPET" emit 100
	for what in '*/c_*' '*.idx' '*metadata*' '*-bit' '*.partial' '*/snapshots'; do
		echo "$what" >disk/fail
		run -1 weft snapshot record
		[[ $output == *'cannot write a snapshot to '*'Input/output error'* ]]
		[ -z "$(ls -A snapshots)" ]
	done
	[ "$(session_has .snapshots.taken)" -eq 0 ]
	rm disk/fail
	numbers_are 0-99 "$(snapshot)"
}

@test "a snapshot whose metadata does not fit fails and leaves nothing" {
	flight_session
	"$PUPPET" emit 1
	(($(find "$(snapshot)" -type f ! -name metadata -size +2000c | wc -l) == 0))
	rm -r snapshots/*
	prlimit --pid "$(own_daemon)" --fsize=2000:
	run -1 weft snapshot record
	prlimit --pid "$(own_daemon)" --fsize=unlimited:
	[[ $output == *'File too large'* ]]
	[ -z "$(ls -A snapshots)" ]
}

@test "a snapshot that a killed daemon was writing gets no name, and the status says so" {
	snapshot_is_growing
	kill_daemon
	weft status s | grep 'killed while it wrote the snapshot'
	[ "$(session_has .snapshots.taken)" -eq 0 ]
	[ -z "$(ls -A snapshots)" ]
}

@test "readers of the folder pass over a snapshot that is being written, and other snapshots spare it" {
	snapshot_is_growing
	weft snapshot record --name whole
	numbers_are 0-99 snapshots
	[ "$(weft view snapshots | grep -c sal_puppet:step)" -eq 100 ]
	weft destroy
	numbers_are 0-99 snapshots/snapshot-1-*
}

@test "the next snapshot removes a partial one that no daemon knows of, and nothing else" {
	snapshot_is_growing
	kill_daemon
	rm -r "${WEFT_RUNDIR:?}"/*
	mkdir -p snapshots/{.mine.partial,.mine-20260101-120000-0}/ust
	flight_session
	weft snapshot record
	[ "$(cd snapshots && echo .[a-z]*)" = '.mine-20260101-120000-0 .mine.partial' ]
}
