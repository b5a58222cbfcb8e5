#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A run folder that does not exist yet is made by whoever needs it first.

load ../lib/instance

@test "a program makes its run folder whatever the umask, and a later session records it" {
	local run=$WEFT_RUNDIR/a/b/

	(umask 0777 && WEFT_RUNDIR=$run exec "$PUPPET" touch running await started emit 5) 3>&- &
	eventually test -e running
	[ "$(stat -c %a "$run" "$run/..")" = $'700\n700' ]
	WEFT_RUNDIR=$run session
	ln -s "$run"/*.pid "$WEFT_RUNDIR"
	touch started
	wait $!
	WEFT_RUNDIR=$run weft destroy
	numbers_are 0-4
}

@test "the daemon, record and doctor each make the run folder, for their user alone" {
	umask 0
	WEFT_RUNDIR=$WEFT_RUNDIR/daemon weft create s -o trace
	ln -s "$WEFT_RUNDIR"/daemon/*.pid "$WEFT_RUNDIR"
	WEFT_RUNDIR=$WEFT_RUNDIR/record record -- "$PUPPET" emit 3
	numbers_are 0-2
	WEFT_RUNDIR=$WEFT_RUNDIR/doctor weft doctor
	[ "$(stat -c %a "$WEFT_RUNDIR"/{daemon,record,doctor})" = $'700\n700\n700' ]
}

@test "a run folder that cannot be made is named, with the cause" {
	touch file
	WEFT_RUNDIR=$PWD/file/run run -1 weft create s -o trace
	[[ $output == *"cannot make the run folder $PWD/file/run: Not a directory."* ]]
	WEFT_RUNDIR=$PWD/file run ! weft record -o trace -- true
	[[ $output == *"cannot make the run folder $PWD/file: Not a directory."* ]]
}

@test "a program that starts after its recording has ended leaves no folder" {
	record -- printenv WEFT_RUNDIR
	WEFT_RUNDIR=$(<out) "$PUPPET" emit 1
	[ -z "$(ls -A "$WEFT_RUNDIR")" ]
}
