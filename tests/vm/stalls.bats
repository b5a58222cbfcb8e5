#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A disk that hangs can lock all of tracefs, and under a new uprobe it can hold up every fork().
# stalls.sh records.

load guest
load ../system/lib/kernel
load ../system/lib/instance

# results PART: enters the folder of a part, whose kernel session must have recorded afterwards.
results()
{
	guest_once stalls x86-6.1 stalls.sh --timeout 400 --add "$WEFT_BUILD/bin/weft" \
		--add "$WEFT_BUILD/bin/weftd" --add "$PROGRAMS/workload" --add "$PUPPET"
	enter_part "$1"
	kernel_text running
	marks_are '1 2 3'
}

@test "6.1: while tracefs hangs, status answers and programs are recorded" {
	for source in module tracefs; do
		results $source/commands
		numbers_are 0-9 programs
		[ "$(jq -c '[.. | .missing_fields? // empty | .[]]' status.json)" = '["absent"]' ]
		run -1 grep weft_probe left
	done
}

@test "6.1: a new daemon serves while tracefs hangs, and then has its sessions as they were" {
	for source in module tracefs; do
		results $source/new_daemon
		numbers_are 0-9 programs
		diff -r before after
		[ "$(jq -r '.[].trigger' triggers.json | xargs)" = 't u' ]
	done
}

@test "6.1: a probe in a binary that hangs delays no fork and no other kernel session" {
	for source in module tracefs; do
		results $source/own_probe
	done
}
