#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# The module's build goes by what a kernel's headers have, whatever their version says.

load ../system/lib/common

# Leaves a copy of the headers of Linux 6.1 in "usr", with KDIR and $common in it.
headers_copy()
{
	eval "$("$BATS_TEST_DIRNAME/kernel" x86-6.1)"
	cp -a "$GUEST_FILES/usr" .
	KDIR=$PWD/${KDIR#"$GUEST_FILES/"}
	sed -i "s|$GUEST_FILES|$PWD|g" "$KDIR/Makefile"
	common=$(echo "$PWD"/usr/src/*-common)
}

# module_make [GOAL]: as DKMS does it, in a copy of the sources and with none of the Makefile's help.
module_make()
{
	[ -d source ] || { mkdir source && cp -r "$TOP"/{Kbuild,module} source; }
	make -s -C "$KDIR" M="$PWD/source" CONFIG_DEBUG_INFO_BTF_MODULES= KCFLAGS=-Werror "$@"
}

answer()
{
	sed -n "s/^#define WEFT_HAS_$1 //p" source/module/compat/answers.inc
}

setup()
{
	cd "$BATS_TEST_TMPDIR" || return
	headers_copy
}

@test "headers of Linux 6.1 build once they have interfaces of 6.3, 6.17 and 7.3 in place of their own" {
	module_make module/pages.o
	[ "$(answer VM_FLAGS_MOD) $(answer VFS_MMAP) $(answer KTIME_GET_SNAPSHOT_ID)" = '0 0 0' ]

	sed -i 's/\bcall_mmap\b/vfs_mmap/' "$common/include/linux/fs.h"
	sed -i '/^static inline void vma_set_anonymous/i\
static inline void vm_flags_mod(struct vm_area_struct *vma, vm_flags_t set, vm_flags_t clear)\
{ vma->vm_flags = (vma->vm_flags | set) \& ~clear; }' "$common/include/linux/mm.h"
	sed -i 's/ktime_get_snapshot(/ktime_get_snapshot_id(clockid_t clock, /' \
		"$common/include/linux/timekeeping.h"
	sed -i 's/\bktime_get_snapshot\b/&_id/' "$KDIR/Module.symvers"
	module_make modules
	[ "$(answer VM_FLAGS_MOD) $(answer VFS_MMAP) $(answer KTIME_GET_SNAPSHOT_ID)" = '1 1 1' ]
	nm -u source/weft.ko | grep -w ktime_get_snapshot_id
	grep -aq 'vermagic=6\.1\.' source/weft.ko

	module_make clean
	diff -r "$TOP/module" source/module
}

@test "headers that do not compile stop the build with their own error, and give no answers" {
	echo '#error "damaged"' >>"$common/include/linux/shmem_fs.h"
	run -2 module_make modules
	[[ $output == *shmem_fs.h*damaged* ]]
	[ ! -e source/module/compat/answers.inc ]
}
