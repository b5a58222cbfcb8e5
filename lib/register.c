// SPDX-License-Identifier: MIT
/* A program registers an event, and works out for itself which channels want it. */
#include "register.h"

#include <string.h>

#include "attach.h"
#include "binaries.h"
#include "emit.h"
#include "prepare.h"
#include "lib/shared/registry.h"
#include "lib/shared/rules.h"
#include "lib/shared/sys.h"

/* Each retry means that a daemon has changed its rules, and it then binds the entry itself. */
#define MAX_BIND_TRIES 16

/* Enables the entry, and keeps the count of a tally that is there already. */
static bool tally_start(struct weft_entry *entry, enum weft_side side,
			const struct weft_entry_words *words)
{
	uint64_t tally = words->binding | WEFT_TALLY_EMPTY;
	struct weft_match match = { .slots = (uint16_t)tally, .gate = (uint32_t)(tally >> 32) };

	return !READ_ONCE(weft_view.state->tallying[side]) ||
	       (uint16_t)(words->enabled >> 16 * side) ||
	       weft_entry_bind(entry, side, words, 0, match);
}

/* Returns false if it must be tried again. */
static bool entry_try_bind(struct weft_entry *entry, enum weft_side side,
			   const struct weft_desc *desc)
{
	const uint32_t *live_generation = &weft_view.header->sides[side].rules_generation;
	struct weft_entry_words words;
	struct weft_match match;
	uint32_t generation;

	weft_entry_read(entry, side, &words);
	generation = load_acquire(live_generation);
	if (!generation)
		return tally_start(entry, side, &words);
	/* Only the daemon replaces a tally, since it must take the count. */
	if (weft_entry_is_current(&words, side, generation) || weft_binding_is_tally(words.binding))
		return true;
	match = weft_rules_match(&weft_view, weft_view_rules(&weft_view, side, generation),
				 WEFT_RULES_BYTES, desc);
	/* Pairs with the daemon's write barrier, or we could trust a set half refilled. */
	read_barrier();
	return READ_ONCE(*live_generation) == generation &&
	       weft_entry_bind(entry, side, &words, generation, match);
}

static void entry_bind(struct weft_entry *entry, const struct weft_desc *desc)
{
	/* Pairs with a daemon's walk: it sees the entry, or we its rules. */
	full_barrier();
	for (int side = 0; side < WEFT_NR_SIDES; side++) {
		for (int i = 0; i < MAX_BIND_TRIES && !entry_try_bind(entry, side, desc); i++)
			;
	}
}

static void event_measure(struct weft_event *event, const struct weft_desc *desc)
{
	const char *at = (const char *)(desc + 1);
	uint16_t scalars_bytes = 0, nr_parts = 0;

	at += strlen(at) + 1;
	for (unsigned int i = 0; i < desc->nr_items; i++) {
		const struct weft_field_desc *field = (const void *)at;

		if (field->shape == WEFT_SHAPE_SCALAR)
			scalars_bytes += field->size_bytes;
		else
			nr_parts++;
		at += sizeof(*field);
		at += strlen(at) + 1;
		at += strlen(at) + 1;
	}
	event->scalars_bytes = ALIGN_UP(scalars_bytes, WEFT_RECORD_ALIGN);
	event->nr_parts = nr_parts;
}

/* The daemon would refuse a longer name, and could then neither enable the event nor count it. */
static bool names_fit(const struct weft_desc *desc)
{
	const char *at = (const char *)(desc + 1);

	for (unsigned int i = 0; desc->size_bytes > WEFT_MAX_NAME; i++) {
		size_t length = strlen(at);

		if (length > WEFT_MAX_NAME || i == desc->nr_items)
			return length <= WEFT_MAX_NAME;
		at += length + 1;
		at += (i ? strlen(at) + 1 : 0) + sizeof(struct weft_field_desc);
	}
	return true;
}

static uint32_t description_intern(const struct weft_desc *desc,
				   const struct weft_desc *const *enums)
{
	struct weft_piece pieces[1 + WEFT_MAX_FIELDS];
	unsigned int nr_pieces = 0;

	if (desc->nr_items > WEFT_MAX_FIELDS || !names_fit(desc))
		return 0;
	pieces[nr_pieces++] = (struct weft_piece){ desc, desc->size_bytes };
	for (; *enums; enums++)
		pieces[nr_pieces++] = (struct weft_piece){ *enums, (*enums)->size_bytes };
	return weft_registry_intern(&weft_view, pieces, nr_pieces);
}

/* Returns the entry of an event with the same name and level but no fields, or 0. */
static uint32_t stand_in_intern(const struct weft_desc *desc)
{
	uint32_t name_bytes = (uint32_t)strlen((const char *)(desc + 1)) + 1;
	struct weft_desc head = { desc->magic, sizeof(head) + name_bytes, 0, desc->level, 0 };
	const struct weft_piece pieces[] = { { &head, sizeof(head) }, { desc + 1, name_bytes } };

	if (name_bytes > WEFT_MAX_NAME + 1)
		return 0;
	return weft_registry_intern(&weft_view, pieces, ARRAY_SIZE(pieces));
}

/* Notes in @event which slots do not want it, and for which generations of the rules. */
static void unwanted_note(struct weft_event *event, const struct weft_desc *desc)
{
	uint16_t *generations[WEFT_NR_SIDES] = { &event->scalars_bytes, &event->nr_parts };

	event->id = 0;
	for (int side = 0; side < WEFT_NR_SIDES; side++) {
		uint32_t generation = load_acquire(&weft_view.header->sides[side].rules_generation);
		const void *set = weft_view_rules(&weft_view, side, generation);
		/* Before the first generation, the sets may have no memory. */
		uint16_t slots =
			generation ?
				weft_rules_match(&weft_view, set, WEFT_RULES_BYTES, desc).slots :
				0;

		event->id |= (uint32_t)(uint16_t)~slots << side * WEFT_SIDE_SLOTS;
		*generations[side] = (uint16_t)generation;
	}
}

/* Returns the entry that tells which channels count the firings of an event that has none. */
static COLD struct weft_entry *event_refuse(struct weft_event *event, const struct weft_desc *desc)
{
	uint32_t size_bytes;
	struct weft_entry *entry =
		weft_registry_entry(&weft_view, stand_in_intern(desc), &size_bytes);

	event->emit = weft_emit_unregistered;
	unwanted_note(event, desc);
	if (entry) {
		entry_bind(entry, desc);
		return entry;
	}
	entry_bind(&weft_view.state->overflow, NULL);
	return &weft_view.state->overflow;
}

void weft_event_register(struct weft_event *event, const struct weft_desc *desc,
			 const struct weft_desc *const *enums)
{
	uint32_t offset = description_intern(desc, enums), size_bytes;
	struct weft_entry *entry = weft_registry_entry(&weft_view, offset, &size_bytes);

	if (entry) {
		event_measure(event, desc);
		event->id = offset / WEFT_ENTRY_ALIGN;
		event->emit = event->nr_parts ? weft_emit_parts : weft_emit_scalars;
		entry_bind(entry, desc);
	} else {
		entry = event_refuse(event, desc);
	}
	store_release(&event->enabled, (const uint32_t *)(const void *)&entry->enabled);
}

void weft_register(struct weft_event *event, const struct weft_desc *desc,
		   const struct weft_desc *const *enums)
{
	int saved_errno = errno;

	if (weft_attach()) {
		weft_prepare_at_start();
		weft_binaries_update();
		weft_event_register(event, desc, enums);
	}
	errno = saved_errno;
}
