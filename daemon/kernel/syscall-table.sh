#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage: syscall-table.sh COMPILER [FLAG]...
# Prints the system calls of the target's family: their numbers in its 64-bit and its 32-bit ABI,
# and their names and arguments. A family that syscalls.tbl lacks gets those of its kernel headers.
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
	numbers = numbers sprintf("\t{ %d, %d },\n", $1 == "-" ? -1 : $1, $2 == "-" ? -1 : $2)
	$1 = $2 = ""
	texts = texts "\t\"" substr($0, 3) "\\0\"\n"
} END {
	printf "static const int16_t syscall_numbers[][2] = {\n%s};\n", numbers
	printf "static const char syscall_texts[] =\n%s;\n", texts
}'
