// SPDX-License-Identifier: MIT
#include "daemon/base/ticket.h"

#include "lib/shared/sys.h"

static void futex_by_ticket(const uint32_t *word, int op, uint32_t value, uint32_t ticket)
{
	syscall(SYS_futex, word, op | FUTEX_PRIVATE_FLAG, value, NULL, NULL, 1U << ticket % 32);
}

void ticket_await(const uint32_t *served, uint32_t ticket)
{
	uint32_t seen;

	/* Pairs with the release in ticket_serve(), or we could miss the last holder's changes. */
	while ((int32_t)((seen = load_acquire(served)) - ticket) < 0)
		futex_by_ticket(served, FUTEX_WAIT_BITSET, seen, ticket);
}

void ticket_serve(uint32_t *served)
{
	futex_by_ticket(served, FUTEX_WAKE_BITSET, INT_MAX,
			__atomic_add_fetch(served, 1, __ATOMIC_RELEASE));
}
