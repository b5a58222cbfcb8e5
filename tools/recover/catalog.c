// SPDX-License-Identifier: MIT
#include "tools/recover/catalog.h"

#include <ctype.h>
#include <string.h>

#include "daemon/kernel/fixed.h"

#define KERNEL_FIELD_FLAGS                                                              \
	(WEFT_FIELD_HEX | WEFT_FIELD_TEXT | WEFT_FIELD_BIG_ENDIAN | WEFT_FIELD_HIDDEN | \
	 FIELD_INLINE)
#define MAX_KERNEL_ARRAY 65536

static void event_add(struct catalog *catalog, uint32_t id, struct description *description)
{
	struct catalog_event event = { .id = id, .description = description };

	for (unsigned int i = 0; i < description->nr_fields; i++) {
		const struct field *field = &description->fields[i];

		event.scalars_bytes += field_scalar_bytes(field);
		event.nr_parts += !field_scalar_bytes(field);
		if (field->shape == WEFT_SHAPE_ARRAY)
			event.array_bytes += (uint64_t)field->size_bytes * field->length;
	}
	event.scalars_bytes = ALIGN_UP(event.scalars_bytes, WEFT_RECORD_ALIGN);
	if (!(catalog->nr_events & (catalog->nr_events - 1)))
		catalog->events = must(
			reallocarray(catalog->events, 2 * catalog->nr_events + 1, sizeof(event)));
	catalog->events[catalog->nr_events++] = event;
}

static int event_compare(const void *left, const void *right)
{
	const struct catalog_event *a = left, *b = right;

	return (a->id > b->id) - (a->id < b->id);
}

static void items_find(struct catalog *catalog, const uint8_t *bytes,
		       const struct weft_channel *layout)
{
	struct allowance allowance = { .first_bytes = 4 * WEFT_MAX_DESC_BYTES };
	AUTO_FREE uint8_t *seen = zeros_alloc((WEFT_RECORD_ID_MASK + 1) / 8);
	uint32_t at = (uint32_t)ALIGN_UP(weft_catalog_first_item(layout->catalog_bytes), 8);

	for (; at + sizeof(struct weft_catalog_item) < layout->catalog_bytes; at += 8) {
		const struct weft_catalog_item *item = (const void *)(bytes + at);
		const struct weft_desc *desc = (const void *)(item + 1);
		struct description *description;

		if (item->size_bytes < sizeof(*desc) ||
		    item->size_bytes > layout->catalog_bytes - at - sizeof(*item) ||
		    desc->magic != WEFT_DESC_EVENT || item->id > WEFT_RECORD_ID_MASK ||
		    seen[item->id / 8] & 1 << item->id % 8 ||
		    !allowance_spend(&allowance, at, item->size_bytes) ||
		    item->sum != weft_catalog_sum(layout->seed, item->id, desc, item->size_bytes))
			continue;
		description = description_parse(desc, item->size_bytes);
		if (!description)
			continue;
		seen[item->id / 8] |= (uint8_t)(1 << item->id % 8);
		event_add(catalog, item->id, description);
		at += ALIGN_UP(item->size_bytes, 8U) + 8;
	}
	if (catalog->nr_events)
		qsort(catalog->events, catalog->nr_events, sizeof(*catalog->events), event_compare);
}

void catalog_read(struct catalog *catalog, struct recording *recording,
		  const struct weft_region_entry *entry)
{
	const struct weft_channel *layout = &entry->channel;
	AUTO_FREE uint8_t *bytes = NULL;

	*catalog = (struct catalog){
		.domain = entry->kind == WEFT_EXTENT_KERNEL ? DOMAIN_KERNEL : DOMAIN_USER,
		.long_bytes = json_count(recording->session, "long_bytes") == 4 ? 4 : 8,
	};
	/* The records of an event with no description are counted as lost. */
	if (catalog->domain == DOMAIN_KERNEL) {
		catalog->noted = recording_json_note(recording, NOTE_KERNEL_EVENTS, layout->seed,
						     &(bool){ false });
		return;
	}
	bytes = image_copy(recording->image,
			   entry->offset + entry->rings_at + weft_channel_data_bytes(layout),
			   layout->catalog_bytes);
	items_find(catalog, bytes, layout);
}

