#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Kernel events in guests, through tracefs and through the module. kernel-events.sh records.

load guest
load ../system/lib/kernel
load ../system/lib/reading

read -ra SOURCES <<<"${WEFT_KERNEL_SOURCES:-tracefs module}"

# The kernels share the parts between them. One that stands in for them all takes two boots.
# guest_for NAME FLAVOUR: prints the head of its script, and sets its options.
guest_for()
{
	local first='hotplug tracking filters state own_draining' second='calls probes late_module namespaces'

	echo "SOURCES='${SOURCES[*]}' SEED=${WEFT_SEED:-1} ROUNDS=$((MANY / 50)) BOTH='' ONCE=''"
	case $1 in
	x86-6.1) echo "BOTH='$first' MODULE=everything ONCE=with_probes" ;;
	x86-6.12) echo "BOTH='$second' MODULE='nesting packets swept_sites everything' ONCE=without_probes" ;;
	x86-newest) echo "BOTH='probes' MODULE=everything ONCE=with_probes" ;;
	x86-6.1-rt) echo "MODULE='killed random_calls everything'" ;;
	rest) echo "BOTH='$second $first' MODULE='nesting packets swept_sites killed random_calls' ONCE='with_probes without_probes'" ;;
	everything) echo MODULE=everything ;;
	esac
	[[ $1 != x86-6.1 ]] || options=(--cpus '3,maxcpus=128')
	[[ $1 != rest ]] || options=(--cpus 3)
	[[ $1 == rest || $1 == x86-6.12 ]] || return 0
	test_modules_build "$2" "$BATS_FILE_TMPDIR/modules" || return
	options+=(--add "i386:$PROGRAMS/workload" --add "$BATS_FILE_TMPDIR/modules/late.ko")
}

# Booting is slow, so the first test that needs a guest's results runs it for all of them.
# results FLAVOUR FOLDER: enters the folder of one part.
results()
{
	local name=$1 guest options=()

	[ -z "${WEFT_GUEST_KERNEL-}" ] || name=$([ "$2" = module/everything ] && echo everything || echo rest)
	guest=$BATS_FILE_TMPDIR/$name
	if [ ! -e "$guest.log" ]; then
		guest_for "$name" "$1" >"$guest.sh"
		cat "$BATS_TEST_DIRNAME"/{recording,kernel-events}.sh >>"$guest.sh"
		"$BATS_TEST_DIRNAME/run" --no-insmod --memory 2G --timeout 900 "${options[@]}" \
			--add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
			--add "$PROGRAMS/workload" --add "$PROGRAMS/order" \
			--add "$WEFT_BUILD/tests/vm/unprivileged" \
			"$1" "$guest.sh" "$guest" >"$guest.log" 2>&1 || :
	fi
	cat "$guest.log"
	grep -q "^PASS " "$guest.log"
	cd "$guest/$2" || return
	cat log
	[ "$(cat status)" -eq 0 ]
}

# each_source FLAVOUR PART JUDGE: the judge finds the trace in "text", and its source in $source.
each_source()
{
	local source

	for source in "${SOURCES[@]}"; do
		echo "through $source:"
		results "$1" "$source/$2"
		trace_text trace >text 2>warnings
		"$3"
	done
}

count()
{
	grep -Ec "$1" text
}

# agrees_with_ftrace FLAVOUR PART
agrees_with_ftrace()
{
	local source

	results "$1" "both/$2"
	for source in "${SOURCES[@]}"; do
		kernel_text "$source"
		"$BATS_TEST_DIRNAME/against-ftrace.py" pids ftrace text
	done
}

@test "6.1: counts and values agree with ftrace's" {
	agrees_with_ftrace x86-6.1 with_probes
}

# bats test_tags=repeat
@test "newest: counts and values agree with ftrace's" {
	agrees_with_ftrace x86-newest with_probes
}

@test "6.12: direct probes that do not fit take the generic route, and still agree with ftrace" {
	agrees_with_ftrace x86-6.12 without_probes
	run -1 grep -q vtids text
}

