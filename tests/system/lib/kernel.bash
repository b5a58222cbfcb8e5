# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# What the tests of kernel events share, on this machine and with guests.

# kernel_text FOLDER: leaves the trace in "text". babeltrace2 must have nothing to say about it.
kernel_text()
{
	trace_text "$1" >text 2>warnings
	cat warnings
	[ ! -s warnings ]
}

# marks_are NUMBERS: the marks of workload.c that "text" holds, in order.
marks_are()
{
	local found

	found=$(sed -nE 's/.*syscall_entry_getpgid: .* pid = 50*([0-9]+) }$/\1/p' text | xargs)
	echo "the marks are: $found"
	[ "$found" = "$1" ]
}

# Judges "text" of "workload namespaces": each process 1 leads to its own thread in the kernel.
namespaces_are_joined()
{
	local calls space tid tids=()

	for calls in 3 5; do
		space=$(sed -nE "s/.*inside: .* vtid = 1, .*pid_ns = ([0-9]+) .*calls = $calls .*/\\1/p" text)
		tid=$(sed -nE "s/.*child_tid = ([0-9]+),.*child_ns_inum = $space, .*\\[1\\] = 1 .*/\\1/p" text)
		echo "namespace $space has thread $tid"
		[ "$(grep -c "_getpgid: .* tid = $tid, .* pid = 500000$calls }" text)" -eq $calls ]
		grep -q " sched_switch: .* next_tid = $tid," text
		tids+=("$tid")
	done
	[ "${tids[0]}" != "${tids[1]}" ]
}
