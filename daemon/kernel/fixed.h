/* SPDX-License-Identifier: MIT */
/* The kernel events whose ids and fields are Weft's own: direct probes, and the state dump. */
#ifndef WEFTD_KERNEL_FIXED_H
#define WEFTD_KERNEL_FIXED_H

#include <uapi/device.h>

#include "daemon/event/description.h"

/* The state dump's events use ids that the module leaves free. */
enum kernel_dump_event {
	DUMP_START = WEFT_KERNEL_SYSCALLS + WEFT_NR_SYSCALL_SETS * WEFT_MAX_SYSCALLS,
	DUMP_PROCESS,
	DUMP_PID_NAMESPACE,
	DUMP_DESCRIPTOR,
	DUMP_INTERRUPT,
	DUMP_BLOCK_DEVICE,
	DUMP_END,
	DUMP_CPUFREQ,
	DUMP_COOLING,
	DUMP_LAST = DUMP_COOLING
};

#define SYSCALL_ID(set, number) (WEFT_KERNEL_SYSCALLS + (set)*WEFT_MAX_SYSCALLS + (number))

static inline bool is_syscall_id(uint32_t id)
{
	return id >= WEFT_KERNEL_SYSCALLS && id < DUMP_START;
}

/* Returns the id of the entry, for that of a system call's exit; and any other id as it is. */
static inline uint32_t syscall_entry_of(uint32_t id)
{
	_Static_assert(WEFT_SYSCALL_EXIT == 1 && WEFT_SYSCALL_COMPAT_EXIT == 3, "exits are odd");

	return is_syscall_id(id) ? id - ((id - WEFT_KERNEL_SYSCALLS) & WEFT_MAX_SYSCALLS) : id;
}

/*
 * Both functions return false for an id that stands for no event. A system call that the table
 * lacks is not known, but still has a name.
 */
bool fixed_event_name(uint32_t id, char name[WEFT_MAX_NAME + 1]);
bool syscall_is_known(uint32_t id);

/* Returns NULL for an id that stands for no event. The caller passes the result to free(). */
struct description *fixed_event_describe(uint32_t id);

/* Returns how this machine spells the event, as "NAME FIELD:KIND...", or NULL. */
const char *fixed_event_text(uint32_t id);

#define MAX_SPELLED_FIELDS 12
#define MAX_SPELLED_NAME 128

/*
 * As fixed_event_describe(), for the @spelling of any machine, or NULL. It must be within those two
 * limits, and each of its fields must be one blank, a name, one colon and one letter.
 */
struct description *fixed_event_parse(uint32_t id, const char *spelling,
				      unsigned int native_long_bytes);

/* The kernel's "system:event" for a direct probe's event, or NULL. */
const char *fixed_event_origin(uint32_t id);

/* Returns the length of the prefix, such as "syscall_entry_", in a system call's event name. */
size_t syscall_prefix_length(uint32_t id);

/* Returns a bit for each argument of a system call's entry that points to a string. */
unsigned int syscall_strings(uint32_t id);

#endif
