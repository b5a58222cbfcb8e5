#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# Sessions that babeltrace2 follows at a relay.

load ../lib/relay
load ../lib/kernel

@test "three senders are read live and afterwards, through a relay that is killed and restarted" {
	local name reader readers=()

	relay_start
	for name in a b c; do
		on $name streaming $name --live=50ms
		follow $name
		on $name weft start
		on $name spawn "$PUPPET" cpu 0 emit 500 cpu 1 emit 500 await down emit 1000 \
			touch "$name.queued" await up cpu 0 emit 1000
	done
	for name in a b c; do
		eventually has_shown $name 1000
		[ "$(ranges <$name.live)" = 0-999 ]
	done

	relay_kill
	for name in a b c; do
		eventually on $name link_is down
	done
	touch down
	for name in a b c; do
		eventually on $name status_is '.channels[0].lost.unconfirmed == 1000'
	done

	relay_start
	for name in a b c; do
		eventually on $name status_is '.relay.connections == 2 and .channels[0].recorded == 2000'
		follow $name
		readers+=("$READER")
	done
	touch up
	for name in a b c; do
		eventually has_shown $name 1000
		on $name weft destroy 2>summary
		[ "$(counted recorded) $(counted lost)" = "3000 0" ]
		grep -x 'weft: relay:   connected, after 1 break' summary
	done
	for reader in "${readers[@]}"; do
		wait "$reader"
	done
	for name in a b c; do
		# A reader starts at the present, so it has not seen what was sent late.
		[ "$(ranges <$name.live)" = 2000-2999 ]
		numbers_are 0-2999 "$(folder_of $name)"
		[ ! -s warnings ]
		numbers_are 1000-2999 "$(folder_of $name)/resumed-1"
	done
	[ "$(nr_stored)" -eq 9000 ]
}

