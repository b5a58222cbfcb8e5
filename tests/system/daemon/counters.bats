#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Counter contexts on this machine. tests/vm/counters.bats has a guest with hardware counters.

load ../lib/instance
load ../lib/counters

COUNTED=$PROGRAMS/counted

has()
{
	weft add-context --list -u | grep -qx "perf:thread:$1"
}

# Of the software counters, migrations is the one that takes a descriptor, and rights.
need_migrations()
{
	has migrations || skip "this user may not count migrations"
}

need_denied_user()
{
	need_other_users
	(($(</proc/sys/kernel/perf_event_paranoid) >= 2)) || skip "the kernel denies no user a counter"
	cp "$COUNTED" copy/tests/system/programs
	COUNTED=$PWD/copy/tests/system/programs/counted
}

# counting NAME CONTEXTS: starts a session that records into the folder NAME.
counting()
{
	weft create "$1" -o "$1"
	weft enable-event -u 'counted:*'
	weft add-context -u -t "vtid,$2"
	weft start
}

@test "faults, switches and time rise by what each of 8 threads did" {
	record -t perf:thread:page-faults,perf:thread:minor-faults,perf:thread:major-faults \
		-t perf:thread:context-switches,perf:thread:task-clock -- "$COUNTED" software
	run ! grep warning summary
	rises trace perf_thread_page_faults pages 8 8
	rises trace perf_thread_minor_faults pages 8 8
	run ! rises trace perf_thread_major_faults pages 8 8
	rises trace perf_thread_task_clock spun 8 5000000
	values trace perf_thread_context_switches | awk '
		$2 == "sleeps" { excess[$1] = $4 - last[$1] - $3 }
		$2 == "preempted" && excess[$1] >= -2 && excess[$1] <= $3 + 4 { right++ }
		{ last[$1] = $4 }
		END { exit right != 8 }'
}

@test "migrations rise by the moves, and aliases and libpfm4's names share one counter" {
	need_two_cpus
	need_migrations
	record -t perf:thread:cpu-migrations,perf:thread:migrations,perf:thread:PERF_COUNT_SW_CPU_MIGRATIONS \
		-t callstack-user -- "$COUNTED" moves
	rises trace perf_thread_migrations moves 8 0
	aliases_agree trace perf_thread_cpu_migrations perf_thread_migrations
	aliases_agree trace perf_thread_migrations perf_thread_PERF_COUNT_SW_CPU_MIGRATIONS
}

@test "rdpmc: instructions rise by a loop's length, with no system call" {
	has instructions || skip "this machine has no hardware counters"
	[[ $(uname -m) == x86_64 ]] || skip "this machine is no x86-64"
	record -t perf:thread:instructions -- "$COUNTED" loops
	rises trace perf_thread_instructions instructions 16 20000
	record -t perf:thread:instructions,perf:thread:cycles -- "$COUNTED" sealed
	rises trace perf_thread_instructions instructions 100 20000
}

@test "10,000 short threads and a fork leak nothing, and a child counts its own" {
	need_migrations
	record -t perf:thread:page-faults,perf:thread:migrations,perf:thread:alignment-faults \
		-- "$COUNTED" churn 10000
	run ! grep warning summary
	nothing_leaked out 2
	child_counts_its_own trace
}

@test "sessions share a thread's counter, and it is released when they are gone" {
	local input answers count

	need_migrations
	coproc "$COUNTED" lingers 3>&-
	input=${COPROC[1]} answers=${COPROC[0]}
	holds()
	{
		echo >&"$input"
		read -r _ count _ <&"$answers"
		[ "$count" -eq "$1" ]
	}
	counting a perf:thread:migrations,perf:thread:emulation-faults
	holds 2
	counting b perf:thread:migrations
	holds 2
	weft destroy --all
	counting c perf:thread:alignment-faults
	holds 1
	exec {input}>&-
}

