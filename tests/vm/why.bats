#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# Causes that are planted in programs with no frame pointers are recorded through the module, and
# this machine names their functions.

load guest
load ../system/lib/report
load ../system/lib/stacks

# results FLAVOUR PART
results()
{
	local options=(--add "$PROGRAMS/stacked")

	[ "$1" = armhf ] || options+=(--add "$PROGRAMS/costly" --add "$PROGRAMS/waiters")
	guest_once "$1" "$1" why.sh --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" "${options[@]}"
	enter_part "$2"
	if [ "$1" = arm64 ]; then
		SYMBOLS=(--sysroot "$("$VM/sysroot" arm64)" --debug-dir "$WEFT_BUILD/arm64/tests/system/programs")
	else
		SYMBOLS=(--debug-dir "$PROGRAMS")
	fi
}

# stacks_are_right FLAVOUR
stacks_are_right()
{
	results "$1" stacks
	trace_text trace | "$TOP/tests/system/lib/check-stacks.py" out | tee found
	[ "$(grep -cE ' leaving( leaving-cut)? running( running-cut)?$' found)" -eq 6 ]
}

code_is_named()
{
	results "$1" code
	report "${SYMBOLS[@]}"
	code_holds 'slowest("sort_rows") | code("running") | .function.name == "compare_rows" and
		own == "sort_rows compare_rows"'
	code_holds 'slowest("save_rows") | spent(.kind == "blocked") > 300e6 and (code("blocked") |
		.function.name == "save_rows" and any(.stacks[0].frames[]; .kernel and (.name | test("fsync"))))'
}

wait_is_followed()
{
	results "$1" "$2"
	report "${SYMBOLS[@]}"
	waits_are "$2"
}

@test "6.12: stacks are those of the program's own unwinder" {
	stacks_are_right x86-6.12
}

@test "6.12: a hot loop and a disk sync are named" {
	code_is_named x86-6.12
}

@test "6.12: a chain of three threads is named" {
	wait_is_followed x86-6.12 chain
}

@test "6.12: an inversion is named" {
	wait_is_followed x86-6.12 inversion
}

@test "arm64: stacks are those of the program's own unwinder" {
	stacks_are_right arm64
}

@test "arm64: a hot loop and a disk sync are named" {
	code_is_named arm64
}

@test "arm64: a chain of three threads is named" {
	wait_is_followed arm64 chain
}

@test "arm64: an inversion is named" {
	wait_is_followed arm64 inversion
}

# Debian's libc has no tables for the function in which the program computes.
@test "armhf: the stacks of sleeps are those of the program's own unwinder" {
	results armhf stacks
	trace_text trace | "$TOP/tests/system/lib/check-stacks.py" out --arm | tee found
	[ "$(grep -cE ' leaving( leaving-cut)?( running)?( running-cut)?$' found)" -eq 6 ]
}
