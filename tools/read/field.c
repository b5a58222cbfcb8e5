// SPDX-License-Identifier: MIT
#include "tools/read/field.h"

#include <inttypes.h>
#include <math.h>

static void string_print(const struct field_style *style, struct field_ref field)
{
	size_t size_bytes;
	const char *characters = field_characters(field, &size_bytes);

	if (style->json) {
		append_json(style->out, characters, size_bytes);
		return;
	}
	append_char(style->out, '"');
	append_escaped(style->out, characters, size_bytes);
	append_char(style->out, '"');
}

void place_print(GString *out, const struct symbol *symbol, bool json)
{
	const char *place = symbol_place(symbol);
	size_t start = out->len, size_bytes = symbol->plain_bytes;

	if (likely(size_bytes)) {
		char *to = append_begin(out, size_bytes + 2);

		*to = '"';
		to = mempcpy(to + json, place, size_bytes);
		*to = '"';
		append_end(out, to + json);
		return;
	}
	size_bytes = strlen(place);
	if (json)
		append_json(out, place, size_bytes);
	else
		append_escaped(out, place, size_bytes);
	if (out->len - start == size_bytes + 2 * (size_t)json && g_str_is_ascii(place) &&
	    !strchr(place, '\x7f'))
		((struct symbol *)symbol)->plain_bytes = size_bytes;
}

static void symbol_print(GString *out, const struct symbol *symbol, bool colour)
{
	if (unlikely(colour))
		append_text(out, "\033[33m");
	append_char(out, '<');
	place_print(out, symbol, false);
	append_char(out, '>');
	if (unlikely(colour))
		append_text(out, "\033[m");
}

/* In JSON it is a string, since most readers would round a 64-bit number. */
void hex_print(const struct field_style *style, uint64_t value)
{
	const struct symbol *symbol =
		style->maps ? maps_symbol(style->maps, style->process, value) : NULL;
	struct named_addresses *symbols = style->symbols;
	GString *out = style->out;
	char *to = append_begin(out, DIGITS_ROOM_BYTES + 2);

	*to = '"';
	to = hex_put(to + style->json, value);
	*to = '"';
	append_end(out, to + style->json);
	if (!symbol)
		return;
	if (!symbols) {
		symbol_print(out, symbol, style->colour);
		return;
	}
	if (unlikely(symbols->count == symbols->room)) {
		symbols->room = 2 * symbols->room + 1;
		symbols->items = g_renew(struct named_address, symbols->items, symbols->room);
	}
	symbols->items[symbols->count++] = (struct named_address){ value, symbol, out->len };
}

void symbols_insert(GString *out, const char *text, const struct named_addresses *symbols)
{
	size_t done = 0;

	for (size_t i = 0; i < symbols->count; i++) {
		const struct named_address *named = &symbols->items[i];

		append_bytes(out, text + done, named->end_offset - done);
		symbol_print(out, named->symbol, false);
		done = named->end_offset;
	}
	append_text(out, text + done);
}

static void decimal_append(GString *text, struct field_ref integer)
{
	if (field_is(integer, FIELD_SIGNED))
		append_signed(text, field_integer(integer, 0));
	else
		append_unsigned(text, field_bits(integer));
}

static void integer_print(const struct field_style *style, struct field_ref field)
{
	if (field.type->base == 16)
		hex_print(style, field_bits(field));
	else if (field.type->base == 8 && !style->json)
		g_string_append_printf(style->out, "%#" PRIo64, field_bits(field));
	else
		decimal_append(style->out, field);
}

/* As "label(value)", since a label may stand for a range; as the bare value if it has none. */
static void enum_print(const struct field_style *style, struct field_ref field)
{
	unsigned int place = 0, count = 0;
	GString *out = style->out;

	if (style->json)
		append_text(out, "{\"labels\":[");
	for (const char *label; (label = field_label_next(field, &place));) {
		if (count++)
			append_char(out, style->json ? ',' : '|');
		if (style->json)
			append_json_text(out, label);
		else
			append_escaped_text(out, label);
	}
	append_text(out, style->json ? "],\"value\":" : count ? "(" : "");
	integer_print(style, field);
	append_text(out, style->json ? "}" : count ? ")" : "");
}

