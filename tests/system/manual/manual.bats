#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Runs the manual's examples, as the Markdown has them. manual-text.bats sees that none is left out.

load ../lib/instance
load ../lib/markdown
load ../lib/identities

export PKG_CONFIG_PATH=$WEFT_BUILD/lib/pkgconfig LD_LIBRARY_PATH=$WEFT_BUILD/lib CPATH=$TOP/lib/include

# compile OUTPUT ARGUMENT...
compile()
{
	# shellcheck disable=SC2046 # a list of words
	cc -g -D_GNU_SOURCE -Wall -Werror -pthread -o "$@" $(pkg-config --cflags --libs weft)
}

setup_file()
{
	compile "$BATS_FILE_TMPDIR/app" -finstrument-functions "$TOP/tests/system/programs/manual/app.c"
}

eval "instance_$(declare -f setup)"

setup()
{
	instance_setup
	cp "$BATS_FILE_TMPDIR/app" .
}

# holds FOLDER COUNT PATTERN: that many of its events match.
holds()
{
	local found

	weft view "$1" >text
	found=$(grep -cE "$3" text) || :
	echo "$1 has $found of $3"
	[ "$found" -eq "$2" ]
}

# fragment PAGE TEXT DECLARATIONS: records the example's statements, as those of a program.
fragment()
{
	example "$1" "$2" >fragment.c
	cat >main.c <<-EOF
		#include <weft/weft.h>
		$3
		$(grep ^WEFT_ fragment.c)
		int main(void)
		{
		$(grep -v ^WEFT_ fragment.c)
		}
	EOF
	compile main main.c
	record -- ./main
}

# snapshots_are COUNT: of the session "fr".
snapshots_are()
{
	[ "$(find lttng-traces/fr-* -maxdepth 1 -name 'snapshot-*' | wc -l)" -eq "$1" ]
}

has_stopped()
{
	weft status --json | jq -e '.recording | not'
}

# server_is_explained: "out" has the report on the example server.
server_is_explained()
{
	grep -Eq '^  handle_request .* in server [0-9]+  path="/page/[0-9]+"' out
	run ! grep '^ *not recorded' out
}

@test "README and why: a running server's slow request is explained, as the demo shows it" {
	need_tracefs
	cp "$TOP/Documentation/examples/server.c" .
	follow why 'cc -O2'
	server_is_explained
	./server 3>&- &
	# Another test may have a server too.
	example README 'pidof server' | sed "s/\$(pidof server)/$!/" | bash >out
	kill $!
	server_is_explained
	mkdir -p build/examples
	ln -s "$WEFT_BUILD/bin" build/
	mv server build/examples
	"$TOP/Documentation/examples/demo" build >out 3>&-
	server_is_explained
	# A busy machine may have made another request slow first. A longer recording has them all.
	build/examples/server 3>&- &
	weft why -p $! --call handle_request --duration 3s >/dev/null
	kill $!
	weft report --slowest 20 | grep -A 40 ' waited .* for indexer ' | grep -q ' keep_index > rank_pages'
}

@test "README: from a probe to a report, in ten lines" {
	need_tracefs
	example README 'int main' >shop.c
	follow README 'cc -g -o shop'
	[ "$(cat shop.c example.sh | wc -l)" -le 10 ]
	grep -Eq '^ +shop:order +1 ' out
	grep -Eq '^ +shop:order +([3-9][0-9][0-9]\.[0-9] ms|[0-9.]+ s) .* id=42$' out
	grep -Eq '^ +blocked in clock_nanosleep ' out
	grep -Fq ' in main (shop.c:6)' out
}

@test "instrumenting: events, kinds and spans" {
	fragment instrumenting 'WEFT_EVENT(shop' 'int id = 7; const char *name = "tea";'
	events_are <<<'shop:order: { id = 7, item = "tea" }'

	fragment instrumenting 'WEFT_ENUM' 'enum { IDLE }; float xyz[] = { 1, 2, 3 }; char key[] = "k"; int key_length = 1;'
	holds trace 1 ' job:moved to=idle\(0\) position=\[1,2,3\] key=\[0x6b\]$'

	fragment instrumenting 'WEFT_SPAN(job, step' '#define work()'
	events_are <<-'EOF'
		job:step_begin: { n = 0 }
		job:step_end: { }
		job:step_begin: { n = 1 }
		job:step_end: { }
	EOF

	fragment instrumenting 'WEFT_SPAN(job, transfer' ''
	identities_are <<<'begin 1 TASK 0, begin 2 TASK 0, end 1 TASK 0, end 2 TASK 0'
}

