/* SPDX-License-Identifier: MIT */
/* The fields of a trace's events, as text and as JSON. tools/decode/field.h reads their values. */
#ifndef WEFT_READ_FIELD_H
#define WEFT_READ_FIELD_H

#include "tools/read/append.h"
#include "tools/read/maps.h"

struct named_address {
	uint64_t address;
	const struct symbol *symbol;
	size_t end_offset; /* in the text */
};

struct named_addresses {
	struct named_address *items; /* the caller frees them */
	size_t count, room;
};

struct field_style {
	GString *out;
	bool json;
	bool colour;
	/* If there are maps, addresses get their symbols: in @symbols, or else in the text. */
	const struct maps *maps;
	uint64_t process;
	struct named_addresses *symbols; /* JSON needs them */
};

void field_print(const struct field_style *style, struct field_ref field);
void hex_print(const struct field_style *style, uint64_t value);

/* Appends the symbol's place, with escapes, and in JSON with quotes. */
void place_print(GString *out, const struct symbol *symbol, bool json);

/* Appends @text, with the @symbols that were put aside when it was printed. */
void symbols_insert(GString *out, const char *text, const struct named_addresses *symbols);

/* Prints what comes before a member's value. */
void member_print_name(const struct field_style *style, const struct member *member);

/* Whether the member is a counter, whose value may stand for "unread". */
bool member_is_counter(const struct member *member);
void counter_print(const struct field_style *style, struct field_ref counter);

/*
 * Prints the members of @structure as name=value, with @lead before the first and a space between,
 * or as those of a JSON object. Leaves out those in @shown, of which there are @nr_shown. Returns
 * whether it printed any.
 */
bool members_print(const struct field_style *style, struct field_ref structure, const char *lead,
		   const struct member *const *shown, size_t nr_shown);

/* Appends the value as a person would name it; a string goes as it is. */
void field_append_text(GString *text, struct field_ref field);

/* Appends a text that is the same for equal values, whatever their widths and bases. */
void field_append_key(GString *key, struct field_ref field);

#endif
