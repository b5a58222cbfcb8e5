// SPDX-License-Identifier: MIT
#include "lib/shared/subject.h"

#include <string.h>

void weft_subject_stage(const struct weft_subject *subject, uint32_t mask, uint32_t fixed_bytes,
			uint8_t *contexts)
{
	uint32_t used = 0;

	for (mask &= (1U << WEFT_NR_CONTEXT_GROUPS) - 1; mask; mask &= mask - 1) {
		unsigned int group = (unsigned int)__builtin_ctz(mask);
		unsigned int size_bytes = weft_context_bytes(group);
		uint64_t scratch;
		const uint8_t *value = subject->context(subject, group, &scratch);

		if (!value)
			memset(contexts + used, 0xff, size_bytes);
		for (unsigned int i = 0; value && i < size_bytes; i += sizeof(uint64_t)) {
			memcpy(contexts + used + i, value + i, sizeof(uint64_t));
			/* Or the compiler turns the loop into a call. */
			__asm__("" : "+r"(i));
		}
		used += size_bytes;
	}
	if (used < fixed_bytes)
		memset(contexts + used, 0xff, fixed_bytes - used);
}
