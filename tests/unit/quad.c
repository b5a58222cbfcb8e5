// SPDX-License-Identifier: MIT
/* A 128-bit float is rounded to the double that the compiler gives. */
#include <float.h>
#include <math.h>

#include "lib/quad.h"
#include "tests/unit/unit.h"

#if LDBL_MANT_DIG == 113 || defined(__SIZEOF_FLOAT128__)

#if LDBL_MANT_DIG == 113
typedef long double binary128;
#else
typedef __float128 binary128;
#endif

static void narrows_alike(uint64_t high, uint64_t low)
{
	uint64_t words[2] = { low, high };
	double expected, found = weft_quad_narrow(words);
	binary128 quad;

	memcpy(&quad, words, sizeof(quad));
	expected = (double)quad;
	if (isnan(expected))
		assert_true(isnan(found) && !signbit(found) == !signbit(expected));
	else
		assert_memory_equal(&found, &expected, sizeof(found));
}

/* One bit makes a tie, and a bit beside it an odd tie. A run of bits carries into the exponent. */
static void each_exponent_rounds_to_the_nearest(void **state)
{
	const uint64_t high_bits = (1ULL << 48) - 1;

	for (uint64_t head = 0; head <= UINT16_MAX; head++) {
		for (unsigned int bit = 0; bit < 64; bit++) {
			narrows_alike(head << 48, 1ULL << bit >> 1);
			narrows_alike(head << 48, 3ULL << bit);
			narrows_alike(head << 48, 1ULL << bit | 1);
			narrows_alike(head << 48 | (3ULL << bit & high_bits), 0);
			narrows_alike(head << 48 | high_bits, UINT64_MAX << bit);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_exponent_rounds_to_the_nearest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

/* This machine has no such float, and its library does not round one. */
int main(void)
{
	return 0;
}

#endif
