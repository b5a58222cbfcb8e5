#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Planted causes, recorded through the module and reported in a guest with the newest kernel.

load ../system/lib/common
load ../system/lib/perfetto
load ../system/lib/report

setup_file()
{
	local helpers=$WEFT_BUILD/lib/weft/lttng/lib

	export GUEST=$BATS_FILE_TMPDIR/guest
	cat >"$GUEST.sh" <<-END
		mkdir -p /lib/weft/lttng
		ln -s /lib /lib/weft/lttng/lib
		weft record -o trace --backend=module --kernel --locks -- planted >out
		weft report --json trace >report.json
		weft report trace >report.txt
	END
	"$BATS_TEST_DIRNAME/run" --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
		--add "$PROGRAMS/planted" --add "$helpers/liblttng-ust-pthread-wrapper.so" \
		--add "$helpers/liblttng-ust-dl.so" x86-newest "$GUEST.sh" "$GUEST"
}

setup()
{
	cd "$GUEST" || return
	cat report.txt
}

@test "a sleep is found" {
	planted sleep
}

@test "a rival on the same CPU is found" {
	planted rival
}

@test "a held mutex is found, with its holder and the line that took it" {
	planted mutex
}

@test "a read is found, with the process that woke it" {
	planted read
}

@test "a burst of page faults is found" {
	planted faults
}

@test "a late start is found, with its cause" {
	planted late
}

@test "Perfetto has every thread's runs, and the spans, calls and wakers" {
	need_perfetto
	planted_is_exported
	sql "SELECT 'run', tid, cpu, ts, ts + dur, priority FROM runs" >runs.txt
	grep -q '^run 0 ' edges.txt
	grep '^run ' edges.txt | comm -23 - <(sort runs.txt) | diff /dev/null -
	rows_are "SELECT count(*) FROM runs WHERE who = '(unknown)'" <<<0
}
