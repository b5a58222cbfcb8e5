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

/* The events that slots go without. Each is a mask of slots. */
struct rule_set_misses {
	uint16_t wanting; /* their rules match some event of the arena */
	uint16_t uncounted; /* programs tallied such an event, but their share is not known */
	uint16_t gateless; /* the registry has no room for the gate of such an event */
};

/*
 * Frees @set. After a return of 0, every probe that starts obeys the new rules. Unless the arena is
 * admitted already, what its programs have tallied becomes a loss of the slots that want it.
 */
int rule_set_publish(struct rule_set *set, struct arena *arena, struct rule_set_misses *misses,
		     struct error *error);

#endif
