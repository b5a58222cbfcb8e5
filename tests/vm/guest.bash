# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# For tests that share a guest. Booting is slow, so the first that needs its results runs it for all.

load "$(dirname "${BASH_SOURCE[0]}")/../system/lib/common"

VM=$TOP/tests/vm

# guest_once NAME FLAVOUR SCRIPT [OPTION]...: leaves the folder of its results in $GUEST.
guest_once()
{
	GUEST=$BATS_FILE_TMPDIR/$1
	if [ ! -e "$GUEST.log" ]; then
		{ echo "MANY=$MANY LONG=$WEFT_MANY STAND_IN=${WEFT_GUEST_KERNEL-}" && cat "$VM/recording.sh" "$VM/$3"; } >"$GUEST.sh"
		"$VM/run" "${@:4}" "$2" "$GUEST.sh" "$GUEST" >"$GUEST.log" 2>&1 || :
	fi
	tail -n 70 "$GUEST.log"
	grep -qx "PASS $2" "$GUEST.log"
}

# test_modules_build FLAVOUR FOLDER [PART]: builds the kernel modules of late/PART in that new folder.
test_modules_build()
(
	eval "$("$VM/kernel" "${WEFT_GUEST_KERNEL:-$1}")"
	cp -r "$VM/late/${3-}" "$2"
	make -s -C "$KDIR" M="$2" ARCH="$ARCH" CROSS_COMPILE="$CROSS_COMPILE" KCFLAGS=-Werror \
		CONFIG_DEBUG_INFO_BTF_MODULES= modules >&2
)

# enter NAME: enters the folder of a recording, which must have succeeded.
enter()
{
	cd "$GUEST/$1" || return
	cat summary
	[ "$(cat status)" -eq 0 ]
}

# enter_part NAME: the same for the folder of a part.
enter_part()
{
	cd "$GUEST/$1" || return
	tail -n 30 log
	[ "$(cat status)" -eq 0 ]
}

# calls_lie_between COUNT: see between.awk.
calls_lie_between()
{
	[ "$(counted lost)" -eq 0 ]
	trace_text trace | sed 's/ compat_syscall_/ syscall_/' >text
	diff - <(awk -f "$VM/between.awk" text) <<<"$1 calls between their events"
}

# payloads_are_as_printed [FOLDER]: for a recording of the program "aligned".
payloads_are_as_printed()
{
	trace_text "${1:-trace}" | grep -o '{ at = .*' | diff -u out -
	[ "$(wc -l <out)" -eq 639 ]
}

only_in_long_runs()
{
	[ -n "$WEFT_MANY" ] || skip "\"make check-long\" runs it"
}
