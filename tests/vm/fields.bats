#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The fields that Weft reshapes for LTTng's readers, beside ftrace's. fields.sh records.

load guest
load ../system/lib/kernel

# requests_are DISK SECTOR PATTERN: the rwbs of those queued there. DISK is a line of "disks".
requests_are()
{
	local major minor

	IFS=: read -r major minor < <(sed -n "$1p" disks)
	sed -nE "s/.* block_bio_queue: .* dev = $((major << 20 | minor)), sector = $2,.*rwbs = ([0-9]+),.*/\\1/p" text |
		xargs | tee /dev/stderr | grep -Eqx "$3"
}

fields_agree()
{
	local source state

	guest_once "$1" "$1" fields.sh --no-insmod \
		--add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" --add "$WEFT_BUILD/tests/vm/varied"
	enter_part all
	for source in tracefs module; do
		kernel_text $source
		"$VM/fields.py" ftrace text >seen
		xargs <seen
		for state in R S D T t X Z P I R+; do
			grep -qxF "state $state" seen
		done
		grep -q 'prev_comm = "varied", .* prev_state = 16,' text
		grep -q 'prev_comm = "varied", .* prev_state = 32,' text
		requests_are 1 1000 33
		requests_are 1 2000 '4|36'
		requests_are 1 3000 12
		requests_are 1 5000 '2|34'
		# To open, close, finish or reset a zone is neither a read nor a write.
		requests_are 2 2048 '32 32 32 32'
		requests_are 2 0 32
	done
}

@test "5.10: task states, priorities and block requests are ftrace's, by either source" {
	fields_agree x86-5.10
}

# bats test_tags=repeat
@test "newest: task states, priorities and block requests are ftrace's, by either source" {
	fields_agree x86-newest
}
