// SPDX-License-Identifier: MIT
#include <weft/probe.h>

#include "attach.h"
#include "lib/shared/sys.h"

static int state_wanted(uint32_t *seen)
{
	const struct weft_arena_header *header = READ_ONCE(weft_view.header);
	uint32_t requests = 0;

	/* These pair with the daemon's release: a probe that follows finds its event enabled. */
	for (int side = 0; header && side < WEFT_NR_SIDES; side++)
		requests += load_acquire(&header->sides[side].state_requests);
	return READ_ONCE(*seen) != requests &&
	       __atomic_exchange_n(seen, requests, __ATOMIC_RELAXED) != requests;
}

int (*const weft_state_wanted_call)(uint32_t *seen) = state_wanted;
