#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # changed_by evaluates its command
#
# Compressed traces after a kill, on a full disk, and when their files are changed.

load ../lib/compress

# killed_in CALL GLOB: of 1,000,000 events some are compressed, and the daemon is killed in that call.
killed_in()
{
	watched weftd --daemonize 3>&-
	compressed_session "${@:3}"
	"$PUPPET" cpu 0 emit 100000 touch 1 await a emit 900000 touch 2 await b emit 1000 3>&- &
	WRITER=$!
	eventually test -e 1
	weft stop
	weft start
	hold "$1" "$2"
	touch a
	eventually test -e 2
	eventually is_held
	kill_daemon
	release
	has_segments
}

goes_on()
{
	weft status | grep 'Session s \[active\]'
	touch b
	wait "$WRITER"
	weft destroy 2>&1 | grep 'events:  1001000 recorded, 0 lost'
	unpacks_to 0-1000999
	[ ! -e trace/gaps ]
}

# A copy is mended, since the events that are still in the ring are for the next daemon.
copy_recovers()
{
	cp -r trace copy
	weft recover copy | grep -E 'plain segments? compressed'
	weft recover copy | grep 'needs no mending'
	is_compressed copy
	decompress copy
	[[ $(numbers plain) =~ ^0-(8[0-9]{5}|9[0-9]{5})$ ]]
	[ ! -s warnings ]
}

@test "a kill inside a frame costs nothing" {
	killed_in pwrite '*.zst'
	run -1 zstd -qt trace/ust/uid/*/*/*.zst
	copy_recovers
	goes_on
}

@test "a kill between a frame and its index entry costs nothing" {
	killed_in pwrite '*/c_[0-9].idx'
	copy_recovers
	goes_on
}

@test "a kill before a compressed segment is removed doubles nothing" {
	killed_in unlinkat '*.plain*'
	copy_recovers
	goes_on
}

@test "the same with numbered files" {
	killed_in unlinkat '*.plain*' --tracefile-size 1M
	copy_recovers
	goes_on
}

# The ring still has the events of a packet that is whole, but that the ledger lacks.
killed_before_ledger()
{
	watched weftd --daemonize 3>&-
	compressed_session "$@"
	"$PUPPET" cpu 0 emit 100 touch 1 await a emit 100 touch 2 await b emit 100 3>&- &
	WRITER=$!
	eventually test -e 1
	weft stop
	weft start
	hold pwrite '*.plain*.idx'
	touch a
	eventually is_held
	kill_daemon
	release
	eventually test -e 2
	touch b
	wait "$WRITER"
}

@test "a packet that the ledger lacks is written once" {
	killed_before_ledger
	weft status
	weft destroy
	unpacks_to 0-299
}

@test "so it is if weft recover has compressed it before the next daemon starts" {
	for flags in --subbuf-size=1M --tracefile-size=4k; do
		killed_before_ledger $flags
		weft recover trace | grep '1 plain segment compressed'
		weft status
		weft destroy
		unpacks_to 0-299
		[ ! -e trace/gaps ]
		kill_daemon
		rm -r trace 1 2 a b
	done
}

@test "a segment that may have been synced goes only after its frames are synced" {
	killed_in pwrite '*.zst'
	: >disk/log
	watched weftd --daemonize 3>&-
	eventually grep -qE '^unlinkat .*\.plain[0-9]+ ' disk/log
	grep -E '^(pwrite|fsync) .*\.zst|^unlinkat .*\.plain' disk/log | sed '/^unlinkat/q' | tail -n 2 | grep ^fsync
	goes_on
}

@test "a chunk that a kill left half compressed is finished before it gets its name" {
	watched weftd --daemonize 3>&-
	compressed_session
	hold pwrite '*.zst'
	"$PUPPET" cpu 0 emit 2000000 touch 1 await go emit 10 3>&- &
	writer=$!
	eventually test -e 1
	weft rotate 3>&- &
	eventually compgen -G 'trace/archives/.*.unsynced'
	kill_daemon
	wait $! || :
	weft status
	touch go
	wait $writer
	weft destroy
	unpacks_to 0-1999999 trace/archives/*-0
	unpacks_to 2000000-2000009 trace/archives/*-1
}

@test "recover cuts a torn last frame, rebuilds the index, and leaves the user's files" {
	compressed_session
	"$PUPPET" cpu 0 emit 50000
	weft destroy
	stream=$(echo trace/ust/uid/*/*/c_[0-9]*.zst)
	echo mine | zstd >"${stream%/*}/notes.zst"
	echo mine >"${stream%/*}/notes.plain1"
	cp "$stream" whole.zst

	truncate -s +200 "$stream" trace/ust/uid/*/*/index/c_*.idx
	weft recover trace | grep '1 of its streams mended, and 200 B'
	cmp whole.zst "$stream"

	truncate -s -3 "$stream"
	truncate -s 20 trace/ust/uid/*/*/index/c_*.idx
	weft recover trace | grep '1 of its streams mended'
	rm "${stream%/*}"/notes.{zst,plain1}
	is_compressed
	decompress
	[[ $(numbers plain) =~ ^0-[1-4][0-9]{4}$ ]]

	truncate -s 30 "$stream"
	weft recover trace
	[ -z "$(find trace -name 'c_*')" ]
}

