#!/bin/sh
# SPDX-License-Identifier: MIT
# Usage: syscall-table.sh COMPILER [FLAG]...
# Prints the system calls of the target's family: their numbers in its 64-bit and its 32-bit ABI,
# and their names and arguments. A family that syscalls.tbl lacks gets those of its kernel headers.
# In syscall_texts, the byte 128 + N stands for string N of syscall_arguments, the commonest ones.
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
	rows[NR] = substr($0, 3)
	plain_bytes += length(rows[NR]) + 1
	for (i = 4; i <= NF; i++) {
		if ($i in saving)
			saving[$i] += length($i)
		else
			saving[arguments[++nr_arguments] = $i] = 0
	}
} END {
	for (n = 0; n < 128; n++) {
		best = ""
		for (i = 1; i <= nr_arguments; i++) {
			if (!(arguments[i] in code) && saving[arguments[i]] > saving[best] + 0)
				best = arguments[i]
		}
		if (best == "")
			break
		code[best] = sprintf("\\%o", 128 + n)
		common = common "\t\" " best "\\0\"\n"
	}
	for (row = 1; row <= NR; row++) {
		count = split(rows[row], words)
		texts = texts "\t\"" words[1]
		for (i = 2; i <= count; i++)
			texts = texts ((words[i] in code) ? code[words[i]] : " " words[i])
		texts = texts "\\0\"\n"
	}
	printf "static const int16_t syscall_numbers[][2] = {\n%s};\n", numbers
	printf "static const char syscall_arguments[] = \"\"\n%s;\n", common
	printf "static const char syscall_texts[] =\n%s;\n", texts
	printf "#define SYSCALL_TEXTS_BYTES %d\n", plain_bytes
}'
