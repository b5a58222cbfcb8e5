/* SPDX-License-Identifier: MIT */
/* The events whose meaning is known, by the names that LTTng and Weft give them. */
#ifndef WEFT_READ_MEANING_H
#define WEFT_READ_MEANING_H

#include <stdbool.h>

/* Each meaning has its fields in fixed slots, which are listed here in order. */
enum meaning {
	MEANING_NONE,
	MEANING_SWITCH, /* see enum switch_slot */
	MEANING_WAKING, /* see enum wake_slot; fired by the waker */
	MEANING_WAKEUP, /* the same, but perhaps on another CPU */
	MEANING_MIGRATE, /* tid, CPU */
	MEANING_FORK, /* tid, name, pid, its id in each namespace, the innermost namespace */
	MEANING_EXEC,
	MEANING_TASK_STATE, /* tid, name, pid */
	MEANING_TASK_IDS, /* tid, its id in a namespace, that namespace */
	MEANING_TASK_FREE, /* tid */
	MEANING_SYSCALL_ENTRY,
	MEANING_SYSCALL_EXIT,
	MEANING_IRQ_ENTRY, /* number, name */
	MEANING_IRQ_EXIT, /* number, result */
	MEANING_SOFTIRQ_ENTRY, /* vector */
	MEANING_SOFTIRQ_EXIT, /* vector */
	MEANING_VECTOR_ENTRY,
	MEANING_VECTOR_EXIT,
	MEANING_TIMER_ENTRY,
	MEANING_TIMER_EXIT,
	MEANING_PAGE_FAULT,
	MEANING_CPU_IDLE, /* state, CPU */
	MEANING_CPU_FREQUENCY, /* state, CPU */
	MEANING_FREQUENCY_LIMITS, /* the upper one, CPU */
	MEANING_PRESSURE, /* the capacity that the hardware withholds, CPU */
	MEANING_TEMPERATURE, /* the zone's name, the reading, the zone's number */
	MEANING_TRIP, /* the zone's name, the kind of trip point, the zone's number */
	MEANING_COOLING, /* the device's name, its state */
	MEANING_HOTPLUG, /* CPU, the state that it is bound for, the one that it is in */
	MEANING_REQUEST_INSERT, /* see enum request_slot */
	MEANING_REQUEST_ISSUE,
	MEANING_REQUEST_REQUEUE,
	MEANING_REQUEST_COMPLETE,
	MEANING_DISK_STATE, /* number, name */
	MEANING_POLICY_STATE, /* frequency, upper limit, CPUs, all frequencies */
	MEANING_COOLING_STATE, /* as MEANING_COOLING */
	MEANING_RECLAIM_BEGIN,
	MEANING_RECLAIM_END, /* pages */
	MEANING_LOCK_REQUEST, /* lock; here and below, the subject of a reader is "rd" */
	MEANING_LOCK_RESULT, /* lock, status */
	MEANING_LOCK_TIMED, /* the lock of the next request, which has a time-out */
	MEANING_UNLOCK, /* lock, status */
	MEANING_CONDITION_WAIT, /* the lock that it gives up */
	MEANING_CONDITION_WOKEN, /* the lock that it has again */
	MEANING_ALLOCATE, /* see enum allocate_slot */
	MEANING_FREE, /* address */
	MEANING_FUNCTION_ENTRY, /* address, call site */
	MEANING_FUNCTION_EXIT, /* address, call site */
	MEANING_PYTHON_CALL, /* function, file, line */
	MEANING_PYTHON_RETURN,
	MEANING_FRAMES, /* stack pointers, how many calls are newer */
	MEANING_FRAME, /* stack pointer, flags */
	MEANING_JUMP, /* stack pointers before and after, flags */
	MEANING_SPAN_LEFT,
	MEANING_SHARED_LOCK, /* address, device, inode, offset */
	MEANING_THREAD_FOUND, /* whether it was runnable */
	MEANING_THREAD_ON,
	MEANING_THREAD_OFF, /* whether it was preempted */
	MEANING_THREAD_EXIT,
	MEANING_PROCESS_START, /* see enum start_slot */
	MEANING_PROCESS_EXIT,
	MEANING_PROCESS_EXEC,
	MEANING_PROCESS_EXEC_FAILED,
	MEANING_DUMP_START,
	MEANING_BINARY, /* address, size, path, whether it has a build id */
	MEANING_BUILD_ID, /* address, id */
	MEANING_DEBUG_LINK, /* address, name, checksum */
	MEANING_UNLOAD, /* address */
	MEANING_UNLOAD_COUNT, /* how many there have been, whether a dump's start was lost */
	MEANING_FINGERPRINT, /* address, and the members of struct weft_fingerprint */
	MEANING_CHROOT, /* path */
	MEANING_DUMP, /* any other part of a program's state dump */
	MEANING_STACK_BINARY, /* index, path; the rest is found by name */
	MEANING_KERNEL_SYMBOL, /* address, size, name, module */
	MEANING_STACK_RUNNING, /* see enum stack_slot */
	MEANING_STACK_LEAVING,
	MEANING_STACK_WAITING,
	NR_MEANINGS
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

enum request_slot {
	REQUEST_DISK,
	REQUEST_SECTOR,
	REQUEST_NR_SECTORS,
	REQUEST_FLAGS,
	REQUEST_ERROR
};

enum allocate_slot {
	NEW_ADDRESS,
	NEW_SIZE,
	NEW_COUNT,
	OLD_ADDRESS,
	NEW_RESULT
};

enum start_slot {
	START_PID_NS,
	START_TIME,
	START_PARENT
};

enum stack_slot {
	STACK_WHOLE,
	STACK_KERNEL,
	STACK_BINARIES,
	STACK_OFFSETS,
	STACK_PERIOD
};

struct meaning_pattern {
	const char *glob;
	enum meaning meaning;
	/* An event that lacks one of these has MEANING_NONE. A leading "?" marks one as optional.
	 */
	const char *fields[MAX_SLOTS];
};

/*
 * Returns the first pattern that matches @name; the last one matches all. Sets @subject to the
 * interned text that the glob's "*" stood for.
 */
const struct meaning_pattern *meaning_find(const char *name, bool kernel, const char **subject);

/* Whether a program's event can mean no more than the beginning or the end of a span. */
static inline bool meaning_is_for_spans(enum meaning meaning)
{
	return !meaning || (meaning >= MEANING_FUNCTION_ENTRY && meaning <= MEANING_SPAN_LEFT);
}

/* Whether the event is for tools/system/ alone. */
static inline bool meaning_is_of_system(enum meaning meaning)
{
	return meaning >= MEANING_CPU_FREQUENCY && meaning <= MEANING_RECLAIM_END;
}

static inline bool meaning_is_of_reclaim(enum meaning meaning)
{
	return meaning == MEANING_RECLAIM_BEGIN || meaning == MEANING_RECLAIM_END;
}

/* Whether the event is of a state dump, and tells of something that does not change. */
static inline bool meaning_is_of_hardware(enum meaning meaning)
{
	return meaning == MEANING_DISK_STATE || meaning == MEANING_POLICY_STATE;
}

/* Whether the event is the observer's word on a thread's state. */
static inline bool meaning_is_of_thread(enum meaning meaning)
{
	return meaning >= MEANING_THREAD_FOUND && meaning <= MEANING_THREAD_EXIT;
}

static inline bool meaning_is_of_process(enum meaning meaning)
{
	return meaning >= MEANING_PROCESS_START && meaning <= MEANING_DUMP_START;
}

/* Stacks count as a dump too: they tell of a thread, which has not fired them. */
static inline bool meaning_is_dump(enum meaning meaning)
{
	return meaning >= MEANING_DUMP_START;
}

/* Whether the event has a stack, or a name that stacks need. */
static inline bool meaning_is_of_stacks(enum meaning meaning)
{
	return meaning >= MEANING_STACK_BINARY && meaning <= MEANING_STACK_WAITING;
}

static inline bool meaning_is_stack_name(enum meaning meaning)
{
	return meaning == MEANING_STACK_BINARY || meaning == MEANING_KERNEL_SYMBOL;
}

static inline bool meaning_is_stack(enum meaning meaning)
{
	return meaning >= MEANING_STACK_RUNNING && meaning <= MEANING_STACK_WAITING;
}

#endif
