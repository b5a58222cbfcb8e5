#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Mending a trace destroys no event, and hides no loss.

load ../lib/compress

# finished [--compress]: a trace of many packets in one file, which is $stream.
finished()
{
	rm -rf trace
	weft create s "$@" -o trace
	weft enable-channel -u --blocking-timeout=inf c
	weft enable-event -u -c c 'sal_*'
	weft start
	"$PUPPET" cpu 0 emit 200000
	weft destroy
	stream=$(echo trace/ust/uid/*/*/c_[0-9]*)
}

# Leaves several segments, and no daemon.
killed_with_segments()
{
	watched weftd --daemonize 3>&-
	compressed_session
	hold pwrite '*.zst'
	"$PUPPET" cpu 0 emit 1000000
	eventually is_held
	kill_daemon
	release
}

sums()
{
	find trace -type f -exec cksum {} + | sort
}

# recover_spares STATUS: it exits with that, and changes no file.
recover_spares()
{
	sums >before
	run "-$1" weft recover trace
	sums | diff before -
}

# packet_spoil FILE NUMBER: puts zeroes over the start of that packet, or of its frame.
packet_spoil()
{
	local name=${1##*/}

	python3 - "$1" "${1%/*}/index/${name%.zst}.idx" "$2" <<-'END'
		import struct, sys
		index = open(sys.argv[2], 'rb').read()
		entry = 16 + int(sys.argv[3]) * struct.unpack_from('>I', index, 12)[0]
		with open(sys.argv[1], 'r+b') as file:
		    file.seek(struct.unpack_from('>Q', index, entry + 72 * sys.argv[1].endswith('.zst'))[0])
		    file.write(bytes(64))
	END
}

steps()
{
	weft view "${1:-trace}" 2>/dev/null | grep -c sal_puppet
}

@test "recover leaves a stream that the user has compressed" {
	finished
	zstd -q "$stream"
	recover_spares 0
	rm "$stream"
	recover_spares 0
	truncate -s -1000 "$stream.zst"
	recover_spares 0

	finished --compress
	zstd -qd --rm "$stream"
	zstd -q --long=27 <"${stream%.zst}" >long.zst
	zstd -q --rm "${stream%.zst}"
	recover_spares 0
	truncate -s -1000 "$stream"
	recover_spares 0
	cp long.zst "$stream"
	recover_spares 0
}

@test "so does a new daemon" {
	compressed_session
	"$PUPPET" cpu 0 emit 200000
	weft stop
	packed=$(echo trace/ust/uid/*/*/c_[0-9]*.zst)
	zstd -qd --rm "$packed"
	zstd -q --rm "${packed%.zst}"
	kill_daemon
	weft status
	weft destroy
	decompress
	numbers_are 0-199999 plain
	[ ! -e trace/gaps ]
}

@test "recover leaves a file in which whole packets follow damage" {
	for flag in '' --compress; do
		finished $flag
		packet_spoil "$stream" 2
		rm trace/ust/uid/*/*/index/*
		recover_spares 1
		[[ $output == *'damaged before its last packet'* ]]
	done
}

@test "a segment in which whole packets follow damage is kept" {
	killed_with_segments
	for number in 0 1; do
		cp -r trace copy
		segment=$(segments copy | sort -V | sed -n 2p)
		packet_spoil "$segment" $number
		before=$(steps copy)
		run -1 weft recover copy
		[ -e "$segment" ]
		[ "$(steps copy)" -eq "$before" ]
		rm -r copy
	done
}

# stores_gaps COUNT: babeltrace2 and weft both find so many.
stores_gaps()
{
	decompress "${@:2}"
	holds "$1" 'weft:gap: .*"file_changed"' plain
	weft report --json "${2:-trace}" | jq -e "[.gaps[].cause] == [range($1) | \"file_changed\"]"
}

@test "recover stores a gap for the packets that a finished trace has lost" {
	for flag in '' --compress; do
		finished $flag
		truncate -s $(($(stat -c %s "$stream") * 2 / 3)) "$stream"
		sums >before
		run -1 weft recover trace/ust
		sums | diff before -

		cp -r trace/ust cut
		weft recover trace 2>&1 | grep 'the trace now has a gap'
		stores_gaps 1
		weft recover trace | grep 'needs no mending'

		# As if the first run was killed once it had stored the gap.
		rm -r trace/ust
		mv cut trace/ust
		weft recover trace
		stores_gaps 1

		truncate -s 0 "$stream"
		weft recover trace
		stores_gaps 2
	done
}

@test "a trace that says it is unfinished gets no such gap" {
	finished
	touch trace/.unfinished
	truncate -s -100 "$stream"
	weft recover trace
	[ ! -e trace/gaps ]
}

@test "a gap that the compressor finds after a rotation is stored in the chunk that lacks the events" {
	watched weftd --daemonize 3>&-
	compressed_session
	hold pwrite '*.zst'
	"$PUPPET" cpu 0 emit 3000000
	eventually is_held
	rm "$(segments | sort -V | sed -n 3p)"
	weft rotate 3>&- &
	eventually compgen -G 'trace/archives/.*.unsynced'
	release
	wait $!
	"$PUPPET" cpu 0 emit 10
	weft destroy || :
	stores_gaps 1 trace/archives/*-0
	stores_gaps 0 trace/archives/*-1
}

@test "root mends a user's trace with that user's rights" {
	((EUID == 0)) || skip "it takes root"
	killed_with_segments
	cp -r trace linked
	chown -R 60001:60001 trace
	weft recover trace
	is_compressed
	[ -z "$(find trace ! -uid 60001 -o ! -gid 60001)" ]

	rm trace/.unfinished
	truncate -s -100 trace/ust/uid/*/*/c_*.zst
	weft recover trace
	[ -e trace/gaps/metadata ]
	[ -z "$(find trace ! -uid 60001)" ]

	mkdir -m 700 private
	index=$(echo linked/ust/uid/*/*/index)
	rm -r "$index"
	ln -s "$PWD/private" "$index"
	chown -hR 60001:60001 linked
	run -1 weft recover linked
	[ -z "$(ls private)" ]
}
