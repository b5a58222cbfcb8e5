#!/usr/bin/env bats
# Searches the spin models of the ring protocol. Each must hold in every state, and must break in
# the stated way when one of its steps is taken out. To see how it breaks, in an empty folder:
#
#   cp PATH/*.pml . && spin -DNO_END_MARK -run commit.pml && spin -DNO_END_MARK -t -p commit.pml

setup() {
	command -v spin >/dev/null || { echo 'spin is not installed. Run ".ci/deps check".' && false; }
	cd "$BATS_TEST_TMPDIR" || return
}

# search MODEL PAN_OPTIONS [SWITCH...]: leaves each distinct line of output in the file "report".
search() {
	local model=$1 options=$2
	shift 2

	spin "${@/#/-D}" -a "$BATS_TEST_DIRNAME/$model.pml"
	# The verifier runs here, so this is not $CC, which may be a cross compiler.
	cc -w -O0 -DSAFETY -DPRINTF -DMEMLIM=1024 -o pan pan.c
	./pan -m20000 -w21 "$options" | awk '!seen[$0]++' >report
	cat report
}

# holds MODEL [SWITCH...]
holds() {
	search "$1" -n "${@:2}"
	grep -q ', errors: 0$' report
	# The verifier reports no errors for a search that it cut short, too.
	if grep -Eq 'depth too small|not completed|MEMLIM bound|out of memory' report; then
		echo "the search was not exhaustive: raise -m or MEMLIM, or shrink the model"
		return 1
	fi
}

# reached STATE...
reached() {
	local state

	for state; do
		grep -qx "reached: $state" report || {
			echo "never reached: $state"
			return 1
		}
	done
}

# violates PROPERTY MODEL SWITCH...
violates() {
	search "$2" -E "ONLY=$1" "${@:3}"
	grep -qx "violated: $1" report
	grep -q 'assertion violated' report
}

@test "commit: records are whole, ordered and accounted for" {
	holds commit
	reached position_wrap second_lap ring_full end_mark_followed migration head_moved
	reached restart_in_copy death_in_copy death_cost_one_event
}

@test "commit: the same holds into a third lap" {
	holds commit LONG_RECORDS EVENTS=5
	reached second_lap ring_full death_in_copy
}

@test "commit: needs the restart" {
	violates whole_record commit NO_RESTART
}

@test "commit: needs the CPU check" {
	violates whole_record commit NO_CPU_CHECK
}

@test "commit: needs the head check" {
	violates accounted commit NO_HEAD_CHECK
}

@test "commit: needs the head read before the clock" {
	violates time_order commit CLOCK_BEFORE_HEAD
}

@test "commit: needs the copy before the commit" {
	violates whole_record commit COMMIT_BEFORE_COPY
}

@test "commit: needs the release of the head" {
	violates whole_record commit NO_HEAD_RELEASE
}

@test "commit: needs the end mark" {
	violates whole_record commit NO_END_MARK
}

@test "commit: needs room left for the end mark" {
	violates whole_record commit NO_ROOM_FOR_END_MARK LONG_RECORDS EVENTS=5
}

@test "commit: needs the check against the tail" {
	violates whole_record commit NO_ROOM_CHECK
}

@test "commit: needs the drain to acquire the head" {
	violates whole_record commit NO_HEAD_ACQUIRE
}

@test "commit: needs the drain to release the tail" {
	violates whole_record commit NO_TAIL_RELEASE
}

@test "snapshot: what is kept is what was committed" {
	holds snapshot
	reached position_wrap restart_in_copy death_in_copy
	reached overwritten_cell_dropped kept_from_second_lap kept_from_older_block
}

@test "snapshot: needs a barrier between entering a block and writing there" {
	violates whole_record snapshot NO_ENTRY_BARRIER
}

@test "snapshot: needs that barrier from the first to write, not the one who entered" {
	violates whole_record snapshot BARRIER_BY_ENTERING_WRITER
}

@test "snapshot: needs the acquire of the first head" {
	violates whole_record snapshot NO_HEAD_ACQUIRE
}

@test "snapshot: needs the second head" {
	violates whole_record snapshot NO_SECOND_HEAD
}

@test "snapshot: needs the read barrier" {
	violates whole_record snapshot NO_READ_BARRIER
}

@test "snapshot: needs a block dropped as soon as it is entered" {
	violates whole_record snapshot KEEP_ENTERED_BLOCK
}

