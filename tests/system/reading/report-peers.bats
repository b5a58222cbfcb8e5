#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# On programs from Debian, a report agrees with tools that share nothing with Weft.

load ../lib/instance

EXAMPLES=/usr/share/doc/zlib1g-dev/examples

# agree: the files "theirs" and "ours" have the same lines, and there are some.
agree()
{
	[ -s theirs ]
	diff -u <(sort theirs) <(sort ours)
	cat ours
}

# Prints each path of calls with its count. A function that calls itself stays on one path.
uftrace_paths()
{
	uftrace dump --no-pager --no-libcall -d calls | awk '
		$3 == "[entry]" {
			sub(/\(.*/, "", $4)
			name[++depth] = $4
			path[depth] = path[depth - 1] ($4 == name[depth - 1] ? "" : "/" $4)
			count[path[depth]]++
		}
		$3 == "[exit" { depth-- }
		END { for (each in count) print each, count[each] }'
}

# calls_agree EXAMPLE [ARGUMENT]...: with "input" as its input, whatever its exit status.
calls_agree()
{
	need uftrace "$EXAMPLES/$1.c"
	cc -O2 -g -w -finstrument-functions -o "$1" "$EXAMPLES/$1.c" -lz
	rm -rf calls
	# Unless it records calls of libraries, uftrace misses the function that calls exit().
	uftrace record --no-event -d calls "./$1" "${@:2}" <input >out || :
	record --functions -- "./$1" "${@:2}" <input || :
	weft report --json trace >report.json

	uftrace report --no-pager --no-libcall -d calls -f call | awk 'NR > 2 && $2 != "exit" { print $2, $1 }' >theirs
	jq -r '.spans[] | "\(.name) \(.finished + .open + .unpaired)"' report.json >ours
	agree
	jq -e 'all(.spans[]; .unpaired == 0)' report.json

	uftrace_paths | grep -v '/exit ' >theirs
	jq -r 'foreach .tree[] as $node ([]; .[:$node.depth] + [$node.name];
		"/\(join("/")) \($node.count)")' report.json >ours
	agree
}

# leaks_agree COMMAND...
leaks_agree()
{
	need valgrind "$1"
	valgrind --run-libc-freeres=no --run-cxx-freeres=no --log-file=log "$@" >out
	tr -d , <log | sed -nE 's/.*in use at exit: ([0-9]+) bytes in ([0-9]+) blocks/\1 \2/p' >theirs
	record --malloc -- "$@"
	weft report --json trace | jq -r '.unfreed | "\(map(.bytes) | add // 0) \(map(.count) | add // 0)"' >ours
	agree
}

# syscalls_agree PATH [ARGUMENT]...: from the exec on, since Weft also records what leads up to it.
syscalls_agree()
{
	local first_ns exec_ns

	need strace
	strace -f -c -U name,calls -o log "$@" >out 2>summary
	# The report lists the calls that have a duration, and on x86 sigreturn has no exit event.
	awk 'NR > 2 && $1 !~ /^(-|total$)|sigreturn/ { print $1, $2 }' log >theirs
	record --kernel -- "$@"
	weft view --json trace | cut -d , -f 1,2 >moments
	first_ns=$(sed -n '1s/.*://p' moments)
	exec_ns=$(sed -n '/"syscall_entry_execve"/ { s/.*://p; q }' moments)
	weft report --json --begin "$((exec_ns - first_ns))ns" trace |
		jq -r '.syscalls[] | "\(.name) \(.count)"' | grep -v sigreturn >ours
	agree
}

files_make()
{
	mkdir -p files/{a,b}/{c,d}
	seq 20000 | tee files/{a,b}/{c,d}/numbers >input
}

@test "the counts of recursive calls, and the call tree, are uftrace's" {
	: >input
	calls_agree enough 60 7 11
}

@test "the counts of calls that a library makes back are uftrace's" {
	seq 500000 | gzip >input
	calls_agree gun
	calls_agree minigzip -d
}

@test "the calls that a program exits from are counted as uftrace counts them" {
	echo 'This is not compressed.' >input
	calls_agree gzjoin input
	jq -e 'any(.spans[]; .name == "bail" and .open == 1)' report.json
}

# None of these keeps a copy of its environment, which differs under each tool.
@test "the blocks and bytes that are never freed are valgrind's" {
	files_make
	leaks_agree sed s/1/2/ input
	leaks_agree grep -c '1.*2' input
	leaks_agree tar -cf archive files
	leaks_agree ls -lR files
	leaks_agree xz -T1 -c input
	leaks_agree git hash-object input
	leaks_agree jq -n '[range(1000)] | add'
}

@test "the counts of system calls are strace's" {
	need_tracefs
	files_make
	syscalls_agree /bin/tar -cf /dev/stdout files
	syscalls_agree /usr/bin/find files -size +1
	syscalls_agree /bin/gzip -c input
	syscalls_agree /bin/sh -c '/bin/cat input; /bin/ls files; :'
}
