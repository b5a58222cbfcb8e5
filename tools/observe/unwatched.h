/* SPDX-License-Identifier: MIT */
/* The gaps of the observer's trace: the moments at which it lost sight of a process. */
#ifndef WEFT_OBSERVE_UNWATCHED_H
#define WEFT_OBSERVE_UNWATCHED_H

#include "tools/observe/task.h"

/* @why is NULL if the thread is watched again by now, and otherwise says why it is not. */
void unwatched_note(const struct task *task, uint64_t since_ns, const struct error *why);

/* The process has had an SDT probe whose semaphore was not raised, until now or for good. */
void unwatched_note_semaphore(pid_t pid, uint64_t since_ns, bool is_raised);

/* Records of threads and mappings have been lost since then. */
void unwatched_note_changes(uint64_t since_ns);

/* Adds the gaps to the recording, which the daemon has finished, and to @totals. */
void unwatched_store(const struct observer_config *config, struct observer_totals *totals);

/* The process may have lacked its probes between those times. */
void unwatched_note_until(pid_t pid, uint64_t since_ns, uint64_t until_ns);

/* No process has any probe from then on. */
void unwatched_note_taps(uint64_t since_ns, const struct error *why);

#endif