@test "a counter whose descriptor is taken away is marked and reported, and the file is untouched" {
	need_migrations
	record -t perf:thread:migrations,perf:thread:cs -- "$COUNTED" closes
	grep -q 'warning: some values of perf:thread:migrations are marked as unread: .* closed' summary
	[ "$(values trace perf_thread_migrations | grep -n "$UNREAD" | cut -d: -f1)" = 2 ]
	[ "$(values trace perf_thread_cs | grep -vc "$UNREAD")" -eq 2 ]
	weft view trace | grep -q 'after.*perf_thread_migrations=unread perf_thread_cs=[0-9]'
}

@test "an event in a child of vfork leaves the parent its counters" {
	need_migrations
	record -t perf:thread:migrations -- "$COUNTED" lends
	values trace perf_thread_migrations | grep -Eq ' after 0 [0-9]{1,9}$'
}

@test "counters take at most a quarter of a program's descriptors" {
	need_migrations
	record -t perf:thread:migrations,perf:thread:alignment-faults,perf:thread:emulation-faults \
		-- prlimit --nofile=11 "$COUNTED" lingers <<<'' 3>&- 4>&-
	[ "$(cut -d' ' -f2 out)" -le 2 ]
	grep -q 'emulation-faults are marked as unread: a thread could not open' summary
}

@test "a denied call to read a counter is marked and reported" {
	need strace
	record -t perf:thread:page-faults -- strace -o /dev/null -e inject=getrusage:error=EPERM "$COUNTED" closes
	[ "$(values trace perf_thread_page_faults | grep -c "$UNREAD")" -eq 2 ]
	grep -q 'page-faults are marked as unread: .* denied' summary
}

@test "signal handlers may fire probes while their threads attach and read" {
	need_migrations
	record -t perf:thread:migrations,perf:thread:task-clock -- "$COUNTED" signals
	values trace perf_thread_migrations >steps
	[ "$(grep -c "signal 0 [0-9]\{1,6\}$" steps)" -gt 10 ]
	run ! grep "start 0 $UNREAD" steps
}

@test "root's session gets a counter that the kernel denies the user, also in a pid namespace" {
	need_two_cpus
	need_denied_user
	counting trace perf:thread:migrations
	as 54321 "$COUNTED" moves
	unshare --pid --fork setpriv --reuid=54321 --regid=54321 --clear-groups "$COUNTED" moves
	weft destroy 2>&1 | tee summary
	run ! grep warning summary
	rises trace perf_thread_migrations moves 16 0
	[ ! -e "$WEFT_RUNDIR/weft-1.counters" ]

	rm -r trace
	record -t perf:thread:migrations -- setpriv --reuid=54321 --regid=54321 --clear-groups "$COUNTED" moves
	rises trace perf_thread_migrations moves 8 0
}

@test "root's daemon opens only a counter that it published, and only for the one who asks" {
	need_denied_user
	need /usr/bin/python3
	counting trace perf:thread:migrations
	as 54321 /usr/bin/python3 - "$WEFT_RUNDIR/weft-1.counters" $$ >answers <<-'EOF'
		import os, socket, struct, sys
		def connect():
		    daemon = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
		    daemon.connect(sys.argv[1])
		    return daemon
		def ask(tid, config, tail=b""):
		    daemon = connect()
		    daemon.send(struct.pack("iIIIIIQQ", tid, 0, 1, 0, 1, 0, config, 0) + tail)
		    return len(socket.recv_fds(daemon, 1, 1)[1])
		silent = [connect() for _ in range(100)]
		own, other = os.getpid(), int(sys.argv[2])
		print(ask(own, 4), ask(own, 3), ask(other, 4), ask(0, 4), ask(-1, 4), ask(own, 4, b"x"))
	EOF
	[ "$(<answers)" = "1 0 0 0 0 0" ]
}

