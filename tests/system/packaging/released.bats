#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What each release made still works. released/freeze keeps that, and nothing there is ever edited.

load ../lib/instance

export LD_LIBRARY_PATH=$WEFT_BUILD/lib

RELEASES=("$TOP"/tests/system/released/*/)

setup_file()
{
	local kept folder

	for kept in "${RELEASES[@]}"; do
		folder=$BATS_FILE_TMPDIR/$(basename "$kept")
		mkdir "$folder"
		tar -C "$folder" -xf "$kept/sources.tar.xz"
		make -s -C "$folder"
	done
}

# for_each_release FUNCTION: runs it in a new folder that has the release's programs, with $KEPT set.
for_each_release()
{
	for KEPT in "${RELEASES[@]}"; do
		echo "release $KEPT"
		cd "$(mktemp -d -p "$HOME")" || return
		cp "$BATS_FILE_TMPDIR/$(basename "$KEPT")"/{tour,tour-static,fields,control} .
		"$1"
	done
}

# shows FILE VIEW-ARGUMENT...
shows()
{
	weft view --json "${@:2}" >shown.json
	python3 "$TOP/tests/system/released/same-events.py" "$KEPT/$1" shown.json
}

exports_are_there()
{
	local library symbol

	while read -r library symbol; do
		[ -e "$library.txt" ] || nm --dynamic --defined-only "$WEFT_BUILD/lib/$library" | sed s/@@/@/ >"$library.txt"
		grep -q " ${symbol/@@/@}$" "$library.txt" || { echo "$library lacks $symbol" && false; }
	done <"$KEPT/exports.txt"
}

# The old library goes first, or it would find the session's filters bound already.
session_loads()
{
	local program

	for program in tour-static tour; do
		weft load -i "$KEPT/kept.weft" --override-url="file://$PWD/$program.trace"
		weft start
		"./$program"
		weft destroy
		shows session.json --event 'tour:*,weft:*,job:*,lazy:*' "$program.trace"
	done
}

program_records()
{
	local program

	for program in tour tour-static; do
		record -- "./$program"
		shows tour.json trace
	done
}

lttng_programs_work()
{
	record -- ./fields
	shows fields.json --event 'all:*,lttng_ust_trace*' trace
	./control "$PWD/controlled" ./fields | diff "$KEPT/control.txt" -
}

trace_reads()
{
	tar -xf "$KEPT/trace.tar.xz"
	shows trace.json trace
}

# The index keeps the size of its entries, and babeltrace2 goes on believing it.
trace_mends()
{
	local index size

	tar -xf "$KEPT/trace.tar.xz"
	weft recover trace | grep 'needs no mending'
	index=$(find trace -name '*.idx' | head -n 1)
	size=$(stat -c %s "$index")
	truncate -s +10 "$index"
	truncate -s +100 "${index%/index/*}/$(basename "$index" .idx)"
	weft recover trace | grep '1 of its streams mended, and 100 B'
	[ "$(stat -c %s "$index")" -eq "$size" ]
	babeltrace2 --log-level=I trace -c sink.utils.dummy 2>log
	run -1 grep -E 'Indexing stream file|Invalid LTTng trace index' log
	shows trace.json trace
}

arena_recovers()
{
	tar -xf "$KEPT/arena.tar.xz"
	weft recover -o recovered arena
	shows arena.json recovered
}

@test "every symbol that was released is exported, with its version" {
	for_each_release exports_are_there
}

@test "a program that was built with a release's headers, or its library too, records the same events" {
	for_each_release program_records
}

@test "so does one with LTTng's macros, and a client of liblttng-ctl gets the same answers" {
	weftd --daemonize 3>&-
	for_each_release lttng_programs_work
}

@test "a session that a release saved loads, and records the same events" {
	for_each_release session_loads
}

@test "a trace that a release wrote gives the same events, with their contexts and dates" {
	for_each_release trace_reads
}

@test "such a trace is mended if it ends inside a packet" {
	for_each_release trace_mends
}

@test "an arena that a release left gives the same events, with their contexts and dates" {
	for_each_release arena_recovers
}

# stated FORMAT: its version, in the manual's table.
stated()
{
	sed -nE "s/^\| $1[^|]* \| ([0-9]+) \|.*/\1/p" "$TOP/Documentation/reference/formats.md"
}

@test "a trace, an arena and a saved session have the versions that the manual states" {
	weft create s -o trace
	weft enable-event -u -a
	weft start
	"$BATS_FILE_TMPDIR/$(basename "${RELEASES[0]}")/tour"
	weft save -o .
	head -n 1 s.weft | diff - <(echo "{\"weft_session\": $(stated 'Saved session')}")
	# The header starts with a magic of 8 bytes.
	[ "$(od -An -j 8 -N 4 -t u4 "$WEFT_RUNDIR/weft-$(stated Arena)"-*.arena)" -eq "$(stated Arena)" ]
	weft destroy
	grep -rx "[[:space:]]*weft_format = $(stated Trace);" trace
}
