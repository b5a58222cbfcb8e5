#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A writer that is killed or stopped in mid-event costs no other event and delays no command.

load ../lib/common

NR_SPARES=32
# The longest array that fits in a block, beside a header, the contexts and its length.
BLOCK_FILLER=$((131056 - 16 - 24 - 4))

teardown()
{
	[ -z "${stopped-}" ] || kill -KILL "$stopped"
	rm -rf "$BATS_TEST_TMPDIR/trace"
}

# stepped SCENARIO FILLER_BYTES: leaves in $inside how many victims were in a restartable sequence.
stepped()
{
	record -- "$PROGRAMS/victims" "$@"
	inside=$(sed -n 's/^victims: \([0-9]*\) inside.*/\1/p' summary)
	sequences_hold trace out
	[ "$(counted lost)" -eq 0 ]
}

# Victims died on both sides of the commit: the last one ran its probe to the end.
killed_at_each_instruction()
{
	stepped kill-stepped "$1"
	[ "$(tallied absent)" -gt $((2 * NR_SPARES)) ]
	[ "$(tallied absent)" -lt $(($(wc -l <out) - 2)) ]
}

# The survivor laps the rings several times while the victim stays stopped. Since a recording
# lasts as long as any descendant, it has to be told to end.
stopped_for_good()
{
	record_in_background --buffer-size=1M -- "$PROGRAMS/victims" stop-copying 200000
	eventually grep -q 'descendants are still being recorded' summary
	stopped=$(awk 'NR == 2 { print $1 }' out)
	kill "$RECORDER"
	wait_for_recorder
	all_arrived
	grep -q '^State:.*stopped' "/proc/$stopped/status"
}

@test "writers killed at each instruction of a probe cost no other event" {
	killed_at_each_instruction 0
	[ "$inside" -ge 30 ]
}

@test "writers killed all along entering a block cost no other event" {
	killed_at_each_instruction $BLOCK_FILLER
	[ "$inside" -ge 30 ]
}

@test "writers killed all along a spare ring's probe cost no other event" {
	without_rseq killed_at_each_instruction $BLOCK_FILLER
	took_spares
}

@test "writers stopped at each instruction, overtaken and resumed, lose nothing" {
	stepped resume-stepped 0
	[ "$(tallied absent)" -eq 0 ]
	[ "$inside" -ge 30 ]
}

@test "writers stopped all along entering a block lose nothing" {
	stepped resume-stepped $BLOCK_FILLER
	[ "$(tallied absent)" -eq 0 ]
	[ "$inside" -ge 30 ]
}

@test "writers stopped all along a spare ring's probe lose nothing" {
	without_rseq stepped resume-stepped 0
	[ "$(tallied absent)" -eq 0 ]
	took_spares
}

@test "the same holds at each instruction of a probe that has only scalars" {
	stepped scalars-stepped kill
	[ "$(tallied absent)" -ge 20 ]
	[ "$inside" -ge 20 ]
	rm -r trace
	stepped scalars-stepped resume
	[ "$(tallied absent)" -eq 0 ]
	[ "$inside" -ge 20 ]
}

@test "control: a stopped writer that is not restarted spoils the ring" {
	record --discard -- "$PROGRAMS/victims" resume-unrestarted
	run ! sequences_hold trace out
	[[ $output == *"wrong: "* ]]
}

@test "writers killed with a record half copied leave no part of it" {
	record -- "$PROGRAMS/victims" kill-copying 200
	all_arrived
	took_rseq
}

@test "spare rings are won back from more dead writers than there are rings" {
	without_rseq record -- "$PROGRAMS/victims" kill-copying $((10 * NR_SPARES))
	all_arrived
	took_spares
}

@test "with all spare rings dead and the daemon stopped, a writer waits, and then counts its losses" {
	without_rseq with_daemon_stopped command_has_finished -- \
		"$PROGRAMS/victims" kill-copying $NR_SPARES
	[ "$(counted lost)" -eq 2 ]
	[ "$(counted recorded)" -eq $((3 * NR_SPARES)) ]
	grep -q ' 2 lost: no ring was free' summary
	grep -Eq '^weft: waited: +[0-9]{4}\.[0-9] ms' summary
}

@test "a writer that stays stopped in mid-copy holds up neither others nor the end" {
	stopped_for_good
	took_rseq
}

@test "a writer that stays stopped in a spare ring holds up neither others nor the end" {
	without_rseq stopped_for_good
	took_spares
}
