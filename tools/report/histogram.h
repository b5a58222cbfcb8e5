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

/* All zeroes is an empty one. */
struct histogram {
	uint64_t count;
	int64_t least_ns, most_ns;
	double total_ns;
	GArray *samples;
	guint nr_sorted;
	struct bucket **octaves;
};

void histogram_add(struct histogram *histogram, int64_t ns);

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
