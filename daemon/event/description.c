// SPDX-License-Identifier: MIT
#include "daemon/event/description.h"

#include <string.h>

#include <uapi/ring.h>

#include "daemon/base/util.h"

struct reader {
	const char *at;
	const char *end;
};

static const void *take(struct reader *reader, size_t size_bytes)
{
	if (size_bytes > (size_t)(reader->end - reader->at))
		return NULL;
	reader->at += size_bytes;
	return reader->at - size_bytes;
}

static const char *take_text(struct reader *reader)
{
	return take(reader, strnlen(reader->at, (size_t)(reader->end - reader->at)) + 1);
}

static bool name_is_valid(const char *name)
{
	return name && *name && strlen(name) <= WEFT_MAX_NAME;
}

/* Takes one description, and points @items past its name. */
static const struct weft_desc *take_desc(struct reader *reader, uint32_t magic,
					 struct reader *items)
{
	const struct weft_desc *desc = take(reader, sizeof(*desc));

	if (!desc || desc->magic != magic || desc->size_bytes < sizeof(*desc))
		return NULL;
	items->at = take(reader, desc->size_bytes - sizeof(*desc));
	items->end = reader->at;
	return items->at && name_is_valid(take_text(items)) ? desc : NULL;
}

static bool field_is_valid(const struct field *field)
{
	unsigned int size = field->size_bytes;

	if (field->type < WEFT_TYPE_UNSIGNED || field->type > WEFT_TYPE_FLOAT ||
	    field->shape < WEFT_SHAPE_SCALAR || field->shape > WEFT_SHAPE_SEQUENCE ||
	    !IS_POWER_OF_2(size) || size > 8)
		return false;
	if (field->type == WEFT_TYPE_FLOAT && size < 4)
		return false;
	if ((field->shape == WEFT_SHAPE_STRING || field->flags & WEFT_FIELD_TEXT) && size != 1)
		return false;
	if (*field->enum_name &&
	    (field->type == WEFT_TYPE_FLOAT || field->shape != WEFT_SHAPE_SCALAR))
		return false;
	return field->length < WEFT_MAX_RING_BYTES / size;
}

static bool field_parse(struct reader *items, struct field *field)
{
	const struct weft_field_desc *desc = take(items, sizeof(*desc));

	if (!desc)
		return false;
	field->type = desc->type;
	field->shape = desc->shape;
	field->size_bytes = desc->size_bytes;
	field->flags = desc->flags;
	field->length = desc->length;
	field->name = take_text(items);
	field->enum_name = take_text(items);
	return name_is_valid(field->name) && field->enum_name && field_is_valid(field);
}

static bool labels_parse(struct reader items, unsigned int nr_labels, struct field *field)
{
	uint64_t next = 0;

	if (nr_labels > (size_t)(items.end - items.at) / sizeof(struct weft_label_desc))
		return false;
	field->labels = must(calloc(nr_labels + 1, sizeof(*field->labels)));
	for (; field->nr_labels < nr_labels; field->nr_labels++) {
		const struct weft_label_desc *desc = take(&items, sizeof(*desc));
		struct label *label = &field->labels[field->nr_labels];

		label->text = desc ? take_text(&items) : NULL;
		if (!label->text)
			return false;
		label->first = desc->automatic ? next : desc->first;
		label->last = desc->automatic ? next : desc->last;
		next = label->last + 1;
	}
	return items.at == items.end;
}

/* Gives the next enum to the first field that names that enum and has no labels yet. */
static bool enum_parse(struct reader *reader, struct description *description)
{
	struct reader items;
	const struct weft_desc *desc = take_desc(reader, WEFT_DESC_ENUM, &items);

	for (unsigned int i = 0; desc && i < description->nr_fields; i++) {
		struct field *field = &description->fields[i];

		if (!field->labels && !strcmp(field->enum_name, (const char *)(desc + 1)))
			return labels_parse(items, desc->nr_items, field);
	}
	return false;
}

struct description *description_parse(const void *bytes, size_t size_bytes)
{
	struct description *description;
	struct reader reader, items;
	const struct weft_desc *desc;
	bool valid = true;
	char *copy;

	if (size_bytes < sizeof(*desc) || size_bytes > WEFT_MAX_DESC_BYTES)
		return NULL;
	copy = memcpy(must(malloc(size_bytes)), bytes, size_bytes);
	reader = (struct reader){ copy, copy + size_bytes };
	desc = take_desc(&reader, WEFT_DESC_EVENT, &items);
	if (!desc || desc->nr_items > WEFT_MAX_FIELDS || desc->level > WEFT_LEVEL_MAX) {
		free(copy);
		return NULL;
	}

	description = zeros_alloc(sizeof(*description) + desc->nr_items * sizeof(struct field));
	description->name = (const char *)(desc + 1);
	description->raw = (const void *)copy;
	description->raw_bytes = size_bytes;
	description->nr_fields = desc->nr_items;
	for (unsigned int i = 0; valid && i < description->nr_fields; i++)
		valid = field_parse(&items, &description->fields[i]);
	while (valid && reader.at < reader.end)
		valid = enum_parse(&reader, description);
	if (valid && items.at == items.end)
		return description;
	description_free(description);
	return NULL;
}

void description_free(struct description *description)
{
	if (!description)
		return;
	for (unsigned int i = 0; i < description->nr_fields; i++)
		free(description->fields[i].labels);
	free((void *)description->raw);
	free(description);
}

static void number_kind(const struct field *field, char *text, size_t size_bytes)
{
	const char *prefix = field->type == WEFT_TYPE_FLOAT  ? "f" :
			     field->flags & WEFT_FIELD_HEX   ? "hex" :
			     field->type == WEFT_TYPE_SIGNED ? "i" :
							       "u";

	if (field->flags & WEFT_FIELD_BOOL)
		snprintf(text, size_bytes, "bool");
	else if (field->flags & WEFT_FIELD_POINTER)
		snprintf(text, size_bytes, "ptr");
	else
		snprintf(text, size_bytes, "%s%u", prefix, 8 * field->size_bytes);
}

void field_kind(const struct field *field, char *text, size_t size_bytes)
{
	char number[16];

	number_kind(field, number, sizeof(number));
	if (field->enum_name && *field->enum_name)
		snprintf(text, size_bytes, "enum(%s)", field->enum_name);
	else if (field->shape == WEFT_SHAPE_STRING || field->flags & WEFT_FIELD_TEXT)
		snprintf(text, size_bytes, "string");
	else if (field->shape == WEFT_SHAPE_SCALAR)
		snprintf(text, size_bytes, "%s", number);
	else if (field->shape == WEFT_SHAPE_ARRAY)
		snprintf(text, size_bytes, "array(%s, %u)", number, field->length);
	else if (!strcmp(number, "hex8"))
		snprintf(text, size_bytes, "bytes");
	else
		snprintf(text, size_bytes, "array(%s)", number);
}
