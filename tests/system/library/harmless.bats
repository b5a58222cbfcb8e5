#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# A traced program must not notice the tracer.

load ../lib/common

HARMLESS=$PROGRAMS/harmless

# Prints the system calls that the library makes up to a first event, as "NAME ORDINAL".
library_calls()
{
	awk -F '(' '{ nr[$1]++ } $1 == "getppid" { inside = !inside; next } inside { print $1, nr[$1] }' "$@"
}

@test "a daemon and its children each record under their own pid" {
	# cat keeps the recording open until the last descendant has ended.
	record -- sh -c "'$HARMLESS' daemonize | cat"
	all_arrived
	[ "$(cut -d ' ' -f 1 out | sort -u | wc -l)" -eq 4 ]
}

@test "a program may enter a user namespace, which takes a single thread" {
	need_user_namespaces
	record -- "$HARMLESS" user-namespace
	all_arrived
}

@test "a program may close every descriptor before its first event" {
	record -- "$HARMLESS" close-everything
	all_arrived
}

@test "the library adds no thread, descriptor, signal handler or blocked signal" {
	record -- env WEFT_DISABLE=1 "$HARMLESS" footprint
	mv out untraced
	record -- "$HARMLESS" footprint
	[ "$(counted recorded)" -eq 1 ]
	diff untraced out
	grep -qx $'Threads:\t1' out
	grep -qx $'SigCgt:\t0*' out
}

@test "errno is left alone" {
	local rseq

	for rseq in 1 0; do
		GLIBC_TUNABLES=glibc.pthread.rseq=$rseq \
			record --buffer-size=256K -- "$HARMLESS" errno 200000
		[ "$(counted recorded)" -eq 200001 ]
		[ "$(counted lost)" -eq 1 ]
	done
	WEFT_RUNDIR=$PWD/absent "$HARMLESS" errno 1
	WEFT_RUNDIR=/dev/null/absent "$HARMLESS" errno 1
}

@test "after its first event a program needs no system call but futex" {
	record --buffer-size=256K -- "$HARMLESS" sandbox 300000
	all_arrived
	took_rseq
}

@test "after its first event a program on the spare rings needs no system call but futex" {
	without_rseq record --buffer-size=256K -- "$HARMLESS" sandbox 300000
	all_arrived
	took_spares
}

@test "a recorded program finishes whichever of the library's system calls is denied" {
	local name nr when

	need strace
	record -- strace -o calls "$HARMLESS" start
	[ "$(counted recorded)" -eq 1 ]
	library_calls calls >list
	grep -q '^mremap' list
	while read -r name nr; do
		for when in "$nr" "$nr+"; do
			record -- strace -o calls -e "inject=$name:error=EPERM:when=$when" \
				"$HARMLESS" start </dev/null
			grep -q INJECTED calls
			[ "$(cat out)" = finished ]
			events >/dev/null || [ "$(counted recorded)" -eq 0 ]
		done
	done <list
}

@test "the program that creates an arena finishes whichever system call is denied" {
	local name nr

	need strace
	export WEFT_RUNDIR=$PWD/run WEFT_BACKEND=shm
	mkdir run
	strace -o calls "$HARMLESS" start
	library_calls calls >list
	grep -q '^fallocate' list
	while read -r name nr; do
		rm -f run/*
		run -0 strace -o calls -e "inject=$name:error=EPERM:when=$nr" "$HARMLESS" start
		grep -q INJECTED calls
		[ "$output" = finished ]
	done <list
}

@test "with no environment, no usable /dev/shm and no descriptors, a program runs as usual" {
	local options

	need_user_namespaces
	for options in ro size=4k nr_inodes=1 rw; do
		# shellcheck disable=SC2016
		run -7 unshare --map-root-user --mount sh -c \
			'mount -t tmpfs -o "$1" none /dev/shm && exec env -i "$2" report file <&- >&- 2>&-' \
			sh $options "$HARMLESS"
		[ "$(cat file)" = "descriptor 0" ]
		rm file
	done
}

@test "a program that starts with no descriptors is recorded, and gets descriptor 0" {
	run -7 record -- sh -c "exec '$HARMLESS' report file <&- >&- 2>&-"
	[ "$(cat file)" = "descriptor 0" ]
	[ "$(counted recorded)" -eq 2 ]
}

@test "a limit on file size or address space does not end a program" {
	mkdir run
	WEFT_RUNDIR=$PWD/run prlimit --fsize=4096 "$HARMLESS" emit 10
	record --buffer-size=64M -- prlimit --as=$((32 << 20)) "$HARMLESS" emit 10
	[ "$(counted recorded)" -eq 0 ]
	[ "$(counted lost)" -eq 10 ]
}

@test "with WEFT_DISABLE=1 the library makes no system call" {
	need strace
	mkdir run
	WEFT_DISABLE=1 WEFT_RUNDIR=$PWD/run strace -o calls "$HARMLESS" start
	[ "$(grep -c ^getppid calls)" -eq 2 ]
	[ -z "$(library_calls calls)" ]
	rmdir run
}
