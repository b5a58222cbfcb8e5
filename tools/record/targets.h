/* SPDX-License-Identifier: MIT */
/* The running processes that -p names, and their descendants. Only the main thread comes here. */
#ifndef WEFT_RECORD_TARGETS_H
#define WEFT_RECORD_TARGETS_H

#include "daemon/base/process.h"

struct target {
	pid_t pid;
	pid_t tid; /* of a thread that is alive; the main thread may have ended */
	int64_t started_ns;
	int pidfd; /* or -1 */
	bool is_named; /* by -p */
	bool is_tracked; /* the session has been told of it */
	bool is_late; /* it was told only in this round, and /proc leads no program beyond it */
	bool has_new_program; /* since the round before */
	pid_t parent;
	uint64_t image; /* as in struct thread_facts, in the latest round; or 0 */
	struct process_identity identity;
};

struct targets {
	struct target *items; /* the named ones come first */
	size_t count;
	bool has_container; /* one is, or was, in another pid namespace */
	char *text; /* the named ones, as in "process 12 (app)" */
};

extern struct targets targets;

/* Checks that the named processes can be recorded, and finds their descendants. */
int targets_open(struct error *error);

/* Leaves out the recording's daemon. Fails if -p names it. */
int targets_spare(pid_t daemon, struct error *error);

/* Adds new descendants, and drops the processes that have ended. */
void targets_update(void);

/* Returns NULL if the process is no target. */
struct target *target_find(pid_t pid);

/* Returns the pids, which the caller frees. */
pid_t *targets_pids(void);

/* Gives "process 12 (app)". The text lasts until the end of the calling block. */
#define TARGET_TEXT(target) target_text((char[48]){ 0 }, target)
const char *target_text(char text[48], const struct target *target);

#endif
