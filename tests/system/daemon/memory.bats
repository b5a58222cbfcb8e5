#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The daemon keeps nothing for a program that has ended. "make check-long" runs 100,000 of them.

load ../lib/instance

COUNT=${WEFT_PROGRAMS:-2500}
SAMPLED=500
BACKLOG=600
NR_DRAIN_THREADS=$((($(nproc --all) + 3) / 4))

# A store of retained events keeps 512 KiB of ended programs' maps, and is swept at twice that. The
# rest is for the programs that were running at the last sweep.
STORE_KIB=$((1024 + 64))

# In KiB, the daemon's own memory and what the instance takes, each less the stores, of which both
# have a copy; its mappings; its descriptors. Fails if a store is too large.
footprint()
{
	local process store size_kib stores_kib=0

	process=/proc/$(own_daemon)
	for store in "$WEFT_RUNDIR"/*/*.retained; do
		[ -e "$store" ] || continue
		size_kib=$(($(stat -c %s "$store") / 1024))
		((size_kib <= STORE_KIB)) || { echo "$store has $size_kib KiB" >&2 && return 1; }
		stores_kib=$((stores_kib + size_kib))
	done
	echo $(($(awk '/^Anonymous:/ { print $2 }' "$process/smaps_rollup") - stores_kib)) \
		$(($(du -sk "$WEFT_RUNDIR" | cut -f 1) - stores_kib)) "$(wc -l <"$process/maps")" \
		"$(find "$process/fd" | wc -l)"
}

# record_all FLAG...: the current session takes every event, and so the map of each program.
record_all()
{
	need_no_sanitizer "a sanitizer holds freed memory back"
	weft enable-channel -u --subbuf-size=16k "$@" c
	weft add-context -u -t vpid -t ip
	weft enable-event -u -c c -a
	weft start
}

# programs_run COUNT COMMAND: five at a time, with the command and a footprint after each fifth.
programs_run()
{
	: >footprints
	for _ in {1..5}; do
		yes $(($1 / 25)) | head -n 5 | xargs -P 5 -n 1 "$PROGRAMS/brief"
		"$2" >/dev/null
		footprint >>footprints
	done
}

# floor_measure COMMAND: the heap swings with the sweeps of the stores, but a leak raises its floor.
floor_measure()
{
	programs_run $SAMPLED "$1"
	sort -n footprints >measured
}

# stays_flat WARM-UP OWN-KIB COMMAND
stays_flat()
{
	local before after

	programs_run "$1" "$3"
	floor_measure "$3"
	read -ra before <measured
	programs_run "$COUNT" "$3"
	floor_measure "$3"
	read -ra after <measured
	echo "# over $COUNT programs: ${before[*]} to ${after[*]}" >&3
	((after[0] <= before[0] + $2 && after[1] <= before[1] + 64))
	((after[2] <= before[2] + 8 && after[3] <= before[3] + 8))
}

lives_in()
{
	trace_text "$1" | grep -c ' brief:life: '
}

rotate_and_snapshot()
{
	weft rotate chunks
	rm -rf snapshots/*
	weft snapshot record -s snapshots
}

# thrifty_daemon_start: its malloc gives back what it can, so that its memory is what it uses.
thrifty_daemon_start()
{
	local thrift=(glibc.malloc.{arena_max=1,tcache_count=0,mxfast=0,top_pad=0,trim_threshold=0})

	GLIBC_TUNABLES=$(IFS=: && echo "${thrift[*]}") weftd --daemonize
}

# A drain thread's 256 KiB for a packet count only once it has been that far behind. Left to chance,
# that can first happen in mid-run.
packet_memory_touch()
{
	local daemon cpu writer

	daemon=$(own_daemon)
	for ((cpu = 0; cpu < NR_DRAIN_THREADS; cpu++)); do
		stop_process "$daemon"
		taskset -c $cpu "$PROGRAMS/brief" $BACKLOG &
		writer=$!
		# The programs end, or fill the ring and wait for room.
		timeout 3 tail -s 0.1 --pid $writer -f /dev/null || true
		kill -CONT "$daemon"
		wait $writer
		# The thread looks every two seconds, and must take the backlog before a rotation does.
		sleep 2.5
	done
}

# The bound is the 64 KiB of room at the end of the store, and as much for what malloc holds though
# told not to. A leak of 48 bytes for each program exceeds it.
@test "the daemon's memory is flat over many short programs" {
	thrifty_daemon_start
	weft create s -o trace
	record_all --blocking-timeout=inf
	packet_memory_touch
	stays_flat 500 128 true
	weft destroy
	[ "$(lives_in trace)" -eq $((BACKLOG * NR_DRAIN_THREADS + 500 + COUNT + 2 * SAMPLED)) ]
}

# Each has a store, which the warm-up fills more than once. A snapshot copies a store, and
# malloc may keep the hole that the copy leaves in the heap, so the bound has room for one.
@test "the same with a session that rotates, and one of snapshots" {
	thrifty_daemon_start
	weft create chunks -o chunks
	weft enable-rotation --size=1M
	record_all --blocking-timeout=inf
	weft create snapshots --snapshot -o snapshots
	record_all
	packet_memory_touch
	stays_flat 2500 $((256 + STORE_KIB)) rotate_and_snapshot
	weft destroy --all
	[ "$(lives_in chunks)" -eq $((BACKLOG * NR_DRAIN_THREADS + 2500 + COUNT + 2 * SAMPLED)) ]
	[ "$(lives_in snapshots)" -gt 0 ]
}
