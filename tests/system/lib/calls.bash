# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the tests of instrumented functions share.

# wanderers_build COMPILER:LEVEL...: for setup_file. It lists the programs in $WANDERERS.
wanderers_build()
{
	local build

	for build; do
		"${build%:*}" "-O${build#*:}" -pthread -finstrument-functions -I"$TOP/lib/include" \
			-o "$BATS_FILE_TMPDIR/${build/:/}" "$TOP/tests/system/programs/calls/wander.cc" \
			-L"$WEFT_BUILD/lib" -lweft -Wl,-rpath,"$WEFT_BUILD/lib"
		export WANDERERS+=" ${build/:/}"
	done
}

# wander CHECK MODE...: records each program in each mode, and runs CHECK on each trace.
# WEFT_SEED gives other calls, and KIND=-fast takes the other helper.
wander()
{
	local helper=$WEFT_BUILD/lib/weft/lttng/lib/liblttng-ust-cyg-profile${KIND:-}.so program mode

	for program in $WANDERERS; do
		for mode in "${@:2}"; do
			echo "$program $mode ${WEFT_SEED:=1}"
			# shellcheck disable=SC2016 # for the inner shell
			record --functions -e 'lttng_ust_cyg*,truth:*' -- \
				sh -c 'LD_PRELOAD=$0:$LD_PRELOAD exec "$@"' "$helper" \
				"$BATS_FILE_TMPDIR/$program" "$mode" "$WEFT_SEED" >/dev/null
			[ "$(counted lost)" -eq 0 ]
			"$1"
		done
	done
}
