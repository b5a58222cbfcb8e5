#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Persistent sessions in the daemon and the command, through to their recovery. persistent.sh records.

load guest
load ../system/lib/markdown

setup_file()
{
	mkdir "$BATS_FILE_TMPDIR/overlay"
	example black-box 'weft create box' >"$BATS_FILE_TMPDIR/overlay/first-box"
	example black-box 'weft recover -o crash' >"$BATS_FILE_TMPDIR/overlay/next-boot"
}

setup()
{
	guest_once x86 x86-6.1 persistent.sh --no-insmod --region "$BATS_FILE_TMPDIR/region" \
		--overlay "$BATS_FILE_TMPDIR/overlay" --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
		--add "$PROGRAMS/puppet" --add "$PROGRAMS/order"
}

teardown()
{
	:
}

# says NAME TEXT...: the refusal has each of these.
says()
{
	local text

	cat "$1.refusal"
	for text in "${@:2}"; do
		grep -qF -- "$text" "$1.refusal"
	done
}

# steps FOLDER: the numbers of the puppets' steps.
steps()
{
	trace_text "$1" | sed -nE 's/.* sal_puppet:step: .*\{ n = ([0-9]+) \}$/\1/p' | xargs
}

# has_gap FOLDER CAUSE UID
has_gap()
{
	"$WEFT_BUILD/bin/weft" report --json "$1" | jq -c '.. | objects | select(.cause? and .subject?)' | tee gaps
	grep "\"$2\"" gaps | grep -q "programs of user $3"
}

@test "each refusal has its cause and its cure, and leaves nothing behind" {
	enter_part refusals
	says no-snapshot '--persistent needs --snapshot'
	says no-module 'needs the weft module' 'insmod weft.ko persistent='
	says no-region 'has no persistent region' 'Reserve memory'
	says not-root "only root's daemon" 'group "tracing"'
	says second 'another session' 'Destroy that one'
	says discard 'overwrites' 'Leave out --discard'
	says size '2 CPUs x 16 MiB' 'MiB free' --subbuf-size
	says filter 'takes no filter' 'Leave out --filter'
	says both 'channel "u" needs over 2 CPUs x 4 MiB' 'MiB free'
	[ ! -e other ]
	grep -E '^ok +region +16 MiB, .* no session' destroyed.doctor
}

@test "status, list and doctor show the session, and then the recording that it has left" {
	enter_part two-users
	jq -e '.persistence | .size_bytes == 16777216 and .free_bytes > 1e6 and .free_bytes < 5e6 and .interval_ms == 100' status.json
	jq -e '.notes == [] and .gaps == []' status.json
	grep -E '^  Persistent: a region of 16 MiB, with .* free; written back every 100 ms' status.txt
	grep -F 'box [active] (persistent)' list.txt
	says left 'is left in the persistent region' 'weft recover -o DIR' 'weft recover --discard'
	grep -F 'is left in the persistent region' left.txt
	grep -E '^limited +region .* is left' left.doctor
}

@test "a recovery and the snapshots have the same events of two users and the kernel, across a clear and a killed daemon" {
	local trace

	enter_part two-users
	for trace in crash live triggered; do
		[ "$(steps $trace)" = "$(seq 5 14 | xargs)" ]
		trace_text $trace >text
		awk '/ syscall_entry_getppid: .*"order"/ { print "call" } / order:turn: / { print $(NF - 1) }' text |
			diff - <(for _ in 1 2 3; do seq 0 99 | sed 'a call' && echo 100; done)
		[ "$(grep -c 'sql:other: .*"kept"' text)" -eq 1 ]
		[ "$(grep -c 'sql:other: .*"last"' text)" -eq 1 ]
		grep -q 'syscall_entry_write: .*"weft".*fd = 1, buf = 0x.*, count = ' text
		grep -q 'signal_generate: .*sig = 9, .*comm = "weftd"' text
	done
	[ "$(steps crash/box/ust/uid/1000)" = "$(seq 5 14 | xargs)" ]
}

@test "a recovery knows the threads that slept throughout, and the binaries of a program that began earlier" {
	enter_part two-users
	trace_text crash/box/kernel | grep -E "process_state: .*tid = $(<sleeper), pid = $(<sleeper), .*name = \"sleep\""
	trace_text crash/box/ust/uid/1000 | grep 'statedump:bin_info: .*path = "/bin/puppet"'
	grep '^thread .* puppet$' crash/box/.lives
}

@test "a real-time channel is persistent, and a file arena is a gap that no snapshot has" {
	enter_part outsiders
	[ "$(steps crash)" = "0 1 2" ]
	[ "$(steps snapshots)" = "0 1 2 0 1 2 3 4 5 6" ]
	jq -e '.gaps == []' snapshot.json
	jq -e '[.gaps[].cause] == ["not_persistent"]' status.json
	has_gap crash not_persistent 0
}

@test "a killed daemon's kernel events outlast its state folder" {
	enter_part orphan
	[ "$(trace_text crash | grep -c ' syscall_entry_getppid: .*"order"')" -eq 100 ]
}

@test "in the smallest region, a user who finds no room has counted losses and a gap" {
	local nr_lost

	enter_part smallest
	jq -e 'all(.gaps[]; .cause == "region_full" and .uid > 1000)' status.json
	nr_lost=$(jq '.channels[0].lost | add' status.json)
	((nr_lost >= 10))
	[ "$(steps crash | wc -w)" -eq $((50 - nr_lost)) ]
	[ "$(steps crash/box/ust/uid/1000)" = "$(seq 0 9 | xargs)" ]
	has_gap crash region_full 1004
	trace_text crash/box/kernel | grep -q sched_switch
}
