/* SPDX-License-Identifier: MIT */
/*
 * Finds the running programs that use Weft, in /proc. Reading there can hang for as long as a
 * process, or the file system of one of its binaries, does. So a thread of its own reads, and a
 * process that makes it hang is passed over.
 */
#ifndef WEFTD_BASE_SURVEY_H
#define WEFTD_BASE_SURVEY_H

#include "daemon/base/process.h"
#include "lib/shared/dump.h"

struct program {
	struct program *next;
	const void *arena_base; /* one of those that the survey asked for */
	struct process_identity identity;
	struct weft_binary *binaries;
	size_t nr_binaries;
	struct thread_facts *threads; /* only in one of a process's entries */
	size_t nr_threads;
	void (*release)(struct program *program); /* frees what a search has added; or NULL */
};

struct survey {
	struct program *programs; /* in the order of their pids */
	pid_t silent_pid; /* the last process that was passed over, or 0 */
	uint64_t cpu_ns; /* that its threads took, apart from those that hang */
};

/* What a survey reads of each program, besides its identity. */
enum survey_detail {
	SURVEY_NO_MORE,
	SURVEY_BINARIES,
	SURVEY_THREADS,
};

/* It waits. @arena_bases are the caller's own mappings of the arenas whose programs it wants. */
void survey_take(struct survey *survey, const void *const *arena_bases, size_t nr_arenas,
		 enum survey_detail detail);

/* Returns a list of what it finds in the process. It may hang, and then outlive the search. */
typedef struct program *survey_examine_fn(const struct process *process, const void *context);

/* It waits. Shows @examine the process @pid, or all if that is 0, with a copy of @context. */
void survey_search(struct survey *survey, pid_t pid, survey_examine_fn *examine,
		   const void *context, size_t context_bytes);

/* Like an examine function, for the process at @index in the list, whose folder @owner owns. */
typedef struct program *survey_look_fn(size_t index, uid_t owner, const void *context);

/* It waits. Has @look read the processes of @pids, which rise and end with 0. It reads no more. */
void survey_each(struct survey *survey, const pid_t *pids, survey_look_fn *look,
		 const void *context, size_t context_bytes);

void survey_free(struct survey *survey);

#endif
