/* SPDX-License-Identifier: MIT */
/* The file that says what --slower-than has kept. Documentation/reference/formats.md defines it. */
#ifndef WEFT_SIEVE_KEPT_FORMAT_H
#define WEFT_SIEVE_KEPT_FORMAT_H

#include <stdint.h>

#define KEPT_FILE "kept.json"
#define KEPT_FORMAT 1

/* The sieve and the report count durations alike: the first ones singly, and then in buckets. */
#define MAX_SINGLE_DURATIONS 1024
#define BUCKET_BITS 7
#define NR_BUCKETS (1 << BUCKET_BITS)
#define NR_OCTAVES (64 - BUCKET_BITS)

static inline int duration_octave(uint64_t ns)
{
	return 64 - BUCKET_BITS - __builtin_clzll(ns | (NR_BUCKETS - 1));
}

static inline unsigned int duration_bucket(uint64_t ns, int octave)
{
	return (unsigned int)(ns >> (octave - !!octave)) % NR_BUCKETS;
}

#endif
