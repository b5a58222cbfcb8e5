/* SPDX-License-Identifier: MIT */
/*
 * Tells which thread fired an event. A program's ids are those of its own namespace, or missing, so
 * a user event is joined to the kernel's thread by way of the CPU that it fired on.
 */
#ifndef WEFT_READ_THREADS_H
#define WEFT_READ_THREADS_H

#include "tools/read/events.h"
#include "tools/read/memo.h"

#define NR_LATEST 256

struct thread {
	uint64_t key;
	int64_t tid; /* the kernel's, if the trace has it; 0 if idle, and -1 if it is not known */
	int64_t pid; /* or 0 */
	int64_t vtid; /* as its own events have it, once they are known to be its own; or 0 */
	bool kernel_named;
	char name[20];
};

struct threads {
	const struct events *events;
	size_t thread_bytes;
	GPtrArray *all; /* none is ever freed */
	GHashTable *by_key;
	struct memo recent; /* by key */
	struct thread
		*latest[NR_LATEST]; /* that fired a user event, by CPU; it is likely to again */
	struct thread *running[MAX_CPUS]; /* NULL where the trace has not said */
	uint64_t nr_kernel_losses; /* of those in the events, how many @running knows of */
	bool lacked_ids; /* some user event could not be given to a thread */
};

/* Each thread is the start of @thread_bytes of zeroed memory, the rest of which is the caller's. */
void threads_init(struct threads *threads, const struct events *events, size_t thread_bytes);

/* Of the kernel's thread @tid. @name may be NULL. */
struct thread *threads_get(struct threads *threads, int64_t tid, const char *name);

/*
 * Takes each event, and returns the thread that fired it. That is NULL only for the kernel's. After
 * kernel events were lost, what runs on each CPU is unknown until its next switch.
 */
struct thread *threads_take(struct threads *threads, const struct event *event);

#endif
