// SPDX-License-Identifier: MIT
#include "tools/read/meaning.h"

#include <glib.h>
#include <string.h>

#include "lib/shared/rules.h"

#define PTHREAD "lttng_ust_pthread:pthread_"
#define STACK "whole", "kernel", "binaries", "offsets"
#define REQUEST "dev", "sector", "nr_sector", "rwbs"
#define WOKEN "tid", "comm", "?prio", "?target_cpu"

static const struct meaning_pattern kernel_patterns[] = {
	{ "sched_switch",
	  MEANING_SWITCH,
	  { "prev_comm", "prev_tid", "?prev_prio", "prev_state", "next_comm", "next_tid",
	    "?next_prio" } },
	{ "sched_waking", MEANING_WAKING, { WOKEN } },
	{ "sched_wakeup_new", MEANING_WAKING, { WOKEN } },
	{ "sched_wakeup", MEANING_WAKEUP, { WOKEN } },
	{ "sched_migrate_task", MEANING_MIGRATE, { "tid", "dest_cpu" } },
	{ "sched_process_fork",
	  MEANING_FORK,
	  { "child_tid", "child_comm", "?child_pid", "?vtids", "?child_ns_inum" } },
	{ "sched_process_exec", MEANING_EXEC, { NULL } },
	{ "sched_process_free", MEANING_TASK_FREE, { "tid" } },
	{ "lttng_statedump_process_state", MEANING_TASK_STATE, { "tid", "name", "pid" } },
	{ "lttng_statedump_process_pid_ns", MEANING_TASK_IDS, { "tid", "vtid", "ns_inum" } },
	{ "syscall_entry_*", MEANING_SYSCALL_ENTRY, { NULL } },
	{ "syscall_exit_*", MEANING_SYSCALL_EXIT, { "?ret" } },
	{ "compat_syscall_entry_*", MEANING_SYSCALL_ENTRY, { NULL } },
	{ "compat_syscall_exit_*", MEANING_SYSCALL_EXIT, { "?ret" } },
	{ "irq_handler_entry", MEANING_IRQ_ENTRY, { "irq", "name" } },
	{ "irq_handler_exit", MEANING_IRQ_EXIT, { "irq", "?ret" } },
	{ "irq_softirq_entry", MEANING_SOFTIRQ_ENTRY, { "vec" } },
	{ "irq_softirq_exit", MEANING_SOFTIRQ_EXIT, { "vec" } },
	{ "x86_irq_vectors_*_entry", MEANING_VECTOR_ENTRY, { NULL } },
	{ "x86_irq_vectors_*_exit", MEANING_VECTOR_EXIT, { NULL } },
	{ "timer_hrtimer_expire_entry", MEANING_TIMER_ENTRY, { NULL } },
	{ "timer_hrtimer_expire_exit", MEANING_TIMER_EXIT, { NULL } },
	{ "*page_fault_user", MEANING_PAGE_FAULT, { NULL } },
	{ "power_cpu_frequency", MEANING_CPU_FREQUENCY, { "state", "cpu_id" } },
	{ "power_cpu_frequency_limits", MEANING_FREQUENCY_LIMITS, { "max_freq", "cpu_id" } },
	{ "hw_pressure_update", MEANING_PRESSURE, { "hw_pressure", "cpu" } },
	{ "thermal_temperature", MEANING_TEMPERATURE, { "thermal_zone", "temp", "id" } },
	{ "thermal_zone_trip", MEANING_TRIP, { "thermal_zone", "trip_type", "id" } },
	{ "thermal_cdev_update", MEANING_COOLING, { "type", "target" } },
	{ "cpuhp_enter", MEANING_HOTPLUG, { "cpu", "target", "idx" } },
	{ "block_rq_insert", MEANING_REQUEST_INSERT, { REQUEST } },
	{ "block_rq_issue", MEANING_REQUEST_ISSUE, { REQUEST } },
	{ "block_rq_requeue", MEANING_REQUEST_REQUEUE, { REQUEST } },
	{ "block_rq_complete", MEANING_REQUEST_COMPLETE, { REQUEST, "?error" } },
	{ "lttng_statedump_block_device", MEANING_DISK_STATE, { "dev", "diskname" } },
	{ "lttng_statedump_cpufreq",
	  MEANING_POLICY_STATE,
	  { "khz", "limit_khz", "cpus", "frequencies" } },
	{ "lttng_statedump_cooling", MEANING_COOLING_STATE, { "type", "state" } },
	{ "mm_vmscan_*_reclaim_begin", MEANING_RECLAIM_BEGIN, { NULL } },
	{ "mm_vmscan_*_reclaim_end", MEANING_RECLAIM_END, { "?nr_reclaimed" } },
	{ "mm_vmscan_kswapd_wake", MEANING_RECLAIM_BEGIN, { NULL } },
	{ "mm_vmscan_kswapd_sleep", MEANING_RECLAIM_END, { NULL } },
	{ "compaction_begin", MEANING_RECLAIM_BEGIN, { NULL } },
	{ "compaction_end", MEANING_RECLAIM_END, { NULL } },
	{ "power_cpu_idle", MEANING_CPU_IDLE, { "state", "cpu_id" } },
	{ "*", MEANING_NONE, { NULL } },
};