@test "recording: only the slow spans" {
	follow recording '--slower-than 20ms -o slow'
	grep -E 'No span|The table of spans covers all' out
}

@test "recording: all events, and some" {
	follow recording 'input.txt'
	[ "$(grep -cE ' (shop:|db:query)' out)" -eq 203 ]
	[ "$(wc -l <out)" -eq 203 ]
	holds weft-trace-* 213 :
}

# serving: a running program, which "pidof" then gives for any name. It ends at the file "last".
serving()
{
	"$PUPPET" touch ready await last 3>&- &
	server=$!
	mkdir bin
	printf '#!/bin/sh\necho %d\n' "$server" >bin/pidof
	chmod +x bin/pidof
	PATH=$PWD/bin:$PATH
	eventually test -e ready
}

@test "recording: a running process, and weft why" {
	local server

	((EUID == 0)) || skip "it takes root"
	serving
	follow recording 'weft record -p' 2>said
	follow recording 'weft why -- ./app' 2>>said
	touch last
	wait "$server"
	[ "$(grep -c "recording process $server " said)" -eq 2 ]
	[ "$(grep -c 'the trace is kept' said)" -eq 2 ]
	grep -Eq '^ +app:request +1 ' out
}

@test "reports: text, a page, pairs by a key, names, and a comparison" {
	cp "$WEFT_BUILD/examples/orders" .
	follow reports './orders'
	grep -Eq '^ +shop:order +2,?000 ' out
	# On a busy machine, the slowest spans need not be those that waited for the lock.
	grep -Eq '^ +stock_lock .* saver [0-9]+ +save_stock' out
	grep -q '<svg' report.html

	weft record -- ./app
	follow reports '--span camera'
	grep -Eq '^ +camera:frame -> brake:command +1 ' out
	follow reports '--by callback'
	grep -Eq '^ +ros2:callback\[on_frame\] +1 ' out

	weft record -o good-trace -- ./app
	cp -r good-trace new-trace
	follow reports '--compare'
	grep -Eq '^ +app:request ' out
}

@test "reading: selecting, JSON and Perfetto" {
	need jq
	weft record -- ./app
	follow reading 'report --begin'
	grep -q ' events in .* from 0\.[0-9]*s on ' out
	follow reading '--event'
	grep -q ' shop:order id=200 ' out
	run ! grep -E ' (shop:order id=1|app:failed) ' out
	# Orders 129 to 200, the poll and one query.
	[ "$(grep -c '"event":' out)" -eq 74 ]
	follow reading '--perfetto'
	grep -aq app:request trace.pftrace
}

@test "sessions: a filter and contexts" {
	follow sessions 'weft create night'
	[ "$(grep -cE ' app [0-9]+ +shop:order id=[12][0-9][0-9] ' out)" -eq 100 ]
	holds lttng-traces/night-* 100 :
}

@test "sessions: the saved file loads" {
	example sessions 'weft_session' >night.weft
	weft load -i night.weft --override-url trace
	weft start
	./app
	weft destroy
	holds trace 100 :
}

@test "flight recording: the last events, and a snapshot of a stall with its names" {
	follow flight-recording '--flight'
	holds weft-trace-*/last-* 200 shop:order
	./app
	eventually snapshots_are 1
	holds lttng-traces/fr-*/snapshot-* 2 'app:(named|request_begin)'
}

@test "flight recording: a program is asked for its state" {
	fragment flight-recording 'weft_state_wanted' '#define name_all_objects() weft_printf("names")'
	events_are <<<'weft:printf: { msg = "names" }'
}

@test "compression: each way to ask for it, and making the trace plain" {
	need zstd
	example compression 'weft create night' >example.sh
	# A snapshot needs a session that has recorded.
	sed -i '$i weft enable-event -u -a; weft start; ./app' example.sh
	bash -e example.sh 3>&-
	compgen -G 'trace/ust/uid/*/*/*.zst'
	compgen -G 'lttng-traces/fr-*/snapshot-*/ust/uid/*/*/*.zst'
	follow compression 'zstd -qd'
	[ "$(babeltrace2 trace | grep -c shop:order)" -eq 200 ]
}

@test "triggers: on an event and on a span" {
	need jq
	weft create fr --snapshot
	weft enable-event -u -a
	weft start
	follow triggers 'add-trigger'
	./app
	eventually has_stopped
	eventually snapshots_are 2
	follow triggers 'list-triggers'
	[ "$(grep -c 'firings: 1$' out)" -eq 2 ]
	[ "$(weft list-triggers --json | jq length)" -eq 1 ]
}

