#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Reports on simulated worlds, whose truth is known. "make check-reports" tries many more.

load ../lib/common

SIMULATE=$TOP/tests/simulator/simulate.py

@test "each figure of 300 simulated worlds is true, and unknown only if the trace lacks it" {
	need python3
	"$SIMULATE" --first "${WEFT_SEED:-1}" --seeds 300 --every-kind
}

@test "babeltrace2 finds the same events in the simulator's traces as the report does" {
	local folder

	need python3 babeltrace2 jq
	mkdir kept
	"$SIMULATE" --seeds 12 --keep kept
	for folder in kept/*/machine*; do
		[ "$(babeltrace2 "$folder" 2>/dev/null | grep -vc ' weft:gap: ')" -eq \
			"$(weft report --json "$folder" | jq .trace.events)" ]
	done
}

@test "each fault that is to be planted in the report still has its place there" {
	need python3
	"$TOP/tests/simulator/plant.py"
}
