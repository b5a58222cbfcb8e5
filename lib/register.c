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

static void entry_bind(struct weft_entry *entry, enum weft_side side, const struct weft_desc *desc)
{
	const uint32_t *live_generation = &weft_view.header->sides[side].rules_generation;

	for (int i = 0; i < MAX_BIND_TRIES; i++) {
		struct weft_entry_words words;
		struct weft_match match;
		uint32_t generation;

		weft_entry_read(entry, side, &words);
		generation = load_acquire(live_generation);
		if (!generation || weft_entry_is_current(&words, side, generation))
			return;
		match = weft_rules_match(&weft_view, weft_view_rules(&weft_view, side, generation),
					 WEFT_RULES_BYTES, desc);
		/* Pairs with the daemon's write barrier, or we could trust a set half refilled. */
		read_barrier();
		if (READ_ONCE(*live_generation) == generation &&
		    weft_entry_bind(entry, side, &words, generation, match))
			return;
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

void weft_event_register(struct weft_event *event, const struct weft_desc *desc,
			 const struct weft_desc *const *enums)
{
	uint32_t offset = description_intern(desc, enums), size_bytes;
	struct weft_entry *entry = weft_registry_entry(&weft_view, offset, &size_bytes);

	if (entry) {
		event_measure(event, desc);
		event->id = offset / WEFT_ENTRY_ALIGN;
		event->emit = event->nr_parts ? weft_emit_parts : weft_emit_scalars;
		/* Pairs with a daemon's walk: it sees the entry, or we its rules. */
		full_barrier();
		entry_bind(entry, WEFT_SIDE_OWNER, desc);
		entry_bind(entry, WEFT_SIDE_SYSTEM, desc);
	} else {
		entry = &weft_view.state->overflow;
		event->emit = weft_emit_unregistered;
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
