/* SPDX-License-Identifier: MIT */
/* The buffer of a user channel: its rings in one arena. */
#ifndef WEFTD_USER_BUFFER_H
#define WEFTD_USER_BUFFER_H

#include "daemon/arena/arena.h"
#include "daemon/drain/buffer.h"

/*
 * Allocates the memory, which programs do not see until the buffer is opened. If @saved is not
 * NULL, and the slot that it describes is still there, the buffer takes over those rings.
 */
struct buffer *user_buffer_create(struct channel_config *config, struct arena *arena,
				  const json_t *saved, struct error *error);

/* Makes a buffer with no room, in which programs count every event as lost. It may fail too. */
struct buffer *user_buffer_create_empty(struct channel_config *config, struct arena *arena);

unsigned int user_buffer_slot(struct buffer *buffer);

/*
 * If the buffer has a catalog, describes there an event that the daemon makes itself. Each such
 * event has a @number below 32. The caller has the turn of the buffer's session.
 */
void user_buffer_describe_own(struct buffer *buffer, unsigned int number, uint32_t id,
			      const struct description *event);

#endif
