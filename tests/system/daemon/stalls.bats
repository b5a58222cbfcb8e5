#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# What hangs for one session or one user delays no other. The disk that hangs is a real FUSE file
# system whose server is stopped, so any call that reaches it blocks. A command that must not wait
# runs under a long time-out, and the disk stays stopped for longer than that.

load ../lib/flight

ALICE=54321 BOB=54322

eval "instance_$(declare -f teardown)"

teardown()
{
	[ -z "${server:-}" ] || kill -CONT "$server"
	[ -z "${server:-}" ] || umount --lazy slow
	[ ! -e lingering ] || kill "$(<lingering)"
	instance_teardown
}

# Shows the folder "disk" as "slow". Nothing is cached, so each look at a file needs the server.
slow_disk()
{
	((EUID == 0)) || skip "it takes root"
	[ -c /dev/fuse ] || skip "this machine has no FUSE"
	unshare --mount true || skip "root may not mount here"
	need bindfs
	mkdir disk slow
	bindfs -f -o entry_timeout=0,attr_timeout=0,negative_timeout=0 disk slow 3>&- &
	server=$!
	eventually mountpoint -q slow
}

stall()
{
	kill -STOP "$server"
	eventually grep -q '^State:.*stopped' "/proc/$server/status"
}

daemon_is_stuck()
{
	grep -qs 'request_wait_answer\|fuse' "/proc/$(own_daemon)"/task/*/wchan
}

has_threads()
{
	[ "$(find "/proc/$(own_daemon)/task" -mindepth 1 -maxdepth 1 | wc -l)" -ge "$1" ]
}

# stuck COMMAND...: runs it in the background until the daemon hangs on the disk. Sets $waiter.
stuck()
{
	"$@" >stuck.out 2>&1 3>&- &
	waiter=$!
	eventually daemon_is_stuck
}

# Checks that the stuck command was still waiting, lets the disk go on, and waits for the command.
unstall()
{
	kill -0 "$waiter"
	kill -CONT "$server"
	wait "$waiter" || { cat stuck.out; false; }
}

soon()
{
	timeout 60 "$@"
}

# Another session goes through its whole life, with a snapshot that a trigger takes.
others_go_on()
{
	rm -rf other
	soon weft list
	soon weft create other --snapshot -o other
	soon weft enable-event -u 'sql:*'
	soon weft start
	soon weft add-trigger --name t --condition event-rule-matches --type user --name 'sql:*' \
		--action snapshot-session other
	"$PUPPET" other bystander
	eventually compgen -G 'other/snapshot-*'
	soon weft remove-trigger t
	soon weft destroy other
	holds 1 bystander other
}

slow_session()
{
	weft create s -o slow/trace
	weft enable-channel -u --read-timer 1h c
	weft enable-event -u -c c 'sal_*'
	weft start
	"$PUPPET" emit 100
}

@test "a snapshot to a disk that hangs delays no command, no trigger and no other snapshot" {
	slow_disk
	flight_session
	"$PUPPET" emit 100
	stall
	stuck weft snapshot record -s s "$PWD/slow/shot"
	others_go_on
	"$PUPPET" emit 50
	numbers_are "0-99 0-49" "$(soon weft snapshot record -s s --json | jq -r .path)"
	soon weft enable-event -s s -u -c c 'more:*'
	soon weft stop s
	unstall
	# The snapshot holds what the rings held when it was asked for.
	numbers_are 0-99 disk/shot
}

@test "a trigger whose snapshot hangs delays no other trigger, and a destroy waits for it" {
	slow_disk
	weft create s --snapshot -o slow/shots
	weft enable-event -u 'sal_*'
	weft start
	weft add-trigger --condition event-rule-matches --type user --name 'sal_*' \
		--action snapshot-session s
	stall
	"$PUPPET" emit 1
	eventually daemon_is_stuck
	soon weft list-triggers --json | jq -e '.[0] | .busy and .actions[0].runs == 0'
	stuck weft destroy s
	others_go_on
	unstall
	numbers_are 0-0 disk/shots
}

@test "a snapshot has the end of its span, though the disk hangs until that is overwritten" {
	slow_disk
	weft create s --snapshot -o slow/shots
	weft enable-channel -u --subbuf-size 64k --num-subbuf 2 c
	weft enable-event -u -c c 'sal_*,frame:*'
	weft start
	weft add-trigger --condition span-exceeds --begin frame:callback_start \
		--end frame:callback_end --limit 10ms --action snapshot-session s
	stall
	taskset -c "$(taskset -pc $$ | grep -oP ': \K\d+')" "$CALLBACKS" stall 1 0 30
	eventually daemon_is_stuck
	"$PUPPET" cpu 0 emit 20000
	kill -CONT "$server"
	weft destroy
	holds 2 frame:callback_ disk/shots
}

@test "no command that hangs on its session's disk delays another session, or that one's status" {
	local command

	slow_disk
	for command in stop rotate clear destroy 'regenerate metadata' 'enable-rotation --keep 1M'; do
		slow_session
		[ "$command" != clear ] || weft stop
		stall
		# shellcheck disable=SC2086 # a command and its flags
		stuck weft $command
		others_go_on
		soon weft status s | grep 'Session s'
		unstall
		[ "$command" = destroy ] || weft destroy s
		[ "$command" = clear ] || numbers_are 0-99 disk/trace
		rm -r disk/trace
	done
}

@test "a create, a start and a load that hang delay no other session" {
	slow_disk
	stall
	stuck weft create s -o "$PWD/slow/trace"
	others_go_on
	run -1 soon weft create s -o elsewhere
	[[ $output == *'already a session "s"'* ]]
	unstall

	weft enable-event -s s -u 'sal_*'
	stall
	stuck weft start s
	others_go_on
	unstall

	weft save s -o saved
	weft destroy s
	rm -r disk/trace
	stall
	stuck weft load -i saved s
	others_go_on
	unstall
	"$PUPPET" emit 10
	weft destroy s
	numbers_are 0-9 disk/trace
}

@test "a status shows a start, a stop or a snapshot only once it has happened" {
	slow_disk
	weft create s -o slow/trace
	weft enable-channel -u --read-timer 1h c
	weft enable-event -u -c c 'sal_*'
	stall
	stuck weft start
	[ "$(session_has .recording)" = false ]
	unstall
	"$PUPPET" emit 100
	stall
	stuck weft stop
	[ "$(session_has .recording)" = true ]
	unstall
	weft destroy

	flight_session
	stall
	stuck weft snapshot record "$PWD/slow/shot"
	[ "$(session_has .snapshots.taken)" -eq 0 ]
	unstall
	[ "$(session_has .snapshots.taken)" -eq 1 ]
}

@test "a trigger's second snapshot does not wait for a first that hangs" {
	slow_disk
	weft create a --snapshot -o slow/shots
	weft enable-event -u 'sal_*'
	weft start
	flight_session
	weft add-trigger --condition event-rule-matches --type user --name 'sal_*' \
		--action snapshot-session a --action snapshot-session s
	stall
	"$PUPPET" emit 1
	eventually daemon_is_stuck
	soon weft destroy s
	numbers_are 0-0 snapshots
}

# Prints, for each of the daemon's threads, how often it has gone to sleep.
sleeps()
{
	grep -s ^voluntary_ctxt_switches "/proc/$(own_daemon)"/task/*/status | sort
}

