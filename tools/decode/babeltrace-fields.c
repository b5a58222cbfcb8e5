// SPDX-License-Identifier: MIT
#include "tools/decode/babeltrace-fields.h"

#define IS(type, name) bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_##name)

static void number_class_put(FILE *out, enum field_kind kind, uint64_t bits, unsigned int base)
{
	const uint64_t words[] = { kind, bits, base, false, 0 };

	fwrite_unlocked(words, sizeof(words), 1, out);
}

static void signed_label_put(FILE *out, const bt_field_class *class, uint64_t index)
{
	const bt_field_class_enumeration_signed_mapping *mapping =
		bt_field_class_enumeration_signed_borrow_mapping_by_index_const(class, index);
	const bt_integer_range_set_signed *set =
		bt_field_class_enumeration_signed_mapping_borrow_ranges_const(mapping);
	uint64_t count = bt_integer_range_set_get_range_count(
		bt_integer_range_set_signed_as_range_set_const(set));

	pipe_put_text(out,
		      bt_field_class_enumeration_mapping_get_label(
			      bt_field_class_enumeration_signed_mapping_as_mapping_const(mapping)));
	pipe_put_number(out, count);
	for (uint64_t i = 0; i < count; i++) {
		const bt_integer_range_signed *range =
			bt_integer_range_set_signed_borrow_range_by_index_const(set, i);

		pipe_put_number(out, (uint64_t)bt_integer_range_signed_get_lower(range));
		pipe_put_number(out, (uint64_t)bt_integer_range_signed_get_upper(range));
	}
}

static void unsigned_label_put(FILE *out, const bt_field_class *class, uint64_t index)
{
	const bt_field_class_enumeration_unsigned_mapping *mapping =
		bt_field_class_enumeration_unsigned_borrow_mapping_by_index_const(class, index);
	const bt_field_class_enumeration_mapping *plain =
		bt_field_class_enumeration_unsigned_mapping_as_mapping_const(mapping);
	const bt_integer_range_set_unsigned *set =
		bt_field_class_enumeration_unsigned_mapping_borrow_ranges_const(mapping);
	uint64_t count = bt_integer_range_set_get_range_count(
		bt_integer_range_set_unsigned_as_range_set_const(set));

	pipe_put_text(out, bt_field_class_enumeration_mapping_get_label(plain));
	pipe_put_number(out, count);
	for (uint64_t i = 0; i < count; i++) {
		const bt_integer_range_unsigned *range =
			bt_integer_range_set_unsigned_borrow_range_by_index_const(set, i);

		pipe_put_number(out, bt_integer_range_unsigned_get_lower(range));
		pipe_put_number(out, bt_integer_range_unsigned_get_upper(range));
	}
}

static unsigned int integer_base(const bt_field_class *class)
{
	switch (bt_field_class_integer_get_preferred_display_base(class)) {
	case BT_FIELD_CLASS_INTEGER_PREFERRED_DISPLAY_BASE_DECIMAL:
		return 10;
	case BT_FIELD_CLASS_INTEGER_PREFERRED_DISPLAY_BASE_OCTAL:
		return 8;
	default:
		return 16;
	}
}

static void integer_class_put(FILE *out, const bt_field_class *class, bt_field_class_type type)
{
	bool is_signed = IS(type, SIGNED_INTEGER), is_enum = IS(type, ENUMERATION);
	uint64_t nr_labels = is_enum ? bt_field_class_enumeration_get_mapping_count(class) : 0;

	pipe_put_number(out, is_signed ? FIELD_SIGNED : FIELD_UNSIGNED);
	pipe_put_number(out, bt_field_class_integer_get_field_value_range(class));
	pipe_put_number(out, integer_base(class));
	pipe_put_number(out, is_enum);
	pipe_put_number(out, nr_labels);
	for (uint64_t i = 0; i < nr_labels; i++)
		(is_signed ? signed_label_put : unsigned_label_put)(out, class, i);
}

/* The element's type must follow. */
static void array_class_begin(FILE *out, enum field_extent extent, uint64_t length)
{
	pipe_put_number(out, FIELD_ARRAY);
	pipe_put_number(out, extent);
	pipe_put_number(out, length);
}

static void structure_class_put(FILE *out, const bt_field_class *class)
{
	uint64_t count = class ? bt_field_class_structure_get_member_count(class) : 0;

	pipe_put_number(out, FIELD_STRUCT);
	pipe_put_number(out, count);
	for (uint64_t i = 0; i < count; i++) {
		const bt_field_class_structure_member *member =
			bt_field_class_structure_borrow_member_by_index_const(class, i);

		pipe_put_text(out, bt_field_class_structure_member_get_name(member));
		babeltrace_class_put(
			out, bt_field_class_structure_member_borrow_field_class_const(member));
	}
}

static void variant_class_put(FILE *out, const bt_field_class *class)
{
	uint64_t count = bt_field_class_variant_get_option_count(class);

	pipe_put_number(out, FIELD_VARIANT);
	pipe_put_number(out, count);
	for (uint64_t i = 0; i < count; i++) {
		pipe_put_text(out, "");
		babeltrace_class_put(
			out,
			bt_field_class_variant_option_borrow_field_class_const(
				bt_field_class_variant_borrow_option_by_index_const(class, i)));
	}
}

/* An optional field is a variant of nothing and its content. */
static void option_class_put(FILE *out, const bt_field_class *class)
{
	pipe_put_number(out, FIELD_VARIANT);
	pipe_put_number(out, 2);
	pipe_put_text(out, "");
	pipe_put_number(out, FIELD_NONE);
	pipe_put_text(out, "");
	babeltrace_class_put(out, bt_field_class_option_borrow_field_class_const(class));
}

