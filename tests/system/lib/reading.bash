# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the tests of the readers' two back ends share.

packets()
{
	"$TOP/tests/system/lib/packets.py" "$@"
}

# Prints the ranges of the puppet's steps in the file "viewed".
viewed_steps()
{
	sed -n 's/.*\(sal_puppet:step\) n=\([0-9]*\).*/ \1: \2 }/p' viewed | ranges
}

# steps ARGUMENT...: the puppet's steps that "weft view" prints, as in "0-9 20-29". Its other output
# goes to "viewed" and "errors", and its status is returned.
steps()
{
	local status=0

	weft view "$@" >viewed 2>errors || status=$?
	viewed_steps
	return $status
}

# steps_are STATUS RANGES ARGUMENT...
steps_are()
{
	local found status=0

	found=$(steps "${@:3}") || status=$?
	echo "view exits with $status, and has: $found"
	cat errors
	[[ $status -eq $1 && $found == "$2" ]]
}

# back_ends_agree FOLDER: the direct decoder reads it, and libbabeltrace2 finds just the same.
back_ends_agree()
{
	local -

	set -o pipefail
	ASAN_OPTIONS=${ASAN_OPTIONS:-}:detect_leaks=0 strace -f -qq -e trace=openat -o opened weft view --json "$1" | sort >direct.json
	run -1 grep -q babeltrace2/plugin opened
	WEFT_READER=babeltrace weft view --json "$1" | sort >library.json
	[ -s direct.json ]
	# libbabeltrace2 2.1 does not mention the losses from before a stream's first packet.
	diff -u -I '^{"lost":"events","stream":"[^"]*","uid":[0-9]*,"time_ns"' library.json direct.json | head -n 20
}
