/* SPDX-License-Identifier: MIT */
/* The fields of a trace's events, as text and as JSON. */
#ifndef WEFT_READ_FIELD_H
#define WEFT_READ_FIELD_H

#include "tools/read/maps.h"

struct field_style {
	FILE *out;
	bool json;
	bool colour;
	/* If there are maps, addresses get their symbols: in the text, or for JSON in @symbols. */
	const struct maps *maps;
	uint64_t process;
	struct json_t *symbols;
};

static inline bool field_is(const bt_field *field, bt_field_class_type type)
{
	return bt_field_class_type_is(bt_field_get_class_type(field), type);
}

bool field_is_hex(const bt_field *integer);
double field_real(const bt_field *real);
void field_print(const struct field_style *style, const bt_field *field);

/*
 * Prints the members of @structure as name=value, with @lead before the first and a space between,
 * or as those of a JSON object. Leaves out the fields in @shown, of which there are @nr_shown.
 * Returns whether it printed any.
 */
bool members_print(const struct field_style *style, const bt_field *structure, const char *lead,
		   const bt_field *const *shown, size_t nr_shown);

/* Steps through a structure's members, less the lengths of sequences. @place starts as 0. */
const bt_field *member_next(const bt_field *structure, uint64_t *place, const char **name);

/* Appends the value as a person would name it; a string goes as it is. */
void field_append_text(GString *text, const bt_field *field);

/* Appends a text that is the same for equal values, whatever their widths and bases. */
void field_append_key(GString *key, const bt_field *field);

/* Prints any bytes as a JSON string, in ASCII. */
void json_text_print(FILE *out, const char *text);

#endif
