#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What "make board" gives, on boards with 128 MiB and a read-only root. The arm64 one has an
# Allwinner A64's erratum, and the Cortex-A9 no counter at all.

load guest

SOURCES=$TOP/tests/system/programs

# root_make TARGET FOLDER: the board's folder, copied as scp does to a path with a space, and programs.
root_make()
(
	eval "$("$VM/cross" "$1")"
	"$VM/cross" "$1" lib tests/system/programs/tour
	mkdir -p "$2"/{bin,opt}
	cp -rL "$B/board" "$2/opt/a board"
	ln -s "opt/a board/weft.ko" "$2/"
	cp "$B"/tests/system/programs/tour "$2/bin/"
	cc=("${CROSS_COMPILE}gcc" --sysroot="$SYSROOT" -D_GNU_SOURCE -g -w -fno-builtin)
	"${cc[@]}" -o "$2/bin/plain" "$SOURCES/helpers/plain.c"
	"${cc[@]}" -o "$2/bin/instrumented" -finstrument-functions "$SOURCES/helpers/plain.c"
	"${cc[@]}" -o "$2/bin/sleeper" -I"$TOP/lib/include" -include weft/weft.h -include unistd.h -xc - \
		-L"$B/lib" -lweft <<<'int main(void) { weft_printf("asleep"); return pause(); }'
	"${cc[@]}" -o "$2/bin/fields" -I"$TOP" -I"$B/lib/weft/lttng/include" "$SOURCES"/lttng/fields{,-provider}.c \
		-L"$B/lib/weft/lttng/lib" -Wl,-rpath-link,"$B/lib" -L"$B/lib" -llttng-ust -lweft
)

# results FLAVOUR NAME
results()
{
	local target=${1%-*} options=() KDIR

	ROOT=$BATS_FILE_TMPDIR/root-$1
	if [ ! -e "$BATS_FILE_TMPDIR/$1.log" ]; then
		eval "$("$VM/kernel" "$1" | grep ^KDIR=)"
		"$VM/cross" "$target" KDIR="$KDIR" CONFIG_DEBUG_INFO_BTF_MODULES= board
		root_make "$target" "$ROOT"
		truncate -s 4M "$ROOT.region"
	fi
	[ "$1" != arm64 ] || options=(--erratum "allwinner,erratum-unknown1")
	[ "$1" = armhf-a9 ] || options+=(--region "$ROOT.region")
	guest_once "$1" "$1" board.sh --icount --memory 128M --append "cma=0 log_buf_len=256K" --timeout 900 \
		--add "$PROGRAMS/called/called" --overlay "$ROOT" "${options[@]}"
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

# A session has up to three drain threads here, and each wakes 30 times a minute. A program adds 60,
# and a persistent session 30. Ten looks a second at a program would add 1,800.
daemon_idles()
{
	results "$1"
	cat idle
	grep -q '^snapshot-program ' idle
	awk '$2 < 0 || $2 > ($1 ~ /unused|destroyed/ ? 0 : $1 ~ /program/ ? 400 : 180) { exit 1 }
		$3 > 4 * 1024 || $3 < 256 { exit 1 }' idle
}

helpers_record()
{
	results "$1" helped
	[ "$(counted lost)" -eq 0 ]
	trace_text trace >text
	grep -q ' sched_switch: .*prev_comm = "plain"' text
	# The program prints the events that it should cause.
	[ "$(grep -c '^malloc: ' out)" -gt 0 ]
	[ "$(grep -c '^pthread_mutex_' out)" -gt 0 ]
	sed -nE 's/.* lttng_ust_(libc|pthread):(\w+:) .*\}, (\{[^{]*\})$/\2 \3/p' text >found
	run -1 grep -vxFf found out

	results "$1" functions
	grep -E 'lttng_ust_cyg_profile:func_entry .*allocate.*plain\.c:[0-9]+' view.txt

	results "$1" lttng
	[ "$(trace_text trace | grep -vc ' lttng_ust_\(statedump\|lib\):')" -eq "$(wc -l <"$SOURCES/lttng/fields.txt")" ]
}

reads_as_a_host_does()
{
	local symbols=(--debug-dir "$BATS_FILE_TMPDIR/root-$1" --sysroot "$("$VM/sysroot" "${1%-*}")")

	results "$1" helped
	export TZ=UTC
	weft view "${symbols[@]}" trace | diff - view.txt
	weft report "${symbols[@]}" trace | diff - report.txt
	weft report "${symbols[@]}" --json trace | diff - report.json
	grep -q '</html>' report.html
	[ -s trace.pftrace ]

	results "$1" why
	grep -F 'shop::cart::add' out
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

@test "arm64: an idle daemon holds at most 4 MiB, wakes only for a session, and then seldom" {
	daemon_idles arm64
}

@test "arm64: locks, allocations, functions and LTTng's probes are recorded from the copied folder" {
	helpers_record arm64
}

@test "arm64: a board views and reports as a host does" {
	reads_as_a_host_does arm64
}

@test "a 32-bit board's command reads those traces as a host does" {
	local trace command

	results arm64
	"$VM/cross" armhf bin/weft
	for trace in {helped,why,compressed,recovered}/trace; do
		for command in view report "report --json" "export --perfetto"; do
			# shellcheck disable=SC2086
			set -- $command --debug-dir "$ROOT" "$trace"
			weft "$@" >host
			qemu-arm -L "$("$VM/sysroot" armhf)" "$WEFT_BUILD/armhf/bin/weft" "$@" >board
			cmp host board
		done
	done
}

@test "arm64: a board says to read another tracer's trace on a host" {
	results arm64
	[ "$(cat foreign/status)" -eq 1 ]
	grep -q "Copy the trace to a host" foreign/summary
}

@test "arm64: a counter has the CPU's own name, without libpfm4" {
	results arm64 counter
	grep -q inst_retired names
	trace_text trace | grep -o 'perf_thread_INST_RETIRED_u = [0-9]*' | cut -d ' ' -f 3 >counts
	sort -nc counts
	[ "$(tail -n 1 counts)" -gt "$(head -n 1 counts)" ]
}

@test "arm64: a small board recovers a persistent session, and reports on it" {
	results arm64 box
	results arm64 recovered
	trace_text trace >text
	[ "$(grep -c ' bench:' text)" -gt 100 ]
	grep -q ' sched_switch: .*prev_comm = "weft-bench"' text
	weft report --json trace | diff - report.json
}

@test "armhf: a 32-bit board has the helpers, and reads as a host does" {
	only_in_long_runs
	helpers_record armhf
	reads_as_a_host_does armhf
	daemon_idles armhf
	results armhf recovered
}

@test "Cortex-A9: all of that holds on a 32-bit board with no counter" {
	only_in_long_runs
	records_with_defaults armhf-a9
	counter_is_left_alone armhf-a9
	benchmark_runs armhf-a9
	daemon_idles armhf-a9
}
