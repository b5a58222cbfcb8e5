/* SPDX-License-Identifier: MIT */
/* The counts and durations of all spans of one name, kept or not. */
#ifndef WEFT_SIEVE_TALLY_H
#define WEFT_SIEVE_TALLY_H

#include <jansson.h>

#include "daemon/base/util.h"
#include "tools/sieve/kept-format.h"

/* The report sets a slow span against fast ones, so its surroundings reach back over so many. */
#define NR_RECENT 8

struct tally {
	struct tally *next;
	char *name;
	bool has_beginnings, has_ends;
	bool is_span; /* an event such as "job:start" begins one only if "job:end" exists */
	bool is_unsure; /* its events do not nest within their threads */

	uint64_t count, least_ns, most_ns;
	uint64_t total_ns; /* a span within another of its name adds nothing */
	uint64_t nr_slow, nr_unwound, nr_open;
	uint64_t nr_unpaired, nr_near_loss; /* the second is a part of the first */
	uint64_t *singles;
	struct tally_bucket *octaves[NR_OCTAVES];
	uint64_t recent_ns[NR_RECENT]; /* when the latest spans began */

	uint64_t nr_pairs_open; /* these belong to timing.c and choice.c */
	uint64_t rejected_ns;
};

/* Returns NULL if there are too many names. */
struct tally *tally_get(const char *name);
void tally_declare(struct tally *tally, bool begins, bool is_sure);

/* @own_ns is the part of its time that no span of the same name within it has added. */
void tally_count(struct tally *tally, uint64_t begin_ns, uint64_t ns, uint64_t own_ns);

/* Returns the "spans" of KEPT_FILE. */
json_t *tallies_describe(void);

#endif