@test "spare: records are whole, and a dead writer's lock is recovered" {
	holds spare
	reached position_wrap second_lap ring_full lock_busy
	reached death_in_copy death_cost_one_event lock_recovered
}

@test "spare: needs the lock" {
	violates whole_record spare NO_LOCK
}

@test "spare: needs the release of the lock" {
	violates accounted spare NO_UNLOCK_RELEASE
}

@test "spare: needs the lock recovered" {
	violates lock_recovered spare NO_LOCK_RECOVERY
}

@test "spare: needs proof of death" {
	violates whole_record spare NO_PROOF_OF_DEATH
}

@test "spare: needs recovery by compare-and-swap" {
	violates lock_kept spare RECOVER_BY_STORE
}

@test "reuse: no write lands in freed or reused memory" {
	holds reuse
	reached sequence_restarted stale_writer_refused spare_commit_after_close new_channel_written
}

@test "reuse: needs the generation check in the sequence" {
	violates own_memory reuse NO_GENERATION_CHECK
}

@test "reuse: needs the generation check under the lock" {
	violates own_memory reuse NO_SPARE_GENERATION_CHECK
}

@test "reuse: needs the barrier after the lock" {
	violates own_memory reuse NO_LOCK_BARRIER
}

@test "reuse: needs the release of the lock" {
	violates own_memory reuse NO_UNLOCK_RELEASE
}

@test "reuse: needs the generation changed first" {
	violates own_memory reuse GENERATION_CHANGED_LATE
}

@test "reuse: needs a task run on every CPU" {
	violates own_memory reuse ONE_CPU_SKIPPED
}

@test "reuse: needs the wait for spare rings" {
	violates own_memory reuse NO_WAIT_FOR_LOCKS
}

@test "reuse: needs the locks left alone by the reset" {
	violates lock_kept reuse LOCK_RESET
}

@test "reuse: needs the reset before the new generation" {
	violates own_counters reuse NO_PUBLISH_RELEASE
}

@test "reuse: needs the generation in the loss count" {
	violates own_counters reuse UNTAGGED_LOSS_COUNT
}

@test "wake: no wake-up is lost, though a writer dies or the channel closes" {
	holds wake CLOSE
	reached daemon_woken wait_refused two_writers_woken
	reached writer_woken_after_death writer_woken_by_close
}

@test "wake: an exchange and a wake lose nothing while no writer dies" {
	holds wake DOORBELL_BY_EXCHANGE DEATHS=0
	reached daemon_woken two_writers_woken
}

@test "wake: needs the clearing and the wake in one call if a writer dies" {
	violates writer_woken wake DOORBELL_BY_EXCHANGE
}

@test "wake: needs the doorbell at the watermark" {
	violates daemon_woken wake NO_DOORBELL_AT_WATERMARK
}

@test "wake: needs the doorbell when the ring is full" {
	violates writer_woken wake NO_DOORBELL_WHEN_FULL
}

@test "wake: needs the barrier before the doorbell" {
	violates daemon_woken wake NO_DOORBELL_BARRIER
}

@test "wake: needs the barrier after the daemon says it is asleep" {
	violates daemon_woken wake NO_ASLEEP_BARRIER
}

@test "wake: needs the daemon's second look" {
	violates daemon_woken wake NO_SECOND_LOOK
}

@test "wake: needs the daemon's futex to compare" {
	violates daemon_woken wake NO_ASLEEP_COMPARE
}

@test "wake: needs a watermark that a full ring always reaches" {
	violates writer_woken wake WATERMARK_IN_BYTES DEATHS=0
}

@test "wake: needs waiters to announce themselves" {
	violates writer_woken wake NO_WAITER_COUNT
}

@test "wake: needs a count of waiters, not a flag that the daemon clears" {
	violates writer_woken wake WAITERS_AS_FLAG DEATHS=0
}

@test "wake: needs the writer's futex to compare" {
	violates writer_woken wake NO_TAIL_COMPARE
}

@test "wake: needs the barrier after the tail" {
	violates writer_woken wake NO_TAIL_BARRIER
}

@test "wake: needs every waiter woken" {
	violates writer_woken wake WAKE_ONE_WRITER
}

@test "wake: needs positions to go on growing in the next channel" {
	violates writer_woken wake POSITIONS_RESET CLOSE DEATHS=0
}
