// SPDX-License-Identifier: MIT
#include "gate.h"

#include "lib/shared/filter.h"
#include "identity.h"
#include "lineage.h"
#include "lib/shared/registry.h"
#include "lib/shared/rules.h"

/* Each retry means that a daemon has just changed its rules. */
#define MAX_TRIES 16

/* The answer holds until the rules change, or fork gives the thread another identity. */
static uint16_t slots_untracked(const struct weft_view *view, enum weft_side side,
				const struct weft_subject *subject)
{
	const uint32_t *live_generation = &view->header->sides[side].rules_generation;
	uint32_t *cached = &weft_thread.untracked[side], known = READ_ONCE(*cached);

	for (int i = 0; i < MAX_TRIES; i++) {
		uint32_t generation = load_acquire(live_generation);

		if (likely(known >> 16 == (uint16_t)generation))
			break;
		known = weft_rules_untracked(weft_view_rules(view, side, generation),
					     WEFT_RULES_BYTES, subject, weft_lineage);
		/*
		 * Pairs with the daemon's write barrier: a set that it was refilling is not
		 * believed.
		 */
		read_barrier();
		if (READ_ONCE(*live_generation) == generation) {
			known |= generation << 16;
			WRITE_ONCE(*cached, known);
		}
	}
	return (uint16_t)known;
}

static COLD NOINLINE const struct weft_gate *gate_map(struct weft_view *view, uint64_t binding)
{
	int saved_errno = errno;
	uint32_t size_bytes;

	weft_registry_entry(view, (uint32_t)(binding >> 32), &size_bytes);
	errno = saved_errno;
	return weft_gate_find(view, binding);
}

/* With its filters. 0 if they would not lie within its chunk. */
ALWAYS_INLINE uint32_t gate_bytes(const struct weft_gate *gate, uint64_t binding)
{
	const struct weft_entry *entry = (const struct weft_entry *)(const void *)gate - 1;
	uint32_t size_bytes = READ_ONCE(entry->size_bytes);

	return size_bytes <= WEFT_CHUNK_BYTES - sizeof(*entry) -
				       (binding >> 32) % WEFT_CHUNK_BYTES ?
		       size_bytes :
		       0;
}

uint16_t weft_gate_pass(struct weft_view *view, enum weft_side side, uint64_t binding,
			const struct weft_subject *subject, uint16_t *undecided)
{
	uint32_t size_bytes, at = sizeof(struct weft_gate), slots = (uint16_t)binding, waiting;
	const struct weft_gate *gate = weft_gate_find(view, binding);

	if (unlikely(!gate))
		gate = gate_map(view, binding);
	size_bytes = gate ? gate_bytes(gate, binding) : 0;
	if (unlikely(size_bytes < sizeof(*gate))) {
		*undecided = (uint16_t)slots;
		return 0;
	}
	if (READ_ONCE(gate->tracking))
		slots &= ~slots_untracked(view, side, subject);
	waiting = slots & READ_ONCE(gate->filtered);
	while (waiting && size_bytes - at >= sizeof(struct weft_filter)) {
		const struct weft_filter *filter = (const void *)((const uint8_t *)gate + at);
		uint32_t filter_bytes = READ_ONCE(filter->size_bytes);
		uint32_t bit = 1U << READ_ONCE(filter->slot) % WEFT_SIDE_SLOTS;

		if (unlikely(!filter_bytes || filter_bytes % 8 || filter_bytes > size_bytes - at))
			break;
		if (waiting & bit && weft_filter_run(filter, filter_bytes, subject))
			waiting &= ~bit;
		at += filter_bytes;
	}
	return (uint16_t)(slots & ~waiting);
}
