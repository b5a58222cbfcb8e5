// SPDX-License-Identifier: MIT
#include "tools/read/field.h"

#include <float.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "daemon/base/wire.h"
#include "tools/cli/text.h"

void json_text_print(FILE *out, const char *text)
{
	const char *plain = text;
	AUTO_JSON *string = NULL;

	while (*plain >= ' ' && *plain <= '~' && *plain != '"' && *plain != '\\')
		plain++;
	if (!*plain) {
		fprintf(out, "\"%s\"", text);
		return;
	}
	string = wire_text(text);
	json_dumpf(string, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
}

static void string_print(const struct field_style *style, const char *text)
{
	if (style->json) {
		json_text_print(style->out, text);
		return;
	}
	fputc('"', style->out);
	text_print(style->out, text);
	fputc('"', style->out);
}

static bt_field_class_integer_preferred_display_base integer_base(const bt_field *integer)
{
	return bt_field_class_integer_get_preferred_display_base(
		bt_field_borrow_class_const(integer));
}

bool field_is_hex(const bt_field *integer)
{
	return integer_base(integer) == BT_FIELD_CLASS_INTEGER_PREFERRED_DISPLAY_BASE_BINARY ||
	       integer_base(integer) == BT_FIELD_CLASS_INTEGER_PREFERRED_DISPLAY_BASE_HEXADECIMAL;
}

static uint64_t integer_bits(const bt_field *integer)
{
	uint64_t width =
		bt_field_class_integer_get_field_value_range(bt_field_borrow_class_const(integer));

	return (uint64_t)field_integer(integer, 0) & UINT64_MAX >> (64 - width);
}

/* In JSON it is a string, since most readers would round a 64-bit number. */
static void hex_print(const struct field_style *style, uint64_t value)
{
	const struct symbol *symbol =
		style->maps ? maps_symbol(style->maps, style->process, value) : NULL;
	char text[24];

	snprintf(text, sizeof(text), "0x%" PRIx64, value);
	fprintf(style->out, style->json ? "\"%s\"" : "%s", text);
	if (symbol && style->json) {
		json_object_set_new(style->symbols, text, wire_text(symbol->place));
	} else if (symbol) {
		fputs(style->colour ? "\033[33m<" : "<", style->out);
		text_print(style->out, symbol->place);
		fputs(style->colour ? ">\033[m" : ">", style->out);
	}
}

static void integer_print(const struct field_style *style, const bt_field *field)
{
	if (field_is_hex(field))
		hex_print(style, integer_bits(field));
	else if (!style->json &&
		 integer_base(field) == BT_FIELD_CLASS_INTEGER_PREFERRED_DISPLAY_BASE_OCTAL)
		fprintf(style->out, "%#" PRIo64, integer_bits(field));
	else if (field_is(field, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER))
		fprintf(style->out, "%" PRId64, field_integer(field, 0));
	else
		fprintf(style->out, "%" PRIu64, (uint64_t)field_integer(field, 0));
}

/* As "label(value)", since a label may stand for a range; as the bare value if it has none. */
static void enum_print(const struct field_style *style, const bt_field *field)
{
	bt_field_class_enumeration_mapping_label_array labels;
	uint64_t count;

	if (field_is(field, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER) ?
		    bt_field_enumeration_signed_get_mapping_labels(field, &labels, &count) :
		    bt_field_enumeration_unsigned_get_mapping_labels(field, &labels, &count))
		must(NULL);
	if (style->json) {
		fputs("{\"labels\":[", style->out);
		for (uint64_t i = 0; i < count; i++) {
			fputs(i ? "," : "", style->out);
			json_text_print(style->out, labels[i]);
		}
		fputs("],\"value\":", style->out);
		integer_print(style, field);
		fputc('}', style->out);
		return;
	}
	for (uint64_t i = 0; i < count; i++) {
		text_print(style->out, labels[i]);
		fputc(i + 1 < count ? '|' : '(', style->out);
	}
	integer_print(style, field);
	if (count)
		fputc(')', style->out);
}

double field_real(const bt_field *real)
{
	return field_is(real, BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL) ?
		       bt_field_real_single_precision_get_value(real) :
		       bt_field_real_double_precision_get_value(real);
}

/* With no more digits than it takes to read the same number back. */
static void real_print(const struct field_style *style, const bt_field *field)
{
	bool single = field_is(field, BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL);
	double value = field_real(field);
	char text[32];

	for (int digits = single ? FLT_DIG : DBL_DIG; digits <= DBL_DECIMAL_DIG; digits++) {
		snprintf(text, sizeof(text), "%.*g", digits, value);
		if ((single ? strtof(text, NULL) : strtod(text, NULL)) == value)
			break;
	}
	fprintf(style->out, style->json && !isfinite(value) ? "\"%s\"" : "%s", text);
}

static void array_print(const struct field_style *style, const bt_field *field)
{
	fputc('[', style->out);
	for (uint64_t i = 0; i < bt_field_array_get_length(field); i++) {
		if (i)
			fputc(',', style->out);
		field_print(style, bt_field_array_borrow_element_field_by_index_const(field, i));
	}
	fputc(']', style->out);
}

/* Returns whether the field is a BLOB, which only libbabeltrace2 2.1 and later have. */
static bool blob_get(const bt_field *field, const uint8_t **bytes, uint64_t *count)
{
#ifdef HAVE_BT_BLOB
	if (field_is(field, BT_FIELD_CLASS_TYPE_BLOB)) {
		*bytes = bt_field_blob_get_data_const(field);
		*count = bt_field_blob_get_length(field);
		return true;
	}
#endif
	return false;
}

/* A BLOB looks like the array of hexadecimal bytes that LTTng declares for it in CTF 1.8. */
static void blob_print(const struct field_style *style, const uint8_t *bytes, uint64_t count)
{
	fputc('[', style->out);
	for (uint64_t i = 0; i < count; i++) {
		if (i)
			fputc(',', style->out);
		hex_print(style, bytes[i]);
	}
	fputc(']', style->out);
}

static void option_print(const struct field_style *style, const bt_field *field)
{
	const bt_field *content = bt_field_option_borrow_field_const(field);

	if (content)
		field_print(style, content);
	else
		fputs(style->json ? "null" : "none", style->out);
}

/* These are all the kinds that CTF has. Those after the variant are new in CTF 2. */
void field_print(const struct field_style *style, const bt_field *field)
{
	const uint8_t *bytes;
	uint64_t count;

	if (field_is(field, BT_FIELD_CLASS_TYPE_ENUMERATION)) {
		enum_print(style, field);
	} else if (field_is(field, BT_FIELD_CLASS_TYPE_INTEGER)) {
		integer_print(style, field);
	} else if (field_is(field, BT_FIELD_CLASS_TYPE_STRING)) {
		string_print(style, bt_field_string_get_value(field));
	} else if (field_is(field, BT_FIELD_CLASS_TYPE_REAL)) {
		real_print(style, field);
	} else if (field_is(field, BT_FIELD_CLASS_TYPE_ARRAY)) {
		array_print(style, field);
	} else if (field_is(field, BT_FIELD_CLASS_TYPE_STRUCTURE)) {
		fputc('{', style->out);
		members_print(style, field, "", NULL, 0);
		fputc('}', style->out);
	} else if (field_is(field, BT_FIELD_CLASS_TYPE_VARIANT)) {
		field_print(style, bt_field_variant_borrow_selected_option_field_const(field));
	} else if (blob_get(field, &bytes, &count)) {
		blob_print(style, bytes, count);
	} else if (field_is(field, BT_FIELD_CLASS_TYPE_BOOL)) {
		fputs(bt_field_bool_get_value(field) ? "true" : "false", style->out);
	} else if (field_is(field, BT_FIELD_CLASS_TYPE_BIT_ARRAY)) {
		hex_print(style, bt_field_bit_array_get_value_as_integer(field));
	} else if (field_is(field, BT_FIELD_CLASS_TYPE_OPTION)) {
		option_print(style, field);
	} else {
		fputs(style->json ? "null" : "?", style->out);
	}
}

/* Tracers put _NAME_length beside each sequence NAME. A sequence of text reaches us as a string. */
static bool is_sequence_length(const bt_field *structure, const char *name)
{
	const size_t suffix_bytes = strlen("_length"), length = strlen(name);
	AUTO_FREE char *sequence_name = NULL;
	const bt_field *sequence;
	const uint8_t *bytes;
	uint64_t count;

	if (*name != '_' || length <= suffix_bytes + 1 ||
	    strcmp(name + length - suffix_bytes, "_length") != 0)
		return false;
	sequence_name = must(strndup(name + 1, length - suffix_bytes - 1));
	sequence = trace_member(structure, sequence_name);
	return sequence && (field_is(sequence, BT_FIELD_CLASS_TYPE_DYNAMIC_ARRAY) ||
			    field_is(sequence, BT_FIELD_CLASS_TYPE_STRING) ||
			    blob_get(sequence, &bytes, &count));
}

static bool is_among(const bt_field *field, const bt_field *const *fields, size_t nr_fields)
{
	for (size_t i = 0; i < nr_fields; i++) {
		if (fields[i] == field)
			return true;
	}
	return false;
}

const bt_field *member_next(const bt_field *structure, uint64_t *place, const char **name)
{
	const bt_field_class *class = structure ? bt_field_borrow_class_const(structure) : NULL;

	while (class && *place < bt_field_class_structure_get_member_count(class)) {
		uint64_t index = (*place)++;

		*name = bt_field_class_structure_member_get_name(
			bt_field_class_structure_borrow_member_by_index_const(class, index));
		if (!is_sequence_length(structure, *name))
			return member_at(structure, (int)index);
	}
	return NULL;
}

static bool is_unread_counter(const char *name, const bt_field *field)
{
	return (g_str_has_prefix(name, "perf_thread_") || g_str_has_prefix(name, "perf_cpu_")) &&
	       field_is(field, BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER) &&
	       bt_field_integer_unsigned_get_value(field) == UINT64_MAX;
}

bool members_print(const struct field_style *style, const bt_field *structure, const char *lead,
		   const bt_field *const *shown, size_t nr_shown)
{
	const bt_field *member;
	bool printed = false;
	uint64_t place = 0;
	const char *name;

	while ((member = member_next(structure, &place, &name))) {
		if (is_among(member, shown, nr_shown))
			continue;
		fputs(!printed ? lead : style->json ? "," : " ", style->out);
		if (style->json) {
			json_text_print(style->out, name);
			fputc(':', style->out);
		} else {
			fputs(style->colour ? "\033[36m" : "", style->out);
			text_print(style->out, name);
			fputs(style->colour ? "\033[m=" : "=", style->out);
		}
		if (is_unread_counter(name, member))
			fputs(style->json ? "null" : "unread", style->out);
		else
			field_print(style, member);
		printed = true;
	}
	return printed;
}

/* This is done for each span, and printf() would take longer than all the rest. */
static void digits_append(GString *text, uint64_t value, unsigned int base)
{
	char digits[20], *first = digits + sizeof(digits);

	do {
		*--first = "0123456789abcdef"[value % base];
	} while (value /= base);
	g_string_append_len(text, first, digits + sizeof(digits) - first);
}

static void decimal_append(GString *text, const bt_field *integer)
{
	int64_t value = field_integer(integer, 0);
	bool negative = value < 0 && field_is(integer, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER);

	if (negative)
		g_string_append_c(text, '-');
	digits_append(text, negative ? -(uint64_t)value : (uint64_t)value, 10);
}

void field_append_text(GString *text, const bt_field *field)
{
	bool plain_integer = field_is(field, BT_FIELD_CLASS_TYPE_INTEGER) &&
			     !field_is(field, BT_FIELD_CLASS_TYPE_ENUMERATION);
	AUTO_FREE char *printed = NULL;
	size_t size_bytes;

	if (field_is(field, BT_FIELD_CLASS_TYPE_STRING)) {
		g_string_append(text, bt_field_string_get_value(field));
	} else if (plain_integer && field_is_hex(field)) {
		digits_append(g_string_append(text, "0x"), integer_bits(field), 16);
	} else if (plain_integer) {
		decimal_append(text, field);
	} else {
		struct field_style style = { .out = must(open_memstream(&printed, &size_bytes)) };

		field_print(&style, field);
		fclose(style.out);
		g_string_append(text, must(printed));
	}
}

void field_append_key(GString *key, const bt_field *field)
{
	const uint8_t *bytes;
	uint64_t count;

	if (field_is(field, BT_FIELD_CLASS_TYPE_INTEGER)) {
		decimal_append(key, field);
	} else if (blob_get(field, &bytes, &count)) {
		for (uint64_t i = 0; i < count; i++)
			digits_append(g_string_append_c(key, ','), bytes[i], 10);
	} else if (field_is(field, BT_FIELD_CLASS_TYPE_ARRAY)) {
		for (uint64_t i = 0; i < bt_field_array_get_length(field); i++)
			field_append_key(
				g_string_append_c(key, ','),
				bt_field_array_borrow_element_field_by_index_const(field, i));
	} else {
		field_append_text(key, field);
	}
}
