// SPDX-License-Identifier: MIT
#include "daemon/arena/rule-set.h"

#include <string.h>

#include "daemon/event/filter.h"
#include "lib/shared/family.h"
#include "lib/shared/rules.h"
#include "daemon/arena/registry.h"
#include "daemon/arena/slot.h"

/* This many swaps can all fail only if a program overwrites the entry without pause. */
#define MAX_BIND_TRIES 1000

void rule_set_init(struct rule_set *set)
{
	set->bytes = zeros_alloc(WEFT_RULES_BYTES);
	set->size_bytes = sizeof(struct weft_rule_set);
}

static void append(struct rule_set *set, struct weft_rule head, const void *body,
		   const void *filter)
{
	uint8_t *at = set->bytes + set->size_bytes;

	head.size_bytes =
		(uint32_t)ALIGN_UP(sizeof(head) + head.patterns_bytes + head.filter_bytes, 4);
	set->size_bytes += head.size_bytes;
	if (set->size_bytes > WEFT_RULES_BYTES)
		return;
	at = mempcpy(at, &head, sizeof(head));
	if (body)
		at = mempcpy(at, body, head.patterns_bytes);
	if (filter)
		memcpy(at, filter, head.filter_bytes);
}

void rule_set_add(struct rule_set *set, const struct rule *rule, unsigned int slot)
{
	const struct weft_filter *code = rule->filter ? filter_code(rule->filter) : NULL;
	struct weft_rule head = {
		.filter_bytes = code ? (uint16_t)code->size_bytes : 0,
		.patterns_bytes = (uint16_t)rule->patterns_bytes,
		.slot = (uint8_t)slot,
		.level_min = rule->level_min,
		.level_max = rule->level_max,
	};

	append(set, head, rule->patterns, code);
}

void rule_set_track(struct rule_set *set, unsigned int slot,
		    const struct tracker trackers[NR_USER_TRACKERS])
{
	for (int i = 0; i < NR_USER_TRACKERS; i++) {
		struct weft_rule head = {
			.patterns_bytes = (uint16_t)(trackers[i].count * sizeof(uint32_t)),
			.slot = (uint8_t)slot,
			.level_min = trackers[i].families ? WEFT_RULE_FAMILIES : 0,
			.kind = (uint8_t)(WEFT_RULE_VPIDS + i),
		};

		if (trackers[i].narrowed)
			append(set, head, trackers[i].values, NULL);
	}
}

struct binder {
	struct arena *arena;
	const struct rule_set *set;
	struct rule_set_misses *misses;
};

/* The share of a slot with a filter or a tracker is not known, nor that of events with no entry. */
static void tally_charge(const struct binder *binder, struct weft_match match, uint64_t tally,
			 bool described)
{
	uint64_t count = weft_binding_is_tally(tally) ? tally / WEFT_TALLY_ONE : 0;
	uint16_t unsure = described ? match.gated : match.slots;

	if (binder->arena->admitted || !count)
		return;
	binder->misses->uncounted |= count == WEFT_TALLY_MAX ? match.slots : unsure;
	for (unsigned int i = 0; i < WEFT_SIDE_SLOTS; i++) {
		if ((match.slots & ~unsure) >> i & 1)
			add_relaxed(
				&slot_state(&binder->arena->slots[i])->lost[WEFT_NO_BUFFERS_WORD],
				count);
	}
}

static void entry_bind(struct weft_entry *entry, const struct description *description, void *arg)
{
	const struct binder *binder = arg;
	struct arena *arena = binder->arena;
	struct weft_match match =
		weft_rules_match(&arena->view, binder->set->bytes, binder->set->size_bytes,
				 description ? description->raw : NULL);
	uint64_t binding = weft_binding_of(arena->rules_generation, match);
	struct weft_entry_words words;

	if (description)
		binder->misses->wanting |= match.slots;
	if (match.gate == WEFT_GATE_MISSING)
		binder->misses->gateless |= match.slots;
	for (int i = 0; i < MAX_BIND_TRIES; i++) {
		weft_entry_read(entry, arena->side, &words);
		/* Probes keep changing a tally, so a compare-and-swap might never succeed. */
		if (weft_binding_is_tally(words.binding))
			tally_charge(binder, match, exchange(&entry->binding[arena->side], binding),
				     description);
		else if (weft_entry_bind(entry, arena->side, &words, arena->rules_generation,
					 match))
			return;
	}
}

static uint32_t generation_after(uint32_t generation)
{
	/*
	 * Skip generation 0, which a new entry has and which must not look current. Adding 3 keeps
	 * the parity alternating.
	 */
	return generation + ((uint16_t)(generation + 1) ? 1 : 3);
}

int rule_set_publish(struct rule_set *set, struct arena *arena, struct rule_set_misses *misses,
		     struct error *error)
{
	AUTO_FREE uint8_t *bytes = set->bytes;
	struct weft_rule_set head = { (uint32_t)set->size_bytes, sizeof(head) };
	uint32_t generation = generation_after(arena->rules_generation);
	size_t offset = weft_rule_set_offset(arena->side, generation);
	struct binder binder = { arena, set, misses };
	int err;

	if (set->size_bytes > WEFT_RULES_BYTES)
		return fail(
			error,
			"the rules of all sessions take %s, and the limit is %s.\nUse fewer, with wildcards.",
			SIZE_TEXT(set->size_bytes), SIZE_TEXT(WEFT_RULES_BYTES));
	/* Allocate room in both sets at once, so that removing rules never needs more room. */
	err = arena_allocate(arena, offset, set->size_bytes);
	if (!err)
		err = arena_allocate(arena, weft_rule_set_offset(arena->side, generation + 1),
				     set->size_bytes);
	if (err)
		return fail(error, "the arena of user %u has no room for the rules: %s.",
			    arena->uid, strerror(-err));

	memcpy(bytes, &head, sizeof(head));
	/*
	 * Pairs with the read barrier in a program's entry_bind(), which may still be in this set.
	 */
	write_barrier();
	memcpy(arena->base + offset, bytes, set->size_bytes);
	arena->rules_generation = generation;
	store_release(&arena->table->rules_generation, generation);
	/* Pairs with the barrier in event_register(): we see its entry, or it sees these rules. */
	full_barrier();
	registry_for_each(arena->registry, entry_bind, &binder);
	entry_bind(&arena->view.state->overflow, NULL, &binder);
	return 0;
}
