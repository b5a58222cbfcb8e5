#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Kernel events with no module. Each test records only processes of its own.

load ../lib/flight
load ../lib/kernel

# tracking PID: makes the session "s", whose kernel events are those of that process.
tracking()
{
	weft create s -o trace
	weft track -k --pid="$1"
}

@test "100,000 system calls each lie between their two user events, with no module" {
	need_tracefs
	record --buffer-size=32M --syscall getppid -- "$PROGRAMS/order" getppid 100000
	grep -q '^weft: backend: shm' summary
	[ "$(counted lost)" -eq 0 ]
	kernel_text trace
	run -0 awk -f "$TOP/tests/vm/between.awk" text
	[ "$output" = "100000 calls between their events" ]
}

@test "record --kernel has the command's switch-ins and wakers, and nobody else's calls" {
	need_tracefs
	mkfifo pipe
	record_in_background --kernel -- sh -c 'echo $$ >pid; exec cat pipe'
	eventually test -s pid
	eventually grep -q cat "/proc/$(cat pid)/comm"
	eventually is_asleep "$(cat pid)"
	sh -c 'echo $$ >waker; "$0" marks 1 1; echo go >pipe' "$PROGRAMS/workload"
	wait_for_recorder
	kernel_text trace
	grep -q " sched_waking: .* tid = $(cat waker), .*interrupt = 0 }, { comm = \"cat\"" text
	grep -q " sched_switch: .* next_comm = \"cat\", next_tid = $(cat pid), next_prio = " text
	grep -q " lttng_statedump_process_state: .* tid = $(cat pid)," text
	grep -Eq ' syscall_entry_write: .* procname = "cat".*\{ fd = 1, buf = 0x[0-9A-F]+, count = 3 \}' text
	run -1 grep -v " pid = $(cat pid)," <(grep ' syscall_' text)
}

@test "two programs that are each process 1 join their own kernel events" {
	need_tracefs
	record --kernel -- "$PROGRAMS/workload" namespaces
	kernel_text trace
	namespaces_are_joined
}

@test "what the kernel drops before the daemon reads it is counted" {
	need_tracefs
	with_daemon_stopped command_has_finished --buffer-size=8k --syscall getpgid -- \
		sh -c "'$PROGRAMS/workload' marks 1 100000; echo done"
	[ "$(counted lost)" -gt 100000 ]
	[ $(($(counted recorded) + $(counted lost))) -eq 200000 ]
}

@test "an overwriting channel keeps the newest kernel events" {
	need_tracefs
	coproc "$PROGRAMS/workload" obey 3>&-
	tracking "$COPROC_PID"
	weft enable-channel -k --overwrite --subbuf-size=4k --num-subbuf=2 --read-timer=100s c
	weft enable-event -k -c c syscall_entry_getpgid
	weft start
	seq 1000 1499 >&"${COPROC[1]}"
	head -n 500 <&"${COPROC[0]}" >/dev/null
	weft stop
	[ "$(channel_has '.recorded + .lost.overwritten')" -eq 1000 ]
	[ "$(channel_has '.lost.overwritten')" -gt 0 ]
	trace_text trace 2>/dev/null | tail -n 1 | grep -q 'pid = 5001599 }'
}

@test "a process with thousands of threads has them all tracked, and no other" {
	need_tracefs
	coproc { exec "$PROGRAMS/workload" threads 3000 3>&-; }
	read -r <&"${COPROC[0]}"
	tracking "$COPROC_PID"
	weft enable-event -k syscall_entry_getpgid
	weft start
	diff <(find "/proc/$COPROC_PID/task" -mindepth 1 -maxdepth 1 -printf '%f\n' | sort -n) \
		<(in_tracefs sh -c "cat instances/weft-$(own_daemon).*[0-9]/set_event_pid")
}

@test "with WEFT_ONLY_TRACKED, as all of these tests have it, no instance sees other processes" {
	need_tracefs
	coproc { exec "$PROGRAMS/workload" threads 1 3>&-; }
	read -r <&"${COPROC[0]}"
	tracking "$COPROC_PID"
	weft enable-event -k block_rq_complete
	weft start
	in_tracefs sh -c "cd instances && grep -c . weft-$(own_daemon).*/set_event_pid" >counts
	[ -s counts ]
	run -1 grep -E '(^|:)0$' counts
}

