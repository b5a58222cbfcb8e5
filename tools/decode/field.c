// SPDX-License-Identifier: MIT
#include "tools/decode/field.h"

/* No event is this long. Sizes stop here, so that sums of them cannot overflow. */
#define HUGE_BYTES (1ULL << 40)

#define COUNT_BYTES sizeof(uint32_t)
#define NR_TEXT_COPIES 4

static uint64_t element_bytes(const struct field_type *type)
{
	return type->element ? type->element->size_bytes : 1;
}

/* Tracers put _NAME_length just before a sequence NAME. libbabeltrace2 makes strings of some. */
static bool is_sequence_length(const char *name, const struct member *next)
{
	return *name == '_' && *next->name && g_str_has_prefix(name + 1, next->name) &&
	       !strcmp(name + 1 + strlen(next->name), "_length") &&
	       (next->type->kind == FIELD_TEXT || next->type->extent == EXTENT_COUNTED);
}

static void members_place(struct field_type *structure)
{
	structure->is_fixed = true;
	structure->size_bytes = 0;
	for (unsigned int i = 0; i < structure->nr_members; i++) {
		struct member *member = &structure->members[i];

		member->offset = structure->size_bytes;
		member->is_placed = structure->is_fixed;
		member->is_length = i + 1 < structure->nr_members &&
				    is_sequence_length(member->name, member + 1);
		structure->is_fixed &= member->type->is_fixed;
		structure->size_bytes = MIN(member->offset + member->type->size_bytes, HUGE_BYTES);
	}
}

void field_type_finish(struct field_type *type)
{
	switch (type->kind) {
	case FIELD_TEXT:
	case FIELD_ARRAY:
		type->is_fixed =
			type->extent == EXTENT_FIXED && (!type->element || type->element->is_fixed);
		if (__builtin_mul_overflow(type->length, element_bytes(type), &type->size_bytes) ||
		    type->size_bytes > HUGE_BYTES)
			type->size_bytes = HUGE_BYTES;
		break;
	case FIELD_STRUCT:
		members_place(type);
		break;
	case FIELD_VARIANT:
		break;
	default:
		type->is_fixed = true;
		type->size_bytes = (type->lead_bits + type->bits) / CHAR_BIT;
	}
}

static uint32_t count_load(const uint8_t *at, size_t size_bytes)
{
	uint32_t count = 0;

	memcpy(&count, at, size_bytes);
	return le32toh(count);
}

uint64_t field_elements(struct field_ref array, struct field_ref *element)
{
	bool is_counted = array.type->extent == EXTENT_COUNTED;

	*element = (struct field_ref){ array.type->element, array.at + is_counted * COUNT_BYTES };
	return is_counted ? count_load(array.at, COUNT_BYTES) : array.type->length;
}

static uint64_t room_bytes(const uint8_t *at, const uint8_t *limit)
{
	return (uintptr_t)limit - (uintptr_t)at;
}

static const uint8_t *elements_check(struct field_ref array, const uint8_t *limit)
{
	struct field_ref element;
	uint64_t count, size_bytes;

	if (array.type->extent == EXTENT_COUNTED && room_bytes(array.at, limit) < COUNT_BYTES)
		return NULL;
	count = field_elements(array, &element);
	if (element.type && !element.type->is_fixed) {
		/* Each such element takes a byte at least, so a wrong count soon meets the limit.
		 */
		for (; count && element.at; count--)
			element.at = field_check(element, limit);
		return element.at;
	}
	if (__builtin_mul_overflow(count, element_bytes(array.type), &size_bytes) ||
	    size_bytes > room_bytes(element.at, limit))
		return NULL;
	return element.at + size_bytes;
}

const uint8_t *field_check(struct field_ref field, const uint8_t *limit)
{
	const struct field_type *type = field.type;
	uint64_t room = room_bytes(field.at, limit);
	const uint8_t *at = field.at;

	if (type->is_fixed)
		return type->size_bytes <= room ? at + type->size_bytes : NULL;
	if (type->kind == FIELD_STRUCT) {
		for (unsigned int i = 0; at && i < type->nr_members; i++)
			at = field_check((struct field_ref){ type->members[i].type, at }, limit);
		return at;
	}
	if (type->kind == FIELD_VARIANT) {
		if (room < type->tag_bytes || count_load(at, type->tag_bytes) >= type->nr_members)
			return NULL;
		return field_check(field_choice(field), limit);
	}
	if (type->extent != EXTENT_NUL)
		return elements_check(field, limit);
	at = memchr(at, '\0', MIN(room, INT32_MAX));
	return at ? at + 1 : NULL;
}

double field_real(struct field_ref real)
{
	uint64_t bits = field_bits(real);
	double wide;
	float narrow;

	memcpy(&wide, &bits, sizeof(wide));
	memcpy(&narrow, &(uint32_t){ (uint32_t)bits }, sizeof(narrow));
	return real.type->bits == 32 ? narrow : wide;
}

const char *field_label_next(struct field_ref field, unsigned int *place)
{
	const struct field_type *type = field.type;
	uint64_t value = (uint64_t)field_integer(field, 0);

	while (*place < type->nr_ranges) {
		const struct label_range *range = &type->ranges[(*place)++];

		/* Differences modulo 2^64 compare signed and unsigned values alike. */
		if (value - range->first > range->last - range->first)
			continue;
		while (*place < type->nr_ranges && type->ranges[*place].label == range->label)
			++*place;
		return range->label;
	}
	return NULL;
}

const char *field_characters(struct field_ref text, size_t *size_bytes)
{
	struct field_ref first;
	uint64_t count = field_elements(text, &first);
	const char *characters = (const char *)first.at;

	*size_bytes = text.type->extent == EXTENT_NUL ? strlen(characters) :
							strnlen(characters, (size_t)count);
	return characters;
}

const char *field_text_copy(struct field_ref text)
{
	static char *copies[NR_TEXT_COPIES];
	static unsigned int nr_copied;
	char **copy = &copies[nr_copied++ % NR_TEXT_COPIES];
	size_t size_bytes;
	const char *characters = field_characters(text, &size_bytes);

	g_free(*copy);
	return *copy = g_strndup(characters, size_bytes);
}

struct field_ref field_choice(struct field_ref variant)
{
	const struct field_type *type = variant.type;

	return (struct field_ref){ type->members[count_load(variant.at, type->tag_bytes)].type,
				   variant.at + type->tag_bytes };
}

const struct member *member_find(const struct field_type *structure, const char *name)
{
	for (unsigned int i = 0; structure && i < structure->nr_members; i++) {
		if (!strcmp(structure->members[i].name, name))
			return &structure->members[i];
	}
	return NULL;
}

const uint8_t *member_seek(const struct member *member, const uint8_t *structure)
{
	const struct member *from = member;
	const uint8_t *at;

	while (!from->is_placed)
		from--;
	for (at = structure + from->offset; from != member; from++)
		at = field_end((struct field_ref){ from->type, at });
	return at;
}