@test "a live reader sees the CPUs, spare rings, events, channels and users that come later" {
	need_other_users
	relay_start
	streaming s --live 20000
	follow s
	weft start
	"$PUPPET" cpu 0 emit 10
	eventually has_shown s 10
	"$PUPPET" cpu 1 emit 10
	eventually has_shown s 20
	without_rseq "$PUPPET" emit 10
	eventually has_shown s 30
	weft enable-channel -u late
	weft enable-event -u -c late sql:other
	"$PUPPET" other late
	eventually has_shown s 31
	as 61001 "$PUPPET" emit 10
	eventually has_shown s 41

	weft stop
	weft enable-event -u -c late lttng_ust_statedump:start
	spawn "$PUPPET" touch waiting await never
	eventually test -e waiting
	weft start
	eventually has_shown s 42
	as 61002 "$PUPPET" emit 10
	ends_in_sight s
	[ "$(grep -c sal_puppet:step s.live)" -eq 50 ]
	diff /dev/null s.warnings
	ls "$(folder_of s)"/ust/uid/{0/*/{channel0_spare*,late_dump},61001,61002}
}

@test "a live reader is told of a loss that follows a quiet time" {
	relay_start
	weft create s --live=20ms -U "$URL"
	weft enable-channel -u --subbuf-size 4k --num-subbuf 2 c
	weft enable-event -u -c c 'sal_*'
	follow s
	weft start
	"$PUPPET" cpu 0 emit 10
	eventually has_shown s 10
	# To show this one, the reader must have had a beacon from the first stream.
	without_rseq "$PUPPET" emit 1
	eventually has_shown s 11
	stop_process "$(own_daemon)"
	"$PUPPET" cpu 0 emit 1000
	kill -CONT "$(own_daemon)"
	ends_in_sight s
	[ $(($(wc -l <s.live) + $(counted lost))) -eq 1011 ]
	grep "discarded $(counted lost) events" s.warnings
}

@test "threads that move between CPUs and signal handlers are followed in order" {
	relay_start
	weft create s --live=1ms -U "$URL"
	weft enable-channel -u --blocking-timeout inf --subbuf-size 16k c
	weft enable-event -u -c c -a -x 'lttng_ust_*'
	weft add-context -u -t vpid -t vtid -t procname
	follow s
	weft start
	"$PROGRAMS/stress" run $((MANY / 200)) >out
	ends_in_sight s
	sequences_hold "$(folder_of s)" out
}

@test "weft record --live is followed, and so is a session that ends before its first beacon" {
	relay_start
	spawn weft record --set-url "$URL" --live "$PUPPET" await go emit 100 await seen
	eventually compgen -G "relayed/*/record-*/ust"
	follow record
	touch go
	eventually has_shown record 100
	touch seen
	reader_agrees record
	[ "$(ranges <record.live)" = 0-99 ]

	streaming s --live=1m
	follow s
	weft start
	"$PUPPET" emit 5
	weft destroy
	reader_agrees s
	[ "$(ranges <s.live)" = 0-4 ]
}

@test "sequences that are declared after a reader has started do not overrun its memory" {
	need valgrind
	relay_start
	streaming s --live=100ms
	follow s valgrind -q --undef-value-errors=no --error-exitcode=9
	weft start
	"$PUPPET" cpu 0 emit 1
	eventually has_shown s 1
	weft enable-event -u -a
	taskset -c "$(grep -oP 'cpu_id = \K\d+' s.live)" "$PROGRAMS/tour"
	ends_in_sight s
	(($(grep -o '_length = ' s.live | wc -l) > 2))
}

@test "system calls are followed between their user events, however short the live timer" {
	need_tracefs
	relay_start
	# shellcheck disable=SC2016 # for the inner shell
	spawn weft record -U "$URL" --live=1ms --syscall getppid -- \
		sh -c '"$PUPPET" await go; "$0" getppid 3000; "$PUPPET" await seen' "$PROGRAMS/order"
	eventually compgen -G "relayed/*/record-*/kernel"
	follow record
	touch go
	eventually grep -q 'order:turn: .* n = 3000 ' record.live
	touch seen
	eventually is_gone "$READER"
	wait "$READER"
	kernel_text relayed
	for file in text record.live; do
		# The shell has asked for its parent too.
		sed -n '/order:turn/,$p' $file | awk -f "$TOP/tests/vm/between.awk" | grep '^3000 calls between'
	done
}

# The reader takes the traces in a random order, and the fault needs one that precedes the pacer's.
@test "a live reader goes on when a quiet session gets a new stream in any of its traces" {
	local name uid count=0 uids=(61001 61002 61003 61004 61005)

	need_other_users
	relay_start
	for name in a b; do
		streaming $name --live=20ms
		weft start
	done
	for uid in "${uids[@]}"; do
		as "$uid" "$PUPPET" cpu 0 emit 1
	done
	for name in a b; do
		weft stop $name
		weft start $name
		follow $name
	done
	# Threads that cannot use a CPU's ring take a spare one, as on a CPU that came online late.
	for uid in "${uids[@]}"; do
		without_rseq setpriv --reuid="$uid" "$PUPPET" emit 1
		count=$((count + 1))
		eventually has_shown a $count
		eventually has_shown b $count
	done
}

@test "a state dump precedes the events since the start, however often the live timer ticks" {
	local i

	relay_start
	weft create s --live=1ms -U "$URL"
	weft enable-channel -u --subbuf-size 4k --num-subbuf 2 c
	weft enable-event -u -c c 'sal_*,lttng_ust_statedump:start'
	# The dump takes many ticks to read this many programs.
	for i in {1..40}; do
		spawn "$PUPPET" touch "waiting$i" await never
		eventually test -e "waiting$i"
	done
	spawn "$PUPPET" touch flooding flood enough
	eventually test -e flooding
	weft start
	touch enough
	weft destroy
	[ "$(trace_text relayed 2>warnings | head -41 | grep -c statedump:start)" -eq 41 ]
}
