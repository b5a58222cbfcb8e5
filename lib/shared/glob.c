// SPDX-License-Identifier: MIT
#include "lib/shared/glob.h"

bool weft_glob_matches(const char *glob, size_t glob_bytes, const char *text, size_t text_bytes)
{
	/*
	 * Only the latest star is ever retried, so the time is at most the product of the lengths.
	 */
	size_t g = 0, t = 0, after_star = 0, star_text = 0;

	while (t < text_bytes) {
		size_t escape = g + 1 < glob_bytes && glob[g] == '\\';

		if (g < glob_bytes && !escape && glob[g] == '*') {
			after_star = ++g;
			star_text = t;
		} else if (g < glob_bytes && glob[g + escape] == text[t]) {
			g += escape + 1;
			t++;
		} else if (after_star) {
			g = after_star;
			t = ++star_text;
		} else {
			return false;
		}
	}
	while (g < glob_bytes && glob[g] == '*')
		g++;
	return g == glob_bytes;
}