@test "crashes: recovering an instance, a copy and a trace" {
	local daemon

	weft create night
	weft enable-event -u 'shop:*'
	weft start
	./app
	daemon=$(own_daemon)
	kill -KILL "$daemon"
	eventually is_gone "$daemon"
	[ ! -e /dev/weft ] || skip "the module is loaded"
	cp --sparse=always "$WEFT_RUNDIR/weft-1-$EUID-0.arena" weft-1-0-0.arena
	follow crashes 'weft recover'
	holds found/night 200 shop:order
	holds copied/night 200 shop:order
	grep -q 'night-.* needs no mending' out
}

@test "containers: a command that makes one" {
	need_user_namespaces
	follow containers 'weft record'
	holds weft-trace-* 200 ' app 1/1 +shop:order .*pid_ns='
	run -1 grep "pid_ns=$(stat -Lc %i /proc/self/ns/pid)" text
}

@test "containers: a session, through a shared folder" {
	need_user_namespaces
	follow containers 'mount --bind'
	holds lttng-traces/box-* 200 ' 1 +shop:order .*pid_ns='
}

# on_board SCRIPT: in a network of its own, where this machine is both "board" and "collector".
# It runs as a user, since root's relay wants a group that the namespace lacks.
on_board()
{
	need lttng-relayd ip
	need_user_namespaces
	echo '127.0.0.1 localhost collector' >hosts
	LTTNG_RELAYD_HEALTH=$PWD/health timeout -k 5 120 \
		unshare --map-root-user --net --uts --mount --pid --fork --kill-child --mount-proc bash -ec "
			ip link set lo up
			hostname board
			mount --bind hosts /etc/hosts
			mount -t tmpfs none /srv
			mount -t tmpfs none /run
			mount -t tmpfs none $WEFT_RUNDIR
			exec unshare --map-user=1000 --map-group=1000 bash -ec \"\$0\"" "$1" >out 3>&- || { tail out && false; }
}

@test "streaming: to a relay, and to a live reader" {
	need_no_sanitizer "a daemon that ends with its namespace reports nothing"
	example streaming 'lttng-relayd' >stream.sh
	example streaming '--live' >live.sh
	# shellcheck disable=SC2016 # for the shell in there
	on_board '
		. ./stream.sh
		bash -e live.sh >live &
		until grep -q "id = 200," live; do
			./app
			sleep 0.3
		done
		weft -q destroy
		wait $!'
	[ "$(grep -c ' shop:order ' out)" -eq 200 ]
	grep -q ' board shop:order: .* id = 200, item = "tea"' live
}

@test "rules: globs, an exclusion and filters" {
	weft create s -o trace
	follow rules 'weft enable-event'
	holds weft-trace-* 50 'item="tea"'
	holds weft-trace-* 50 :
	weft start
	./app
	weft destroy
	holds trace 72 shop:order
	holds trace 73 :
}