cpu_came_and_went()
{
	local ring=$((4 << 20)) memory='[.. | objects | select(.domain == "kernel")][0].memory_bytes'

	[ -n "${WEFT_GUEST_KERNEL-}" ] || [ "$(cat possible)" = 0-127 ]
	[ "$(jq "$memory" before.json)" -eq $((2 * ring)) ]
	[ "$(jq "$memory" after.json)" -eq $((3 * ring)) ]
	# Rings for all 128 would take 768 MiB.
	awk 'NR == 1 { before = $2 } END { print before - $2, "KiB"; exit before - $2 > 100000 }' memory
	marks_are '1 2'
	[ "$(count "(_getpgid|order:turn): \{ cpu_id = $(cat cpu) ")" -eq 4 ]
	[ "$(count "task_rename: \{ cpu_id = $(cat cpu) .*newcomm = \"workload\"")" -eq 2 ]
	jq -e '[.. | objects | select(.lost) | .lost[]] | add == 0' end.json
}

@test "6.1: memory follows the online CPUs, and a CPU that comes and goes has its own events" {
	each_source x86-6.1 hotplug cpu_came_and_went
}

tracking_was_followed()
{
	marks_are '1 101 4 5 105 52'
}

@test "6.1: the tracked set follows children or not, shrinks, and widens again" {
	each_source x86-6.1 tracking tracking_was_followed
}

filters_were_applied()
{
	local pid spaces

	pid=$(cat pid)
	mapfile -t spaces <spaces
	marks_are '2 8 9 3'
	[ "$(count ' sched_process_exec: ')" -eq 3 ]
	grep -q "{ pid = $pid, tid = $pid, vpid = $pid, vtid = $pid, procname = \"workload\", prio = 20, pid_ns = ${spaces[0]}, net_ns = ${spaces[1]}, mnt_ns = ${spaces[2]} }, { pid = 5000008 }" text
	grep -q 'prio = 25, .*{ pid = 5000003 }' text
	grep -q 'without a context that this filter needs' refusal
	jq -e '[.. | objects | select(.lost) | .lost[]] | add == 0' status.json
}

@test "6.1: filters see fields and contexts, and judge each event by the rules of its time" {
	each_source x86-6.1 filters filters_were_applied
}

state_was_dumped()
{
	local pid device

	pid=$(cat pid)
	device=$(($(cut -d : -f 1 disk) << 20 | $(cut -d : -f 2 disk)))
	[ "$(count "_process_state: .* tid = $pid, pid = $pid, .* name = \"sleep\", type = 0, .* status = 5")" -eq 2 ]
	grep -q '_process_state: .* tid = 2, pid = 2, ppid = 0, name = "kthreadd", type = 1' text
	grep -q "_file_descriptor: .* pid = $pid, fd = 7, .* fmode = 1, filename = \"/script\"" text
	grep -q '_interrupt: .* action = "virtio0' text
	grep -q "_block_device: .* dev = $device, diskname = \"vda\"" text
	# Written, and in a hurry.
	grep -q " block_rq_issue: .* dev = $device, sector = 24, nr_sector = 8, .*rwbs = 33," text
}

@test "6.1: the state dump has threads, descriptors, interrupts and disks" {
	each_source x86-6.1 state state_was_dumped
}

draining_was_left_out()
{
	grep -q ' kmem_mm_page_alloc: .* procname = "worker"' text
	grep -q ' syscall_entry_connect: ' text
	run -1 grep -E ' (kmem|syscall)_.*procname = "weftd[^"]*", interrupt = 0' text
}

@test "6.1: weft record does not record its own draining" {
	each_source x86-6.1 own_draining draining_was_left_out
}

# linkat_is PREFIX OLD NEW
linkat_is()
{
	[ "$source" = module ] || set -- "$1" '' ''
	grep -q " $1_entry_linkat: .*{ olddfd = -5, oldname = \"$2\", newdfd = -6, newname = \"$3\", flags = 7 }" text
}

calls_have_arguments()
{
	local prefix

	for prefix in syscall compat_syscall; do
		linkat_is $prefix /first /second
		linkat_is $prefix '(null)' '(fault)'
		linkat_is $prefix /edge ''
		linkat_is $prefix "$(printf 'x%.0s' {1..4095})" /second
		[ "$(count " ${prefix}_exit_linkat: .*ret = -22 ")" -eq 4 ]
		kernel_text narrow
	done
	grep -q ' compat_syscall_entry_getpgid: .* pid = 5000001 }' text
	grep -q ' syscall_entry_getpgid: .* pid = 5000002 }' text
}

@test "6.12: system calls have named arguments, strings and results, a 32-bit program's too" {
	each_source x86-6.12 calls calls_have_arguments
}

probes_fired()
{
	local address

	address=$(awk '$3 == "ksys_sync" { print toupper($1) }' symbols)
	[ "$(count ' at: ')" -eq 1 ]
	# The probe lies after a landing pad, if there is one.
	grep -Eq " at: .*\"sync\", .*callstack_kernel = \[ \[0\] = 0x${address%?}., \[1\].* \{ ip = 0x${address%?}. \}" text
	grep -Eq ' duplicate_entry: .*"sh".*\{ ip = 0x[0-9A-F]+, parent_ip = 0x[0-9A-F]+ \}' text
	grep -Eq ' duplicate_return: .*"sh".*\{ ip = 0x[0-9A-F]+, parent_ip = 0x[0-9A-F]+, retval = 10 \}' text
	[ "$(count ' void_(entry|return): .*"sync"')" -eq 2 ]
	[ "$(count ' plain: .*"workload"')" -eq 7 ]
	[ "$(count ' guarded: .*"workload"')" -eq 9 ]
	[ "$(count ' twice: .*"workload"')" -eq 18 ]
	grep -q 'cannot probe "no_such_function": there is no such symbol' refusal
	grep -rq '"userspace_probe": "sdt:/bin/workload:workload:guarded"' saved
	[ ! -s left ]
	kernel_text recorded
	[ "$(count ' plain_function: ')" -eq 4 ]
}

@test "6.12: kprobes, functions, ELF symbols and SDT notes give events, and leave nothing behind" {
	each_source x86-6.12 probes probes_fired
}

# bats test_tags=repeat
@test "newest: kprobes, functions, ELF symbols and SDT notes give events, and leave nothing behind" {
	each_source x86-newest probes probes_fired
}

@test "6.12: another daemon removes no site of a uprobe that a kept channel has" {
	results x86-6.12 module/swept_sites
	kernel_text trace
	[ "$(wc -l <kept)" -eq 2 ]
	[ "$(count ' twice: ')" -eq 10 ]
	jq -e '.gaps == [] and .channels[0].rules[0].matches == 1' status.json
	[ ! -s left ]
}

late_events_have_types()
{
	grep -qx 'late_kinds (late:kinds)' listed
	jq -e '.channels[0].rules[0].matches == 1 and .notes == []' loaded.json
	diff - <(grep -v ' weft:gap: ' text | cut -d '{' -f 3-) <<-'EOF'
	 colour = ( "BLUE" : container = 3 ), negative = -3, text = "a \"string\"", pair = [ [0] = 3, [1] = 3000 ], _squares_length = 3, squares = [ [0] = 0, [1] = 1, [2] = 4 ], tag = "late", pointer = 0xABC }
	 colour = ( <unknown> : container = 0 ), negative = 0, text = "a \"string\"", pair = [ [0] = 0, [1] = 0 ], _squares_length = 0, squares = [ ], tag = "late", pointer = 0xABC }
	EOF
}

