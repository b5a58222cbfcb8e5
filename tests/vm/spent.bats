#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The module's arenas are replaced as their registries fill.

load ../system/lib/instance

@test "6.1: old and new programs are recorded or counted as arenas are spent, and the arenas are freed" {
	need strace
	"$BATS_TEST_DIRNAME/run" --timeout 300 --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
		--add "$PUPPET" --add "$PROGRAMS/excess" --add "$(command -v strace)" \
		x86-6.1 "$BATS_TEST_DIRNAME/spent.sh" guest

	run ! grep arena guest/files
	numbers_are 5-9 guest/trace/ust/uid/1000
	# Ten fillers, the puppet's five, four and three, and the thirteen events of "fill-up" that the rule wants.
	jq -e '.gaps == [] and (.channels[0] | .recorded + (.lost | add) == 35 and .lost.no_buffers >= 3)' guest/status.json
	jq -e '.channels[0].lost.unmapped == 4' guest/status.json
	[ "$(trace_text guest/trace/ust/uid/1000 | grep -c ' excess:')" -ge 9 ]
}
