#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
# shellcheck disable=SC2016 # The dollars are jq's.
#
# A report does not put what the trace has missed down to the nearest thing that it has seen.

load ../lib/common
load ../lib/report

APP='@vpid=10 @vtid=10 @procname=app'
PEER='@vpid=10 @vtid=11 @procname=peer'
RWLOCK=lttng_ust_pthread:pthread_rwlock

@test "a reader who has left is blamed for the rest of a wait only if no other can remain" {
	local -A blamed_us=([rd]=10 [wr]=1000)
	local first

	for first in rd wr; do
		write <<-END
			0 0 ${RWLOCK}_${first}lock_acq $PEER rwlock=0xa0 status=0
			1 0 ${RWLOCK}_unlock $PEER rwlock=0xa0 status=0
			2 0 ${RWLOCK}_rdlock_acq $PEER rwlock=0xa0 status=0
			10 0 a:job_begin $APP
			10 0 ${RWLOCK}_wrlock_req $APP rwlock=0xa0
			20 0 ${RWLOCK}_unlock $PEER rwlock=0xa0 status=0
			1010 0 a:tick $PEER
		END
		report
		holds '.slowest[0] | spent(.kind == "lock") == 1000000 and spent(.by.tid == 11) == $us * 1000' \
			--argjson us "${blamed_us[$first]}"
	done
}

@test "a wake-up whose sched_waking lies in a loss has no latency" {
	write <<-END
		$(switch 0 0 app/10 1 swapper/0)
		10 0 lost 1
		20 0 sched_waking comm=app tid=10 prio=20 target_cpu=0
		$(switch 25 0 swapper/0 0 app/10)
		$(switch 30 0 app/10 1 swapper/0)
		40 0 lost 1
		50 0 sched_wakeup comm=other tid=20 prio=20 target_cpu=0
		60 0 sched_wakeup comm=app tid=10 prio=20 target_cpu=0
		$(switch 61 0 swapper/0 0 app/10)
		$(switch 70 0 app/10 1 swapper/0)
		80 0 sched_waking comm=app tid=10 prio=20 target_cpu=0
		85 0 sched_wakeup comm=app tid=10 prio=20 target_cpu=0
		$(switch 87 0 swapper/0 0 app/10)
	END
	report
	holds '[.wakeups[] | select(.thread.tid == 10) | .min_ns > 1000, .max_ns] == [true, 7000]'
}
