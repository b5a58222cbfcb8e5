// SPDX-License-Identifier: MIT
#include "lib/shared/screen.h"

/* A field and a number, in either order, and their comparison. */
#define OPS_PER_TEST 3

static bool is_scalar(const struct weft_op *op)
{
	return op->code == WEFT_OP_FIELD && op->source == WEFT_SOURCE_SCALARS &&
	       !(op->flags & ~WEFT_OP_SIGNED);
}

/* Fills in all but where the test leads. @if_inside is what the comparison then gives. */
static bool test_derive(struct weft_test *test, const struct weft_op *ops, bool *if_inside)
{
	bool number_first = ops[0].code == WEFT_OP_NUMBER;
	const struct weft_op *field = &ops[number_first], *number = &ops[!number_first];
	unsigned int outcomes = ops[2].offset;

	if (!is_scalar(field) || number->code != WEFT_OP_NUMBER || ops[2].code != WEFT_OP_COMPARE ||
	    ops[2].type != WEFT_VALUE_INTEGER)
		return false;
	*if_inside = outcomes & WEFT_EQUAL;
	if (!*if_inside)
		outcomes = ~outcomes;
	test->offset = field->offset;
	test->size_bytes = field->size_bytes;
	test->flags = field->flags;
	test->low = outcomes & (number_first ? WEFT_GREATER : WEFT_LESS) ? (uint64_t)INT64_MIN :
									   number->value;
	test->span =
		outcomes & (number_first ? WEFT_LESS : WEFT_GREATER) ? INT64_MAX : number->value;
	test->span -= test->low;
	return true;
}

/* Where the filter goes from op @at, with @value alone on its stack. */
static uint16_t successor(const struct weft_op *ops, size_t nr_ops, size_t at, bool value)
{
	while (at < nr_ops) {
		const struct weft_op *op = &ops[at++];

		if (op->code == WEFT_OP_NOT)
			value = !value;
		else if (op->code == (value ? WEFT_OP_AND_THEN : WEFT_OP_OR_ELSE))
			return (uint16_t)at;
		else if (op->code == WEFT_OP_AND_THEN || op->code == WEFT_OP_OR_ELSE)
			at = op->offset > at ? op->offset : at;
		else if (op->code != WEFT_OP_TRUTH)
			return 0;
	}
	return value ? 0 : WEFT_SCREEN_REJECT;
}

/* Turns a successor from the number of an op into that of its test. 0 means no verdict. */
static void link_resolve(__u16 *link, const size_t *starts, size_t nr_tests)
{
	size_t at = *link;

	if (at != WEFT_SCREEN_REJECT)
		*link = 0;
	for (size_t i = 1; i < nr_tests; i++) {
		if (starts[i] == at)
			*link = (uint16_t)i;
	}
}

void weft_screen_derive(struct weft_screen *screen, const struct weft_filter *filter)
{
	const struct weft_op *ops = __builtin_assume_aligned(filter + 1, 8);
	size_t starts[WEFT_SCREEN_TESTS], nr_tests = 0, nr_ops = filter->nr_ops;

	for (size_t at = 0; at + OPS_PER_TEST <= nr_ops && nr_tests < WEFT_SCREEN_TESTS; at++) {
		struct weft_test *test = &screen->tests[nr_tests];
		bool if_inside;

		if (test_derive(test, ops + at, &if_inside)) {
			test->if_inside = successor(ops, nr_ops, at + OPS_PER_TEST, if_inside);
			test->if_outside = successor(ops, nr_ops, at + OPS_PER_TEST, !if_inside);
			starts[nr_tests++] = at;
		} else if (!nr_tests) {
			return;
		}
	}
	for (size_t i = 0; i < nr_tests; i++) {
		link_resolve(&screen->tests[i].if_inside, starts, nr_tests);
		link_resolve(&screen->tests[i].if_outside, starts, nr_tests);
	}
}
