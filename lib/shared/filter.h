/* SPDX-License-Identifier: MIT */
/* The filter engine, for probes and the daemon alike. Whatever a filter holds, it is safe. */
#ifndef WEFT_FILTER_H
#define WEFT_FILTER_H

#include <string.h>

#include <uapi/filter.h>

#include "lib/shared/subject.h"
#include "lib/shared/sys.h"

/* Where an event has a field. */
struct weft_place {
	struct weft_field_desc field;
	bool is_part;
	uint32_t offset; /* among the scalars, or the number of the part */
};

typedef bool weft_locate_fn(const void *event, const char *name, struct weft_place *place);

/* For an event that is a struct weft_desc. */
weft_locate_fn weft_desc_locate;

/*
 * Binds a private copy of a filter, of @size_bytes. Returns false if it can never be true, since
 * the event lacks one of its fields or the types do not fit.
 */
HIDDEN COLD bool weft_filter_bind(struct weft_filter *filter, size_t size_bytes,
				  weft_locate_fn *locate, const void *event);

HIDDEN bool weft_filter_run(const struct weft_filter *filter, size_t size_bytes,
			    const struct weft_subject *subject);

#define WEFT_LOAD(type, address) (*(type *)memcpy(&(type){ 0 }, address, sizeof(type)))

ALWAYS_INLINE bool weft_integer_load(const char *from, unsigned int size_bytes, unsigned int flags,
				     uint64_t *bits)
{
	unsigned int unused_bits = (64 - 8 * size_bytes) % 64;

	if (likely(size_bytes == 8))
		*bits = WEFT_LOAD(uint64_t, from);
	else if (size_bytes == 4)
		*bits = WEFT_LOAD(uint32_t, from);
	else if (size_bytes == 2)
		*bits = WEFT_LOAD(uint16_t, from);
	else if (size_bytes == 1)
		*bits = WEFT_LOAD(uint8_t, from);
	else
		return false;
	if (unlikely(flags & WEFT_OP_BIG_ENDIAN))
		*bits = __builtin_bswap64(*bits) >> unused_bits;
	if (flags & WEFT_OP_SIGNED)
		*bits = (uint64_t)((int64_t)(*bits << unused_bits) >> unused_bits);
	return true;
}

#endif
