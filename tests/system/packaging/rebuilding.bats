#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# One tree is built again with other tools, flags and kernels, and nothing stale comes out of it.

load ../lib/common

CROSS=aarch64-linux-gnu-
OBJECT=build/obj/daemon/base/util.o

# Each test gets a copy of the sources, since "make module" writes at the top of the tree.
tree_enter()
{
	unset MAKEFLAGS MAKELEVEL B CC AR CPPFLAGS CFLAGS LDFLAGS CROSS_COMPILE ARCH BOARD
	mkdir tree
	cp -a "$TOP"/{.ci,Documentation,Kbuild,Makefile,daemon,debian,lib,module,tests,tools} tree
	cd tree || return
}

need_guest_kernels()
{
	grep -qx VERSION_CODENAME=bookworm /etc/os-release ||
		skip "the guests' kernel headers come from Debian 12's apt sources"
}

# machines PATH...: each machine that an ELF file there is for, or a member of an archive.
machines()
{
	find "$@" -type f -exec readelf --file-header {} + 2>/dev/null |
		sed -n 's/^ *Machine: *//p' | sort -u
}

# compiles ARGUMENT...: make would run a compiler, a linker or an archiver.
compiles()
{
	make -n "$@" >planned || return 2
	grep -qE -- ' -o build/| rcs ' planned
}

# kernel_folder FLAVOUR
kernel_folder()
{
	local KDIR

	eval "$("$TOP/tests/vm/kernel" "$1" | grep ^KDIR=)"
	echo "$KDIR"
}

# The module's own sources take long to compile, and these tests are about the rules around them.
module_shrink()
{
	echo 'obj-m := weft.o
		weft-y := module/mark.o' | tr -d '\t' >Kbuild
	cat >module/mark.c <<-'EOF'
		#include <linux/module.h>
		#include <generated/utsrelease.h>
		MODULE_LICENSE("GPL");
		MODULE_DESCRIPTION("built for " UTS_RELEASE);
	EOF
	export MAKEFLAGS=CONFIG_DEBUG_INFO_BTF_MODULES=
}

@test "each change of a tool or a flag compiles again, and the same settings do not" {
	local setting

	tree_enter
	for setting in CC=clang CFLAGS=-O1 "CPPFLAGS=-DTEXT='\"a, #b \$\$c\"'" LDFLAGS=-s BOARD=1 SYSROOT=/ \
		CROSS_COMPILE=$CROSS; do
		echo "$setting"
		make -s $OBJECT
		make -q $OBJECT
		compiles "$setting" $OBJECT
		make -s "$setting" $OBJECT
		make -q "$setting" $OBJECT
		compiles $OBJECT
	done
	[ "$(machines $OBJECT)" = AArch64 ]
}

@test "another compiler under the same name compiles again" {
	tree_enter
	printf '#!/bin/sh\nexec gcc "$@"\n' >compiler
	chmod +x compiler
	make -s CC=./compiler $OBJECT
	sed -i "s/gcc/${CROSS}gcc/" compiler
	make -s CC=./compiler $OBJECT
	[ "$(machines $OBJECT)" = AArch64 ]
}

@test "a CC that disagrees with CROSS_COMPILE, or with the last build's machine, is refused" {
	tree_enter
	CC=gcc run -2 make CROSS_COMPILE=$CROSS install DESTDIR="$PWD/stage"
	[[ $output == *'CROSS_COMPILE is for aarch64, but CC="gcc" builds for'* ]]
	make -s CC=${CROSS}gcc $OBJECT
	run -2 make install DESTDIR="$PWD/stage"
	[[ $output == *'was built for aarch64'*'Give it the same CC'* ]]
	[ ! -e stage ]
}

@test "each install stages its own machine's files, and keeps the flags of the build before it" {
	local board native

	tree_enter
	board=(BOARD=1 NO_READERS=1 "CROSS_COMPILE=$CROSS" SYSROOT="$("$TOP/tests/vm/sysroot" arm64)" CFLAGS=-O0)
	native=$(machines "$WEFT_BUILD/bin")
	# The suite's own build saves a first one.
	mkdir build
	cp -a "$WEFT_BUILD"/{bin,lib,obj,share,settings,syscall-table.h} build/

	make -s "${board[@]}" install DESTDIR="$PWD/crossed"
	[ "$(machines crossed)" = AArch64 ]
	ls crossed/usr/local/lib/{libweft{,-ctl,-lttng}.so.1,weft/lttng/lib/liblttng-ust-dl.so}
	make -q "${board[@]}"
	run -1 compiles CROSS_COMPILE=$CROSS install
	compiles install
	run -1 grep -e "$CROSS" -e -DWEFT_BOARD planned

	make -s CFLAGS=-O0 install DESTDIR="$PWD/native"
	[ "$(machines native)" = "$native" ]
	native/usr/local/bin/weft report --help | grep -e --html
	make -q CFLAGS=-O0
	# As under sudo, which clears the environment.
	touch before
	env -i PATH=/usr/bin:/bin make -s install DESTDIR="$PWD/again"
	[ -z "$(find build -newer before)" ]
	diff -r native again
	compiles CFLAGS=-O1 install
}

@test "the module follows KDIR, and headers that are replaced there by older files" {
	local release=include/generated/utsrelease.h original

	need_guest_kernels
	tree_enter
	module_shrink
	original=$(kernel_folder x86-6.1)
	mkdir kernel
	cp -aL "$original"/{.config,.kernelvariables,Makefile,Module.symvers,include,arch} kernel/
	ln -s "$original"/{scripts,tools} kernel/
	make -s module KDIR=kernel
	grep -aq 'built for 6\.1\.' weft.ko
	touch before
	make -s module KDIR=kernel
	[ -z "$(find build -name '*.*o' -newer before)" ]

	sed -i 's/"6\.1\./"7.7./' kernel/$release
	touch -r "$original/$release" kernel/$release
	make -s module KDIR=kernel
	grep -aq 'built for 7\.7\.' weft.ko

	make -s module KDIR="$(kernel_folder arm64)" CROSS_COMPILE=$CROSS
	[ "$(machines weft.ko)" = AArch64 ]
	run -2 make -s module KDIR=nowhere
	[ ! -e weft.ko ]
}

@test "a cross build refuses the module that this machine's headers give" {
	need_guest_kernels
	tree_enter
	module_shrink
	CC=${CROSS}gcc run -2 make -s module KDIR="$(kernel_folder x86-6.1)"
	[[ $output == *'CC builds for aarch64. Set KDIR and CROSS_COMPILE'* ]]
	[ ! -e weft.ko ]
}

@test "a board's build that fails leaves no file of the board before it" {
	tree_enter
	install -D "$WEFT_BUILD/bin/weftd" build/board/bin/weftd
	touch build/board/weft.ko
	run -2 make -s board CROSS_COMPILE=$CROSS CFLAGS=--no-such-flag KDIR=
	[[ $output == *no-such-flag* ]]
	[ -z "$(find build/board -type f)" ]
}