@test "list -k gives both names and typed fields, and --syscall the arguments" {
	need_tracefs
	weft create s --no-output
	weft list -k --fields >events
	[ "$(grep -c '^[a-z]' events)" -gt 300 ]
	grep -qx 'kmem_mm_page_alloc (kmem:mm_page_alloc)' events
	grep -A2 -x 'irq_handler_entry (irq:irq_handler_entry)' events | xargs | grep -q 'i32 irq string name$'
	grep -A4 '^sock_inet_sock_set_state ' events | grep -qx '    enum(newstate) newstate'
	grep -A5 '^sched_pi_setprio ' events | xargs | grep -q 'string comm i32 tid i32 oldprio i32 newprio'
	weft list -k --syscall --fields | grep -A4 -x openat | xargs |
		grep -qx 'openat i32 dfd string filename i32 flags u32 mode'
}

@test "a kernel rule that cannot work says why" {
	need_tracefs
	weft create s -o trace
	run -1 weft enable-event -k sched_swich
	[[ $output == *'"sched_swich" matches no kernel event'*'nearest are sched_switch'* ]]
	run -1 weft enable-event -k sched:sched_swich
	run -0 weft enable-event -k 'absent:*'
	[[ $output == *'until a module brings one'* ]]
	run -1 weft enable-event -k x --probe='a b'
	[[ $output == *'SYMBOL+OFFSET'*'"a b"'* ]]
	run -1 weft enable-event -k x --userspace-probe="$PROGRAMS/workload:plain_functoin"
	[[ $output == *'has no function "plain_functoin"'*'nearest is plain_function'* ]]
	run -1 weft enable-event -k x --userspace-probe="sdt:$PROGRAMS/workload:workload:guard"
	[[ $output == *'has no SDT probe "workload:guard"'*'nearest is workload:guarded'* ]]
	run -1 weft enable-event -k x --userspace-probe="$TOP/README.md:main"
	[[ $output == *'not an ELF binary'* ]]
	run -2 weft enable-event -k x --userspace-probe=main
	run -1 weft enable-event -u x --function=vfs_read
	run -1 weft enable-event -k 'x*' --function=vfs_read
}

@test "a session with kernel filters and trackers is saved and loaded as it was" {
	need_tracefs
	weft create s -o trace
	weft track -k --pid=$$ --no-children
	weft enable-event -k --syscall getpgid --filter="\$ctx.prio < 30"
	weft save -o saved
	weft destroy
	weft load -i saved s
	weft save s -o again
	diff -r saved again
	grep -rq '"children": false' saved
}

@test "kernel events are recorded whether or not tracefs is mounted" {
	local prepare

	need_tracefs
	export -f in_tracefs
	for prepare in : 'mount -t tracefs tracefs /sys/kernel/tracing'; do
		rm -rf trace
		unshare --mount bash -ec "while umount /sys/kernel/tracing 2>/dev/null; do :; done; $prepare
			in_tracefs test -w instances
			weft record -o trace --syscall getpgid -- '$PROGRAMS/workload' marks 1 3"
		kernel_text trace
		marks_are '1 2 3'
	done
}

@test "a user who is not root is told the cause and the cure" {
	need_other_users
	run -125 as 1000 weft record -o trace --kernel -- true
	[[ $output == *'only root may record kernel events'*'Use sudo'* ]]
	[ ! -e trace ]
}

has_no_kernel_rings()
{
	! compgen -G "$WEFT_RUNDIR/*.state/weft-*"
}

@test "a kernel session that a new daemon may not have comes back stopped, and says why" {
	need_tracefs
	tracking $$
	weft enable-event -k --syscall getpgid
	weft start
	run ! has_no_kernel_rings
	kill_daemon
	weftd --daemonize --no-kernel
	weft status --json s | jq -e '(.recording | not) and (.notes | any(test("--no-kernel")))'
	eventually has_no_kernel_rings
}

@test "a new daemon that restores kernel rules asks no program for its state" {
	need_tracefs
	tracking $$
	weft enable-event -k --syscall getpgid
	weft start
	"$CALLBACKS" restate end >said 3>&- &
	eventually grep -q stated said
	kill_daemon
	weft status s
	sleep 0.2
	touch end
	wait $!
	[ "$(grep -c stated said)" -eq 1 ]
}
