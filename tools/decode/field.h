/* SPDX-License-Identifier: MIT */
/*
 * The fields of events. A field is a type and a place in memory, and is decoded only when it is
 * asked for. The bytes are in the layout of Weft's traces; the back end for other traces converts
 * their events to it. A back end checks an event's extent before anything here reads it.
 */
#ifndef WEFT_DECODE_FIELD_H
#define WEFT_DECODE_FIELD_H

#include <endian.h>
#include <glib.h>
#include <string.h>

#include "daemon/base/util.h"

/*
 * A number is loaded as a whole word, and a short event is copied as a whole block. So this many
 * bytes must be readable after any event.
 */
#define FIELD_SLACK_BYTES 64

enum field_kind {
	FIELD_UNSIGNED,
	FIELD_SIGNED,
	FIELD_REAL,
	FIELD_BOOL,
	FIELD_TEXT,
	FIELD_ARRAY,
	FIELD_STRUCT,
	FIELD_VARIANT,
	FIELD_NONE, /* the absent value of an optional field */
	FIELD_UNKNOWN,
};

/* What tells the length of a text or an array. */
enum field_extent {
	EXTENT_FIXED,
	EXTENT_COUNTED, /* the field starts with a count of 32 bits */
	EXTENT_NUL,
};

/* The ranges of one label are adjacent, and share its text. */
struct label_range {
	const char *label;
	uint64_t first, last;
};

struct member {
	const char *name;
	const struct field_type *type;

	/* field_type_finish() sets the rest. */
	uint64_t offset; /* from the structure's start, if @is_placed */
	bool is_placed; /* all members before it have a fixed size */
	bool is_length; /* it only gives the length of a sequence, and is not shown */
};

struct field_type {
	enum field_kind kind;
	bool is_fixed; /* every such field takes @size_bytes */
	/*
	 * A number's size is how far the next field lies from it. That is less than its width if
	 * the two share a byte, and 0 if the next field starts with this one as its count or tag.
	 */
	uint64_t size_bytes;

	/* Numbers. */
	uint8_t bits;
	uint8_t lead_bits; /* of the first byte, that belong to earlier fields; only big-endian */
	uint8_t base; /* 8, 10 or 16 */
	bool is_big_endian;
	bool is_enum;
	unsigned int nr_ranges;
	const struct label_range *ranges;

	/* Texts and arrays. */
	enum field_extent extent;
	uint64_t length; /* if the extent is fixed */
	const struct field_type *element; /* NULL for a text */

	/* Structures and variants. A variant starts with the index of the member that it holds. */
	unsigned int nr_members;
	struct member *members;
	uint8_t tag_bytes;
};

/* A field that an event lacks has no type. */
struct field_ref {
	const struct field_type *type;
	const uint8_t *at;
};

/* Works out the sizes and places. The types within @type must be finished already. */
void field_type_finish(struct field_type *type);

/* Returns where the field ends, or NULL if it is not valid or goes beyond @limit. */
const uint8_t *field_check(struct field_ref field, const uint8_t *limit);

static inline const uint8_t *field_end(struct field_ref field)
{
	return likely(field.type->is_fixed) ? field.at + field.type->size_bytes :
					      field_check(field, (const uint8_t *)UINTPTR_MAX);
}

static inline bool field_is(struct field_ref field, enum field_kind kind)
{
	return field.type && field.type->kind == kind;
}

static inline bool field_is_integer(struct field_ref field)
{
	return field.type && field.type->kind <= FIELD_SIGNED;
}

/* Returns the bits of a number, at the top of the word. */
ALWAYS_INLINE uint64_t field_word(struct field_ref number)
{
	uint64_t word;

	memcpy(&word, number.at, sizeof(word));
	return unlikely(number.type->is_big_endian) ? be64toh(word) << number.type->lead_bits :
						      le64toh(word) << (64 - number.type->bits);
}

/* Returns the bits of a number, with no sign extended. */
ALWAYS_INLINE uint64_t field_bits(struct field_ref number)
{
	return field_word(number) >> (64 - number.type->bits);
}

ALWAYS_INLINE int64_t field_integer(struct field_ref field, int64_t otherwise)
{
	if (!field_is_integer(field))
		return otherwise;
	if (field.type->kind == FIELD_SIGNED)
		return (int64_t)field_word(field) >> (64 - field.type->bits);
	return (int64_t)field_bits(field);
}

double field_real(struct field_ref real);

/* Returns the next label of an enumeration's value, or NULL. @place starts as 0. */
const char *field_label_next(struct field_ref field, unsigned int *place);

/* Returns a text's bytes, among which is no NUL, and after which there may be none. */
const char *field_characters(struct field_ref text, size_t *size_bytes);

const char *field_text_copy(struct field_ref text);

/*
 * Returns NULL unless the field is a text. A text that fills its field has no NUL, so it is copied.
 * The result therefore lasts only as long as the event, and for three more calls.
 */
static inline const char *field_text(struct field_ref field)
{
	const struct field_type *type = field.type;

	if (!type || type->kind != FIELD_TEXT)
		return NULL;
	if (type->extent == EXTENT_NUL || (type->length && !field.at[type->length - 1]))
		return (const char *)field.at;
	return field_text_copy(field);
}

/* Returns an array's length, and sets @element to the first. The next is at its field_end(). */
uint64_t field_elements(struct field_ref array, struct field_ref *element);

/* Returns the member that a variant holds. */
struct field_ref field_choice(struct field_ref variant);

/* Returns NULL if @structure is NULL, or has no such member. */
const struct member *member_find(const struct field_type *structure, const char *name);

const uint8_t *member_seek(const struct member *member, const uint8_t *structure);

/* Returns @member, which may be NULL, of the structure that starts at @structure. */
ALWAYS_INLINE struct field_ref member_get(const struct member *member, const uint8_t *structure)
{
	if (!member)
		return (struct field_ref){ 0 };
	return (struct field_ref){ member->type, likely(member->is_placed) ?
							 structure + member->offset :
							 member_seek(member, structure) };
}

/* A member of one structure, and where it is. A structure of zeroes is the start. */
struct member_place {
	const struct member *member;
	const uint8_t *at;
};

/* As member_get(), for members in order. It goes on from @place, and moves that. */
static inline struct field_ref member_reach(struct member_place *place, const struct member *member,
					    const uint8_t *structure)
{
	if (member->is_placed || !place->member)
		*place = (struct member_place){ member, member_get(member, structure).at };
	for (; place->member != member; place->member++)
		place->at = field_end((struct field_ref){ place->member->type, place->at });
	return (struct field_ref){ member->type, place->at };
}

static inline struct field_ref field_member(struct field_ref structure, const char *name)
{
	return member_get(member_find(structure.type, name), structure.at);
}

/* A walk through the members of a structure, less the lengths of sequences. */
struct member_walk {
	const struct member *next, *end;
	const uint8_t *at;

	/* member_walk_next() sets these. */
	const struct member *member;
	struct field_ref field;
};

/* @structure may be absent. */
static inline struct member_walk member_walk_begin(struct field_ref structure)
{
	const struct field_type *type = structure.type;

	if (!type || !type->nr_members)
		return (struct member_walk){ 0 };
	return (struct member_walk){ .next = type->members,
				     .end = type->members + type->nr_members,
				     .at = structure.at };
}

static inline bool member_walk_next(struct member_walk *walk)
{
	while (walk->next != walk->end) {
		walk->member = walk->next++;
		walk->field = (struct field_ref){ walk->member->type, walk->at };
		walk->at = field_end(walk->field);
		if (!walk->member->is_length)
			return true;
	}
	return false;
}

#endif
