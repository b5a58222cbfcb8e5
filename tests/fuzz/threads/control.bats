#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# "make check-threads" passes only because there is no race, and not because reports get lost.

load ../../system/lib/instance

# served PRELOAD: a detached daemon serves one command that succeeds, and is then killed.
served()
{
	# shellcheck disable=SC2016 # for the inner shell
	"$TOP/tests/fuzz/sanitized" --threads sh -ec 'LD_PRELOAD=$0 "$WEFT_BUILD/bin/weftd" --daemonize
		"$WEFT_BUILD/bin/weft" list
		kill -KILL "$(cat "$WEFT_RUNDIR"/*.pid)"
		flock "$WEFT_RUNDIR"/*.pid true' "$1" 3>&-
}

@test "control: a race in a daemon that no test watches fails the run" {
	clang -g -D_GNU_SOURCE -I"$TOP" -I"$TOP/module" -fsanitize=thread -fPIC -shared -o race.so \
		"$BATS_TEST_DIRNAME/race.c"
	served ''
	run -1 served "$PWD/race.so"
	[[ $output == *"ThreadSanitizer: data race"*race.so*daemon/*.c:[0-9]* ]]
}
