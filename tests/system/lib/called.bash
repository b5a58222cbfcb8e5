# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Judges traces of the program "called", which are in "trace", with its output in "out".

# shellcheck source=tests/system/lib/called.sh
. "$(dirname "${BASH_SOURCE[0]}")/called.sh"

# calls_are PATTERN: each call is as the program saw it, and their counts match.
calls_are()
{
	trace_text trace | "$TOP/tests/system/lib/check-calls.py" out | tee /dev/stderr | grep -qxE "$1"
}

arguments_are_right()
{
	local long

	long=$(printf 'x%.0s' {1..504})...
	# For an empty string, babeltrace2 may show the text of an earlier event.
	weft view --json --event 'takes_texts_*' trace | tail -n 2 |
		jq -se '[.[].fields | .first, .second, .ret | values] == ["the end", "", ""]'
	events | grep ^takes_ | head -n -2 | diff -u - <(cat <<-EOF
		takes_numbers_begin: { a = -1, b = 65535, c = -3, d = -4000000000000, e = 1, f = 0x1234, g = 0xFEEDFACE, h = 9223372036854775807, i = -9, j = -10, k = 18446744073709551615 }
		takes_numbers_end: { ret = -3, unwound = 0 }
		takes_texts_begin: { first = "one \\"two\\"\\n", between = 1, second = "(null)" }
		takes_texts_end: { ret = "(null)", unwound = 0 }
		takes_texts_begin: { first = "$long", between = 2, second = "(nothing read at 0x10)" }
		takes_texts_end: { ret = "(nothing read at 0x10)", unwound = 0 }
	EOF
	)
}
