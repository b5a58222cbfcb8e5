/* SPDX-License-Identifier: MIT */
/* What is kept for the spans of one row that has a deadline. */
#ifndef WEFT_DEADLINE_WATCH_H
#define WEFT_DEADLINE_WATCH_H

#include "tools/report/span-stats.h"

/* The time of some spans, summed by cause. All zeroes is an empty one. */
struct usual {
	uint64_t count;
	GHashTable *parts;
};

struct miss {
	struct outlier span; /* its segments have one sum for each cause, and it has no links */
	GArray *before; /* of a late start: the segments since the span before it; or NULL */
	int64_t previous_begin_ns, previous_end_ns; /* of that span */
	int64_t previous_interval_ns; /* between its start and the one before; or 0 */
};

struct watch {
	int64_t deadline_ns; /* the least that the row's final name can have; or 0 for none */
	uint64_t nr_met, nr_untimed;
	struct usual usual; /* of the spans that met it */
	GArray *misses, *late_starts; /* of struct miss */
	GArray *longest; /* the outliers among the misses, which are explained in full */
	GHashTable *beats; /* by thread */
};

/* blame.c */
void usual_add(struct usual *usual, const GArray *segments);

/*
 * Adds "cause", "causes" and "added_ns" to @row, for time that was @over_ns too long. Returns the
 * words that misses with the same cause share. The caller frees them.
 */
char *blame_describe(const struct analysis *analysis, const struct usual *usual,
		     const struct outlier *late, int64_t over_ns, json_t *row);

#endif
