#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What a board can afford and offer: small files, an old glibc, and its own build system.

load ../lib/common

# code_and_data_bytes FILE: without the padding, up to a page of 64 KiB, that RELRO puts in the file.
code_and_data_bytes()
{
	size "$1" | awk 'NR == 2 { print $1 + $2 }'
}

# sizes_hold FOLDER STRIP
sizes_hold()
{
	"$2" -o library "$1/lib/libweft.so.1"
	"$2" -o daemon "$1/bin/weftd"
	size library daemon
	readelf --dynamic daemon | grep -q 'NEEDED.*libc\.so'
	[ "$(code_and_data_bytes library)" -le $((64 * 1024)) ]
	[ "$(code_and_data_bytes daemon)" -le $((400 * 1024)) ]
}

# relro_holds FOLDER: checks the programs, the three libraries, the five helpers and Python's module.
relro_holds()
{
	local file files

	mapfile -t files < <(find "$1"/{bin,lib} -type f \( -name weft -o -name weftd -o -name '*.so*' \))
	[ "${#files[@]}" -ge 10 ]
	for file in "${files[@]}"; do
		echo "$file"
		readelf --program-headers --dynamic "$file" >headers
		grep -q GNU_RELRO headers
		grep -q BIND_NOW headers
	done
}

setup_file()
{
	"$TOP/tests/vm/cross" arm64 all
	"$TOP/tests/vm/cross" armhf all
}

@test "libweft has at most 64 KiB of code and data, and weftd at most 400 KiB" {
	need_no_sanitizer "sanitizers are not for boards"
	sizes_hold "$WEFT_BUILD/arm64" aarch64-linux-gnu-strip
	sizes_hold "$WEFT_BUILD/armhf" arm-linux-gnueabihf-strip
	[ "$(uname -m)" = x86_64 ] || return 0
	"$TOP/tests/vm/cross" x86 bin/weftd lib/libweft.so.1
	sizes_hold "$WEFT_BUILD/x86" strip
}

@test "every program and library that is installed has full RELRO, on each machine" {
	relro_holds "$WEFT_BUILD/arm64"
	relro_holds "$WEFT_BUILD/armhf"
	relro_holds "$WEFT_BUILD"
}

@test "a board's programs call nothing that glibc 2.17 lacks, unless they have a fallback" {
	# The old headers made other calls of these, and daemon/base/compat.h has the last two.
	local known='__isoc23_strtou?ll?|[fl]?stat(at)?64|mknodat|fcntl64|getrandom|reallocarray' libc

	libc=$("$TOP/tests/vm/sysroot" arm64)/lib/aarch64-linux-gnu
	aarch64-linux-gnu-objdump -T "$libc"/{libc,libm,ld-}*.so.? | awk '/GLIBC_2\.17/ { print $NF }' | sort -u >old
	aarch64-linux-gnu-objdump -T "$WEFT_BUILD"/arm64/{bin/*,lib/*.so.1} |
		awk '/\*UND\*/ && /GLIBC_/ && $2 != "w" { print $NF }' | sort -u >used
	grep -qx mremap used
	run -1 grep -vxE "$known" <(comm -23 used old)
}

@test "make takes its tools from the environment, as Yocto gives them, or its arguments, as Buildroot does" {
	local sysroot tools

	sysroot=$("$TOP/tests/vm/sysroot" arm64)
	tools=(CC="aarch64-linux-gnu-gcc --sysroot=$sysroot" AR=aarch64-linux-gnu-ar CFLAGS=-O2
		LDFLAGS="-Wl,--as-needed,--hash-style=gnu")
	export PKG_CONFIG_SYSROOT_DIR=$sysroot PKG_CONFIG_LIBDIR=$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig
	# Most objects are as good as new ones, and compiling them again would show nothing more.
	mkdir build
	cp -a "$WEFT_BUILD"/arm64/{obj,*.h} build/
	rm build/obj/{lib/emit,near/lib/emit,near/daemon/main,tools/main}.o
	env "${tools[@]}" make -s -C "$TOP" -o "$PWD/build/settings" B="$PWD/build" BOARD=1 lib
	make -s -C "$TOP" -o "$PWD/build/settings" B="$PWD/build" BOARD=1 "${tools[@]}" \
		PREFIX=/usr DESTDIR="$PWD/root" install

	find root -type f -exec readelf --file-header {} + 2>/dev/null | grep Machine: >machines
	[ "$(grep -c AArch64 machines)" -gt 4 ]
	run -1 grep -v AArch64 machines
	readelf --program-headers root/usr/lib/libweft.so.1 | grep -q GNU_RELRO
	[ -x root/usr/bin/weftd ]
	run -1 grep -E 'babeltrace|libpfm' <(readelf --dynamic root/usr/bin/*)
}
