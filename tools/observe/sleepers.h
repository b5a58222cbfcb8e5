/* SPDX-License-Identifier: MIT */
/*
 * Reads the stacks of threads while they sleep. That serves where the kernel's copy was cut short,
 * where the sleep began before the recording, and for a plain user, who gets no copy at a sleep.
 */
#ifndef WEFT_OBSERVE_SLEEPERS_H
#define WEFT_OBSERVE_SLEEPERS_H

#include "tools/observe/stack-events.h"

/* The thread has left its CPU, and its stack is wanted. @state and @kernel may both be NULL. */
void sleeper_add(struct task *task, struct moment at, const struct thread_state *state,
		 const struct kernel_frames *kernel);

/* The thread has run since then. */
void sleeper_remove(struct task *task);

/* Reads the stacks of some threads that have slept for long enough. Returns whether it tried any.
 */
bool sleepers_read(uint64_t now_ns);

/*
 * Writes what has been read. The caller has handled all records up to @ns, which is after the
 * reading, so a thread that has moved on meanwhile has been removed.
 */
void sleepers_put(uint64_t ns);

#endif
