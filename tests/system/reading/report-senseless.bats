#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Reports on traces that contradict themselves, or that invite a search for each event.

load ../lib/common
load ../lib/report

APP='@vpid=10 @vtid=10'
BLOCK=1 TASK=2 MOVED=4 RESUMED=6 SUSPENDED=7

# id TID MODE DEPTH SERIAL: the field with a span's identity.
id()
{
	printf 'weft_span=0x%x' $(($1 << 42 | $2 << 39 | $3 << 30 | $4))
}

@test "blocks that share an identity are each counted once" {
	write <<-END
		0 0 a:x_begin $APP $(id 10 $BLOCK 0 1)
		1 0 a:x_begin $APP $(id 10 $BLOCK 1 2)
		2 0 a:x_begin $APP $(id 10 $BLOCK 2 2)
		3 0 a:x_begin $APP $(id 10 $BLOCK 3 2)
		9 0 a:x_end $APP $(id 10 $BLOCK 0 1)
	END
	report
	holds 'span("a:x") | [.finished, .open, .unpaired, .max_ns] == [1, 0, 3, 9000]'
}

@test "a task that claims to be resumed stays off the stack" {
	write <<-END
		0 0 a:x_begin $APP $(id 10 $TASK 0 1)
		1 0 a:x_begin $APP $(id 10 $RESUMED 0 1)
		2 0 a:x_end $APP $(id 10 $SUSPENDED 0 1)
		3 0 a:x_end $APP $(id 10 $TASK 0 1)
	END
	report
	holds 'span("a:x") | .finished + .open + .unpaired == 2'
}

@test "blocks are found on the stacks of other threads, before and after a search" {
	write <<-END
		0 0 a:x_begin $APP $(id 10 $BLOCK 0 1)
		1 1 a:y_end @vpid=10 @vtid=11 $(id 10 $MOVED 0 9)
		2 0 a:x_begin $APP $(id 10 $BLOCK 1 2)
		3 0 a:x_end $APP $(id 10 $BLOCK 1 2)
		4 0 a:x_begin $APP $(id 10 $BLOCK 1 3)
		6 1 a:x_end @vpid=10 @vtid=11 $(id 10 $MOVED 1 3)
		8 0 a:x_end $APP $(id 10 $BLOCK 0 1)
		9 1 a:x_end @vpid=10 @vtid=11 $(id 10 $MOVED 0 1)
	END
	report
	holds 'span("a:x") | [.finished, .min_ns] == [3, 1000] and .open + .unpaired == 1'
}

@test "a process that claims to be its own ancestor frees nothing" {
	write <<-END
		0 0 lttng_ust_statedump:start $APP
		1 0 weft_process:start @vpid=20 @vtid=20 pid_ns=1 started=1 forked_from=10
		2 0 weft_process:start $APP pid_ns=1 started=1 forked_from=20
		3 0 lttng_ust_libc:malloc $APP size=8 ptr=0x20
		4 0 lttng_ust_libc:free $APP ptr=0x10
	END
	sed -i 's/^env {/& weft_version = "0.1.0"; weft_format = 1;/' trace/ust/metadata
	report
	holds '[.unfreed[].bytes] == [8]'
}

@test "blocks of absurd sizes do not add up to a negative number" {
	write <<-END
		0 0 lttng_ust_libc:malloc $APP size=0x7000000000000000 ptr=0x10
		1 0 lttng_ust_libc:malloc $APP size=0x7000000000000000 ptr=0x20
	END
	report
	holds '.unfreed[0].bytes > 9e18'
}

@test "readers who all wait to write are each in one deadlock" {
	local event tid time=0

	for event in rdlock_acq wrlock_req; do
		for tid in {10..49}; do
			echo "$((time++)) 0 lttng_ust_pthread:pthread_rwlock_$event" \
				"@vpid=10 @vtid=$tid rwlock=0x10 status=0"
		done
	done >script
	echo "5000 0 a:last $APP" >>script
	write <script
	report --top all
	holds '[.deadlocks[].cycle[].thread.tid] | sort == [range(10; 50)]'
}

# A search of what is open, or of all threads, for each of these events would take many minutes.
@test "many ends that have no beginning, over deep stacks, many threads and many losses" {
	awk -v app="$APP" -v call=lttng_ust_cyg_profile:func -v moved="$(id 10 $MOVED 0 1)" 'BEGIN {
		for (i = 0; i < 150000; i++)
			print t++, 0, "a:pair_begin", app
		for (i = 0; i < 150000; i++)
			print t++, 0, call "_entry", app, "addr=0x10 call_site=0x20"
		for (i = 0; i < 150000; i++) {
			peer = "@vpid=10 @vtid=" 100 + i % 50000
			if (i % 10 == 0)
				print t++, 0, "lost:", 1
			print t++, 0, "a:pair_end", peer
			print t++, 0, "a:task_end", peer, moved
			print t++, 0, call "_exit", app, "addr=0x30 call_site=0x20"
		}
	}' | write
	report
	holds '[span("a:pair", "a:task", "0x10", "0x30") | [.finished, .unpaired]] ==
		[[0, 300000], [0, 150000], [0, 150000], [0, 150000]]'
}

# A search of all locks at each fork would take many minutes.
@test "many forks of a process that has used many locks, and holds one" {
	awk -v app="$APP" -v mutex=lttng_ust_pthread:pthread_mutex 'BEGIN {
		print t++, 0, "weft_process:start", app, "pid_ns=1 started=1 forked_from=0"
		print t++, 0, mutex "_lock_acq", app, "mutex=0x8 status=0"
		for (i = 1; i <= 16000; i++) {
			print t++, 0, mutex "_lock_acq", app, "mutex=" 16 * i, "status=0"
			print t++, 0, mutex "_unlock", app, "mutex=" 16 * i, "status=0"
		}
		for (i = 100; i < 200000; i++) {
			child = "@vpid=" i " @vtid=" i
			print t++, 0, "weft_process:start", child, "pid_ns=1 started=2 forked_from=10"
		}
		print t++, 0, mutex "_lock_req", child, "mutex=0x8"
		print t + 5000, 0, "a:last", child
	}' | write
	report
	holds 'noted("forked-lock") and [.locks[] | [.name, .open, .max_holder.tid]] == [["0x8", 1, 10]]'
}
