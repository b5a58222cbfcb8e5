#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Hardware counters in an arm64 guest, where the emulator counts each instruction.

load ../system/lib/common
load ../system/lib/counters

setup_file()
{
	export GUEST=$BATS_FILE_TMPDIR/guest
	"$BATS_TEST_DIRNAME/run" --icount --timeout $((300 + 3 * ROUNDS)) \
		--append "ROUNDS=$ROUNDS THREADS=$((ROUNDS * 10))" \
		--add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" --add "$PROGRAMS/counted" \
		--add "armhf:$PROGRAMS/counted" \
		--add "$WEFT_BUILD/lib/weft/lttng/lib/liblttng-ust-pthread-wrapper.so" \
		arm64 "$BATS_TEST_DIRNAME/counters.sh" "$GUEST"
}

setup()
{
	cd "$GUEST" || return
}

went_well()
{
	cat "$1.summary"
	run ! grep -E 'warning|status' "$1.summary"
}

@test "instructions rise by a loop's length in each of 8 threads, by page and by descriptor" {
	went_well page
	rises page perf_thread_instructions instructions 16 2000
	rises page perf_thread_raw_r8_retired instructions 16 2000
	went_well descriptor
	rises descriptor perf_thread_instructions instructions 16 2000
}

@test "a report gives the instructions of a span, and their ratio to its cycles" {
	# The emulator takes one cycle for each, and the longest loop has 32 million.
	weft report --json --span counted:step,counted:step page | jq -e '
		(.counters[] | select(.counter == "instructions").max | . >= 32e6 and . < 32.01e6) and
		(.counters[] | select(.counter == "instructions per cycle").mean | . > 0.1 and . <= 1.01)'
}

@test "a 32-bit ARM program reads them by system call, and leaks no descriptor" {
	went_well narrow
	rises narrow perf_thread_instructions instructions 16 3000
	nothing_leaked narrow-churn.out 2
	child_counts_its_own narrow-churn
}

@test "cycles are read with no system call" {
	went_well sealed
	rises sealed perf_thread_cycles instructions 100 2000
}

@test "root's session gets hardware counters under Debian's default, and a user's is refused" {
	went_well granted
	rises granted perf_thread_instructions instructions 116 2000
	grep -q 'cycles is denied to this user by kernel.perf_event_paranoid' denied.summary
	grep -q 'perf_event_paranoid=2' denied.summary
	[ ! -e denied ]
}

@test "short threads and a fork leak no page, and a child counts its own" {
	went_well churn
	nothing_leaked churn.out 2
	child_counts_its_own churn
	rises churn perf_thread_instructions instructions 1 2000
	values churn perf_thread_instructions | awk '$2 == "child" && $4 < 100000 { found = 1 } END { exit !found }'
}

@test "signal handlers read the page while their threads do" {
	values signals perf_thread_instructions | awk -v unread="$UNREAD" '
		$4 "" == unread { if ($2 != "signal") exit 1; next }
		$4 > 1e7 { exit 1 }
		$2 == "signal" { count++ }
		END { if (count < 100) exit 1 }'
}

@test "an event in a child of vfork, or just after user access is turned off, costs only its values" {
	run ! grep status lent.summary revoked.summary
	values lent perf_thread_instructions | grep -Eq ' after 0 [0-9]{1,9}$'
	values revoked perf_thread_instructions | grep -q " after 0 $UNREAD"
}

@test "a counter that is multiplexed is right until then, marked from then on, and reported" {
	grep -q 'warning: some values of .*perf:thread:instructions.* multiplexed or dropped' crowded.summary
	values crowded perf_thread_instructions | awk -v unread="$UNREAD" '
		$4 "" == unread { marked++; next }
		marked || (NR > 1 && $4 - last < $3) { exit 1 }
		{ last = $4 }
		END { if (!marked || NR - marked < 2) exit 1 }'
}

@test "counters that are absent, or do not fit together, are refused, and the rest are listed" {
	grep -q 'no room for these . hardware counters at once' too-many.summary
	grep -q 'is absent: this CPU or kernel cannot count it' absent.summary
	[ ! -e too-many ]
	[ ! -e absent ]
	[ "$(grep -Ec '^perf:(thread|cpu):(cycles|instructions)$' list)" -eq 4 ]
	run ! grep LLC-prefetches list
}

@test "kernel events carry the CPU's counters" {
	went_well kernel
	aliases_agree kernel/kernel perf_cpu_cycles perf_cpu_cpu_cycles
	# The emulator takes a nanosecond and a cycle for an instruction, and skips the time when idle.
	sed -E 's/^\[0*([0-9]+)\] ([a-z_]+):.* perf_cpu_cycles = ([0-9]+).*instructions = ([0-9]+).*faults = ([0-9]+).*cs = ([0-9]+).*/\1 \2 \3 \4 \5 \6/' aliased | awk '
		function far(a, b) { return a - b > 500 || b - a > 500 }
		$2 == "syscall_exit_munmap" && what == "syscall_entry_munmap" {
			if (far($3 - cycles, $1 - time) || far($4 - instructions, $1 - time))
				exit 1
			calls++
		}
		$2 == "sched_switch" { if (switches++ && $6 != cs + 1) exit 1; cs = $6 }
		{ time = $1; what = $2; cycles = $3; instructions = $4 }
		END { if (calls < 2 || switches < 8 || $5 < 2500) exit 1 }'
}

@test "a user's threads and process exit under the lock helper while sessions are destroyed" {
	[ "$(wc -l <finished)" -eq "$ROUNDS" ]
	[ "$(wc -l <churned)" -ge 2 ]
	aliases_agree exits perf_thread_cpu_cycles perf_thread_cycles
	grep -q pthread_mutex_lock_acq aliased
}

@test "on an x86, a CPU's counters are marked once it has been offline, and need the module" {
	cd "$BATS_TEST_TMPDIR"
	cat >script <<-'EOF'
		weft record -o none -k sched_switch -t perf:cpu:cs true 2>refusal || true
		insmod /weft.ko
		weft record -o trace -k sched_switch -t perf:cpu:cs,perf:cpu:task-clock -t callstack-kernel -- sh -c '
			taskset 2 sleep 0.1
			echo 0 >/sys/devices/system/cpu/cpu1/online
			echo 1 >/sys/devices/system/cpu/cpu1/online
			taskset 2 sleep 0.1' 2>summary
	EOF
	"$BATS_TEST_DIRNAME/run" --no-insmod --add "$WEFT_BUILD/bin/weft" --add "$WEFT_BUILD/bin/weftd" \
		"${WEFT_COUNTERS_GUEST:-x86-6.12}" script .
	grep -q 'perf:cpu:cs is read by the weft module, which is not loaded' refusal
	grep -q 'perf:cpu:cs, perf:cpu:task-clock are marked as unread: .* went offline' summary
	trace_text trace/kernel | sed -nE 's/.* sched_switch: . cpu_id = (.).* perf_cpu_cs = ([0-9]+).*/\1 \2/p' |
		awk -v unread="$UNREAD" '
			$2 "" == unread { marked[$1]++; next }
			marked[$1] || (count[$1]++ && $2 != last[$1] + 1) { exit 1 }
			{ last[$1] = $2 }
			END { if (marked[0] || !marked[1] || count[0] < 2 || count[1] < 2) exit 1 }'
}
