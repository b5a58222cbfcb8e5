/* SPDX-License-Identifier: MIT */
/* A channel of a session: its settings, contexts and rules, and a buffer wherever it records. */
#ifndef WEFTD_CHANNEL_H
#define WEFTD_CHANNEL_H

#include <urcu/list.h>

#include <uapi/arena.h>

#include "daemon/event/rule.h"
#include "daemon/event/settings.h"

/* The causes of loss that only the daemon can see, after those of enum weft_loss. */
enum {
	LOSS_FULL = WEFT_NR_LOSSES,
	LOSS_OVERWRITTEN,
	LOSS_DAMAGED,
	LOSS_UNWRITTEN,
	LOSS_UNSENT,
	LOSS_UNCONFIRMED,
	NR_LOSSES
};

struct counts {
	uint64_t recorded;
	uint64_t through_spares;
	uint64_t written_bytes;
	uint64_t waited_ns;
	uint64_t lost[NR_LOSSES];
};

/* @more may be changing. */
void counts_add(struct counts *counts, const struct counts *more);
uint64_t counts_lost(const struct counts *counts);

struct buffer;

/* Reads a channel's rings in place of draining them, on one thread for each buffer. */
struct inspector {
	/* Returns how long the thread may sleep. */
	uint64_t (*inspect)(struct buffer *buffer);
	void (*forget)(struct buffer *buffer);
};

struct channel {
	struct cds_list_head link;
	struct session *session;
	char *name;
	enum domain domain;
	struct channel_settings settings;
	enum weft_clock_source clock_source;
	bool enabled;
	bool drained; /* threads take its events as they come */
	bool urgent; /* and each event wakes them */
	const struct inspector *inspector; /* or NULL */
	bool opened; /* its contexts are fixed */
	bool dumped; /* since it last started, it has had the state of the programs that were
			running */
	struct contexts contexts;
	struct cds_list_head rules;
	struct cds_list_head buffers;
	bool has_past; /* a buffer that had streams is gone */
	struct counts past_counts; /* of buffers that are gone */
	struct counts cleared_counts; /* all counts, when the session was last cleared */
};

static inline uint32_t channel_ring_bytes(const struct channel *channel)
{
	return (uint32_t)(channel->settings.block_bytes * channel->settings.blocks);
}

static inline uint32_t channel_flags(const struct channel *channel)
{
	return (channel->settings.fast_clock ? WEFT_CHANNEL_UNORDERED : 0) |
	       (channel->urgent ? WEFT_CHANNEL_URGENT : 0) |
	       (channel->settings.read_timer_us || !channel->drained ? WEFT_CHANNEL_NO_WAKE : 0);
}

/* Allocates the memory, or fails. */
struct channel *channel_create(struct session *session, const char *name, enum domain domain,
			       const struct channel_settings *settings, struct error *error);
void channel_destroy(struct channel *channel);

struct arena;

/* Gives a user channel its memory in one more arena. */
int channel_add_arena(struct channel *channel, struct arena *arena, struct error *error);

/* Opens each buffer that is not yet open. */
int channel_open(struct channel *channel, struct error *error);

/* What it has recorded and lost since it was last cleared. */
void channel_count(const struct channel *channel, struct counts *counts);
void channel_clear(struct channel *channel);

#endif
