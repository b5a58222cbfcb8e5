/* SPDX-License-Identifier: MIT */
/* The life of a channel: its buffers are made, opened, cleared and finished here. */
#ifndef WEFTD_SESSION_CHANNEL_H
#define WEFTD_SESSION_CHANNEL_H

#include "daemon/session/session.h"

/* Allocates the channel's memory, or fails. It may wait. */
struct channel *channel_create(struct session *session, const char *name, enum domain domain,
			       const struct channel_settings *settings, struct error *error);

/* It waits. */
void channel_destroy(struct channel *channel);

/* A kernel channel has exactly this one. */
static inline struct buffer *channel_first_buffer(const struct channel *channel)
{
	return cds_list_first_entry(&channel->buffers, struct buffer, link);
}

/* Gives a user channel a buffer in one more arena, and opens that if the channel is open. */
int channel_add_arena(struct channel *channel, struct arena *arena, struct error *error);

/* It waits. Writes the first metadata of the traces that channel_open() would need, or fails. */
int channel_store_traces(struct channel *channel, struct error *error);

/* Opens each buffer that is not yet open, and starts its threads. It may wait. */
int channel_open(struct channel *channel, struct error *error);

/* It waits. Finishes the buffers that are abandoned, and keeps only their counts. */
void channel_finish_abandoned(struct channel *channel);

/*
 * Replaces the user buffers of a killed daemon that could not be opened with new ones, which are
 * shut. Nothing would drain the old rings, and a writer could wait there for ever.
 */
void channel_replace_unopened(struct channel *channel);

/*
 * It waits. Finishes the streams of a @saved buffer that did not outlive a killed daemon, and keeps
 * its counts. Returns the time before which none of its events is missing. A reference to the
 * remains goes on the list @settled, to be put once the sessions are saved.
 */
uint64_t channel_settle_remains(struct channel *channel, const json_t *saved,
				struct cds_list_head *settled);

/* Sets @counts to what the channel has recorded and lost since it was last cleared. */
void channel_count(const struct channel *channel, struct counts *counts);

/* It waits. */
void channel_clear(struct channel *channel);

#endif
