/* SPDX-License-Identifier: MIT */
/*
 * Durations, in bounded memory. The first few are kept as they are. From then on they are counted
 * in buckets, each less than 1% wide, so a quantile is within that of the true one.
 */
#ifndef WEFT_REPORT_HISTOGRAM_H
#define WEFT_REPORT_HISTOGRAM_H

#include <glib.h>
#include <jansson.h>
#include <stdint.h>

#include "daemon/base/util.h"
#include "tools/sieve/kept-format.h"

/* A bucket stands for the mean of what fell in it, which is exact for a duration that repeats. */
struct bucket {
	uint64_t count;
	double total_ns;
};

/* All zeroes is an empty one. */
struct histogram {
	uint64_t count;
	uint64_t nr_short; /* of those, the ones that histogram_add_short() took */
	int64_t least_ns, most_ns;
	double total_ns;
	GArray *samples;
	guint nr_sorted;
	struct bucket **octaves;
};

struct bucket *histogram_octave_new(void);

/* Takes each duration that comes before there are buckets, after it was counted. */
void histogram_sample_add(struct histogram *histogram, int64_t ns);

ALWAYS_INLINE void bucket_add(struct histogram *histogram, int64_t ns)
{
	int octave = duration_octave((uint64_t)ns);
	struct bucket *bucket;

	if (unlikely(!histogram->octaves[octave]))
		histogram->octaves[octave] = histogram_octave_new();
	bucket = &histogram->octaves[octave][duration_bucket((uint64_t)ns, octave)];
	bucket->count++;
	bucket->total_ns += (double)ns;
}

ALWAYS_INLINE void histogram_add(struct histogram *histogram, int64_t ns)
{
	ns = MAX(ns, 0);
	histogram->count++;
	histogram->least_ns = MIN(histogram->least_ns, ns);
	histogram->most_ns = MAX(histogram->most_ns, ns);
	histogram->total_ns += (double)ns;
	if (likely(histogram->octaves))
		bucket_add(histogram, ns);
	else
		histogram_sample_add(histogram, ns);
}

/* For a duration that is shorter than any whose rank matters. A percentile among those is the
 * least. The caller adds it to the total. */
ALWAYS_INLINE void histogram_add_short(struct histogram *histogram, int64_t ns)
{
	histogram->least_ns = likely(histogram->count) ? MIN(histogram->least_ns, ns) : ns;
	histogram->count++;
	histogram->nr_short++;
}

/* Adds @count durations that share a bucket. The caller sets the least and the most. */
void histogram_add_many(struct histogram *histogram, uint64_t count, int64_t total_ns);
void histogram_clear(struct histogram *histogram);

/* The least duration that @percent of all do not exceed. */
int64_t histogram_percentile(struct histogram *histogram, unsigned int percent);
uint64_t histogram_count_above(struct histogram *histogram, int64_t ns);

/* Adds count, total_ns, mean_ns, min_ns, median_ns, p99_ns and max_ns to @row, and returns that.
 * With no duration, all but the first are null. */
json_t *histogram_describe(struct histogram *histogram, json_t *row);

/* Lists in "at_least" of @row the figures that any but the @nr_exact shortest durations bear on. */
void histogram_mark_bounds(const struct histogram *histogram, uint64_t nr_exact, json_t *row);

/* For a chart: [from_ns, to_ns, count] for bins whose widths grow by a constant factor. */
json_t *histogram_bins(struct histogram *histogram);

#endif
