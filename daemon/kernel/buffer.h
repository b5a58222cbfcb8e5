/* SPDX-License-Identifier: MIT */
/* The buffer of a kernel channel. Its rings are the module's, or else are fed from tracefs. */
#ifndef WEFTD_KERNEL_BUFFER_H
#define WEFTD_KERNEL_BUFFER_H

#include "daemon/drain/buffer.h"
#include "daemon/event/tracker.h"

extern bool kernel_buffers_refused;

/* Fails, with the cause and the cure, where this daemon cannot have kernel events. */
struct buffer *kernel_buffer_create(struct channel *channel, struct error *error);

/* Ends a channel that the module has kept since the last daemon, unless this one took it over. */
void kernel_buffer_abandon(const json_t *bequest);

/* Makes an open buffer record what its channel's rules ask for, or nothing. */
int kernel_buffer_select(struct buffer *buffer, bool recording, struct error *error);

/* Narrows an open buffer to the processes of @pids. */
int kernel_buffer_track(struct buffer *buffer, const struct tracker *pids, struct error *error);

/* Whether a rule with this filter can join the channel, whose records may lack its contexts. */
int kernel_filter_check(const struct channel *channel, const struct filter *filter,
			struct error *error);

/*
 * kernel-dump.c: writes the state of the machine into an open buffer, dated @ns, as far as its
 * rules ask for it. Returns whether they ask for any.
 */
bool kernel_buffer_dump(struct buffer *buffer, uint64_t ns);

/* Readable when a CPU or a module has come or gone; -1 until a kernel buffer has opened. */
int kernel_watch_fd(void);
void kernel_watch_update(void);

#endif
