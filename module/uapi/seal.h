/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * Checksums, by which a later boot tells what is whole in the persistent region. They guard against
 * noise and old cache lines. They prove nothing against a program that can write the same memory.
 */
#ifndef WEFT_UAPI_SEAL_H
#define WEFT_UAPI_SEAL_H

#include "ring.h"

static inline __u64 weft_sum_word(__u64 sum, __u64 word)
{
	sum = (sum ^ word) * 0x9e3779b97f4a7c15ULL;
	return sum ^ sum >> 29;
}

/* Adds whole words, and then the remaining bytes, if any, as one word that is filled with zeroes.
 */
static inline __u64 weft_sum_bytes(__u64 sum, const void *data, unsigned long size_bytes)
{
	const __u8 *bytes = (const __u8 *)data;
	__u64 word;

	for (; size_bytes >= sizeof(word); size_bytes -= sizeof(word), bytes += sizeof(word)) {
		__builtin_memcpy(&word, bytes, sizeof(word));
		sum = weft_sum_word(sum, word);
	}
	if (!size_bytes)
		return sum;
	for (word = 0; size_bytes--;)
		word = word << 8 | bytes[size_bytes];
	return weft_sum_word(sum, word);
}

static inline __u64 weft_sum_part(__u64 sum, const void *data, __u32 size_bytes)
{
	return weft_sum_bytes(weft_sum_word(sum, size_bytes), data, size_bytes);
}

/* The context WEFT_CONTEXT_SEAL, which each record of a persistent channel has. */
struct weft_seal {
	__u32 number; /* the ring's count of records, with this one */
	__u32 sum;
};
WEFT_ASSERT_SIZE(struct weft_seal, 8);

/*
 * Returns a seal's sum. @body starts as the channel's seed, and has had all added that follows the
 * record's header, with zeroes in place of the seal. The kernel adds those bytes as they are. A
 * program does not write the padding of parts, so it adds each part with weft_sum_part().
 *
 * @offset is the record's, from the start of its ring.
 */
static inline __u32 weft_seal_sum(__u64 body, const struct weft_record *header, __u32 ring,
				  __u32 offset, __u32 number)
{
	__u64 sum = weft_sum_word(body, (__u64)header->id_cpu << 32 | header->size_bytes);

	sum = weft_sum_word(sum, header->ticks);
	sum = weft_sum_word(sum, (__u64)ring << 32 | offset);
	return (__u32)(weft_sum_word(sum, number) >> 32);
}

/*
 * A catalog holds the descriptions of the events that programs have written to a persistent
 * channel. It starts with this header, and an index of __u32 event ids, in which 0 is a free place.
 * Both are only for writers. Items follow, each on a multiple of 8 bytes. A killed writer leaves a
 * hole, so a reader tries each such place. An event may be there twice.
 */
struct weft_catalog {
	__u32 used_bytes; /* by items */
	__u32 reserved;
	__u32 index[];
};

/* The index has a place for each so many bytes of the catalog, whose size is a power of two. */
#define WEFT_CATALOG_BYTES_PER_ID 32

static inline __u32 weft_catalog_first_item(__u32 catalog_bytes)
{
	return (__u32)(sizeof(struct weft_catalog) +
		       catalog_bytes / WEFT_CATALOG_BYTES_PER_ID * sizeof(__u32));
}

/* Followed by the description, as the registry has it. */
struct weft_catalog_item {
	__u32 id;
	__u32 size_bytes; /* of the description */
	__aligned_u64 sum; /* weft_catalog_sum() */
};
WEFT_ASSERT_SIZE(struct weft_catalog_item, 16);

static inline __u64 weft_catalog_sum(__u64 seed, __u32 id, const void *description,
				     __u32 size_bytes)
{
	return weft_sum_part(weft_sum_word(seed, id), description, size_bytes);
}

#endif
