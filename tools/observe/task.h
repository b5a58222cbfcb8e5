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

	/* The rest belongs to the observer. */
	uint64_t loaded_ns; /* when /proc showed it, or 0 if a record told of its start */
	void *sources; /* a tree of those whose records count, one for each CPU and kind */
	unsigned int nr_opened_kinds; /* the first so many need not be opened on it */
	unsigned int first_fresh_kind; /* the kinds from this one on were opened at @opened_ns */
	uint64_t opened_ns; /* 0 once a child of it can be trusted to inherit them */
	uint64_t settled_ns; /* a fork whose record is later began after @opened_ns */
	int *anchor_fds; /* these four belong to anchors.c */
	unsigned int nr_anchors;
	uint64_t anchored_ns;
	bool may_swap;
	bool has_switched; /* a record has shown its state */
	struct sleep *sleep; /* see sleepers.h */
	bool is_gone; /* /proc no longer has it */
	bool has_left; /* a stack has shown where it left its CPU */
};

/* Visits each thread that lives. */
void tasks_for_each(void (*visit)(struct task *task, void *arg), void *arg);

struct task *task_find(pid_t tid);

/* Adds a thread that is not known yet, with what /proc tells of it and of its process. */
struct task *task_load(pid_t pid, pid_t tid);

/* Adds a thread or a process that @parent has made. */
struct task *task_add_child(struct task *parent, pid_t pid, pid_t tid);
void task_forget_sources(struct task *task);
void task_remove(struct task *task);

/* Whether a thread with that id is among the last few that were removed. */
bool task_has_just_ended(pid_t tid);

/* Returns the ids of the threads that live, which the caller frees. */
pid_t *tasks_list(size_t *count);

#endif
