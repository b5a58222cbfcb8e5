/* SPDX-License-Identifier: MIT */
/* The threads that the observer watches. */
#ifndef WEFT_OBSERVE_TASK_H
#define WEFT_OBSERVE_TASK_H

#include "tools/observe/space.h"
#include "tools/observe/writer.h"

struct task {
	pid_t pid; /* these two are as the observer sees them */
	pid_t tid;
	struct writer_ids ids;
	struct space *space;
	void *tapped; /* belongs to the listener of tap.h */
};

/* Visits each thread that lives. */
void tasks_for_each(void (*visit)(struct task *task, void *arg), void *arg);

#endif