@test "a request that is slow to dispose of holds up no command" {
	need_denied_user
	need /usr/bin/python3
	counting trace perf:thread:migrations
	# The daemon is left with the last reference to a socket whose close() waits for its reader.
	stop_process "$(own_daemon)"
	/usr/bin/python3 - "$WEFT_RUNDIR/weft-1.counters" "$(own_daemon)" <<-'EOF'
		import os, select, signal, socket, struct, subprocess, sys
		try:
		    server = socket.create_server(("127.0.0.1", 0))
		    slow = socket.create_connection(server.getsockname())
		    slow.setblocking(False)
		    slow.send(bytes(1 << 25))
		    slow.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
		    daemon = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
		    daemon.connect(sys.argv[1])
		    socket.send_fds(daemon, [b"x"], [slow.fileno()])
		    slow.close()
		finally:
		    os.kill(int(sys.argv[2]), signal.SIGCONT)
		select.select([daemon], [], [], 0.5)
		subprocess.run(["weft", "destroy"], timeout=20, check=True)
	EOF
}

@test "a stopped daemon holds a program up once, and its counters are marked" {
	need_denied_user
	need strace
	counting trace perf:thread:migrations
	as 54321 "$COUNTED" closes
	stop_process "$(own_daemon)"
	strace -f -o calls -e trace=ppoll setpriv --reuid=54321 "$COUNTED" churn 80
	kill -CONT "$(own_daemon)"
	[ "$(grep -c ppoll calls)" -eq 1 ]
	weft destroy 2>&1 | grep -q 'migrations are marked as unread: a thread could not open'
}

@test "a counter that is denied is refused with the cause and the cure" {
	need_denied_user
	run -125 as 54321 weft record -o trace -t perf:thread:migrations -- "$COUNTED" closes
	[[ $output == *'migrations is denied to this user by kernel.perf_event_paranoid'*'Record as root'* ]]
	[ ! -e trace ]
	as 54321 weft record -o trace -t perf:thread:page-faults -- "$COUNTED" software
	rises trace perf_thread_page_faults pages 8 8
}

@test "a container that forbids counters is named as the cause" {
	need strace
	need_no_sanitizer "its check for leaks cannot run under strace"
	run -125 strace -fo /dev/null -e inject=perf_event_open:error=EPERM \
		weft record -o trace -t perf:thread:cycles true
	[[ $output == *'denied by this container or kernel'*'Allow perf_event_open'* ]]
}

@test "a counter that is absent or misspelt is refused, and changes nothing" {
	local name cause

	weft create s -o trace
	weft enable-event -u 'counted:*'
	weft status --json >before
	while read -r name cause; do
		run -1 weft add-context -u -t "vtid,$name"
		[[ $output == *"$cause"* ]] || { echo "$output" && false; }
	done <<-EOF
		perf:thread:cylces the nearest is cycles
		perf:thread: there is no counter ""
		perf:thread:raw:3c:x a raw counter is raw:rHEX:NAME
		perf:thread:raw:r3c a raw counter is raw:rHEX:NAME
		perf:thread:raw:r11112222333344445:x up to 16 digits
		perf:thread:raw:r3c:a"b letters, digits and
		perf:thread:$(printf 'x%.0s' {1..300}) up to 255 letters
		perf:thread:branch-prefetches is absent
		perf:cpu:cycles is for kernel events
	EOF
	has cycles || {
		run -125 weft record -o none -t perf:thread:cycles true
		[[ $output == *'offers no hardware counters'*'virtual PMU'* && ! -e none ]]
	}
	run -2 weft record -o none -t perf:cpu:cycles true
	[[ $output == *'add --kernel'* ]]
	weft status --json | diff before -
}

@test "each counter that is listed can be recorded, under LTTng's field name" {
	local name

	has page-fault
	has cs
	for name in $(weft add-context --list -u | grep '^perf:' | head -60); do
		record -t "$name" -- "$COUNTED" lingers <<<''
		values trace "${name//[^A-Za-z0-9]/_}" | grep -Eq ' [0-9]{1,19}$'
	done
}

