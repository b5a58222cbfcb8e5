#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Programs that outlive the module, or use it against a daemon's expectation.

load ../system/lib/instance

@test "6.1: programs are recorded, or have a gap, after rmmod, a kill, insmod and their folder's removal" {
	"$BATS_TEST_DIRNAME/run" --timeout 300 --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
		--add "$PUPPET" x86-6.1 "$BATS_TEST_DIRNAME/strays.sh" guest

	grep '^ok  *arenas' guest/doctor-before
	[ "$(grep '^limited  *arenas' guest/doctor-after | grep -o '(puppet)' | wc -l)" -eq 2 ]

	jq -c .gaps guest/*.json
	numbers_are 0-14 guest/root/ust/uid/0
	numbers_are 0-6 guest/root/ust/uid/1000
	jq -e '.gaps == []' guest/root.json
	jq -e '.gaps | map(.cause) == ["arena_unreachable"] and (.[0].subject | test("puppet"))' guest/mine.json

	numbers_are 0-9 guest/shared
	jq -e '.gaps == []' guest/shared.json
	jq -e --arg subject "process $(<guest/displaced.pid) (puppet)" \
		'.gaps | map([.cause, .subject]) == [["arena_unreachable", $subject]]' guest/again.json
	numbers_are 0-4 guest/shm

	jq -e '.gaps == []' guest/family-kept.json
	jq -e '.gaps | map([.cause, .end_ns == null]) == [["daemon_killed", false], ["children_forgotten", true]] and
		.[1].begin_ns < .[0].end_ns' guest/family-unloaded.json
	jq -e '.gaps | length == 2 and all(.end_ns)' guest/family-tracefs.json
}
