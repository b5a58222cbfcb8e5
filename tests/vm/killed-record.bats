#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Killed recordings, with the module. killed-record.sh records, and fails if the module keeps too much.

load ../system/lib/common

setup_file()
{
	"$BATS_TEST_DIRNAME/run" --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
		--add "$PROGRAMS/order" --timeout 240 x86-6.12 "$BATS_TEST_DIRNAME/killed-record.sh" \
		"$BATS_FILE_TMPDIR/guest"
}

setup()
{
	cd "$BATS_FILE_TMPDIR/guest" || return
}

teardown()
{
	:
}

# holds FOLDER CALLS ROUNDS GAPS: so many calls of "order" in the kernel, and rounds in the program.
holds()
{
	trace_text "$1" >"$1.txt"
	grep weft:gap "$1.txt" || true
	grep -c 'syscall_entry_getppid: .*"order"' "$1.txt" | tee /dev/stderr | grep -qx "$2"
	grep -c ' order:turn: .* = 100 }$' "$1.txt" | tee /dev/stderr | grep -qx "$3"
	[ "$(grep weft:gap "$1.txt" | grep -o '[a-z]*_killed' | sort -u | xargs)" = "$4" ]
}

@test "a successor to the daemon of weft record has every event of both domains" {
	trace_text replaced >text
	[ "$(grep -c 'syscall_entry_getppid: .*"order"' text)" -eq 300 ]
	[ "$(grep -c ' order:turn: ' text)" -eq 303 ]
}

@test "the next command has the kernel's events until the channel stopped, and all of the program's" {
	grep -q 'finished the trace' both.said
	holds both 200 3 'daemon_killed recorder_killed'
}

@test "so has the last snapshot" {
	grep -q 'last snapshot' flight.said
	holds flight 200 3 'daemon_killed recorder_killed'
}

@test "a channel outlives a kill that follows a repair of the state folder" {
	holds lasting 100 1 ''
}
