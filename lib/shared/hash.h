/* SPDX-License-Identifier: MIT */
/* The hash of registry entries and channel checksums: 32-bit FNV-1a. It is part of the layout. */
#ifndef WEFT_HASH_H
#define WEFT_HASH_H

#include <stddef.h>
#include <stdint.h>

#include <uapi/arena.h>

#define WEFT_HASH_SEED 0x811c9dc5U

static inline uint32_t weft_hash(uint32_t hash, const void *data, size_t size_bytes)
{
	const uint8_t *bytes = data;

	for (size_t i = 0; i < size_bytes; i++)
		hash = (hash ^ bytes[i]) * 0x01000193U;
	return hash;
}

static inline uint32_t weft_channel_checksum(const struct weft_channel *channel)
{
	struct weft_channel copy = *channel;

	copy.checksum = 0;
	return weft_hash(WEFT_HASH_SEED, &copy, sizeof(copy));
}

#endif