@test "6.12: a module that is loaded in mid-session has its events recorded, with their types" {
	each_source x86-6.12 late_module late_events_have_types
}

@test "6.12: two programs that are each process 1 join their own kernel events" {
	each_source x86-6.12 namespaces namespaces_are_joined
}

@test "6.12: packets have their addresses, ports and TCP sequence numbers" {
	local event first loopback='saddr = \[ \[0\] = 127, \[1\] = 0, \[2\] = 0, \[3\] = 1 \]'

	results x86-6.12 module/packets
	kernel_text trace
	for event in net_dev_queue net_if_receive_skb; do
		first=$(sed -nE "s/.* $event: .*$loopback.* seq = ([0-9]+), ack_seq = 0, .* flags = 0x2 .*/\\1/p" text)
		grep -q " $event: .* ack_seq = $(((first + 1) % (1 << 32))), .* flags = 0x12 " text
		grep -q " $event: .* name = \"lo\", .*$loopback.*\"udp\".* dest_port = 9 " text
		[ ! -s out ] || grep -q " $event: .*\"ipv6\".* \[7\] = 0x1 .*\"udp\".* dest_port = 9 " text
	done
	back_ends_agree trace
	grep -q '"dest_port":9' direct.json
}

@test "6.12: a record that interrupts another is kept, and harms neither" {
	results x86-6.12 module/nesting
	trace_text trace >text 2>warnings
	run -1 grep -v 'Tracer discarded' warnings
	marks_are "$(seq -s ' ' 300)"
	[ "$(count ' nested: .*"workload"')" -eq 300 ]
	# Each record of the kprobe hits it again, which the kernel skips.
	jq -e --argjson n "$(count ' nested: ')" '.channels[0].lost | .skipped == $n and add == $n' status.json
}

