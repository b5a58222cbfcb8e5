# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What programs/identities.c must record, on any machine.

# identities: see identities.py. It reads "trace".
identities()
{
	local -

	set -o pipefail
	trace_text trace | python3 "$TOP/tests/system/lib/identities.py"
}

# identities_are <EXPECTED: the lines may also be separated by commas.
identities_are()
{
	identities >identities.txt
	sed 's/, /\n/g' | diff -u - identities.txt
}

# whole N MODE DEPTH: a span with nothing in it.
whole()
{
	echo "begin $*, end $*"
}

threads_expected()
{
	echo 'begin 0 BLOCK 0'
	whole 1 BLOCK 0
	whole 2 BLOCK 0
	whole 3 BLOCK 0
	echo 'end 0 BLOCK 0'
}

fibers_expected()
{
	printf 'begin %d TASK 0\n' 1 2 3
	whole 4 BLOCK 0
	printf 'end %d TASK 0\n' 1 2 3
}

# nested begin|end FIRST-N COUNT FIRST-DEPTH: so many blocks within each other.
nested()
{
	awk -v kind="$1" -v n="$2" -v count="$3" -v depth="$4" 'BEGIN {
		for (step = 0; step < count; step++) {
			i = kind == "begin" ? step : count - 1 - step
			print kind, n + i, "BLOCK", (depth + i < 511 ? depth + i : 511)
		}
	}'
}

# jumps_expected NR-OPEN NR-LEFT
jumps_expected()
{
	nested begin 0 "$1" 0
	nested begin 1000 "$2" "$1"
	whole 2000 BLOCK "$1"
	nested begin 1000 "$2" "$1"
	whole 2001 BLOCK "$1"
	nested begin 1000 "$2" "$1"
	nested end 0 "$1" 0
	whole 2002 BLOCK 0
}
