#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage: syscall-table.sh COMPILER [FLAG]...
# Prints the system calls of the target's family: their numbers in its 64-bit and its 32-bit ABI,
# and their names and arguments. A family that syscalls.tbl lacks gets those of its kernel headers.
# A row of syscall_numbers has the low byte of each number, then their high 4 bits. 4095 means none.
# In syscall_texts, a byte from 128 up and the byte after it stand for text that came earlier. Below
# their top bit, 4 bits have its length less 3, and 11 bits its distance.
set -eu

from_table() {
	awk -v wide="$1" '!/^#/ && ($wide != "-" || $(wide + 1) != "-") {
		numbers = $wide " " $(wide + 1)
		$1 = $2 = $3 = $4 = ""
		print numbers $0
	}' "$(dirname "$0")/syscalls.tbl"
}

from_headers() {
	# A number may be a sum, or another call's name, so the preprocessor spells each one out.
	{
		echo "#include <asm/unistd.h>"
		echo "#include <asm/unistd.h>" | "$@" -E -dM - |
			sed -n 's/^#define __NR_\([a-z_][a-z0-9_]*\) .*/call "\1" __NR_\1/p' |
			grep -v -e '"syscalls"' -e '"arch_specific_syscall"' -e '"sync_file_range2"' | sort
	} | "$@" -E -P - | sed -n 's/^call "\(.*\)" /\1 /p' | while read -r name number; do
		echo "$((number)) $((number)) $name arg0:p arg1:p arg2:p arg3:p arg4:p arg5:p"
	done
}

case $("$@" -dumpmachine) in
x86_64-* | i?86-*) from_table 1 ;;
aarch64-* | arm*) from_table 3 ;;
*) from_headers "$@" ;;
esac | awk '{
	wide = $1 == "-" || $1 > 4095 ? 4095 : $1
	narrow = $2 == "-" || $2 > 4095 ? 4095 : $2
	numbers = numbers sprintf("\t{ %d, %d, %d },\n", wide % 256, narrow % 256,
		int(wide / 256) + 16 * int(narrow / 256))
	$1 = $2 = ""
	plain = plain substr($0, 3) ";"
} END {
	for (at = 1; at <= length(plain); at += size) {
		start = at > 2047 ? at - 2047 : 1
		earlier = substr(plain, start, at - start)
		for (size = 18; size >= 3; size--) {
			piece = substr(plain, at, size)
			if (length(piece) == size && (found = index(earlier, piece)))
				break
		}
		if (size >= 3) {
			code = 32768 + (size - 3) * 2048 + at - (start + found - 1)
			texts = texts sprintf("\\%03o\\%03o", int(code / 256), code % 256)
		} else {
			piece = substr(plain, at, size = 1)
			texts = texts (piece == ";" ? "\\0\"\n\t\"" : piece)
		}
	}
	printf "static const uint8_t syscall_numbers[][3] = {\n%s};\n", numbers
	printf "static const unsigned char syscall_texts[] =\n\t\"%s\";\n", texts
	printf "#define SYSCALL_TEXTS_BYTES %d\n", length(plain)
}'