/* These are all the kinds that CTF has. Those after the variant are new in CTF 2. */
void babeltrace_class_put(FILE *out, const bt_field_class *class)
{
	bt_field_class_type type =
		class ? bt_field_class_get_type(class) : BT_FIELD_CLASS_TYPE_STRUCTURE;

	if (IS(type, INTEGER)) {
		integer_class_put(out, class, type);
	} else if (IS(type, REAL)) {
		number_class_put(out, FIELD_REAL, IS(type, SINGLE_PRECISION_REAL) ? 32 : 64, 10);
	} else if (IS(type, STRING)) {
		pipe_put_number(out, FIELD_TEXT);
	} else if (IS(type, ARRAY)) {
		if (IS(type, STATIC_ARRAY))
			array_class_begin(out, EXTENT_FIXED,
					  bt_field_class_array_static_get_length(class));
		else
			array_class_begin(out, EXTENT_COUNTED, 0);
		babeltrace_class_put(out,
				     bt_field_class_array_borrow_element_field_class_const(class));
	} else if (IS(type, STRUCTURE)) {
		structure_class_put(out, class);
	} else if (IS(type, VARIANT)) {
		variant_class_put(out, class);
	} else if (IS(type, BOOL)) {
		number_class_put(out, FIELD_BOOL, CHAR_BIT, 10);
	} else if (IS(type, BIT_ARRAY)) {
		number_class_put(out, FIELD_UNSIGNED, bt_field_class_bit_array_get_length(class),
				 16);
	} else if (IS(type, OPTION)) {
		option_class_put(out, class);
#ifdef HAVE_BT_BLOB
	} else if (IS(type, BLOB)) {
		/* LTTng declares the same field in CTF 1.8 as an array of hexadecimal bytes. */
		array_class_begin(out, EXTENT_COUNTED, 0);
		number_class_put(out, FIELD_UNSIGNED, CHAR_BIT, 16);
#endif
	} else {
		pipe_put_number(out, FIELD_UNKNOWN);
	}
}

static void number_append(GString *bytes, uint64_t value, uint64_t bits)
{
	value = htole64(value);
	g_string_append_len(bytes, (const char *)&value,
			    (gssize)((bits + CHAR_BIT - 1) / CHAR_BIT));
}

static void real_append(GString *bytes, const bt_field *field, bool is_single)
{
	uint64_t wide;
	uint32_t narrow;

	if (is_single) {
		memcpy(&narrow, &(float){ bt_field_real_single_precision_get_value(field) }, 4);
		number_append(bytes, narrow, 32);
	} else {
		memcpy(&wide, &(double){ bt_field_real_double_precision_get_value(field) }, 8);
		number_append(bytes, wide, 64);
	}
}

/* In version 2.0, an empty string keeps an earlier event's bytes. Only its length is right. */
static void string_append(GString *bytes, const bt_field *field)
{
	const char *text = bt_field_string_get_value(field);

	g_string_append_len(bytes, text, (gssize)strnlen(text, bt_field_string_get_length(field)));
	g_string_append_c(bytes, '\0');
}

static void array_append(GString *bytes, const bt_field *field, bool is_counted)
{
	uint64_t count = bt_field_array_get_length(field);

	if (is_counted)
		number_append(bytes, count, 32);
	for (uint64_t i = 0; i < count; i++)
		babeltrace_field_append(
			bytes, bt_field_array_borrow_element_field_by_index_const(field, i));
}

void babeltrace_field_append(GString *bytes, const bt_field *field)
{
	const bt_field_class *class;
	bt_field_class_type type;

	if (!field)
		return;
	class = bt_field_borrow_class_const(field);
	type = bt_field_class_get_type(class);
	if (IS(type, INTEGER)) {
		number_append(bytes,
			      IS(type, SIGNED_INTEGER) ?
				      (uint64_t)bt_field_integer_signed_get_value(field) :
				      bt_field_integer_unsigned_get_value(field),
			      bt_field_class_integer_get_field_value_range(class));
	} else if (IS(type, REAL)) {
		real_append(bytes, field, IS(type, SINGLE_PRECISION_REAL));
	} else if (IS(type, STRING)) {
		string_append(bytes, field);
	} else if (IS(type, ARRAY)) {
		array_append(bytes, field, !IS(type, STATIC_ARRAY));
	} else if (IS(type, STRUCTURE)) {
		for (uint64_t i = 0; i < bt_field_class_structure_get_member_count(class); i++)
			babeltrace_field_append(
				bytes,
				bt_field_structure_borrow_member_field_by_index_const(field, i));
	} else if (IS(type, VARIANT)) {
		number_append(bytes, bt_field_variant_get_selected_option_index(field),
			      PIPE_TAG_BYTES * CHAR_BIT);
		babeltrace_field_append(bytes,
					bt_field_variant_borrow_selected_option_field_const(field));
	} else if (IS(type, BOOL)) {
		number_append(bytes, (uint64_t)bt_field_bool_get_value(field), CHAR_BIT);
	} else if (IS(type, BIT_ARRAY)) {
		number_append(bytes, bt_field_bit_array_get_value_as_integer(field),
			      bt_field_class_bit_array_get_length(class));
	} else if (IS(type, OPTION)) {
		field = bt_field_option_borrow_field_const(field);
		number_append(bytes, field != NULL, PIPE_TAG_BYTES * CHAR_BIT);
		babeltrace_field_append(bytes, field);
#ifdef HAVE_BT_BLOB
	} else if (IS(type, BLOB)) {
		number_append(bytes, bt_field_blob_get_length(field), 32);
		g_string_append_len(bytes, (const char *)bt_field_blob_get_data_const(field),
				    (gssize)bt_field_blob_get_length(field));
#endif
	}
}
