/* SPDX-License-Identifier: MIT */
/* The values of a channel's contexts, as a probe reads them. */
#ifndef WEFT_CONTEXT_H
#define WEFT_CONTEXT_H

#include <uapi/arena.h>

#include "callstack.h"
#include "lib/shared/subject.h"
#include "lib/shared/sys.h"

/* An event that this thread is firing. Its identity is fresh. */
struct weft_firing {
	struct weft_subject subject;
	const void *ip;
	const void *frame; /* of the libweft function that the probe led to */
};

struct weft_staged_contexts {
	uint64_t words[WEFT_MAX_CONTEXT_BYTES / 8 + 1 + WEFT_MAX_FRAMES];
};

/* For the subject of a struct weft_firing. Like the function below, it leaves errno alone. */
HIDDEN const void *weft_thread_context(const struct weft_subject *subject, unsigned int group,
				       uint64_t *scratch);

/* Returns the room that they take. @channel may be changing, and the result is then not used. */
HIDDEN uint32_t weft_contexts_stage(unsigned int slot, const struct weft_channel *channel,
				    const struct weft_firing *firing,
				    struct weft_staged_contexts *staged);

/* Whether the channel's contexts are the start of struct weft_thread, as it lies. */
ALWAYS_INLINE bool weft_contexts_are_cached(const struct weft_channel *channel)
{
	const uint32_t ids = 1U << WEFT_CONTEXT_VIDS, name = 1U << WEFT_CONTEXT_PROCNAME;

	return !(channel->context_mask & ~ids) || channel->context_mask == (ids | name);
}

#endif
