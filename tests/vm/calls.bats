#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# --call on ARM. The guests' kernels would also free a probe that is removed while it is in use.

load guest
load ../system/lib/called

# results FLAVOUR PART [TARGET:]
results()
{
	mkdir -p "$BATS_FILE_TMPDIR/overlay"
	cp "$TOP/tests/system/lib/called.sh" "$BATS_FILE_TMPDIR/overlay"
	guest_once "$1" "$1" calls.sh --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
		--add "${3-}$PROGRAMS/called/called" \
		--overlay "$BATS_FILE_TMPDIR/overlay"
	enter_part "$2"
}

@test "arm64: calls have the times that the program saw, however they end" {
	results arm64 scenes
	calls_are 'open=1 returned=75 unseen=1 unwound=41'
}

@test "arm64: arguments come from registers and the stack" {
	results arm64 arguments
	arguments_are_right
}

@test "arm64: a running program outlives a killed recording, and the next one clears up" {
	results arm64 attached
	calls_are 'absent=1 open=1 returned=1 unwound=3'
	[ ! -s left ]
}

@test "armhf: ARM code has its calls, and one that Thumb code leaves has no time" {
	results armhf thumb armhf-arm:
	sed -i 's/ unwound / unseen /' out
	calls_are 'returned=39 unseen=2'
}

@test "armhf: arguments come from pairs of registers and the stack" {
	results armhf arguments armhf-arm:
	arguments_are_right
}
