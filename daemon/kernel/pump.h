/* SPDX-License-Identifier: MIT */
/*
 * With no module, a thread called the pump moves the records of a tracefs instance into the
 * daemon's own rings, in the form that the module would have written. The pump takes the CPUs'
 * records in order of time, so that it knows each thread's process and name at the time of each
 * record.
 */
#ifndef WEFTD_KERNEL_PUMP_H
#define WEFTD_KERNEL_PUMP_H

#include <string.h>

#include "daemon/kernel/source.h"
#include "daemon/kernel/task.h"

/* Events that the pump reads for itself, whether or not the channel wants them. */
enum helper {
	HELPER_SYS_ENTER,
	HELPER_SYS_EXIT,
	HELPER_NEW_TASK,
	HELPER_RENAME,
	HELPER_FORK,
	HELPER_EXEC,
	HELPER_SWITCH,
	HELPER_UNSHARE,
	HELPER_SETNS,
	HELPER_STACK,
	NR_HELPERS
};

#define I386_EXECVE 11

struct pump_cpu {
	int fd; /* of the CPU's trace_pipe_raw; -1 until the CPU has been online */
	struct kbuffer *reader;
	void *page;
	const char *raw; /* the next record, or NULL */
	unsigned long long ticks;
	uint64_t kernel_losses;

	struct weft_ring_control control;
	uint8_t *data;
	uint32_t head_pos;
	uint32_t nr_records;
	bool stalled; /* the pump has waited in vain for the tail to leave the next position */
	uint32_t stalled_tail_pos;
};

/* What to do with the records of one of the kernel's ids. */
struct route {
	const struct kernel_format *format; /* NULL unless the channel wants these records */
	uint8_t helper; /* an enum helper plus one, or 0 for none */
};

struct pump {
	struct kernel_buffer kernel;
	int folder_fd;
	struct weft_channel_state state;
	uint32_t bell; /* a futex that drain threads sleep on */
	bool stopping;

	pthread_mutex_t lock; /* guards what follows */
	struct pump_cpu *cpus;
	struct route routes[UINT16_MAX + 1];
	struct kernel_format *helpers[NR_HELPERS];
	struct weft_event_selection selection;
	struct tracker alone; /* if narrowed, the only processes whose own doings are recorded */
	struct pump_task *tasks;
	uint8_t nr_strings[WEFT_NR_SYSCALL_SETS * WEFT_MAX_SYSCALLS];
	unsigned int header_bytes; /* of a record, with the contexts of a fixed size */
	unsigned int long_bytes;
	bool proc_has_tids; /* false in a container, where /proc numbers threads differently */
	char *scratch;
};

/* Moves all that the kernel has recorded up to now. The caller holds the lock. */
void pump_round(struct pump *pump, bool count_losses);

/* The body of the pump's thread. */
void *pump_run(void *pump);

/* pump-ring.c */

/* Puts a record's header at the head of a ring, or counts a loss and returns NULL. */
struct weft_record *pump_write_begin(struct pump *pump, struct pump_cpu *cpu, uint32_t size_bytes);
void pump_write_commit(struct pump_cpu *cpu, const struct weft_record *record);

/* convert.c */

#define PUMP_MAX_FRAMES 32

struct raw_event {
	struct pump_cpu *cpu;
	const char *raw;
	uint32_t size_bytes;
	uint64_t ticks;
	uint64_t nr_frames;
	uint64_t frames[PUMP_MAX_FRAMES];
};

void pump_convert(struct pump *pump, const struct raw_event *event);

/* Reads a thread's details from /proc, while the thread is sure to exist. */
void pump_task_load(pid_t tid, void *pump);

/* Reads a value of the kernel's type long. */
static inline int64_t pump_long(const struct pump *pump, const char *at)
{
	int64_t wide = 0;

	memcpy(&wide, at, sizeof(int32_t));
	if (pump->long_bytes == sizeof(int32_t))
		return (int32_t)wide;
	memcpy(&wide, at, sizeof(wide));
	return wide;
}

#endif
