// SPDX-License-Identifier: MIT
#include "lib/shared/rules.h"

#include <alloca.h>
#include <string.h>

#include "lib/shared/family.h"
#include "lib/shared/filter.h"
#include "lib/shared/registry.h"
#include "lib/shared/screen.h"
#include "lib/shared/sys.h"

bool weft_patterns_match(const char *patterns, size_t patterns_bytes, const char *name)
{
	size_t name_bytes = strlen(name), length;

	for (size_t at = 0; at < patterns_bytes; at += length + 1) {
		length = strnlen(patterns + at, patterns_bytes - at);
		if (weft_glob_matches(patterns + at, length, name, name_bytes) != (at == 0))
			return false;
	}
	return patterns_bytes > 0;
}

struct cursor {
	const char *set;
	size_t end;
	size_t next;
	struct weft_rule rule; /* a checked copy */
	const char *body; /* its patterns, or its ids */
};

static struct cursor cursor_start(const void *set, size_t set_bytes)
{
	const volatile struct weft_rule_set *head = set;
	size_t end = head->size_bytes;

	return (struct cursor){ .set = set,
				.end = end > set_bytes ? 0 : end,
				.next = head->first_rule_offset };
}

static bool cursor_step(struct cursor *at)
{
	struct weft_rule *rule = &at->rule;

	if (at->next >= at->end || at->next % 4 || at->end - at->next < sizeof(*rule))
		return false;
	*rule = *(const volatile struct weft_rule *)(const void *)(at->set + at->next);
	if (rule->size_bytes < sizeof(*rule) + rule->patterns_bytes + rule->filter_bytes ||
	    rule->size_bytes > at->end - at->next || rule->slot >= WEFT_SIDE_SLOTS)
		return false;
	at->body = at->set + at->next + sizeof(*rule);
	at->next += rule->size_bytes;
	return true;
}

static bool rule_matches(const struct cursor *at, const struct weft_desc *event)
{
	const struct weft_rule *rule = &at->rule;

	if (rule->kind != WEFT_RULE_EVENTS || !event)
		return rule->kind == WEFT_RULE_EVENTS;
	return event->level >= rule->level_min && event->level <= rule->level_max &&
	       weft_patterns_match(at->body, rule->patterns_bytes, (const char *)(event + 1));
}

/* Binds the event's filters after @head, and returns where the registry has the result. */
static COLD NOINLINE uint32_t gate_intern(struct weft_view *view, struct cursor at,
					  const struct weft_desc *event, struct weft_gate *head,
					  size_t filters_bytes, bool all_filtered)
{
	struct weft_piece pieces[] = { { head, sizeof(*head) }, { NULL, 0 } };
	uint32_t used = 0, offset;
	uint8_t *filters;

	if (filters_bytes > WEFT_MAX_DESC_BYTES)
		return WEFT_GATE_MISSING;
	filters = alloca(filters_bytes + 1);
	while (head->filtered && cursor_step(&at)) {
		struct weft_filter *filter = (void *)(filters + used);
		size_t size_bytes = at.rule.filter_bytes;

		if (!(head->filtered >> at.rule.slot & 1) || !rule_matches(&at, event) ||
		    size_bytes % 8 || size_bytes > filters_bytes - used)
			continue;
		memcpy(filter, at.body + at.rule.patterns_bytes, size_bytes);
		if (weft_filter_bind(filter, size_bytes, weft_desc_locate, event)) {
			filter->slot = at.rule.slot;
			if (all_filtered && size_bytes == filters_bytes)
				weft_screen_derive(&head->screen, filter);
			used += (uint32_t)size_bytes;
		}
	}
	pieces[1] = (struct weft_piece){ filters, used };
	offset = weft_registry_intern(view, pieces, ARRAY_SIZE(pieces));
	return offset ? offset : WEFT_GATE_MISSING;
}

