// SPDX-License-Identifier: MIT
/* Where a filter is only comparisons of integer fields with numbers, its screen is exact. */
#include "lib/shared/screen.h"

#include <inttypes.h>

#include "daemon/event/filter.h"
#include "unit.h"

static const char *const signs[] = { "==", "!=", "<", "<=", ">", ">=" };
static const int64_t edges[] = {
	INT64_MIN, INT64_MIN + 1, INT32_MIN, -129,  -128,      -1,	   0,	     1,
	127,	   128,		  255,	     65535, INT32_MAX, UINT32_MAX, INT64_MAX
};

/* A field's name gives its sign, its size and its word of the scalars, as in "s4_0". */
static bool locate(const void *event, const char *name, struct weft_place *place)
{
	*place = (struct weft_place){
		.field = { .type = name[0] == 's' ? WEFT_TYPE_SIGNED : WEFT_TYPE_UNSIGNED,
			   .shape = WEFT_SHAPE_SCALAR,
			   .size_bytes = (uint8_t)(name[1] - '0') },
		.offset = 8 * (uint32_t)(name[3] - '0'),
	};
	return true;
}

/* Returns whether the screen rejects the values. It must, if @exact and the filter is false. */
static bool judge(const char *text, const int64_t values[3], bool exact)
{
	struct weft_subject subject = { .scalars = values, .scalars_bytes = 3 * sizeof(*values) };
	struct error error;
	struct filter *filter = filter_compile(text, DOMAIN_USER, &error);
	struct weft_filter *code = (struct weft_filter *)filter_code(filter);
	struct weft_screen screen = { 0 };
	bool passes, rejected, wrong;

	assert_true(weft_filter_bind(code, code->size_bytes, locate, NULL));
	weft_screen_derive(&screen, code);
	passes = weft_filter_run(code, code->size_bytes, &subject);
	rejected = weft_screen_rejects(&screen, subject.scalars, subject.scalars_bytes);
	wrong = passes ? rejected : exact && !rejected;
	if (wrong)
		print_error("%s, with %" PRId64 ", %" PRId64 ", %" PRId64 "\n", text, values[0],
			    values[1], values[2]);
	assert_false(wrong);
	filter_free(filter);
	return rejected;
}

static void comparisons_judge(const char *field, int64_t number, int64_t value)
{
	for (size_t i = 0; i < ARRAY_SIZE(signs); i++) {
		AUTO_FREE char *text = format_text("%s %s %" PRId64, field, signs[i], number);
		AUTO_FREE char *mirror = format_text("%" PRId64 " %s %s", number, signs[i], field);

		judge(text, (int64_t[3]){ 0, value }, true);
		judge(mirror, (int64_t[3]){ 0, value }, true);
	}
}

static void each_comparison_is_exact_at_the_edges_of_each_type(void **state)
{
	static const char *const fields[] = { "s1_1", "s2_1", "s4_1", "s8_1",
					      "u1_1", "u2_1", "u4_1", "u8_1" };

	for (size_t i = 0; i < ARRAY_SIZE(fields); i++) {
		for (size_t j = 0; j < ARRAY_SIZE(edges) * ARRAY_SIZE(edges); j++)
			comparisons_judge(fields[i], edges[j % ARRAY_SIZE(edges)],
					  edges[j / ARRAY_SIZE(edges)]);
	}
}

/* Over all values of 0 and 1 in the three words. */
static int rejections_count(const char *text, bool exact)
{
	int count = 0;

	for (int bits = 0; bits < 8; bits++)
		count += judge(text, (int64_t[]){ bits & 1, bits >> 1 & 1, bits >> 2 }, exact);
	return count;
}

static void each_way_to_join_three_comparisons_is_exact(void **state)
{
	for (int i = 0; i < 32; i++) {
		const char *first = i & 1 ? "&&" : "||", *second = i & 2 ? "&&" : "||";
		const char *outer = i & 4 ? "!" : "", *inner = i & 8 ? "!" : "";
		AUTO_FREE char *text =
			i & 16 ? format_text("%s(%s(u8_0 > 0 %s u4_1 == 1) %s s2_2 != 0)", outer,
					     inner, first, second) :
				 format_text("%s(u8_0 > 0 %s %s(u4_1 == 1 %s s2_2 != 0))", outer,
					     first, inner, second);

		assert_uint_in_range(rejections_count(text, true), 1, 7);
	}
}

static void what_it_cannot_follow_is_left_to_the_filter(void **state)
{
	assert_int_equal(rejections_count("u8_0 == 1 && u8_1 == u8_2", false), 4);
	assert_int_equal(rejections_count("u8_0 == 1 || u8_1 & 1 || u8_2 == 1", false), 0);
	assert_int_equal(rejections_count("u8_0 == u8_1 && u8_2 == 1", false), 0);
	assert_int_equal(rejections_count("(u8_0 == 1) == (u8_1 == 1)", false), 0);
	assert_int_equal(rejections_count("u8_0 == 1 || 0 == (u8_1 == 1)", false), 0);
	assert_int_equal(rejections_count("u8_0 > 0.5", false), 0);
}

static void it_has_room_for_eight_comparisons(void **state)
{
#define FOUR "u8_0 == 2 || u8_0 == 3 || u8_1 == 2 || u8_1 == 3"
	assert_int_equal(rejections_count(FOUR " || " FOUR, true), 8);
	assert_int_equal(rejections_count(FOUR " || " FOUR " || u8_2 == 1", false), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_comparison_is_exact_at_the_edges_of_each_type),
		cmocka_unit_test(each_way_to_join_three_comparisons_is_exact),
		cmocka_unit_test(what_it_cannot_follow_is_left_to_the_filter),
		cmocka_unit_test(it_has_room_for_eight_comparisons),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
