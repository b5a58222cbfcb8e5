/* SPDX-License-Identifier: MIT */
/*
 * The perf events in the watched threads. Each kind of event is opened once for each thread and
 * CPU, and new threads and processes inherit those of the thread that makes them.
 */
#ifndef WEFT_OBSERVE_SOURCE_H
#define WEFT_OBSERVE_SOURCE_H

#include "tools/observe/ring.h"
#include "tools/observe/task.h"

struct source_kind {
	struct perf_event_attr attr;
	enum ring_role role;
	const char *what; /* for messages, as in "sample the stacks of" */
	void (*take)(const struct record *record, struct task *task, void *arg);
	void *arg;
};

/* Adds a copy of @kind. After sources_open(), it also opens it. */
int source_kind_add(const struct source_kind *kind, struct error *error);

/*
 * Opens every kind in every known thread, one kind after another. With @from_exec, the
 * events begin when their thread executes a program. @pause, unless it is NULL, is called after
 * each kind, and may add and remove threads.
 */
int sources_open(bool from_exec, void (*pause)(void), struct error *error);

/* Opens only the first kind, in every known thread that lacks it. */
int sources_open_first(struct error *error);

/* Notes that a thread whose parent is unknown has shown events of ours. */
void sources_assume_inherited(struct task *task);

/* Makes sure that a thread that @parent made at @ns has every kind. */
void sources_pass_on(struct task *parent, struct task *child, uint64_t ns);

/* Returns the record's kind, or NULL if the record only repeats another, or is none of ours. */
const struct source_kind *source_kind_of(const struct record *record, struct task *task);

/* Opens every kind anew in a thread that lost them all at @ns. Returns whether that worked. */
bool sources_reopen(struct task *task, uint64_t ns);

/* Notes that at @ns the thread was in no fork, so that its later children inherit everything. */
void sources_note_outside_fork(struct task *task, uint64_t ns);

/* Looks for such a moment. Otherwise threads that each start the next would all be given events. */
void sources_review(void);

/* Closes the events of tracepoints, and opens no more of them. */
void sources_close_taps(void);

void sources_disable(void);
void sources_close(void);

#endif
