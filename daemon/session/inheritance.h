/* SPDX-License-Identifier: MIT */
/* Looks up channels and buffers in what a killed daemon saved of a session. */
#ifndef WEFTD_SESSION_INHERITANCE_H
#define WEFTD_SESSION_INHERITANCE_H

#include "daemon/arena/arena.h"
#include "daemon/event/channel-config.h"

/* Returns NULL if the saved session, which may itself be NULL, has no such channel. */
const json_t *inheritance_channel(const json_t *session, const struct channel_config *config);

/* Returns the saved channel's buffer in @arena, which is NULL for the kernel; or NULL. */
const json_t *inheritance_buffer(const json_t *channel, const struct arena *arena);

/* Whether any of the saved sessions has a buffer in an arena that the daemon has not found. */
bool inheritance_lacks_arena(const json_t *saved_sessions);

#endif
