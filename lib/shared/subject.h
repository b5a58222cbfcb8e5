/* SPDX-License-Identifier: MIT */
/* One firing of an event, as filters and contexts see it. */
#ifndef WEFT_SUBJECT_H
#define WEFT_SUBJECT_H

#include <stdbool.h>

#include <uapi/filter.h>
#include <uapi/ring.h>
#include <weft/probe.h>

#include "lib/shared/sys.h"

/* The most that a channel's contexts of a fixed size may add to a record. */
#define WEFT_MAX_CONTEXT_BYTES 256

struct weft_subject {
	const void *scalars;
	size_t scalars_bytes;
	const struct weft_part *parts;
	size_t nr_parts;
	/* Returns the value of a group that has a size, or NULL. It may put it in @scratch. */
	const void *(*context)(const struct weft_subject *subject, unsigned int group,
			       uint64_t *scratch);
};

/* 0 for a group that this release does not know. */
static inline unsigned int weft_context_bytes(unsigned int group)
{
	static const uint8_t sizes[] = {
		[WEFT_CONTEXT_VIDS] = sizeof(struct weft_context_ids),
		[WEFT_CONTEXT_PROCNAME] = WEFT_PROCNAME_BYTES,
		[WEFT_CONTEXT_IDS] = sizeof(struct weft_context_ids),
		[WEFT_CONTEXT_PTHREAD_ID] = sizeof(uint64_t),
		[WEFT_CONTEXT_IP] = sizeof(uint64_t),
		[WEFT_CONTEXT_CREDENTIALS] = sizeof(struct weft_context_credentials),
		[WEFT_CONTEXT_NAMESPACES] = sizeof(struct weft_context_namespaces),
		[WEFT_CONTEXT_PRIORITY] = sizeof(struct weft_context_priority),
		[WEFT_CONTEXT_INTERRUPT] = sizeof(uint64_t),
		[WEFT_CONTEXT_CPU] = sizeof(uint32_t),
	};

	if (group >= WEFT_CONTEXT_COUNTERS && group <= WEFT_CONTEXT_SEAL)
		return sizeof(uint64_t);
	return group < sizeof(sizes) ? sizes[group] : 0;
}

/*
 * Lays out the groups of @mask that have a fixed size in @contexts, which has
 * WEFT_MAX_CONTEXT_BYTES. @fixed_bytes is the channel's context_bytes.
 */
HIDDEN void weft_subject_stage(const struct weft_subject *subject, uint32_t mask,
			       uint32_t fixed_bytes, uint8_t *contexts);

#endif
