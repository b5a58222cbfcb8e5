// SPDX-License-Identifier: MIT
/* The letters of a block request, in every combination that blk_fill_rwbs() can write. */
#include "unit.h"

#include "daemon/base/util.h"
#include <uapi/repack.h>

struct word {
	const char *letters;
	uint32_t flags; /* LTTng's */
};

static const struct word operations[] = {
	{ "W", 1 },  { "WZ", 1 },  { "ZA", 1 }, { "D", 2 },  { "DE", 130 },
	{ "R", 4 },  { "F", 256 }, { "N", 0 },	{ "ZR", 0 }, { "ZRA", 0 },
	{ "ZF", 0 }, { "ZO", 0 },  { "ZC", 0 },
};

static const struct word marks[] = {
	{ "F", 512 }, { "A", 8 }, { "S", 32 }, { "M", 64 }, { "U", 0 }
};

static void request_check(const struct word *operation, bool flush_first, unsigned int chosen)
{
	uint32_t flags = operation->flags | (flush_first ? 1024 : 0);
	char letters[10] = "", *end = stpcpy(letters, flush_first ? "F" : "");

	end = stpcpy(end, operation->letters);
	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		if (chosen >> i & 1) {
			end = stpcpy(end, marks[i].letters);
			flags |= marks[i].flags;
		}
	}
	/* No flush is forced to the medium, and only a read is ahead: "FF" and "ZRA" mean other
	 * things. */
	if ((operation->flags == 256 && flags & 512) || (operation->flags != 4 && flags & 8))
		return;
	assert_int_equal(weft_rwbs_flags(letters, sizeof(letters)), flags);
}

static void each_request_has_its_flags(void **state)
{
	for (size_t i = 0; i < ARRAY_SIZE(operations); i++) {
		for (unsigned int chosen = 0; chosen < 1U << ARRAY_SIZE(marks); chosen++) {
			request_check(&operations[i], false, chosen);
			request_check(&operations[i], true, chosen);
		}
	}
}

static void letters_end_with_their_field(void **state)
{
	assert_int_equal(weft_rwbs_flags("FWSM", 2), 1024 | 1);
	assert_int_equal(weft_rwbs_flags("R\0SM", 4), 4);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_request_has_its_flags),
		cmocka_unit_test(letters_end_with_their_field),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
