/* SPDX-License-Identifier: MIT */
/*
 * The part of a channel that its buffers need. It has no pointer to a session, so the code that
 * moves events does not depend on sessions.
 */
#ifndef WEFTD_EVENT_CHANNEL_CONFIG_H
#define WEFTD_EVENT_CHANNEL_CONFIG_H

#include "daemon/base/clock.h"
#include "daemon/base/notes.h"
#include "daemon/event/context.h"
#include "daemon/event/rule.h"
#include "daemon/event/settings.h"
#include "module/uapi/arena.h"

struct channel_config {
	unsigned int nr_users; /* the channel, and each of its buffers */
	char *name;
	enum domain domain;
	struct channel_settings settings;
	enum weft_clock_source clock_source;
	bool drained; /* drain threads take the channel's events as they come */
	bool urgent; /* each event wakes the drain threads */
	bool internal; /* the channel serves a trigger, and its events belong in no trace */
	bool mortal; /* no later daemon takes the channel over */
	bool persistent; /* its records have seals, and its rings lie in the region if they can */
	struct contexts contexts; /* fixed once a buffer is open */
	struct cds_list_head rules;

	/* These belong to the session, which outlives every buffer. */
	const char *session_name;
	time_t session_created;
	struct notes *notes;
};

static inline uint32_t channel_ring_bytes(const struct channel_config *config)
{
	return (uint32_t)(config->settings.block_bytes * config->settings.blocks);
}

static inline uint32_t channel_flags(const struct channel_config *config)
{
	return (config->settings.fast_clock ? WEFT_CHANNEL_UNORDERED : 0) |
	       (config->urgent ? WEFT_CHANNEL_URGENT : 0) |
	       (config->settings.read_timer_us || !config->drained ? WEFT_CHANNEL_NO_WAKE : 0);
}

/* The caller becomes the configuration's first user. */
struct channel_config *channel_config_create(const char *name, enum domain domain,
					     const struct channel_settings *settings);

/* Drops one user. Frees the configuration and its rules if that was the last user. */
void channel_config_put(struct channel_config *config);

#endif
