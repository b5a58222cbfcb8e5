# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# Runs a guest's script after refusals.sh, and judges the folders that it leaves.

load "$(dirname "${BASH_SOURCE[0]}")/guest"

# trying_guest NAME FLAVOUR SCRIPT [OPTION]...: the script finds NAME in $BOOT.
trying_guest()
{
	local script=$BATS_FILE_TMPDIR/$1.tries

	{ echo "BOOT=$1" && cat "$VM/refusals.sh" "$VM/$3"; } >"$script"
	guest_once "$1" "$2" "$(realpath --relative-to="$VM" "$script")" --add "$WEFT_BUILD/bin/weft" \
		--add "$WEFT_BUILD/bin/weftd" --add "$PROGRAMS/order" "${@:4}"
}

# has_events NAME PATTERN...: the recording succeeded, and has an event that matches each pattern.
has_events()
{
	local pattern

	enter "$1" || return
	trace_text trace >text
	for pattern in "${@:2}"; do
		echo "$1 should have $pattern"
		grep -qE -- "$pattern" text || return
	done
}

# is_refused NAME TEXT...: it failed with each text, gave no other cause, and left no recording.
is_refused()
{
	local text

	cd "$GUEST/$1" || return
	echo "$1:" && cat summary
	[ "$(cat status)" -ne 0 ] || return
	for text in "${@:2}"; do
		grep -qF -- "$text" summary || return
	done
	! grep -E 'matches no|matched none|nearest|container|insmod|[Ll]oad (the module|it)' summary &&
		[ -z "$(find . -name metadata)" ]
}

# finding NAME CHECK: prints what "weft doctor" said of that check, and its cure, on one line.
finding()
{
	sed -z 's/\n  */ /g' "$GUEST/$1/out" | grep -E "^[a-z]+ +$2  " | tee /dev/stderr
}
