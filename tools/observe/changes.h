/* SPDX-License-Identifier: MIT */
/* Keeps the tasks and their spaces up to date, from the kernel's records of forks and mappings. */
#ifndef WEFT_OBSERVE_CHANGES_H
#define WEFT_OBSERVE_CHANGES_H

#include "tools/observe/ring.h"
#include "tools/observe/tap.h"

/* Adds the kind of perf event that gives those records. It must be the first. */
int changes_prepare(bool from_exec, struct error *error);

/* Returns the thread of a record, or NULL if it has ended. */
struct task *changes_task_of(const struct record *record);

/* Learns from /proc what records may have failed to tell. */
void changes_catch_up(struct moment at);

/*
 * The first notes which threads have gone. Once their records have been read, the second ends those
 * whose ends were lost.
 */
void changes_find_gone(void);
void changes_end_gone(struct moment at);

#endif
