/* SPDX-License-Identifier: MIT */
/* The buffer of a kernel channel. Its rings are the module's, or else are fed from tracefs. */
#ifndef WEFTD_KERNEL_BUFFER_H
#define WEFTD_KERNEL_BUFFER_H

#include "daemon/drain/buffer.h"
#include "daemon/event/tracker.h"

extern bool kernel_buffers_refused;

/*
 * Fails, with the cause and the cure, where this daemon cannot have kernel events. @saved is what
 * the last daemon saved of the buffer, or NULL.
 */
struct buffer *kernel_buffer_create(struct channel_config *config, const json_t *saved,
				    struct error *error);

/*
 * Ends a channel that the module has kept since the last daemon, unless this daemon has taken the
 * channel over. It waits.
 */
void kernel_buffer_abandon(const json_t *saved);

/*
 * Removes what killed daemons have left in tracefs. It waits. A daemon calls it once it has taken
 * over all that it can.
 */
void kernel_leftovers_remove(void);

/* Whether the buffer's source can stamp events with that clock. */
bool kernel_buffer_has_clock(struct buffer *buffer, enum weft_clock_source source);

/* Tells an inherited buffer, before it opens, that the kernel has its set of tracked processes. */
void kernel_buffer_keep_pids(struct buffer *buffer);

/* Stores a gap unless that set has lasted, since only the kernel knew the children of @pids. */
void kernel_buffer_review_pids(struct buffer *buffer, const struct tracker *pids);

/* Fails if the records of an open channel lack a context that @filter needs. */
int kernel_filter_check(const struct channel_config *config, const struct filter *filter,
			struct error *error);

/* When kernel_buffer_check() is next due, by clock_now_ns(); or UINT64_MAX. */
uint64_t kernel_buffer_check_ns(struct buffer *buffer);

/*
 * The remaining functions take an open buffer. They wait, and the caller has the turn of the
 * buffer's session.
 */

/* Makes the buffer record what its channel's rules ask for, or nothing if @recording is false. */
int kernel_buffer_select(struct buffer *buffer, bool recording, struct error *error);

/* Applies the rules again, after a kernel module has come or gone. */
void kernel_buffer_reselect(struct buffer *buffer);

/* Looks for causes of gaps that the kernel does not announce, so that a gap has close bounds. */
void kernel_buffer_check(struct buffer *buffer);

/* Narrows the buffer to the processes of @pids. */
int kernel_buffer_track(struct buffer *buffer, const struct tracker *pids, struct error *error);

#endif
