#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What "make board" gives, on boards with 128 MiB and a read-only root. The arm64 one has an
# Allwinner A64's erratum, and the Cortex-A9 no counter at all.

load guest

# results FLAVOUR NAME
results()
{
	local target=${1%-*} options=() KDIR

	if [ ! -e "$BATS_FILE_TMPDIR/$1.log" ]; then
		eval "$("$VM/kernel" "$1" | grep ^KDIR=)"
		"$VM/cross" "$target" KDIR="$KDIR" CONFIG_DEBUG_INFO_BTF_MODULES= board
	fi
	[ "$1" != arm64 ] || options=(--erratum "allwinner,erratum-unknown1")
	guest_once "$1" "$1" board.sh --memory 128M --append "slub_debug=- cma=0 log_buf_len=256K" \
		--overlay "$WEFT_BUILD/$target/board" "${options[@]}"
	cd "$GUEST" || return
	grep -q 'Read-only file system' refusal
	[ -z "$2" ] || enter "$2"
}

# bench_events PERIODS: how many weft-bench emits.
bench_events()
{
	echo $(($1 * 11 + 2 * 21 * 64))
}

records_with_defaults()
{
	results "$1" record
	[ "$(counted lost)" -eq 0 ]
	trace_text trace >text
	[ "$(grep -c ' bench:' text)" -eq "$(bench_events 100)" ]
	grep -q ' sched_switch: .*prev_comm = "weft-bench"' text
	grep -q ' syscall_entry_mlockall: ' text

	results "$1" session
	trace_text trace >text
	grep -q ' sched_process_exec: .*weft-bench' text
	[ "$(grep -c ' bench:' text)" -eq "$(bench_events 100)" ]
	jq -e --argjson kib "$(awk '/^MemTotal/ { print $2 }' ../meminfo)" \
		'[.. | .memory_bytes? | numbers] | length == 2 and min > 0 and max <= $kib * 1024 / 32' status.json
}

counter_is_left_alone()
{
	local name

	for name in record fileless; do
		results "$1" $name
		grep -q '^weft: backend: .*, clock: monotonic$' summary
		[ "$(counted recorded)" -gt 0 ]
		took_rseq
	done
}

benchmark_runs()
{
	results "$1" bench
	cat out
	[ "$(grep -Ec '^(No probe|Two 64-bit fields|1 KiB string)( +[0-9]+){4}$' out)" -eq 3 ]
	grep -qx 'Page faults: 0' out
	[ $(($(counted recorded) + $(counted lost))) -eq "$(bench_events 200)" ]
}

daemon_idles()
{
	results "$1"
	cat idle
	[ "$(wc -l <idle)" -eq 3 ]
	awk '$2 > ($1 == "quiet" ? 2 * 6 : 0) || $3 > 3 * 1024 || $3 < 256 { exit 1 }' idle
}

@test "arm64: a small board records kernel and user events with default settings" {
	records_with_defaults arm64
}

@test "arm64: a small board compresses its trace" {
	results arm64 compressed
	[ "$(counted lost)" -eq 0 ]
	python3 "$TOP/tests/system/lib/check-frames.py" trace
	find trace -name '*.zst' -exec zstd -qd --rm {} +
	trace_text trace >text
	[ "$(wc -l <text)" -eq "$(counted recorded)" ]
	[ "$(grep -c ' bench:' text)" -eq "$(bench_events 100)" ]
}

@test "arm64: probes do not read a counter that has an erratum, with the module or without" {
	counter_is_left_alone arm64
	grep -q 'Enabling global workaround for Allwinner' "$GUEST/kernel.log"
}

@test "arm64: the benchmark measures latency under SCHED_FIFO, with no page fault" {
	benchmark_runs arm64
}

@test "arm64: an idle daemon holds at most 3 MiB, and wakes only for a session, twice a second at most" {
	daemon_idles arm64
}

@test "arm64: view reads the trace on the board" {
	results arm64 view
	[ "$(grep -c ' bench:' out)" -eq "$(bench_events 100)" ]
}

@test "Cortex-A9: all of that holds on a 32-bit board with no counter" {
	only_in_long_runs
	records_with_defaults armhf-a9
	counter_is_left_alone armhf-a9
	benchmark_runs armhf-a9
	daemon_idles armhf-a9
}
