#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Each parser's harness, with sanitizers, on inputs from the seeds WEFT_SEED and up.

load ../system/lib/common

# holds HARNESS COUNT
holds()
{
	run "$WEFT_BUILD/sanitized/seeded/$1" "$2"
	((status != 77)) || skip "this user may not create the namespaces of the jail"
	((status == 0))
}

@test "a ring's valid records reach babeltrace2 exact, and the damaged ones are counted" {
	holds records 600
}

@test "a description is read as it was written, and one that is accepted makes a trace that opens" {
	holds descriptions 2500
}

@test "a filter has the value that the manual gives it, and damaged code is safe to run" {
	holds filters 6000
}

@test "a request that fails changes nothing, and what requests build can be saved and loaded" {
	holds requests 500
}

@test "recover finds an arena's events exact, and makes a trace that opens of a damaged one" {
	holds arenas 250
}

@test "recover gives no event of a damaged region that was not written, and accounts for the rest" {
	holds regions 200
	ASAN_OPTIONS=detect_leaks=0 setarch -R "$TOP/tests/fuzz/regions.py" \
		"$WEFT_BUILD/sanitized/bin/weft" "${WEFT_SEED:-1}" 4
}

@test "a stream that a crash has cut keeps each whole packet, and mending harms no damaged one" {
	holds trimming 400
}

@test "both back ends read what was written, and a seek gives the end of the same" {
	holds decoding 150
}

@test "damage to a stream or its index costs no event of another packet, and is named" {
	holds damaged-streams 1200
}

@test "metadata that the decoder accepts means the same to libbabeltrace2" {
	holds metadata 500
}

@test "a saved file survives an editor, and a fault in one comes with its line" {
	holds saved-files 600
}

@test "events in a senseless order are reported and exported" {
	ASAN_OPTIONS=detect_leaks=0 setarch -R "$TOP/tests/fuzz/senseless.py" \
		"$WEFT_BUILD/sanitized/bin/weft" "$PROGRAMS/trace-writer" "${WEFT_SEED:-1}" 50
}
