#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The module by itself, through /dev/weft. The cases are in device.c, channel.c and kept.c.

# guest FLAVOUR SCRIPT [OPTION]...
guest()
{
	local programs=${WEFT_BUILD:-$BATS_TEST_DIRNAME/../../build}/tests/vm

	echo "${WEFT_MANY:+export LONG=1; }$2" >"$BATS_TEST_TMPDIR/script"
	"$BATS_TEST_DIRNAME/run" --add "$programs/device" --add "$programs/channel" \
		--add "$programs/kept" "${@:3}" \
		"$1" "$BATS_TEST_TMPDIR/script" "$BATS_TEST_TMPDIR/out"
}

clock_source=/sys/devices/system/clocksource/clocksource0/current_clocksource

@test "arenas, the clock and kernel channels work on Linux 6.1" {
	guest x86-6.1 "grep tsc $clock_source; device; channel; kept"
}

# bats test_tags=repeat
@test "arenas, the clock and kernel channels work on Linux 6.12" {
	guest x86-6.12 "grep tsc $clock_source; device; channel; kept"
}

# bats test_tags=repeat
@test "arenas, the clock and kernel channels work on PREEMPT_RT" {
	guest x86-6.1-rt "grep 1 /sys/kernel/realtime; device; channel; kept"
}

@test "the clock falls back while the kernel does not keep time by the TSC" {
	guest x86-6.1 "
		for source in hpet tsc hpet; do
			echo \$source >$clock_source
			grep \$source $clock_source
			device the_clock_follows_the_kernels
			channel a_system_call_has_its_arguments_result_and_time
		done" --hpet --append tsc=reliable
}
