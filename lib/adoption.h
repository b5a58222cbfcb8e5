/* SPDX-License-Identifier: MIT */
/* The first programs of a new arena wait until the daemons that are recording have found it. */
#ifndef WEFT_ADOPTION_H
#define WEFT_ADOPTION_H

#include "lib/shared/instance.h"

/* The wait is bounded. If it was in vain, the arena's probes will keep tallies for that daemon. */
HIDDEN COLD void weft_adoption_await(const struct weft_instance *instance,
				     struct weft_arena_state *state);

/* Files that were put back may be removed again at once. */
#define WEFT_REPAIR_TRIES 16

/* Waits, within a bound, until the folder's daemon has put its files back. Returns whether it has.
 */
HIDDEN COLD bool weft_repair_await(const char *rundir);

/* Tells that daemon that this program goes on without the repair. It needs no folder. */
HIDDEN COLD void weft_repair_give_up(const char *rundir);

/* Tells those daemons that this program has no arena. It needs no descriptor, and no free block. */
HIDDEN COLD void weft_adoption_renounce(const struct weft_instance *instance);

#endif
