/* SPDX-License-Identifier: MIT */
/* Checks an event description from a program or a binary, and gives it a form that C can walk. */
#ifndef WEFTD_EVENT_DESCRIPTION_H
#define WEFTD_EVENT_DESCRIPTION_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <uapi/event.h>

struct label {
	const char *text;
	uint64_t first;
	uint64_t last;
};

struct field {
	const char *name;
	enum weft_field_type type;
	enum weft_field_shape shape;
	unsigned int size_bytes;
	unsigned int flags;
	uint32_t length; /* of an array */
	unsigned int nr_labels;
	const char *enum_name; /* NULL or empty if the field is not an enum */
	struct label *labels; /* NULL if the parsed bytes did not include the enum */
};

/* Only in the daemon's own descriptions: an array that lies among the scalars, not in a part. */
#define FIELD_INLINE 0x100
/*
 * Only in the daemon's own descriptions: a part that holds a network packet's headers, as
 * uapi/device.h lays them out.
 */
#define FIELD_HEADERS 0x200

/* clang-format off */
#define FIELD(text, kind, form, size, bits, count) \
	{ .name = (text), .type = WEFT_TYPE_##kind, .shape = WEFT_SHAPE_##form, \
	  .size_bytes = (size), .flags = (bits), .length = (count) }
/* clang-format on */
#define SIGNED_FIELD(name, size) FIELD(name, SIGNED, SCALAR, size, 0, 0)
#define UNSIGNED_FIELD(name, size) FIELD(name, UNSIGNED, SCALAR, size, 0, 0)
#define HEX_FIELD(name, size) FIELD(name, UNSIGNED, SCALAR, size, WEFT_FIELD_HEX, 0)
#define STRING_FIELD(name) FIELD(name, UNSIGNED, STRING, 1, WEFT_FIELD_TEXT, 0)
#define TEXT_FIELD(name, length) \
	FIELD(name, UNSIGNED, ARRAY, 1, WEFT_FIELD_TEXT | FIELD_INLINE, length)
#define PADDING_FIELD(length) \
	FIELD("", UNSIGNED, ARRAY, 1, WEFT_FIELD_HIDDEN | FIELD_INLINE, length)

/* Returns the bytes that a field takes among a record's scalars, or 0 if the field is a part. */
static inline unsigned int field_scalar_bytes(const struct field *field)
{
	if (field->flags & FIELD_INLINE)
		return field->size_bytes * field->length;
	return field->shape == WEFT_SHAPE_SCALAR ? field->size_bytes : 0;
}

/* The names come from the program, and may hold any byte but NUL. */
struct description {
	const char *name;
	const struct weft_desc *raw; /* a private copy of the bytes; NULL for a kernel event */
	size_t raw_bytes;
	unsigned int nr_fields;
	struct field fields[];
};

/*
 * Parses an event and any of its enums, reading @bytes only once. Returns NULL if the bytes are
 * malformed.
 */
struct description *description_parse(const void *bytes, size_t size_bytes);
void description_free(struct description *description);

/* Writes the field's kind as WEFT_EVENT spells it, such as "u64" or "array(f32, 3)". */
void field_kind(const struct field *field, char *text, size_t size_bytes);

#endif
