/* SPDX-License-Identifier: MIT */
/* The persistent region, as the daemon that holds its live recording uses it. */
#ifndef WEFTD_DRAIN_REGION_H
#define WEFTD_DRAIN_REGION_H

#include <uapi/region.h>

#include "daemon/base/note-format.h"
#include "daemon/event/channel-config.h"

/* Fails with @code alone. The command has the words for each code, in tools/cli/region.c. */
int region_fail(const char *code, struct error *error);

/*
 * Holds the live recording. *@recording is the one that a killed daemon held, or else 0 and is then
 * filled in.
 */
int region_hold(uint64_t *recording, struct error *error);

/* Nothing can write to the recording afterwards. */
void region_leave(void);

/* Leaves the recording and lets go of it. Unless @discarded is 0, that recording is erased. */
void region_release(uint64_t discarded);

/* Returns zeroes unless the recording is held. Any thread may call the functions from here on. */
struct weft_region_status region_status(void);

/*
 * Gives @layout the default ring_bytes and block_bytes of a channel that is to have @nr_rings. Such
 * a channel takes a share of the free room, so that some is left for those that come later.
 */
void region_fit(struct weft_channel *layout, const struct channel_config *config,
		unsigned int nr_rings);

/* Whether a channel of that size would leave the room that notes need. */
bool region_has_room(uint64_t size_bytes);

/* Fails, with the numbers, as a channel does that cannot have @ring_bytes for each CPU. */
int region_refuse(const char *channel, uint32_t ring_bytes, struct error *error);

/*
 * Stores a note, in place of the last of that topic and seed. If it does not fit, the session has a
 * gap until it does.
 */
void region_note(struct notes *notes, enum note_topic topic, uint64_t seed, const void *bytes,
		 size_t size_bytes);

#endif