struct weft_match weft_rules_match(struct weft_view *view, const void *set, size_t set_bytes,
				   const struct weft_desc *event)
{
	const struct cursor start = cursor_start(set, set_bytes);
	struct weft_gate gate = { .magic = WEFT_GATE_MAGIC };
	struct weft_match match = { 0 };
	size_t filters_bytes = 0;
	uint16_t unfiltered = 0;

	for (struct cursor at = start; cursor_step(&at);) {
		uint16_t bit = (uint16_t)(1U << at.rule.slot);

		if (at.rule.kind != WEFT_RULE_EVENTS)
			gate.tracking |= bit;
		if (!rule_matches(&at, event))
			continue;
		match.slots |= bit;
		unfiltered |= at.rule.filter_bytes ? 0 : bit;
		filters_bytes += at.rule.filter_bytes;
	}
	gate.filtered = match.slots & ~unfiltered;
	gate.tracking &= match.slots;
	match.gated = gate.filtered | gate.tracking;
	if (event && match.gated)
		match.gate = gate_intern(view, start, event, &gate, filters_bytes, !unfiltered);
	return match;
}

static bool tracker_has(const struct cursor *at, const struct weft_subject *subject,
			const uint32_t *lineage)
{
	bool by_pid = at->rule.kind == WEFT_RULE_VPIDS;
	uint64_t scratch;
	const void *group = subject->context(
		subject, by_pid ? WEFT_CONTEXT_VIDS : WEFT_CONTEXT_CREDENTIALS, &scratch);
	const struct weft_context_credentials *credentials = group;
	const uint32_t *ids = (const void *)at->body;
	bool families = at->rule.level_min == WEFT_RULE_FAMILIES;
	uint32_t id;

	if (by_pid)
		id = (uint32_t)((const struct weft_context_ids *)group)->pid;
	else
		id = at->rule.kind == WEFT_RULE_VUIDS ? credentials->uid : credentials->gid;
	for (size_t i = 0; i < at->rule.patterns_bytes / sizeof(*ids); i++) {
		for (size_t j = 0; j < (families ? WEFT_LINEAGE_KEYS : 1); j++) {
			if (ids[i] == (families ? READ_ONCE(lineage[j]) : id))
				return true;
		}
	}
	return false;
}

uint16_t weft_rules_untracked(const void *set, size_t set_bytes, const struct weft_subject *subject,
			      const uint32_t *lineage)
{
	uint16_t slots = 0;

	for (struct cursor at = cursor_start(set, set_bytes); cursor_step(&at);) {
		if (at.rule.kind != WEFT_RULE_EVENTS &&
		    (subject ? !tracker_has(&at, subject, lineage) : at.rule.level_min))
			slots |= 1U << at.rule.slot;
	}
	return slots;
}

void weft_entry_read(struct weft_entry *entry, enum weft_side side, struct weft_entry_words *words)
{
	/*
	 * Acquire: the generation must be read after these, or a swap could put an older one back.
	 */
	words->enabled = load_acquire(&entry->enabled);
	words->binding = load_acquire(&entry->binding[side]);
}

bool weft_entry_is_current(const struct weft_entry_words *words, enum weft_side side,
			   uint32_t generation)
{
	return (uint16_t)(words->enabled >> (32 + 16 * side)) == (uint16_t)generation &&
	       (uint16_t)(words->binding >> 16) == (uint16_t)generation;
}

bool weft_entry_bind(struct weft_entry *entry, enum weft_side side,
		     const struct weft_entry_words *words, uint32_t generation,
		     struct weft_match match)
{
	uint16_t mask = match.slots;
	uint64_t short_generation = (uint16_t)generation;
	uint64_t half = (0xffffULL << 32 | 0xffff) << 16 * side;
	uint64_t enabled = (words->enabled & ~half) | (short_generation << 32 | mask) << 16 * side;
	__u64 old_binding = words->binding, old_enabled = words->enabled;

	/* The binding goes first, so a probe that finds itself enabled finds where to write. */
	return compare_and_swap(&entry->binding[side], &old_binding,
				weft_binding_of(generation, match)) &&
	       compare_and_swap(&entry->enabled, &old_enabled, enabled);
}
