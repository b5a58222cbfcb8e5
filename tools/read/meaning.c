// SPDX-License-Identifier: MIT
#include "tools/read/meaning.h"

#include <glib.h>
#include <string.h>

#define PTHREAD "lttng_ust_pthread:pthread_"
#define WOKEN "tid", "comm", "?prio", "?target_cpu"

static const struct role_pattern kernel_patterns[] = {
	{ "sched_switch",
	  ROLE_SWITCH,
	  { "prev_comm", "prev_tid", "?prev_prio", "prev_state", "next_comm", "next_tid",
	    "?next_prio" } },
	{ "sched_waking", ROLE_WAKING, { WOKEN } },
	{ "sched_wakeup_new", ROLE_WAKING, { WOKEN } },
	{ "sched_wakeup", ROLE_WAKEUP, { WOKEN } },
	{ "sched_migrate_task", ROLE_MIGRATE, { "tid", "dest_cpu" } },
	{ "sched_process_fork", ROLE_FORK, { "child_tid", "child_comm", "?child_pid" } },
	{ "sched_process_free", ROLE_TASK_FREE, { "tid" } },
	{ "lttng_statedump_process_state", ROLE_TASK_STATE, { "tid", "name", "pid" } },
	{ "syscall_entry_*", ROLE_SYSCALL_ENTRY, { NULL } },
	{ "syscall_exit_*", ROLE_SYSCALL_EXIT, { NULL } },
	{ "compat_syscall_entry_*", ROLE_SYSCALL_ENTRY, { NULL } },
	{ "compat_syscall_exit_*", ROLE_SYSCALL_EXIT, { NULL } },
	{ "irq_handler_entry", ROLE_IRQ_ENTRY, { "irq", "name" } },
	{ "irq_handler_exit", ROLE_IRQ_EXIT, { "irq", "?ret" } },
	{ "irq_softirq_entry", ROLE_SOFTIRQ_ENTRY, { "vec" } },
	{ "irq_softirq_exit", ROLE_SOFTIRQ_EXIT, { "vec" } },
	{ "x86_irq_vectors_*_entry", ROLE_VECTOR_ENTRY, { NULL } },
	{ "x86_irq_vectors_*_exit", ROLE_VECTOR_EXIT, { NULL } },
	{ "timer_hrtimer_expire_entry", ROLE_TIMER_ENTRY, { NULL } },
	{ "timer_hrtimer_expire_exit", ROLE_TIMER_EXIT, { NULL } },
	{ "*page_fault_user", ROLE_PAGE_FAULT, { NULL } },
	{ "power_cpu_frequency", ROLE_CPU_FREQUENCY, { "state", "cpu_id" } },
	{ "power_cpu_idle", ROLE_CPU_IDLE, { "state", "cpu_id" } },
	{ "*", ROLE_NONE, { NULL } },
};

static const struct role_pattern user_patterns[] = {
	{ PTHREAD "mutex_lock_req", ROLE_LOCK_REQUEST, { "mutex" } },
	{ PTHREAD "mutex_lock_acq", ROLE_LOCK_RESULT, { "mutex", "status" } },
	{ PTHREAD "mutex_trylock", ROLE_LOCK_RESULT, { "mutex", "status" } },
	{ PTHREAD "mutex_unlock", ROLE_UNLOCK, { "mutex", "status" } },
	{ PTHREAD "rwlock_*lock_req", ROLE_LOCK_REQUEST, { "rwlock" } },
	{ PTHREAD "rwlock_*lock_acq", ROLE_LOCK_RESULT, { "rwlock", "status" } },
	{ PTHREAD "rwlock_try*lock", ROLE_LOCK_RESULT, { "rwlock", "status" } },
	{ PTHREAD "rwlock_unlock", ROLE_UNLOCK, { "rwlock", "status" } },
	{ PTHREAD "cond_wait_req", ROLE_CONDITION_WAIT, { "mutex" } },
	{ PTHREAD "cond_wait_acq", ROLE_CONDITION_WOKEN, { "mutex" } },
	{ "lttng_ust_libc:free", ROLE_FREE, { "ptr" } },
	{ "lttng_ust_libc:posix_memalign",
	  ROLE_ALLOCATE,
	  { "out_ptr", "size", [NEW_RESULT] = "result" } },
	{ "lttng_ust_libc:*", ROLE_ALLOCATE, { "ptr", "size", "?nmemb", "?in_ptr" } },
	{ "lttng_ust_cyg_profile*:func_entry", ROLE_FUNCTION_ENTRY, { "addr" } },
	{ "lttng_ust_cyg_profile*:func_exit", ROLE_FUNCTION_EXIT, { "?addr" } },
	{ "python:function_entry", ROLE_PYTHON_CALL, { "function", "file", "line" } },
	{ "python:function_exit", ROLE_PYTHON_RETURN, { NULL } },
	{ "lttng_ust_statedump:bin_info", ROLE_BINARY, { "baddr", "memsz", "path" } },
	{ "lttng_ust_lib:load", ROLE_BINARY, { "baddr", "memsz", "path" } },
	{ "lttng_ust_dl:dl*open", ROLE_BINARY, { "baddr", "memsz", "path" } },
	{ "lttng_ust_*:build_id", ROLE_BUILD_ID, { "baddr", "build_id" } },
	{ "lttng_ust_*:debug_link", ROLE_DEBUG_LINK, { "baddr", "filename" } },
	{ "lttng_ust_lib:unload", ROLE_UNLOAD, { "baddr" } },
	{ "lttng_ust_statedump:*", ROLE_DUMP, { NULL } },
	{ "*", ROLE_NONE, { NULL } },
};

const struct role_pattern *role_find(const char *name, bool kernel, const char **subject)
{
	const struct role_pattern *pattern = kernel ? kernel_patterns : user_patterns;
	g_autofree char *middle = NULL;

	while (!g_pattern_match_simple(pattern->glob, name))
		pattern++;
	middle = g_strndup(name + strcspn(pattern->glob, "*"),
			   strlen(name) + !!strchr(pattern->glob, '*') - strlen(pattern->glob));
	*subject = g_intern_string(middle);
	return pattern;
}
