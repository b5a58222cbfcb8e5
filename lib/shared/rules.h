/* SPDX-License-Identifier: MIT */
/* The rule matcher: which channels want an event. Programs and daemons run the same code. */
#ifndef WEFT_RULES_H
#define WEFT_RULES_H

#include <stdbool.h>

#include "lib/shared/glob.h"
#include "lib/shared/subject.h"
#include "lib/shared/view.h"

/* @patterns is as in struct weft_rule. */
HIDDEN COLD bool weft_patterns_match(const char *patterns, size_t patterns_bytes, const char *name);

struct weft_match {
	uint16_t slots;
	uint16_t gated; /* those of them that take only some firings */
	uint32_t gate; /* its offset in the registry; 0 if each slot takes every firing */
};

/*
 * The slots whose rules match @event, which is NULL for the entry that stands for all events that
 * found no room. @set may change meanwhile: the result is then wrong, but no read leaves
 * @set_bytes.
 */
HIDDEN COLD struct weft_match weft_rules_match(struct weft_view *view, const void *set,
					       size_t set_bytes, const struct weft_desc *event);

/*
 * The slots that track other processes than the subject's, which has the keys of @lineage. The same
 * goes for @set. With no @subject, it returns the slots that track families.
 */
HIDDEN COLD uint16_t weft_rules_untracked(const void *set, size_t set_bytes,
					  const struct weft_subject *subject,
					  const uint32_t *lineage);

/* An entry's words for one side, as they were before its mask was computed. */
struct weft_entry_words {
	uint64_t enabled;
	uint64_t binding;
};

HIDDEN COLD void weft_entry_read(struct weft_entry *entry, enum weft_side side,
				 struct weft_entry_words *words);

/* Whether both words already belong to the rule set of @generation. */
HIDDEN COLD bool weft_entry_is_current(const struct weft_entry_words *words, enum weft_side side,
				       uint32_t generation);

static inline uint64_t weft_binding_of(uint32_t generation, struct weft_match match)
{
	return (uint64_t)match.gate << 32 | (generation & 0xffff) << 16 | match.slots;
}

/* Replaces @words, or fails because someone else has changed them since. */
HIDDEN COLD bool weft_entry_bind(struct weft_entry *entry, enum weft_side side,
				 const struct weft_entry_words *words, uint32_t generation,
				 struct weft_match match);

#endif