@test "the commands that wait for one session sleep through another session's commands" {
	slow_disk
	slow_session
	stall
	stuck weft stop s
	for _ in $(seq 120); do
		request '{"verb": "clear", "session": "s"}' >/dev/null 3>&- &
	done
	eventually has_threads 120
	# Workers get the control lock in order, so most have reached their wait by now.
	soon weft list >/dev/null
	sleeps >before
	others_go_on
	sleeps | comm -12 before - | wc -l | tee undisturbed
	[ "$(<undisturbed)" -gt 60 ]
}

@test "commands on a session that hangs run afterwards, in their order" {
	local next

	slow_disk
	slow_session
	stall
	stuck request '{"verb": "destroy", "session": "s"}'
	weft stop s >next.out 2>&1 3>&- &
	next=$!
	others_go_on
	unstall
	wait $next && false
	grep 'there is no session "s"' next.out
}

@test "a new user's first program is recorded while the session's disk hangs" {
	local command

	need_other_users
	slow_disk
	for command in rotate 'regenerate metadata'; do
		slow_session
		stall
		# shellcheck disable=SC2086 # a command and its flags
		stuck weft $command
		as $((ALICE + ${#command})) "$PUPPET" emit 30
		unstall
		weft destroy s 2>&1 | tee summary
		grep -q ' recorded, 0 lost' summary
		run ! grep -i warning summary
		holds 130 sal_puppet disk/trace
		rm -r disk/trace
	done
}

@test "a user who comes while a rotation moves its files is recorded in the next chunk" {
	local tracer

	need_other_users
	need strace
	session --switch-timer 1ms
	"$PUPPET" emit 100
	rotate
	"$PUPPET" emit 100
	# The rotation stops for a while once it has moved the users' folder.
	strace -f -qq -o calls -P ust -e inject=renameat:delay_exit=3s -p "$(own_daemon)" 3>&- &
	tracer=$!
	eventually bash -c "! grep -q 'TracerPid:.0' /proc/$(own_daemon)/task/*/status"
	weft rotate 3>&- &
	eventually test ! -e trace/ust
	as $ALICE "$PUPPET" emit 30
	sleep 0.1
	[ ! -e trace/ust ]
	wait $!
	kill $tracer
	wait $tracer || true
	weft destroy
	holds 100 sal_puppet trace/archives/*-1
	holds 30 sal_puppet trace/archives/*-2
}

@test "a new daemon serves other sessions while it waits for the disk of one, and loses nothing" {
	slow_disk
	slow_session
	kill_daemon
	stall
	others_go_on
	daemon_is_stuck
	soon weft list --json | grep -q 'still mending its files'
	"$PUPPET" emit 50
	stuck weft destroy s
	unstall
	numbers_are "0-99 0-49" disk/trace
}

@test "a session that is slow to resume has a gap for a new arena only if that had a program" {
	local uid before

	slow_disk
	need_other_users
	slow_session
	kill_daemon
	stall
	soon weft list
	daemon_is_stuck
	for uid in "$ALICE" "$BOB"; do
		as "$uid" install -m 600 /dev/null "$WEFT_RUNDIR/weft-1-$uid-0.arena"
	done
	soon weft list
	before=$(date +%s%N)
	as "$BOB" "$PUPPET" emit 5
	stuck weft stop s
	unstall
	gaps_match "map([.cause, .uid, .begin_ns > $before, .end_ns > 0]) == [[\"unserved\", $BOB, true, true]]"
}

@test "a daemon that is told to end finishes the other sessions while one hangs" {
	local daemon

	slow_disk
	slow_session
	weft create other -o trace
	weft enable-channel -u --read-timer 1h c
	weft enable-event -u -c c 'sal_*'
	weft start
	"$PUPPET" emit 10
	daemon=$(own_daemon)
	stall
	kill "$daemon"
	eventually numbers_are 0-9
	kill -CONT "$server"
	eventually is_gone "$daemon"
	numbers_are "0-99 0-9" disk/trace
}

@test "a program whose binary hangs is left out of the state dump, with a gap" {
	local hanging healthy

	slow_disk
	cp "$PUPPET" disk/puppet
	LD_LIBRARY_PATH=$WEFT_BUILD/lib slow/puppet emit 1 touch 1 await go 3>&- &
	hanging=$!
	"$PUPPET" emit 1 touch 2 await go 3>&- &
	healthy=$!
	eventually test -e 1 -a -e 2
	weft create s -o trace
	weft enable-event -u 'lttng_ust_statedump:procname'
	weft add-context -u -t vpid
	stall
	soon weft start
	soon weft destroy 2>&1 | grep "gap: .* the state dump of process $hanging,"
	holds 1 "vpid = $healthy " trace
	holds 1 procname trace
	kill -CONT "$server"
	touch go
	wait $hanging $healthy
}

@test "a relay that does not answer delays only the command that waits for it" {
	need /usr/bin/python3
	weftd --daemonize
	/usr/bin/python3 - <<-'EOF'
		import socket, subprocess
		server = socket.create_server(("127.0.0.1", 0))
		url = "net://127.0.0.1:%d:%d" % (server.getsockname()[1], server.getsockname()[1])
		create = subprocess.Popen(["weft", "create", "s", "--set-url", url])
		connection = server.accept()
		subprocess.run(["weft", "create", "other", "--no-output"], check=True)
		subprocess.run(["weft", "destroy", "other"], check=True)
		assert create.poll() is None
		assert create.wait() == 1
	EOF
}

# linger UID[,GROUP] SOCKET TYPE COUNT: that user connects COUNT times to one of the daemon's
# sockets, and each time leaves it the last reference to a TCP socket whose close() waits.
linger()
{
	need /usr/bin/python3
	kill -STOP "$(own_daemon)"
	as "$1" /usr/bin/python3 - "${@:2}" <<-'EOF' 3>&- &
		import os, socket, struct, sys, time
		kept = [socket.create_server(("127.0.0.1", 0), backlog=1000)]
		kept[0].setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1)
		for _ in range(int(sys.argv[3])):
		    slow = socket.create_connection(kept[0].getsockname())
		    slow.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 16384)
		    slow.setblocking(False)
		    slow.send(bytes(1 << 20))
		    slow.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 600))
		    kept.append(socket.socket(socket.AF_UNIX, getattr(socket, sys.argv[2])))
		    kept[-1].connect(sys.argv[1])
		    socket.send_fds(kept[-1], [b"x"], [slow.fileno()])
		    slow.close()
		with open("lingering", "w") as file:
		    print(os.getpid(), file=file)
		time.sleep(600)
	EOF
	eventually test -s lingering
	kill -CONT "$(own_daemon)"
	eventually grep -qs 'wait_woken\|sk_stream_wait_close' "/proc/$(own_daemon)"/task/*/wchan
}

@test "a client that makes its connections slow to close delays no other, even past its limit" {
	need_other_users
	weftd --daemonize --group "$(getent group 1 | cut -d: -f1)"
	linger $ALICE,1 "$WEFT_RUNDIR/weft-1-0.socket" SOCK_STREAM 300
	others_go_on
	run -1 as $ALICE,1 weft list
	[[ $output == *"256 of this user's commands are still waiting"* ]]
	as $BOB,1 timeout 60 weft list
}

@test "a user who occupies the counter broker costs another user no counter" {
	need_other_users
	(($(</proc/sys/kernel/perf_event_paranoid) >= 2)) || skip "the kernel denies no user a counter"
	# The limit on descriptors makes a user's queue short enough to overflow.
	prlimit --nofile=400:400 weftd --daemonize
	weft create s -o trace
	weft enable-event -u 'sal_*'
	weft add-context -u -t perf:thread:migrations
	weft start
	linger $ALICE "$WEFT_RUNDIR/weft-1.counters" SOCK_SEQPACKET 150
	as $BOB "$PUPPET" emit 10
	soon weft destroy 2>&1 | tee summary
	run ! grep -i warning summary
	holds 10 'perf_thread_migrations = [0-9]{1,6} ' trace
}
