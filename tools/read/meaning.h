/* SPDX-License-Identifier: MIT */
/* The events whose meaning is known, by the names that LTTng and Weft give them. */
#ifndef WEFT_READ_ROLE_H
#define WEFT_READ_ROLE_H

#include <stdbool.h>

/* Each role has its fields in fixed slots, which are listed here in order. */
enum role {
	ROLE_NONE,
	ROLE_SWITCH, /* see enum switch_slot */
	ROLE_WAKING, /* see enum wake_slot; fired by the waker */
	ROLE_WAKEUP, /* the same, but perhaps on another CPU */
	ROLE_MIGRATE, /* tid, CPU */
	ROLE_FORK, /* tid, name, pid */
	ROLE_TASK_STATE, /* tid, name, pid */
	ROLE_TASK_FREE, /* tid */
	ROLE_SYSCALL_ENTRY,
	ROLE_SYSCALL_EXIT,
	ROLE_IRQ_ENTRY, /* number, name */
	ROLE_IRQ_EXIT, /* number, result */
	ROLE_SOFTIRQ_ENTRY, /* vector */
	ROLE_SOFTIRQ_EXIT, /* vector */
	ROLE_VECTOR_ENTRY,
	ROLE_VECTOR_EXIT,
	ROLE_TIMER_ENTRY,
	ROLE_TIMER_EXIT,
	ROLE_PAGE_FAULT,
	ROLE_CPU_FREQUENCY, /* state, CPU */
	ROLE_CPU_IDLE, /* state, CPU */
	ROLE_LOCK_REQUEST, /* lock; here and below, the subject of a reader is "rd" */
	ROLE_LOCK_RESULT, /* lock, status */
	ROLE_UNLOCK, /* lock, status */
	ROLE_CONDITION_WAIT, /* the lock that it gives up */
	ROLE_CONDITION_WOKEN, /* the lock that it has again */
	ROLE_ALLOCATE, /* see enum allocate_slot */
	ROLE_FREE, /* address */
	ROLE_FUNCTION_ENTRY, /* address */
	ROLE_FUNCTION_EXIT, /* address */
	ROLE_PYTHON_CALL, /* function, file, line */
	ROLE_PYTHON_RETURN,
	ROLE_BINARY, /* address, size, path */
	ROLE_BUILD_ID, /* address, id */
	ROLE_DEBUG_LINK, /* address, name */
	ROLE_UNLOAD, /* address */
	ROLE_DUMP, /* any other part of a program's state dump */
	NR_ROLES
};

enum switch_slot {
	PREV_NAME,
	PREV_TID,
	PREV_PRIORITY,
	PREV_STATE,
	NEXT_NAME,
	NEXT_TID,
	NEXT_PRIORITY,
	MAX_SLOTS
};

enum wake_slot {
	WOKEN_TID,
	WOKEN_NAME,
	WOKEN_PRIORITY,
	WOKEN_CPU
};

enum allocate_slot {
	NEW_ADDRESS,
	NEW_SIZE,
	NEW_COUNT,
	OLD_ADDRESS,
	NEW_RESULT
};

struct role_pattern {
	const char *glob;
	enum role role;
	/* An event that lacks one has no role, unless the name starts with "?". */
	const char *fields[MAX_SLOTS];
};

/* Never NULL. Sets @subject to the interned text that the glob's "*" stood for. */
const struct role_pattern *role_find(const char *name, bool kernel, const char **subject);

static inline bool role_is_dump(enum role role)
{
	return role >= ROLE_BINARY;
}

#endif
