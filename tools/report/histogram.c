// SPDX-License-Identifier: MIT
#include "tools/report/histogram.h"

#include <math.h>
#include <stdbool.h>

#define NR_BINS 40

struct bucket *histogram_octave_new(void)
{
	return g_new0(struct bucket, NR_BUCKETS);
}

static void buckets_begin(struct histogram *histogram)
{
	histogram->octaves = g_new0(struct bucket *, NR_OCTAVES);
	for (guint i = 0; histogram->samples && i < histogram->samples->len; i++)
		bucket_add(histogram, g_array_index(histogram->samples, int64_t, i));
	g_clear_pointer(&histogram->samples, g_array_unref);
}

void histogram_sample_add(struct histogram *histogram, int64_t ns)
{
	if (!histogram->samples) {
		histogram->samples = g_array_new(false, false, sizeof(ns));
		histogram->least_ns = histogram->nr_short ? histogram->least_ns : ns;
	}
	g_array_append_val(histogram->samples, ns);
	if (histogram->samples->len > MAX_SINGLE_DURATIONS)
		buckets_begin(histogram);
}

void histogram_add_many(struct histogram *histogram, uint64_t count, int64_t total_ns)
{
	uint64_t mean_ns = (uint64_t)total_ns / count;
	int octave = duration_octave(mean_ns);
	struct bucket *bucket;

	if (count > 1 && !histogram->octaves)
		buckets_begin(histogram);
	histogram_add(histogram, (int64_t)mean_ns);
	if (count == 1)
		return;
	bucket = &histogram->octaves[octave][duration_bucket(mean_ns, octave)];
	bucket->count += count - 1;
	bucket->total_ns += (double)(total_ns - (int64_t)mean_ns);
	histogram->count += count - 1;
	histogram->total_ns += (double)(total_ns - (int64_t)mean_ns);
}

void histogram_clear(struct histogram *histogram)
{
	for (int i = 0; histogram->octaves && i < NR_OCTAVES; i++)
		g_free(histogram->octaves[i]);
	g_free(histogram->octaves);
	g_clear_pointer(&histogram->samples, g_array_unref);
	*histogram = (struct histogram){ 0 };
}

struct cursor {
	guint next;
	int64_t ns;
	uint64_t count;
};

static int sample_compare(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

/* Steps to the next longer duration. @cursor starts as zeroes. */
static bool cursor_step(struct histogram *histogram, struct cursor *cursor)
{
	if (histogram->samples && cursor->next < histogram->samples->len) {
		if (histogram->nr_sorted != histogram->samples->len)
			g_array_sort(histogram->samples, sample_compare);
		histogram->nr_sorted = histogram->samples->len;
		cursor->ns = g_array_index(histogram->samples, int64_t, cursor->next++);
		cursor->count = 1;
		return true;
	}
	while (histogram->octaves && cursor->next < NR_OCTAVES * NR_BUCKETS) {
		const struct bucket *octave = histogram->octaves[cursor->next / NR_BUCKETS];
		const struct bucket *bucket = octave ? &octave[cursor->next % NR_BUCKETS] : NULL;

		cursor->next += octave ? 1 : NR_BUCKETS;
		if (bucket && bucket->count) {
			cursor->ns = llround(bucket->total_ns / (double)bucket->count);
			cursor->count = bucket->count;
			return true;
		}
	}
	return false;
}

static uint64_t rank_of(const struct histogram *histogram, unsigned int percent)
{
	return (histogram->count * percent + 99) / 100;
}

int64_t histogram_percentile(struct histogram *histogram, unsigned int percent)
{
	uint64_t rank = rank_of(histogram, percent), seen = histogram->nr_short;
	struct cursor cursor = { 0 };

	while (seen < rank && cursor_step(histogram, &cursor))
		seen += cursor.count;
	return cursor.count ? cursor.ns : histogram->least_ns;
}

uint64_t histogram_count_above(struct histogram *histogram, int64_t ns)
{
	struct cursor cursor = { 0 };
	uint64_t count = 0;

	while (cursor_step(histogram, &cursor))
		count += cursor.ns > ns ? cursor.count : 0;
	return count;
}

json_t *histogram_describe(struct histogram *histogram, json_t *row)
{
	if (!histogram->count) {
		json_object_update_new(row, json_pack("{si sn sn sn sn sn sn}", "count", 0,
						      "total_ns", "mean_ns", "min_ns", "median_ns",
						      "p99_ns", "max_ns"));
		return row;
	}
	json_object_update_new(
		row, json_pack("{sI sI sI sI sI sI sI}", "count", (json_int_t)histogram->count,
			       "total_ns", llround(histogram->total_ns), "mean_ns",
			       llround(histogram->total_ns / (double)histogram->count), "min_ns",
			       (json_int_t)histogram->least_ns, "median_ns",
			       (json_int_t)histogram_percentile(histogram, 50), "p99_ns",
			       (json_int_t)histogram_percentile(histogram, 99), "max_ns",
			       (json_int_t)histogram->most_ns));
	return row;
}

void histogram_mark_bounds(const struct histogram *histogram, uint64_t nr_exact, json_t *row)
{
	static const struct {
		const char *name;
		unsigned int percent;
	} figures[] = { { "min", 0 },	{ "median", 50 }, { "p99", 99 },
			{ "max", 100 }, { "mean", 100 },  { "total", 100 } };
	json_t *names;

	if (histogram->count == nr_exact)
		return;
	names = json_array();
	for (size_t i = 0; i < ARRAY_SIZE(figures); i++) {
		if (MAX(rank_of(histogram, figures[i].percent), 1) > nr_exact)
			json_array_append_new(names, json_string(figures[i].name));
	}
	json_object_set_new(row, "at_least", names);
}

json_t *histogram_bins(struct histogram *histogram)
{
	double low_ns = (double)MAX(histogram->least_ns, 1);
	/* A bin that was narrower than a few buckets would show their edges. */
	double step = MAX(log((double)(histogram->most_ns + 1) / low_ns) / NR_BINS, 0.03);
	uint64_t counts[NR_BINS] = { 0 };
	struct cursor cursor = { 0 };
	json_t *bins = json_array();
	int last = 0;

	while (cursor_step(histogram, &cursor)) {
		last = (int)(log((double)MAX(cursor.ns, 1) / low_ns) / step);
		last = CLAMP(last, 0, NR_BINS - 1);
		counts[last] += cursor.count;
	}
	for (int i = 0; i <= last; i++)
		json_array_append_new(bins, json_pack("[III]", llround(low_ns * exp(step * i)),
						      llround(low_ns * exp(step * (i + 1))),
						      (json_int_t)counts[i]));
	return bins;
}