@test "recover leaves the segments of a trace that has been decompressed" {
	killed_in unlinkat '*.plain*'
	decompress
	weft recover plain
	[ -z "$(find plain -name '*.zst')" ]
	[[ $(numbers plain) =~ ^0-(8[0-9]{5}|9[0-9]{5})$ ]]
	goes_on
}

# changed_by COMMAND [COUNT]: it runs after 50,000 events and before as many more, with the file in $stream.
changed_by()
{
	compressed_session
	"$PUPPET" cpu 0 emit 50000 touch 1 await go emit "${2:-50000}" 3>&- &
	eventually test -e 1
	weft stop
	weft start
	stream=$(echo trace/ust/uid/*/*/c_[0-9]*.zst)
	eval "$1"
	touch go
	wait $!
	weft stop 2>summary || :
	cat summary
	decompress
}

has_gap()
{
	gaps_match 'length == 1 and .[0].cause == "file_changed"'
	grep -q 'missing in 1 gap' summary
	holds 1 weft:gap: plain
}

@test "a compressed file that is removed is a gap, and the rest opens" {
	changed_by 'rm "$stream"'
	is_compressed
	numbers_are 50000-99999 plain
	has_gap
}

@test "so is one that is cut, whether more events follow or not" {
	for count in 50000 0; do
		changed_by 'truncate -s -10 "$stream"' $count
		is_compressed
		[[ $(numbers plain) =~ ^0-[1-4][0-9]{4}( 50000-99999)?$ ]]
		has_gap
		weft destroy || :
		rm -r trace 1 go
	done
}

@test "so is the removal of the whole folder" {
	changed_by 'rm -r trace'
	is_compressed
	numbers_are 50000-99999 plain
	has_gap
}

@test "a file that replaces a compressed one is kept, under a hidden name" {
	changed_by 'rm "$stream"; echo mine >"$stream"'
	[ "$(cat trace/ust/uid/*/*/.c_*.zst)" = mine ]
	numbers_are 50000-99999 plain
	has_gap
}

@test "indexes that are removed are written again, and nothing is missing" {
	changed_by 'rm -r "${stream%/*}/index"'
	unpacks_to 0-99999
	gaps_match 'length == 0'
}

@test "a segment that is removed while it waits is a gap" {
	watched weftd --daemonize 3>&-
	compressed_session
	hold pwrite '*.zst'
	"$PUPPET" cpu 0 emit 1500000
	eventually is_held
	rm "$(segments | sort -V | sed -n 2p)"
	release
	weft stop 2>summary || :
	is_compressed
	decompress
	[[ $(numbers plain) =~ ^0-[0-9]+\ [0-9]+-1499999$ ]]
	has_gap
}

@test "a compressed file that is removed while no daemon runs is a gap" {
	compressed_session
	"$PUPPET" cpu 0 emit 100
	weft stop
	weft start
	kill_daemon
	rm trace/ust/uid/*/*/c_*.zst
	gaps_match 'length == 1 and .[0].cause == "file_changed"'
	"$PUPPET" cpu 0 emit 10
	weft destroy || :
	decompress
	numbers_are 0-9 plain
}

# on_small_disk SIZE FUNCTION: runs it beside a session whose trace is then copied to "trace".
on_small_disk()
{
	((EUID == 0)) || skip "it takes root"
	mkdir small
	unshare --mount bash -exc "$(declare -f "$2" fills_with_segments watched hold is_held release eventually)
		mount -t tmpfs -o size=$1 tmpfs small
		watched weftd --daemonize 3>&-
		weft create s --compress -o small/trace
		weft enable-channel -u --blocking-timeout=inf c
		weft enable-event -u -c c 'sal_*'
		weft start
		$2
		cp -r small/trace trace"
}