@test "PREEMPT_RT: a killed daemon's channel records on, and its successor resumes or ends it" {
	results x86-6.1-rt module/killed
	kernel_text trace
	marks_are '1 2 3 4 5 6'
	[ "$(count ' task_rename: .*newcomm = "workload"')" -eq 3 ]
	[ "$(head -n 1 rings)" -gt 0 ]
	[ "$(tail -n 1 rings)" -eq 0 ]
}

@test "PREEMPT_RT: a user's random calls and scribbles get nothing, and spoil no kernel event" {
	results x86-6.1-rt module/random_calls
	kernel_text trace/kernel
	marks_are "$(seq -s ' ' "$(cat count)")"
	jq -e '[.. | objects | select(.domain == "kernel") | .lost[]] | add == 0' status.json
}

everything_is_recorded()
{
	local name

	results "$1" module/everything
	babeltrace2 --no-delta --names=none --fields=emf trace 2>warnings | cut -d ' ' -f 2 |
		awk '{ count[$1]++ } END { for (name in count) print name, count[name] }' >names
	[ "${PIPESTATUS[0]}" -eq 0 ]
	run -1 grep -v 'Tracer discarded' warnings
	jq -c '.. | objects | select(.lost) | [.recorded, .lost, .rules[0].matches]' status.json
	jq -e '[.. | objects | select(.lost)][0] | .recorded == '"$(awk '{ n += $2 } END { print n }' names)"' and
		.lost.damaged == 0 and .rules[0].matches > 400' status.json
	for name in sched_switch sched_process_fork irq_softirq_entry syscall_entry_openat \
		signal_deliver net_dev_queue kmem_mm_page_alloc timer_hrtimer_start lttng_statedump_end; do
		grep -q "^$name: " names
	done
	wc -l names
	back_ends_agree trace
	# To release the events one at a time, with a grace period for each, would add 20 seconds or more.
	awk -v unit="${WEFT_GUEST_SLOWDOWN:-1}" '{
		took = $3 - $2
		first = NR == 1 ? took : first
		print $1, took, "s"
		slow += took > (NR == 1 ? 30 * unit : NR == 4 ? first + 10 * unit : 10 * unit)
	} END { exit slow || NR != 4 }' durations
}

@test "6.1: every event is recorded under load, and sessions start and end in seconds" {
	everything_is_recorded x86-6.1
}

# bats test_tags=repeat
@test "6.12: every event is recorded under load, and sessions start and end in seconds" {
	everything_is_recorded x86-6.12
}

# bats test_tags=repeat
@test "newest: every event is recorded under load, and sessions start and end in seconds" {
	everything_is_recorded x86-newest
}

# bats test_tags=repeat
@test "PREEMPT_RT: every event is recorded under load, and sessions start and end in seconds" {
	everything_is_recorded x86-6.1-rt
}
