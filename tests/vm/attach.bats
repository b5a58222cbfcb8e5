#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# weft record -p through the module. attach.sh records.

load ../system/lib/attach
load guest

setup()
{
	guest_once guest x86-6.12 attach.sh --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" --add "$KIN"
}

teardown()
{
	:
}

# has_family_alone PART
has_family_alone()
{
	enter_part "$1"
	cat summary
	grep -q '^weft: backend: module' summary
	whole_families_are trace 1
	[ "$(marks)" = 7:1 ]
}

@test "root gets the events and the system calls of a user's family, and of no other" {
	has_family_alone default
}

@test "so it does in an instance that only the target names, and leaves no file there" {
	has_family_alone named
}

@test "kill -9 leaves no channel in the module and no event enabled" {
	enter_part killed
}