outgrows_disk()
{
	"$PUPPET" cpu 0 emit 2000000
	weft destroy 2>summary
}

@test "a recording fits on a disk that is too small for its plain size" {
	on_small_disk 16m outgrows_disk
	grep '2000000 recorded, 0 lost' summary
	unpacks_to 0-1999999
	(($(du -sb plain | cut -f 1) > 24000000))
}

overflows_disk()
{
	"$PUPPET" cpu 0 emit 3000000
	! weft destroy 2>summary || exit
}

@test "on a disk that fills, each event is in the trace or counted as lost" {
	on_small_disk 2m overflows_disk
	cat summary
	decompress
	trace_text plain 2>warnings | grep -c ' sal_puppet:step: ' >found
	discarded=$(awk '/Tracer discarded [0-9]+ event/ { sum += $4 } END { print sum + 0 }' warnings)
	grep "events:  $(<found) recorded, $discarded lost" summary
	# A plain trace would hold 160,000.
	(($(<found) > 300000 && discarded > 0 && $(<found) + discarded == 3000000))
}

fills_with_segments()
{
	hold pwrite '*.zst'
	"$PUPPET" cpu 0 emit 1000000
	eventually is_held
	eventually eval 'weft status | grep -q "1000000 recorded"'
	cat /dev/zero >small/filler || :
	release
	weft stop 2>summary
}

is_freed()
{
	fills_with_segments
	cp -r small/trace full
	rm small/filler
	weft destroy
}

@test "segments that there is no room to compress stay plain, with a warning, until there is" {
	on_small_disk 64m is_freed
	grep '1000000 recorded, 0 lost' summary
	grep 'warning: compressing failed: No space left' summary
	has_segments full
	decompress full
	numbers_are 0-999999 plain
	unpacks_to 0-999999
}

@test "a snapshot that cannot be compressed fails, and leaves nothing" {
	((EUID == 0)) || skip "it takes root"
	mkdir snapshots
	unshare --mount bash -exc "$(declare -f flight_session watched hold is_held release eventually)
		mount -t tmpfs -o size=64m tmpfs snapshots
		watched weftd --daemonize 3>&-
		flight_session
		$PUPPET cpu 0 emit 100000
		hold pwrite '*.zst'
		weft snapshot record --compress 2>error &
		eventually is_held
		cat /dev/zero >snapshots/filler || :
		release
		! wait \$! || exit 1
		ls -A snapshots >left"
	grep 'No space left' error
	[ "$(<left)" = filler ]
}

@test "a chunk stops growing while the one before it waits for the compressor" {
	watched weftd --daemonize 3>&-
	compressed_session
	hold pwrite '*.zst'
	weft enable-rotation --size 20M
	"$PUPPET" cpu 0 emit 2000000
	eventually compgen -G 'trace/archives/.*.unsynced'
	"$PUPPET" cpu 0 emit 6000000 3>&- &
	# This is time enough for all 75 MiB, if nothing holds them back.
	sleep 2
	size=$(du -sm --apparent-size trace/ust | cut -f 1)
	release
	wait $!
	weft destroy 2>&1 | grep -E '8000[0-9]{3} recorded, 0 lost'
	((size <= 48))
}

@test "a channel whose files would have the names of another's is refused" {
	weft create s --compress -o trace
	weft enable-channel -u --tracefile-size 1M c
	for name in c_0 c_12 c_spare0 c_dump; do
		run -1 weft enable-channel -u $name
		[[ $output == *'would write files of the same names'* ]]
	done
	weft enable-channel -u c_0x
	weft enable-channel -u --tracefile-size 1M c_1
	weft enable-channel -u d_0
	run -1 weft enable-channel -u --tracefile-size 1M d
	weft enable-channel -u d
}

@test "a file that is hidden does not replace one that was hidden before" {
	changed_by 'echo first >"${stream%/*}/.${stream##*/}"; echo second | zstd >"$stream"'
	[ "$(cat trace/ust/uid/*/*/.c_*.zst)" = first ]
	[ "$(zstd -d <trace/ust/uid/*/*/.c_*.zst.1)" = second ]
	has_gap
}

@test "a stopped trace that has been decompressed gets no gap from the next daemon" {
	for flags in --subbuf-size=1M --tracefile-size=4k; do
		compressed_session $flags
		"$PUPPET" cpu 0 emit 1000
		weft stop
		find trace -name '*.zst' -exec zstd -qd --rm {} +
		kill_daemon
		gaps_match 'length == 0'
		weft destroy
		numbers_are 0-999
		[ ! -e trace/gaps ]
		rm -r trace
	done
}
