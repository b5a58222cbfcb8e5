/* SPDX-License-Identifier: MIT */
/* One channel's extent, as a buffer that the daemon's encoder can write. */
#ifndef WEFT_RECOVER_CHANNEL_H
#define WEFT_RECOVER_CHANNEL_H

#include "daemon/drain/buffer.h"
#include "tools/recover/sequence.h"

struct recovered_channel {
	struct buffer buffer;
	struct buffer_ops ops;
	struct recording *recording;
	const struct weft_region_entry *entry;
	struct catalog catalog;
	const json_t *starts; /* of its rings, at the latest clear; or NULL */
	bool retains;

	bool has_clock;
	uint64_t first_ticks; /* earlier ticks have only estimated times */

	void *progress_copies;
	const struct weft_region_progress *progress; /* or NULL */
	/* These are ours, and have only the sealed counts of losses. */
	struct weft_channel_state state;
	struct weft_ring_control *controls;
};

/* Whether the entry is a channel's, with a layout that can be read. */
bool channel_entry_is_sound(const struct weft_region_entry *entry);

/* Declares the channel in its trace. */
struct recovered_channel *channel_open(struct recording *recording,
				       const struct weft_region_entry *entry);

/* Adds the counts of the buffer's own stream to the recording's, and frees the channel. */
void channel_close(struct recovered_channel *channel);

/* Makes the daemon's clock that of the channel. */
void channel_use_clock(struct recovered_channel *channel);

/* Copies a ring, and finds its records. The caller frees the sequence, and the ring's data. */
void channel_read_ring(struct recovered_channel *channel, unsigned int index,
		       struct sealed_ring *ring, struct sequence *sequence);

/* Notes that damage may hide events of the channel between those times. */
void channel_note_damage(struct recovered_channel *channel, uint64_t begin_ns, uint64_t end_ns);

#endif
