# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# shellcheck disable=SC2016 # The dollars are jq's.
#
# Judges the code in a report. It needs report.bash.

# code_holds FILTER [JQ-ARGUMENT]...: as "holds". code(KIND) is the code of all causes of that kind,
# and "names" and "own" are the frames of its first stack, the second without libraries and kernel.
code_holds()
{
	holds 'def code($kind): first((.groups[], .causes[]) | select(.kind == $kind).code // empty) // null;
		def names: [.stacks[0].frames[].name] | join(" ");
		def own: [.stacks[0].frames[] | select(.library or .kernel | not).name] | join(" ");
		'"$1" "${@:2}"
}
