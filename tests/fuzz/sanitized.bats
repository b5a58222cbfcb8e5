#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A few of the system tests again, with sanitizers. "make check-sanitized" runs all that fit.

load ../system/lib/instance

# passes FILE PATTERN: the tests of that file whose names match.
passes()
{
	"$TOP/tests/fuzz/sanitized" "$TOP/tests/run" --filter "$2" "$TOP/tests/system/$1.bats" 3>&-
}

@test "commands, with sanitizers" {
	passes daemon/commands 'current session|has JSON|stay text'
	passes daemon/saving 'loads as it was|damaged file'
}

@test "the daemon, with sanitizers" {
	passes daemon/daemon 'bad request|arena was removed|is killed'
	passes library/contexts 'ran before the session'
	passes library/values 'every kind of field'
}

@test "the library, with sanitizers" {
	local linked=$WEFT_BUILD/sanitized/linked

	record -- "$linked/tour"
	events_are <"$TOP/tests/system/programs/tour.txt"
	record -- "$linked/stress" run 20000
	all_arrived
	without_rseq record -- "$linked/stress" run 20000
	all_arrived
}

@test "control: a fault in a daemon that no test watches fails the run" {
	# shellcheck disable=SC2016 # for the inner shell
	run -1 "$TOP/tests/fuzz/sanitized" sh -c '"$WEFT_BUILD/bin/weftd" --daemonize
		kill -SEGV "$(cat "$WEFT_RUNDIR"/*.pid)"
		flock "$WEFT_RUNDIR"/*.pid true'
	[[ $output == *"AddressSanitizer: SEGV"* ]]
}