static void real_print(const struct field_style *style, struct field_ref field)
{
	double value = field_real(field);
	const char *quote = style->json && !isfinite(value) ? "\"" : "";

	append_text(style->out, quote);
	append_real(style->out, value, field.type->bits == 32);
	append_text(style->out, quote);
}

static void array_print(const struct field_style *style, struct field_ref field)
{
	struct field_ref element;
	uint64_t count = field_elements(field, &element);

	append_char(style->out, '[');
	for (uint64_t i = 0; i < count; i++, element.at = field_end(element)) {
		if (i)
			append_char(style->out, ',');
		field_print(style, element);
	}
	append_char(style->out, ']');
}

void field_print(const struct field_style *style, struct field_ref field)
{
	switch (field.type->kind) {
	case FIELD_UNSIGNED:
	case FIELD_SIGNED:
		(field.type->is_enum ? enum_print : integer_print)(style, field);
		break;
	case FIELD_REAL:
		real_print(style, field);
		break;
	case FIELD_BOOL:
		append_text(style->out, field_bits(field) ? "true" : "false");
		break;
	case FIELD_TEXT:
		string_print(style, field);
		break;
	case FIELD_ARRAY:
		array_print(style, field);
		break;
	case FIELD_STRUCT:
		append_char(style->out, '{');
		members_print(style, field, "", NULL, 0);
		append_char(style->out, '}');
		break;
	case FIELD_VARIANT:
		field_print(style, field_choice(field));
		break;
	default:
		append_text(style->out, style->json		    ? "null" :
					field_is(field, FIELD_NONE) ? "none" :
								      "?");
	}
}

void member_print_name(const struct field_style *style, const struct member *member)
{
	if (style->json) {
		append_json_text(style->out, member->name);
		append_char(style->out, ':');
		return;
	}
	append_text(style->out, style->colour ? "\033[36m" : "");
	append_escaped_text(style->out, member->name);
	append_text(style->out, style->colour ? "\033[m=" : "=");
}

bool member_is_counter(const struct member *member)
{
	return member->type->kind == FIELD_UNSIGNED &&
	       (g_str_has_prefix(member->name, "perf_thread_") ||
		g_str_has_prefix(member->name, "perf_cpu_"));
}

void counter_print(const struct field_style *style, struct field_ref counter)
{
	if (field_bits(counter) == UINT64_MAX)
		append_text(style->out, style->json ? "null" : "unread");
	else
		field_print(style, counter);
}

static bool is_among(const struct member *member, const struct member *const *members, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (members[i] == member)
			return true;
	}
	return false;
}

bool members_print(const struct field_style *style, struct field_ref structure, const char *lead,
		   const struct member *const *shown, size_t nr_shown)
{
	struct member_walk walk = member_walk_begin(structure);
	bool printed = false;

	while (member_walk_next(&walk)) {
		if (is_among(walk.member, shown, nr_shown))
			continue;
		append_text(style->out, !printed ? lead : style->json ? "," : " ");
		member_print_name(style, walk.member);
		(member_is_counter(walk.member) ? counter_print : field_print)(style, walk.field);
		printed = true;
	}
	return printed;
}

void field_append_text(GString *text, struct field_ref field)
{
	size_t size_bytes;

	if (field_is(field, FIELD_TEXT)) {
		const char *characters = field_characters(field, &size_bytes);

		append_bytes(text, characters, size_bytes);
	} else if (field_is_integer(field) && !field.type->is_enum && field.type->base != 16) {
		decimal_append(text, field);
	} else {
		field_print(&(struct field_style){ .out = text }, field);
	}
}

void field_append_key(GString *key, struct field_ref field)
{
	struct field_ref element;

	if (field_is_integer(field)) {
		decimal_append(key, field);
	} else if (field_is(field, FIELD_ARRAY)) {
		for (uint64_t left = field_elements(field, &element); left; left--) {
			append_char(key, ',');
			field_append_key(key, element);
			element.at = field_end(element);
		}
	} else {
		field_append_text(key, field);
	}
}
