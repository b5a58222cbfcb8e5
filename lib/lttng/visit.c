// SPDX-License-Identifier: MIT
/*
 * Hazard pointers. A visit claims any free slot for its event, so threads need no registration,
 * and a signal handler simply takes another slot.
 */
#include "visit.h"

#include <pthread.h>

#include "lib/shared/sys.h"

#define SLOT_BITS 9
#define NR_SLOTS (1U << SLOT_BITS)

/* A thread that left a probe by longjmp() never frees its slot, so the wait has an end. */
#define NAP_NS (100 * NS_PER_US)
#define MAX_NAPS 50000

static struct slot {
	const void *event;
} __attribute__((aligned(64))) slots[NR_SLOTS];

/* Each thread starts from a slot of its own, as a rule, and so keeps that in its cache. */
static const void **slot_claim(const struct weft_tp_event *event)
{
	uint32_t first =
		(uint32_t)((uintptr_t)pthread_self() >> 12) * 0x9e3779b1U >> (32 - SLOT_BITS);

	for (uint32_t i = 0; i < NR_SLOTS; i++) {
		struct slot *slot = &slots[(first + i) % NR_SLOTS];
		const void *none = NULL;

		if (compare_and_swap(&slot->event, &none, event))
			return &slot->event;
	}
	return NULL;
}

void visit_enter(const struct weft_tp_site *site, struct weft_tp_visit *visit)
{
	struct weft_tp_event *event = READ_ONCE(site->event);

	visit->probe = NULL;
	/* With no slot free the call goes ahead, unguarded, rather than lose its event. */
	visit->claim = event ? slot_claim(event) : NULL;
	/* Pairs with the barrier in visits_wait(): it sees the claim, or we the unbound site. */
	if (!event || __atomic_load_n(&site->event, __ATOMIC_SEQ_CST) != event)
		return;
	visit->probe = event->event_class->probe;
	visit->context = &event->native;
}

void visits_wait(const struct weft_tp_provider *provider)
{
	const uint32_t never = 0;
	unsigned int nr_naps = 0;

	full_barrier();
	for (struct slot *slot = slots; slot < slots + NR_SLOTS; slot++) {
		/*
		 * Pairs with the release in weft_tp_leave(), or the probe could still be reading.
		 * The nap is no nanosleep(), where the thread could be cancelled inside the loader.
		 */
		while (provider_has(provider, load_acquire(&slot->event)) && nr_naps++ < MAX_NAPS)
			weft_futex(&never, FUTEX_WAIT_PRIVATE, 0, NAP_NS);
	}
}

void visits_forget(void)
{
	for (struct slot *slot = slots; slot < slots + NR_SLOTS; slot++) {
		if (slot->event)
			slot->event = NULL;
	}
}
