#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Many writers at once: every event arrives once, exact and in order.

load ../lib/common

teardown()
{
	rm -rf "$BATS_TEST_TMPDIR/trace" ${copy:+"$copy"}
}

as_root()
{
	((EUID == 0)) || skip "it takes root"
	stress=$PROGRAMS/stress
}

# Root becomes nobody, who may be unable to reach the build folder, and so gets a copy.
as_normal_user()
{
	stress=$PROGRAMS/stress
	((EUID == 0)) || return 0
	copy=$(mktemp -d -p /tmp)
	(cd "$WEFT_BUILD" && cp --parents bin/weft{,d} lib/libweft.so.1 tests/system/programs/stress "$copy")
	mkdir "$copy/wrapper"
	printf '#!/bin/sh\nexec setpriv --reuid=65534 --regid=65534 --clear-groups %s "$@"\n' \
		"$copy/bin/weft" >"$copy/wrapper/weft"
	chmod +x "$copy/wrapper/weft"
	chown -R 65534 "$copy"
	cd "$copy" || return
	PATH=$copy/wrapper:$PATH stress=$copy/tests/system/programs/stress
}

many_arrive()
{
	record --backend=shm -- "$stress" run "$MANY"
	grep -q '^weft: backend: shm' summary
	all_arrived
	[ "$(tallied found)" -gt "$MANY" ]
	(($(nproc) == 1 || $(tallied migrations) >= MANY / 100000))
}

@test "as root, 8 threads emit many events under signals and migration" {
	as_root
	many_arrive
	took_rseq
	[ -d trace/ust/uid/0/64-bit ]
}

@test "as a normal user, 8 threads emit many events under signals and migration" {
	as_normal_user
	many_arrive
	took_rseq
	[ -d "trace/ust/uid/$((EUID ? EUID : 65534))/64-bit" ]
}

@test "as root, many events pass through the spare rings" {
	as_root
	without_rseq many_arrive
	took_spares
}

@test "as a normal user, many events pass through the spare rings" {
	as_normal_user
	without_rseq many_arrive
	took_spares
}

@test "under valgrind, 200,000 events arrive with no memory error" {
	need valgrind
	record -- valgrind -q --error-exitcode=9 --fair-sched=yes "$PROGRAMS/stress" run 200000
	all_arrived
	took_spares
}

@test "the fast clock and small buffers lose nothing" {
	record --clock=fast --buffer-size=256K -- "$PROGRAMS/stress" run 400000
	sequences_hold trace out --gaps
	[ "$(tallied absent)" -eq 0 ]
}

@test "control: with rseq disarmed, events are spoilt and the checker says so" {
	need_two_cpus
	# Buffers that hold the whole run leave no other cause for a missing event.
	record --discard --buffer-size=64M -- "$PROGRAMS/stress" run 400000
	all_arrived
	record --discard --buffer-size=64M -- "$PROGRAMS/stress" disarmed 400000
	run ! sequences_hold trace out
	[[ $output == *"wrong: "* ]]
}

@test "control: the checker notices each kind of damage" {
	local damage

	record -- "$PROGRAMS/harmless" emit 20
	trace_text trace >text
	"$PROGRAMS/check-sequences" out <text
	for damage in 5d 20d 5p '5 { h; d }; 6G' '5s/sum = ./sum = 0/' '2s/text = "./text = "z/' \
		'5s/vtid = /&1/'; do
		sed "$damage" text >damaged
		run -1 "$PROGRAMS/check-sequences" out <damaged
	done
}

@test "two CPUs hand a token back and forth a million times with no inversion" {
	need_two_cpus
	record -- "$PROGRAMS/order" token 1000000
	took_rseq
	run -0 turns trace
	[ "$output" = "2000000 turns up to 1999999 on 2 CPUs, 0 inversions" ]
}

@test "control: a turn that is later than its effect counts as an inversion" {
	record -- sh -c "for n in 0 2 1 3; do '$PROGRAMS/order' turn \$n; done"
	run -0 turns trace
	[[ $output == "4 turns up to 3 on "*", 1 inversions" ]]
}

@test "events from a time namespace keep their place" {
	need_user_namespaces
	[ -e /proc/self/ns/time ] || skip "this kernel has no time namespaces"
	record -- unshare --map-root-user "$PROGRAMS/order" time-namespace
	run -0 turns trace
	[[ $output == "4 turns up to 3 on "*", 0 inversions" ]]
}
