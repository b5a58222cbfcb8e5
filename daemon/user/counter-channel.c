// SPDX-License-Identifier: MIT
#include "daemon/user/counter-channel.h"

#include <string.h>

#include <uapi/device.h>

#include "daemon/user/counter-broker.h"

int counters_publish(struct slot *slot, const struct contexts *contexts, struct error *error)
{
	struct weft_counter_set set = contexts->counters;
	struct arena *arena = slot->arena;
	size_t offset = WEFT_COUNTER_SETS_OFFSET +
			(arena->side * WEFT_SIDE_SLOTS + slot->index) * sizeof(set);
	int err = set.nr_counters ? arena_allocate(arena, offset, sizeof(set)) : 0;

	if (!set.nr_counters)
		return 0;
	if (err)
		return fail(error, "cannot publish counters in the arena of user %u: %s.",
			    arena->uid, strerror(-err));
	for (unsigned int i = 0; i < set.nr_counters; i++)
		set.brokered |= set.counters[i].source == WEFT_COUNTER_PERF && geteuid() == 0;
	memcpy(arena->base + offset, &set, sizeof(set));
	return set.brokered ? broker_offer(slot, &set, error) : 0;
}

void counters_withdraw(const struct slot *slot)
{
	broker_withdraw(slot);
}
