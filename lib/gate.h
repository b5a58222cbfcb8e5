/* SPDX-License-Identifier: MIT */
/* Which of the channels that want an event take one firing of it, by filters and tracking. */
#ifndef WEFT_GATE_H
#define WEFT_GATE_H

#include "lib/shared/screen.h"
#include "lib/shared/subject.h"
#include "lib/shared/view.h"

/* Returns NULL if the binding has no sound gate, or its chunk is not mapped yet. */
ALWAYS_INLINE const struct weft_gate *weft_gate_find(const struct weft_view *view, uint64_t binding)
{
	uint32_t offset = (uint32_t)(binding >> 32), within = offset % WEFT_CHUNK_BYTES;
	const uint8_t *chunk =
		load_acquire(&view->chunks[offset / WEFT_CHUNK_BYTES % WEFT_NR_CHUNKS]);
	const struct weft_gate *gate;

	if (unlikely(!chunk || offset % WEFT_ENTRY_ALIGN ||
		     within > WEFT_CHUNK_BYTES - sizeof(struct weft_entry) - sizeof(*gate)))
		return NULL;
	gate = (const void *)(chunk + within + sizeof(struct weft_entry));
	return likely(READ_ONCE(gate->magic) == WEFT_GATE_MAGIC) ? gate : NULL;
}

/*
 * Narrows the slots of an entry's binding for @side. Those that it cannot decide, since the gate
 * is missing or out of reach, go to @undecided. Leaves errno alone.
 */
HIDDEN uint16_t weft_gate_pass(struct weft_view *view, enum weft_side side, uint64_t binding,
			       const struct weft_subject *subject, uint16_t *undecided);

#endif