void catalog_free(struct catalog *catalog)
{
	while (catalog->nr_events)
		description_free(catalog->events[--catalog->nr_events].description);
	free(catalog->events);
	free(catalog->described);
	json_decref(catalog->noted);
}

const struct catalog_event *catalog_find(const struct catalog *catalog, uint32_t id)
{
	const struct catalog_event key = { .id = id };

	if (!catalog->nr_events)
		return NULL;
	return bsearch(&key, catalog->events, catalog->nr_events, sizeof(key), event_compare);
}

/* As fixed_event_parse() needs it. */
static bool spelling_is_sound(const char *text)
{
	size_t length = strcspn(text, " :");

	if (!length || length > MAX_SPELLED_NAME)
		return false;
	text += length;
	for (int nr_fields = 0; *text == ' ' && nr_fields < MAX_SPELLED_FIELDS; nr_fields++) {
		length = strcspn(++text, " :");
		if (!length || length > WEFT_MAX_NAME || text[length] != ':' ||
		    !isalpha((unsigned char)text[length + 1]))
			return false;
		text += length + 2;
	}
	return !*text;
}

static bool field_read(const json_t *item, struct field *field)
{
	json_int_t type, shape, size, flags, length;

	if (json_unpack((json_t *)item, "[sIIIII]", &field->name, &type, &shape, &size, &flags,
			&length) ||
	    (type != WEFT_TYPE_UNSIGNED && type != WEFT_TYPE_SIGNED) || shape < WEFT_SHAPE_SCALAR ||
	    shape > WEFT_SHAPE_SEQUENCE || size < 1 || size > 8 || !IS_POWER_OF_2(size) ||
	    flags & ~KERNEL_FIELD_FLAGS || length < 0 || length > MAX_KERNEL_ARRAY)
		return false;
	field->type = (enum weft_field_type)type;
	field->shape = (enum weft_field_shape)shape;
	field->size_bytes = (unsigned int)size;
	field->flags = (unsigned int)flags;
	field->length = (uint32_t)length;
	return (*field->name || flags & WEFT_FIELD_HIDDEN) &&
	       strlen(field->name) <= WEFT_MAX_NAME &&
	       (shape == WEFT_SHAPE_ARRAY) == (flags & FIELD_INLINE && length) &&
	       (size == 1 || (shape != WEFT_SHAPE_STRING && !(flags & WEFT_FIELD_TEXT)));
}

/* The result's names are those of @item. */
static struct description *tapped_describe(const json_t *item)
{
	const char *name = json_string_value(json_array_get(item, 0));
	size_t nr_fields = json_array_size(item) - 1;
	struct description *event;

	if (!name || !*name || nr_fields > WEFT_MAX_FIELDS)
		return NULL;
	event = zeros_alloc(sizeof(*event) + nr_fields * sizeof(*event->fields));
	event->name = name;
	for (; event->nr_fields < nr_fields; event->nr_fields++) {
		if (!field_read(json_array_get(item, event->nr_fields + 1),
				&event->fields[event->nr_fields])) {
			free(event);
			return NULL;
		}
	}
	return event;
}

/* The numbers of system calls differ among machines, so this machine's table must not name one. */
static struct description *kernel_describe(const struct catalog *catalog, uint32_t id)
{
	bool is_exit = is_syscall_id(id) && (id - WEFT_KERNEL_SYSCALLS) / WEFT_MAX_SYSCALLS % 2;
	const char *spelling;
	const json_t *item;
	char key[16];

	snprintf(key, sizeof(key), "%u", is_exit ? id - WEFT_MAX_SYSCALLS : id);
	item = json_object_get(catalog->noted, key);
	spelling = json_string_value(item);
	if (json_is_array(item))
		return tapped_describe(item);
	if (spelling)
		return spelling_is_sound(spelling) ?
			       fixed_event_parse(id, spelling, catalog->long_bytes) :
			       NULL;
	return fixed_event_parse(id, is_syscall_id(id) ? NULL : fixed_event_text(id),
				 catalog->long_bytes);
}

const struct description *catalog_describe(struct catalog *catalog, uint32_t id)
{
	const struct catalog_event *event;

	if (catalog->domain == DOMAIN_USER) {
		event = catalog_find(catalog, id);
		return event ? event->description : NULL;
	}
	free(catalog->described);
	return catalog->described = kernel_describe(catalog, id);
}
