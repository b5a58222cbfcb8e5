// SPDX-License-Identifier: MIT
/* The table of contexts agrees with the sizes of the groups that probes write. */
#include "daemon/event/context.h"
#include "lib/shared/subject.h"
#include "tests/unit/unit.h"

static void each_group_is_made_of_whole_words(void **state)
{
	assert_true(WEFT_NR_CONTEXT_GROUPS <= WEFT_CONTEXT_COUNTERS);
	for (unsigned int group = 0; group < WEFT_NR_CONTEXT_GROUPS; group++) {
		assert_int_not_equal(weft_context_bytes(group), 0);
		assert_int_equal(weft_context_bytes(group) % WEFT_RECORD_ALIGN, 0);
	}
}

static void each_context_lies_within_its_group(void **state)
{
	for (const struct context *context = known_contexts; context->domains; context++) {
		if (context->group != WEFT_CONTEXT_CALLSTACK)
			assert_in_range(context->offset + field_scalar_bytes(&context->field), 1,
					weft_context_bytes(context->group));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_group_is_made_of_whole_words),
		cmocka_unit_test(each_context_lies_within_its_group),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
