/* SPDX-License-Identifier: MIT */
/*
 * Keeps the kernel from taking uprobes out of a process that is still watched.
 * Documentation/internals/observer.md says why it would.
 */
#ifndef WEFT_OBSERVE_ANCHORS_H
#define WEFT_OBSERVE_ANCHORS_H

#include "tools/observe/tap.h"

extern const struct tap_listener anchors_listener;

/* Precedes the adding of that tracepoint's kind. */
void anchors_add(uint64_t tracepoint_id);

/* Gives the thread the anchors that it lacks. Returns 0 or a negative errno. */
int anchors_open(struct task *task, bool from_exec);
void anchors_close(struct task *task);

/* Closes all anchors, and opens no more. */
void anchors_finish(void);

#endif
