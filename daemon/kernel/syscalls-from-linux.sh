#!/bin/bash
# SPDX-License-Identifier: MIT
# Usage: syscalls-from-linux.sh LINUX-SOURCE
# Collects each system call's numbers, and the names and kinds of its arguments, into syscalls.tbl.
# A call that the table has keeps its rows. Older kernels may still have a call that this one has
# dropped, and would give any value for an argument that this one has added.
set -euo pipefail
export LC_ALL=C
table=$(dirname "$(readlink -f "$0")")/syscalls.tbl
cd "$1"

# definitions PLACE FOLDER...: prints "define PLACE FUNCTION ARGUMENT:KIND...".
definitions()
{
	# shellcheck disable=SC2016 # It is awk's.
	find "${@:2}" -name '*.c' ! -name nommu.c ! -name posix-stubs.c -print0 | sort -z |
		xargs -0 awk -v place="$1" '
	function kind(call, type, name) {
		if (type ~ /^(const )?char __user \*$/ && name !~ /buf|ptr|val|list|addr|^arg$/ &&
		    call !~ /(host|domain)name$/)
			return "s"
		if (type ~ /\*|uptr_t|cap_user|sighandler/ || name ~ /^(new_|old_)?addr|^(start|brk)$/)
			return "p"
		if (type ~ /size_t|unsigned long|ulong_t|u64|old_sigset_t/)
			return "L"
		if (type ~ /aio_context_t/)
			return "p"
		if (type ~ /long|off_t/)
			return "l"
		return type ~ /unsigned|u32|uint|mode_t|[ug]id_t|qid_t/ ? "u" : "i"
	}
	/^(COMPAT_)?SYSCALL(32)?_DEFINE[0-6]\(/ { text = ""; open = 1 }
	open {
		text = text " " $0
		if (gsub(/\(/, "(", text) > gsub(/\)/, ")", text))
			next
		open = 0
		prefix = text ~ /^ (COMPAT_|SYSCALL32)/ ? "compat_sys_" : "sys_"
		gsub(/\/\*[^\/]*\*\//, "", text)
		# A value of 64 bits that takes two registers.
		while (match(text, /(arg_u32p|compat_arg_u64_dual|SC_ARG64)\([a-z_]*\)/)) {
			name = substr(text, RSTART, RLENGTH - 1)
			sub(/.*\(/, "", name)
			text = substr(text, 1, RSTART - 1) "u32, " name "_lo, u32, " name "_hi" \
			       substr(text, RSTART + RLENGTH)
		}
		gsub(/[ \t]+/, " ", text)
		sub(/^[^(]*\( ?/, "", text)
		sub(/ ?\).*/, "", text)
		count = split(text, word, / ?, ?/)
		row = "define " place " " prefix word[1]
		for (i = 2; i < count; i += 2)
			row = row " " word[i + 1] ":" kind(word[1], word[i], word[i + 1])
		print row
	}'
}

# calls COLUMN PLACE TABLE ABIS: prints "call COLUMN PLACE NUMBER NAME FUNCTION...".
calls()
{
	awk -v column="$1" -v place="$2" -v abis="^($4)\$" '!/^#/ && $2 ~ abis {
		print "call", column, place, $1, $3, (column % 2 ? "-" : $5), $4 }' "$3"
}

known=$(grep -v '^#' "$table")
found=$({
	definitions any block drivers/{char,pci} fs io_uring ipc kernel mm net security
	definitions x86 arch/x86/{kernel,entry}
	definitions arm arch/arm64/kernel
	calls 1 x86 arch/x86/entry/syscalls/syscall_64.tbl 'common|64'
	calls 2 x86 arch/x86/entry/syscalls/syscall_32.tbl i386
	calls 3 arm scripts/syscall.tbl 'common|64|renameat|rlimit|memfd_secret'
	calls 4 arm arch/arm64/tools/syscall_32.tbl common
} | awk '
	$1 == "define" {
		key = $2 " " $3
		$1 = $2 = $3 = ""
		# Of the variants of clone, x86-64 has the last and the others the first.
		last[key] = $0
		if (!(key in first) || key ~ /sigsuspend/)
			first[key] = $0
		next
	}
	{
		arguments = ""
		for (i = NF; i >= 6; i--) {
			if (("any " $i) in first)
				arguments = $2 == 1 ? last["any " $i] : first["any " $i]
			if (($3 " " $i) in first)
				arguments = first[$3 " " $i]
		}
		row = $5 arguments
		gsub(/ +/, " ", row)
		sub(/ $/, "", row)
		rows[row]
		number[row, $2] = $4
	}
	END {
		for (row in rows) {
			for (column = 1; column <= 4; column++)
				printf "%s ", (row, column) in number ? number[row, column] : "-"
			print row
		}
	}')
cat >"$table" <<END
# Made by syscalls-from-linux.sh, last from Linux $(make -s kernelversion). Do not edit.
# The kinds: int, unsigned, long, unsigned Long, pointer, string.
# x86-64 i386 arm64 arm NAME ARGUMENT:KIND...
$(awk 'NR == FNR { known[$5] } NR == FNR || !($5 in known)' <(echo "$known") - <<<"$found" | sort -k 5)
END