@test "a session with counters is saved and loaded" {
	counting trace perf:thread:faults,perf:thread:page-faults,perf:thread:task-clock
	weft save trace
	weft destroy
	rm -r trace
	weft load trace
	"$COUNTED" software
	weft destroy trace
	aliases_agree trace perf_thread_faults perf_thread_page_faults
	rises trace perf_thread_task_clock spun 8 5000000
}

@test "a client of liblttng-ctl adds counters by LTTng's field names" {
	local prefix=$WEFT_BUILD/lib/weft/lttng

	# shellcheck disable=SC2046 # a list of words
	cc -o client -xc - $(PKG_CONFIG_PATH=$prefix/lib/pkgconfig pkg-config --cflags --libs lttng-ctl) <<-'EOF'
		#include <lttng/lttng.h>
		#include <stdio.h>
		int main(void)
		{
			struct lttng_domain domain = { .type = LTTNG_DOMAIN_UST };
			struct lttng_handle *handle = lttng_create_handle("s", &domain);
			struct lttng_event_context context = { LTTNG_EVENT_CONTEXT_PERF_THREAD_COUNTER,
				.u.perf_counter = { 1, 2, "perf_thread_page_fault" } };
			int result = lttng_add_context(handle, &context, NULL, NULL);

			context.u.perf_counter = (struct lttng_event_perf_counter_ctx){ 4, 0x3c, "perf_thread_raw_r003c_x" };
			puts(lttng_strerror(lttng_add_context(handle, &context, NULL, NULL)));
			return result != 0;
		}
	EOF
	weft create s -o trace
	weft enable-event -u 'counted:*'
	weft add-context -u -t vtid
	{ ./client && weft status; } | grep -q 'perf:thread:raw:r003c:x'
	weft start
	"$COUNTED" software
	weft destroy
	rises trace perf_thread_page_fault pages 8 8
}

@test "threads and the process exit under the lock helper and ASan while sessions are destroyed" {
	local round churner user=() contexts=procname,vpid,pthread_id,vtid,ip
	local helper=$PWD/asan/lib/weft/lttng/lib/liblttng-ust-pthread-wrapper.so

	contexts+=,perf:thread:cpu-clock,perf:thread:task-clock,perf:thread:page-faults
	weftd -d
	! has migrations || contexts+=,perf:thread:cpu-migrations,perf:thread:migrations
	((EUID)) || user=(setpriv --reuid=54321 --regid=54321 --clear-groups)
	MAKEFLAGS='' make -s -C "$TOP" B="$PWD/asan" CFLAGS='-O1 -g -fsanitize=address,undefined -fno-sanitize-recover=all' \
		"$helper" "$PWD/asan/tests/system/programs/counted"
	chmod -R a+rX asan
	begin()
	{
		weft create "$1" -o "$1" && weft enable-event -u -a -s "$1" &&
			weft add-context -u -s "$1" -t "$contexts" && weft start "$1"
	}
	begin trace
	while [ ! -e stop ]; do
		begin other && sleep 0.01 && weft destroy other && rm -rf other || exit
		echo >>churned
	done >/dev/null 2>&1 3>&- &
	churner=$!
	eventually test -s churned
	for ((round = 0; round < ROUNDS; round++)); do
		((round != 10)) || weft destroy trace
		timeout 120 "${user[@]}" env ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD="$helper" \
			asan/tests/system/programs/counted exits || break
	done
	touch stop
	wait "$churner"
	((round == ROUNDS))
	aliases_agree trace perf_thread_cpu_clock perf_thread_task_clock
	[[ $contexts != *migrations ]] || aliases_agree trace perf_thread_cpu_migrations perf_thread_migrations
	grep -q pthread_mutex_lock_acq aliased
}