@test "contexts: adding them, and lines from addresses" {
	# babeltrace2 finds no line between the calls of -finstrument-functions.
	compile app "$TOP/tests/system/programs/manual/app.c"
	weft create s -o session
	follow contexts 'weft add-context'
	weft status | grep -q 'Contexts: vpid, ip$'
	holds weft-trace-* 200 'shop:order .*\[ip=0x[0-9a-f]+<.*callstack_user=\[.*<main\+'
	follow contexts '--debug-info'
	[ "$(grep -c 'shop:order: .* func = "[a-z_]*+0x.* src = "app.c:[0-9]*"' out)" -eq 200 ]
}

@test "counters: the list, and each span's differences" {
	follow counters 'weft record'
	grep -qx perf:thread:page-faults out
	grep -Eq '^ +app:request +task-clock ' out
}

@test "unmodified programs: the three commands, and the Python package" {
	need_python_package
	local traces

	export PYTHONDONTWRITEBYTECODE=1 PATH=$WEFT_BUILD/bin:/usr/bin:$PATH
	printf 'def sell(): pass\nsell()\n' >script.py
	follow unmodified-programs '--functions'
	mapfile -t traces < <(printf '%s\n' weft-trace-* | sort -V)
	holds "${traces[0]}" 2 ':malloc size=5000 |:pthread_mutex_lock_acq .*<lock>'
	holds "${traces[1]}" 200 ':func_entry addr=0x[0-9a-f]+<order_take '
	holds "${traces[2]}" 1 'python:function_entry function="sell"'

	example unmodified-programs 'trace_calls' | cat - script.py >session.py
	echo 'logging.warning("sold")' >>session.py
	PYTHONPATH=$WEFT_BUILD/lib/weft/python record -- python3 session.py
	holds trace 2 'function_entry function="sell"|lttng_python:event .* msg="sold"'
}

@test "real time: a prepared thread, under the preset" {
	chrt -f 10 true 2>/dev/null || skip "this user may not use SCHED_FIFO"
	taskset -c 0 true || skip "CPU 0 is not ours"
	cat >main.c <<-EOF
		#include <pthread.h>
		#include <stdlib.h>
		#include <weft/weft.h>
		#define step() (weft_printf("step"), exit(0))
		$(example realtime 'weft_prepare_thread')
		int main(void) { pthread_t thread; pthread_create(&thread, 0, loop, 0); pthread_join(thread, 0); }
	EOF
	compile control-loop main.c
	weft create s -o trace
	follow realtime './control-loop'
	holds weft-trace-* 1 ' servo .* weft:printf msg="step"'
	weft status | grep -q 'Drained at priority: 10$'
}

# Writes app.c and tp.c, which have one tracepoint of LTTng's.
lttng_sources()
{
	unset CPATH LD_LIBRARY_PATH
	rm app
	printf '%s\n' 'TRACEPOINT_EVENT(shop, order, TP_ARGS(int, id), TP_FIELDS(ctf_integer(int, id, id)))' >tp.tp
	"$WEFT_BUILD/lib/weft/lttng/bin/lttng-gen-tp" -o tp.h -o tp.c tp.tp
	printf '#include "tp.h"\nint main(void) { tracepoint(shop, order, 7); }\n' >app.c
}

@test "LTTng's instrumentation: a rebuild, a listing and a recording" {
	lttng_sources
	follow lttng-instrumentation 'weft list app'
	grep -qx 'shop:order(i32 id)' out
	holds weft-trace-* 1 'shop:order id=7'
}

@test "moving from LTTng: its own commands record the rebuilt program" {
	lttng_sources
	# shellcheck disable=SC2016 # make expands it
	printf 'clean:\nall:\n\tcc -I. -o app app.c tp.c $$(pkg-config --cflags --libs lttng-ust)\n' >Makefile
	follow moving-from-lttng 'make clean all'
	grep -q ' shop:order: .* id = 7 ' out
	[ "$(ps -o comm= -p "$(own_daemon)")" = lttng-sessiond ]
}

@test "the protocol: a greeting" {
	need socat jq
	weftd --daemonize
	follow protocol 'hello'
	[ "$(jq .pid out)" -eq "$(own_daemon)" ]
}

@test "kernel events: a command's, and a probe in libc, without the module" {
	need_tracefs
	[ "$(uname -m)" = x86_64 ] || skip "this machine is no x86-64"
	follow kernel-events '--kernel'
	weft report | grep -Eq '^ +blocked in clock_nanosleep '
	rm -r weft-trace-*
	follow kernel-events '--userspace-probe'
	weft view | grep -Eq ' ls [0-9/]+ +malloc ip='
}

@test "the calls of a function in a library" {
	((EUID == 0)) || skip "it takes root"
	follow calls '--call'
	holds opened 1 ' opendir_begin path="/etc" '
	grep -Eq '^  opendir +1 ' out
}

# It records all that the machine does, so the machine is a guest.
@test "with the module: a session of kernel events, and a container that has only the device" {
	[ -n "$WEFT_MANY" ] || skip "\"make check-long\" runs it"
	cat >script <<-EOF
		export HOME=/out
		$(example kernel-events 'weft create')
		cat /proc/version
		weft destroy
		weft create box -o box && weft enable-event -u shop:order && weft start
		unshare -r -p -m -f sh -c 'mount -t tmpfs none /dev/shm && app'
		weft destroy
		pid=\$(cat /dev/shm/weft-1-0.pid)
		kill \$pid
		while [ -e /proc/\$pid ]; do sleep 0.1; done
	EOF
	"$TOP/tests/vm/run" --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" --add app x86-6.12 script guest
	holds guest/box 200 shop:order
	holds guest/lttng-traces 1 ' [a-z]+ /[0-9]+ +syscall_entry_openat dfd=-100 filename="/proc/version"'
	grep -q ' sched_switch ' text
	grep -q ' kmem_mm_page_alloc ' text
	run ! grep syscall_exit_ text
}
