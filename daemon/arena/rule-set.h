/* SPDX-License-Identifier: MIT */
/* Publishes the rules of all recording channels in an arena, and rebinds the arena's entries. */
#ifndef WEFTD_ARENA_RULE_SET_H
#define WEFTD_ARENA_RULE_SET_H

#include "daemon/arena/arena.h"
#include "daemon/event/rule.h"
#include "daemon/event/tracker.h"

struct rule_set {
	uint8_t *bytes;
	size_t size_bytes; /* may exceed WEFT_RULES_BYTES; rules past that are not kept */
};

void rule_set_init(struct rule_set *set);
void rule_set_add(struct rule_set *set, const struct rule *rule, unsigned int slot);

void rule_set_track(struct rule_set *set, unsigned int slot,
		    const struct tracker trackers[NR_USER_TRACKERS]);

/* Frees @set. After a return of 0, every probe that starts obeys the new rules. */
int rule_set_publish(struct rule_set *set, struct arena *arena, struct error *error);

#endif
