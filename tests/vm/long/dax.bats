#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Rings on a DAX file system outlast a reset. The guest's memory is a file, and a part of it is
# declared persistent. dax.sh records and recovers.

load ../guest
load ../../system/lib/instance

# boot NAME [OPTION]...
boot()
{
	guest_once "$1" x86-6.1 long/dax.sh "${@:2}" --timeout 240 --no-insmod \
		--append 'memmap=128M!512M nokaslr' --qemu '-machine memory-backend=ram' \
		--qemu "-object memory-backend-file,id=ram,size=1G,share=on,mem-path=$PWD/memory" \
		--add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" --add "$PUPPET" \
		--add "$PROGRAMS/aligned"
}

@test "6.1: after a reset, weft recover finds every event that rings on a DAX file system held" {
	need mke2fs
	eval "$("$VM/kernel" "${WEFT_GUEST_KERNEL:-x86-6.1}")"
	[ -e "$GUEST_FILES/modules/nd_pmem.ko" ] || {
		echo "$GUEST_FILES lacks the modules of persistent memory. Remove that folder."
		return 1
	}
	truncate -s 1G memory
	mke2fs -q -F -t ext4 -b 4096 -E "offset=$((512 << 20))" memory 128M
	boot recording --resets
	boot recovering
	cat "$GUEST/summary"
	numbers_are '0-9999 0-9999' "$GUEST/found"
	[ "$(trace_text "$GUEST/found" | grep -c '{ at = ')" -eq 639 ]
	[ "$(grep -c warning "$GUEST/summary")" -eq 0 ]
}
