// SPDX-License-Identifier: MIT
/* Globs, the nearest names, and names on the wire. */
#include <fnmatch.h>
#include <string.h>

#include "unit.h"

#include "daemon/base/nearest.h"
#include "daemon/base/wire.h"
#include "lib/shared/rules.h"

static void random_text(char *text, size_t most, const char *alphabet)
{
	size_t length = random_below(most);

	for (size_t i = 0; i < length; i++)
		text[i] = alphabet[random_below(strlen(alphabet))];
	text[length] = '\0';
}

static void globs_agree_with_fnmatch(void **state)
{
	unsigned int nr_matches = 0;
	char glob[9], text[8];

	for (int i = 0; i < 200000; i++) {
		random_text(glob, 7, "ab**\\");
		random_text(text, 8, "aab*");
		/* fnmatch() refuses a backslash at the end. */
		if (*glob && glob[strlen(glob) - 1] == '\\')
			continue;
		assert_int_equal(weft_glob_matches(glob, strlen(glob), text, strlen(text)),
				 !fnmatch(glob, text, 0));
		nr_matches += !fnmatch(glob, text, 0);
	}
	assert_true(nr_matches > 10000);
}

static void later_patterns_exclude(void **state)
{
	static const char patterns[] = "shop:*\0shop:debug*\0*_end";

	assert_true(weft_patterns_match(patterns, sizeof(patterns), "shop:order"));
	assert_false(weft_patterns_match(patterns, sizeof(patterns), "shop:debug_dump"));
	assert_false(weft_patterns_match(patterns, sizeof(patterns), "shop:order_end"));
	assert_false(weft_patterns_match(patterns, sizeof(patterns), "bank:order"));
}

static void the_nearest_name_forgives_a_slip(void **state)
{
	static const char *const names[] = { "db:query", "net:send", "shop:refund", "shop:order",
					     "x:y" };
	static const char *const slips[] = { "shop:ordre", "order", "SHOP:Order", "shp:o*",
					     "shop.order" };

	for (size_t i = 0; i < ARRAY_SIZE(slips); i++) {
		struct nearest nearest = { .wanted = slips[i] };

		for (size_t j = 0; j < ARRAY_SIZE(names); j++)
			nearest_consider(names[j], &nearest);
		assert_int_equal(nearest.count, MAX_NEAREST);
		assert_string_equal(nearest.names[0], "shop:order");
	}
}

static void any_bytes_cross_the_wire(void **state)
{
	char text[12];

	for (int i = 0; i < 50000; i++) {
		AUTO_JSON *sent = NULL;
		AUTO_JSON *received = NULL;
		AUTO_FREE char *line = NULL;
		AUTO_FREE char *bytes = NULL;

		random_text(text, sizeof(text),
			    "a\"\n\x01\xc3\xa9\xee\xbe\xbf\x80\xf0\x9f\xff\xed");
		sent = json_pack("[o]", wire_text(text));
		line = wire_encode(sent);
		received = json_loads(line, 0, NULL);
		bytes = wire_bytes(json_array_get(received, 0));
		assert_string_equal(bytes, text);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(globs_agree_with_fnmatch),
		cmocka_unit_test(later_patterns_exclude),
		cmocka_unit_test(the_nearest_name_forgives_a_slip),
		cmocka_unit_test(any_bytes_cross_the_wire),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
