/* SPDX-License-Identifier: MIT */
/*
 * What a recording's files of lives say: when it recorded, and which threads were seen running. A
 * thread that hangs fires no event, so only these show how long it lived.
 */
#ifndef WEFT_READ_LIVES_H
#define WEFT_READ_LIVES_H

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

/* No thread has such an id. */
#define NOTE_ID(pid) ((int64_t)(pid) + INT32_MAX + 1)

/*
 * The texts are interned, and the times are dates, as those of events are.
 *
 * One whose @tid is NOTE_ID(@pid) is the note of an exec: a program whose last event lies between
 * the two times was replaced. If the note has a name, it is only known that the process took that.
 */
struct thread_life {
	const char *host, *boot_id;
	int64_t tid, pid; /* as the thread's own namespace has them */
	uint64_t pid_ns;
	int64_t first_ns, last_ns; /* it was seen alive at both times */
	const char *name; /* at the second time */
};

/* A time between a stop and the next start, in which nothing was recorded. */
struct pause {
	const char *host, *boot_id;
	int64_t begin_ns, end_ns;
};

struct lives {
	GArray *threads; /* of struct thread_life; a thread may have several */
	GArray *pauses; /* of struct pause */
	int64_t widened_ns; /* when a session last began to record more as it ran, or 0 */
	bool has_execs;
	bool is_selective; /* some rule may record the beginnings of spans, and not their ends */
};

/* Reads all such files under @folder. It leaves out what is missing or damaged. */
void lives_read(struct lives *lives, const char *folder);

#endif
