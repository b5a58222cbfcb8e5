#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Rounds of random faults: see campaign/main.c. "make campaign" runs 2,000.

load ../lib/common

campaign()
{
	((EUID == 0)) || skip "it takes root"
	unshare --mount --pid --fork --kill-child --mount-proc "$PROGRAMS/campaign.d/campaign" "$@"
}

@test "after any faults the trace opens, no event is spoilt or doubled, and each loss is counted or in a gap" {
	campaign "${WEFT_SEED:-1}" "${WEFT_ROUNDS:-30}" >tally
	sed 's/^/# /' tally >&3
}

# shellcheck disable=SC2016 # for the inner shell
@test "control: the campaign notices a stream that is missing, doubled or torn" {
	((EUID == 0)) || skip "it takes root"
	run -1 campaign 1 1 'rm "$(ls -S disk/trace/ust/uid/*/*/c_* | head -n 1)"'
	[[ $output == *"were emitted"* ]]
	run -1 campaign 1 1 'mkdir -p disk/trace/archives/again && cp -r disk/trace/ust disk/trace/archives/again'
	[[ $output == *"twice"* ]]
	run -1 campaign 1 1 'truncate -s -9 "$(ls -S disk/trace/ust/uid/*/*/c_* | head -n 1)"'
	[[ $output == *"does not open"* ]]
}

@test "control: the campaign notices a gap that is missing, and a file that is left behind" {
	((EUID == 0)) || skip "it takes root"
	campaign 1 1 'test -d disk/trace/gaps' | grep -E '^ *[1-9][0-9]* events in gaps'
	run -1 campaign 1 1 'rm -r disk/trace/gaps'
	[[ $output == *"were emitted"* ]]
	run -1 campaign 1 1 'mkdir /dev/shm/campaign/weft-record-left'
	[[ $output == *"left behind"* ]]
}
