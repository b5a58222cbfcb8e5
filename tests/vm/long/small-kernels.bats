#!/usr/bin/env bats
# SPDX-License-Identifier: MIT
#
# Two small arm64 kernels. One lacks perf events, kprobes, uprobes and CPU hotplug, and the other
# lacks tracing altogether. Each is tried with the module, and then without.

load ../refusals

USER_EVENT=' order:[a-z_]+: '

small()
{
	trying_guest "$1" "arm64-$1" long/small-kernels.sh
}

@test "no perf events: programs, the scheduler, system calls and other tracepoints are recorded" {
	small no-perf
	has_events module-backend "$USER_EVENT"
	has_events module-kernel ' sched_switch: ' ' timer_hrtimer_expire_entry: ' "$USER_EVENT"
	weft report --json trace | jq -e '[.notes[].code] | index("no-scheduler") | not'
	has_events module-other ' kmem_mm_page_alloc: '
	enter module-syscall
	calls_lie_between 100
	has_events module-thread-usage 'perf_thread_page_faults = [1-9]'
	enter module-all
	has_events bare-kernel ' sched_switch: ' ' syscall_entry_getppid: ' "$USER_EVENT"
}

@test "no perf events: counters and probes name their options" {
	local name

	small no-perf
	for name in module-thread-counter {module,bare}-cpu-counter; do
		is_refused "$name" CONFIG_PERF_EVENTS
	done
	for name in {module,bare}-probe module-function; do
		is_refused "$name" CONFIG_KPROBE_EVENTS CONFIG_KPROBES
	done
	is_refused module-uprobe CONFIG_UPROBE_EVENTS CONFIG_PERF_EVENTS
}

@test "no perf events: the doctor names each option" {
	small no-perf
	[[ $(finding module-doctor module) == ok* ]]
	[[ $(finding module-doctor tracefs) == ok* ]]
	[[ $(finding module-doctor counters) == limited*CONFIG_PERF_EVENTS* ]]
	[[ $(finding module-user-doctor counters) == limited*CONFIG_PERF_EVENTS* ]]
	[[ $(finding module-doctor kprobes) == limited*'without CONFIG_KPROBE_EVENTS'* ]]
	[[ $(finding module-doctor uprobes) == limited*'without CONFIG_UPROBE_EVENTS'* ]]
	[[ $(finding module-doctor 'CPU hotplug') == ok*CONFIG_HOTPLUG_CPU* ]]
}

@test "no tracing: programs are recorded, through the module and without it" {
	small no-tracing
	has_events module-backend "$USER_EVENT"
	grep 'backend: module' summary
	has_events bare-user "$USER_EVENT"
}

@test "no tracing: each kernel rule, the list and the doctor name the options" {
	local name

	small no-tracing
	for name in module-{list,list-calls,kernel,direct,other,all,syscall,probe,function,uprobe} \
		bare-{list,kernel,direct,probe}; do
		is_refused "$name" CONFIG_TRACING CONFIG_FTRACE CONFIG_ENABLE_DEFAULT_TRACERS
	done
	[ ! -s "$GUEST/module-list/out" ]
	for name in module-{doctor,user-doctor} bare-doctor; do
		[[ $(finding "$name" tracefs) == limited*CONFIG_TRACING*CONFIG_ENABLE_DEFAULT_TRACERS* ]]
	done
	[[ $(finding module-doctor module) == ok* ]]
}
