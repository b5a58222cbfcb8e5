/* SPDX-License-Identifier: MIT */
/*
 * A screen lets a probe drop most of what a filter would reject, with no call. It never accepts:
 * whatever gets past it goes to the filter engine.
 */
#ifndef WEFT_SCREEN_H
#define WEFT_SCREEN_H

#include "lib/shared/filter.h"

/* @screen is zeroed, and @filter is bound and private. */
HIDDEN COLD void weft_screen_derive(struct weft_screen *screen, const struct weft_filter *filter);

/* Whatever the screen holds, this ends, and reads nothing outside the scalars. */
ALWAYS_INLINE bool weft_screen_rejects(const struct weft_screen *screen, const char *scalars,
				       size_t scalars_bytes)
{
	for (size_t at = 0, next;; at = next) {
		const struct weft_test *test = &screen->tests[at];
		size_t offset = READ_ONCE(test->offset), size_bytes = READ_ONCE(test->size_bytes);
		uint64_t bits;

		if (unlikely(offset + size_bytes > scalars_bytes) ||
		    !weft_integer_load(scalars + offset, (unsigned int)size_bytes,
				       READ_ONCE(test->flags) & WEFT_OP_SIGNED, &bits))
			return false;
		if (bits - READ_ONCE(test->low) <= READ_ONCE(test->span))
			next = READ_ONCE(test->if_inside);
		else
			next = READ_ONCE(test->if_outside);
		if (likely(next == WEFT_SCREEN_REJECT))
			return true;
		if (next <= at || next >= WEFT_SCREEN_TESTS)
			return false;
	}
}

#endif
