#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# A service hangs in a guest, while other threads overwrite the rings, until the watchdog fires.

load guest
load ../system/lib/markdown
load ../system/lib/report

# boot FOLDER [OPTION]...
boot()
{
	mkdir -p overlay
	example black-box 'weft create box' >overlay/black-box.sh
	"$VM/run" --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" --add "$WEFT_BUILD/tests/vm/stuck" \
		--add "$WEFT_BUILD/lib/weft/lttng/lib/liblttng-ust-pthread-wrapper.so" --overlay overlay \
		--region region "${@:2}" x86-6.1 "$VM/endings.sh" "$1"
}

# hang [OPTION]...: sets the ids that the program has printed.
hang()
{
	truncate -s 4M region
	boot first --ends-at 'truth: stuck' "$@"
	control=$(sed -n 's/.*truth: control \([0-9]*\).*/\1/p' first/console.log)
	feeder=$(sed -n 's/.*truth: feeder \([0-9]*\).*/\1/p' first/console.log)
}

# spinner_is_named FILE
spinner_is_named()
{
	local seen='(last seen )?' site='(taken|which it was last seen to take) at state_update\+0x[0-9a-f]+ \(stuck.c:[0-9]+\)'

	cat "$1"
	grep -A 1 -x 'How it ended' "$1" | grep -E "^  control $control \(real-time 50\) kept CPU 0 busy for .*, ${seen}in plant:step \(n=5\), and held lock state_lock, $site, while feeder $feeder waited [0-9.]+ m?s for it\.$"
	grep -q '^  The machine was reset with no warning' "$1"
}

@test "a real-time thread that spins with a lock held is named after the watchdog's reset" {
	hang --watchdog
	weft recover -o crash region
	weft report --debug-dir "$WEFT_BUILD/tests/vm" crash >report.txt
	spinner_is_named report.txt
}

@test "the next boot explains that with one command" {
	only_in_long_runs
	hang --watchdog
	boot second
	spinner_is_named second/opening
}

@test "a deadlock is named after the watchdog's panic" {
	only_in_long_runs
	hang --append scenario=deadlock
	weft recover -o crash region
	weft report --debug-dir "$WEFT_BUILD/tests/vm" crash
	weft report --json --debug-dir "$WEFT_BUILD/tests/vm" crash >report.json
	holds '.endings[0] | .how == "panic" and (.panic.message | test("Software Watchdog")) and
		(.findings[0].text | startswith("Deadlock: ")) and
		([.threads[] | select(.waits_for.holders[0].tid | IN($control, $feeder)) |
			[.thread.tid, .waits_for.name, .waits_for.holders[0].tid]] | sort) ==
			[[$feeder, "state_lock", $control], [$control, "log_lock", $feeder]]' \
		--argjson control "$control" --argjson feeder "$feeder"
}