static const struct meaning_pattern user_patterns[] = {
	{ PTHREAD "mutex_lock_req", MEANING_LOCK_REQUEST, { "mutex" } },
	{ PTHREAD "mutex_lock_acq", MEANING_LOCK_RESULT, { "mutex", "status" } },
	{ PTHREAD "mutex_trylock", MEANING_LOCK_RESULT, { "mutex", "status" } },
	{ PTHREAD "mutex_unlock", MEANING_UNLOCK, { "mutex", "status" } },
	{ PTHREAD "rwlock_*lock_req", MEANING_LOCK_REQUEST, { "rwlock" } },
	{ PTHREAD "rwlock_*lock_acq", MEANING_LOCK_RESULT, { "rwlock", "status" } },
	{ PTHREAD "rwlock_try*lock", MEANING_LOCK_RESULT, { "rwlock", "status" } },
	{ PTHREAD "rwlock_unlock", MEANING_UNLOCK, { "rwlock", "status" } },
	{ PTHREAD "cond_wait_req", MEANING_CONDITION_WAIT, { "mutex" } },
	{ PTHREAD "cond_wait_acq", MEANING_CONDITION_WOKEN, { "mutex" } },
	{ "lttng_ust_pthread:weft_timed", MEANING_LOCK_TIMED, { "lock" } },
	{ "lttng_ust_libc:free", MEANING_FREE, { "ptr" } },
	{ "lttng_ust_libc:posix_memalign",
	  MEANING_ALLOCATE,
	  { "out_ptr", "size", [NEW_RESULT] = "result" } },
	{ "lttng_ust_libc:*", MEANING_ALLOCATE, { "ptr", "size", "?nmemb", "?in_ptr" } },
	{ "lttng_ust_cyg_profile*:func_entry", MEANING_FUNCTION_ENTRY, { "addr", "?call_site" } },
	{ "lttng_ust_cyg_profile*:func_exit", MEANING_FUNCTION_EXIT, { "?addr", "?call_site" } },
	{ "lttng_ust_cyg_profile*:weft_frames", MEANING_FRAMES, { "stacks", "newer" } },
	{ "lttng_ust_cyg_profile*:weft_frame",
	  MEANING_FRAME,
	  { "stack", "flags", "?addr", "?caller" } },
	{ "lttng_ust_cyg_profile*:weft_jump", MEANING_JUMP, { "from", "to", "flags" } },
	{ "weft:left", MEANING_SPAN_LEFT, { NULL } },
	{ "weft_process:shared_lock",
	  MEANING_SHARED_LOCK,
	  { "lock", "device", "inode", "offset" } },
	{ "weft_thread:found", MEANING_THREAD_FOUND, { "running" } },
	{ "weft_thread:on", MEANING_THREAD_ON, { NULL } },
	{ "weft_thread:off", MEANING_THREAD_OFF, { "preempted" } },
	{ "weft_thread:exit", MEANING_THREAD_EXIT, { NULL } },
	{ "weft_process:start", MEANING_PROCESS_START, { "pid_ns", "started", "forked_from" } },
	{ "weft_process:exit", MEANING_PROCESS_EXIT, { NULL } },
	{ "weft_process:exec", MEANING_PROCESS_EXEC, { NULL } },
	{ "weft_process:exec_failed", MEANING_PROCESS_EXEC_FAILED, { NULL } },
	{ "python:function_entry", MEANING_PYTHON_CALL, { "function", "file", "line" } },
	{ "python:function_exit", MEANING_PYTHON_RETURN, { "?function", "?file", "?line" } },
	{ "lttng_ust_statedump:bin_info",
	  MEANING_BINARY,
	  { "baddr", "memsz", "path", "?has_build_id" } },
	{ "lttng_ust_lib:load", MEANING_BINARY, { "baddr", "memsz", "path", "?has_build_id" } },
	{ "lttng_ust_dl:dl*open", MEANING_BINARY, { "baddr", "memsz", "path", "?has_build_id" } },
	{ "lttng_ust_*:build_id", MEANING_BUILD_ID, { "baddr", "build_id" } },
	{ "lttng_ust_*:debug_link", MEANING_DEBUG_LINK, { "baddr", "filename", "?crc" } },
	{ "lttng_ust_lib:unload", MEANING_UNLOAD, { "baddr" } },
	{ "lttng_ust_lib:weft_unloads", MEANING_UNLOAD_COUNT, { "count", "?lost_start" } },
	{ "lttng_ust_lib:chroot", MEANING_CHROOT, { "path" } },
	{ "lttng_ust_statedump:fingerprint", MEANING_FINGERPRINT, { "baddr", "loaded", "names" } },
	{ "lttng_ust_statedump:start", MEANING_DUMP_START, { NULL } },
	{ "lttng_ust_statedump:*", MEANING_DUMP, { NULL } },
	{ "weft_stack:binary", MEANING_STACK_BINARY, { "index", "path" } },
	{ "weft_stack:kernel_symbol",
	  MEANING_KERNEL_SYMBOL,
	  { "address", "size", "name", "?module" } },
	{ "weft_stack:running", MEANING_STACK_RUNNING, { STACK, "period_ns" } },
	{ "weft_stack:leaving", MEANING_STACK_LEAVING, { STACK } },
	{ "weft_stack:waiting", MEANING_STACK_WAITING, { STACK } },
	{ "*", MEANING_NONE, { NULL } },
};

const struct meaning_pattern *meaning_find(const char *name, bool kernel, const char **subject)
{
	const struct meaning_pattern *pattern = kernel ? kernel_patterns : user_patterns;
	g_autofree char *middle = NULL;

	while (!weft_glob_matches(pattern->glob, strlen(pattern->glob), name, strlen(name)))
		pattern++;
	middle = g_strndup(name + strcspn(pattern->glob, "*"),
			   strlen(name) + !!strchr(pattern->glob, '*') - strlen(pattern->glob));
	*subject = g_intern_string(middle);
	return pattern;
}
