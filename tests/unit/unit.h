/* SPDX-License-Identifier: MIT */
#ifndef WEFT_TESTS_UNIT_H
#define WEFT_TESTS_UNIT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include <cmocka.h>

/* The daemon has a function of this name. */
#undef fail

/* cmocka 1.1 has only the older name, which cmocka 2 deprecates. */
#ifndef assert_uint_in_range
#define assert_uint_in_range assert_in_range
#endif

/* The same numbers on every run, unless WEFT_SEED asks for others. */
static inline uint64_t random_below(uint64_t limit)
{
	static uint64_t state;

	if (!state) {
		const char *seed = getenv("WEFT_SEED");

		state = seed ? strtoull(seed, NULL, 0) | 1 : 1;
		printf("# WEFT_SEED=%llu\n", (unsigned long long)state);
	}
	state = state * 6364136223846793005ULL + 1442695040888963407ULL;
	return (state >> 20) % limit;
}

#endif
