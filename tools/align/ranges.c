// SPDX-License-Identifier: MIT
/* The figures of spans that cross machines. Each is a range, with no digit that it cannot vouch
 * for. */
#include <inttypes.h>

#include "tools/align/align.h"
#include "tools/decode/clock-map.h"

int64_t range_grain_ns(struct range range)
{
	int64_t grain_ns = 1;

	while (grain_ns <= (range.most_ns - range.least_ns) / 20)
		grain_ns *= 10;
	return grain_ns;
}

static int64_t round_down(int64_t ns, int64_t grain_ns)
{
	return ns - ns % grain_ns;
}

static int64_t round_up(int64_t ns, int64_t grain_ns)
{
	return round_down(MIN(ns, MOST_TIME_NS) + grain_ns - 1, grain_ns);
}

static int64_t round_near(int64_t ns, int64_t grain_ns)
{
	return round_down(MIN(ns, MOST_TIME_NS) + grain_ns / 2, grain_ns);
}

struct range range_round(struct range range)
{
	int64_t grain_ns = range_grain_ns(range);

	return (struct range){ round_down(range.least_ns, grain_ns),
			       round_up(range.most_ns, grain_ns) };
}

struct range range_describe(json_t *row, const char *key, struct range range)
{
	if (!json_object_get(row, "ranges"))
		json_object_set_new(row, "ranges", json_object());
	range = range_round(range);
	json_object_set_new(
		json_object_get(row, "ranges"), key,
		json_pack("[II]", (json_int_t)range.least_ns, (json_int_t)range.most_ns));
	return range;
}

/* Appends @ns in the unit that suits @scale_ns, and returns that unit. */
static const char *number_append(GString *text, int64_t ns, int64_t scale_ns, int64_t grain_ns)
{
	static const char *const units[] = { "ns", "us", "ms", "s" };
	int64_t unit_ns = 1;
	size_t unit = 0;

	for (; unit + 1 < ARRAY_SIZE(units) && scale_ns / unit_ns >= 1000; unit++)
		unit_ns *= 1000;
	g_string_append_printf(text, "%" PRId64 "%s", ns / unit_ns, grain_ns < unit_ns ? "." : "");
	for (int64_t digit_ns = unit_ns / 10; digit_ns && digit_ns >= grain_ns; digit_ns /= 10)
		g_string_append_c(text, (char)('0' + ns / digit_ns % 10));
	return units[unit];
}

char *grained_text(int64_t ns, int64_t grain_ns)
{
	GString *text = g_string_new("");

	ns = round_near(ns, grain_ns);
	g_string_append_printf(text, " %s", number_append(text, ns, MAX(ns, grain_ns), grain_ns));
	return g_string_free(text, false);
}

char *range_text(struct range range)
{
	int64_t grain_ns = range_grain_ns(range);
	GString *text = g_string_new(range.least_ns ? "" : "<= ");

	while (grain_ns >= 10 && (range.least_ns % grain_ns || range.most_ns % grain_ns))
		grain_ns /= 10;
	if (!text->len) {
		number_append(text, range.least_ns, range.most_ns, grain_ns);
		g_string_append(text, " to ");
	}
	g_string_append_printf(text, " %s",
			       number_append(text, range.most_ns, range.most_ns, grain_ns));
	return g_string_free(text, false);
}

/* A figure that may be nothing is no larger than its error, so it has only its range. */
static void figure_set(json_t *row, const char *key, struct range range)
{
	int64_t middle_ns = range.least_ns + (range.most_ns - range.least_ns) / 2;

	if (range.least_ns == range.most_ns)
		json_object_set_new(row, key, json_integer(middle_ns));
	else if (range_describe(row, key, range).least_ns)
		json_object_set_new(row, key,
				    json_integer(round_near(middle_ns, range_grain_ns(range))));
	else
		json_object_set_new(row, key, json_null());
}

static int ns_compare(const void *left, const void *right)
{
	const int64_t *a = left, *b = right;

	return (*a > *b) - (*a < *b);
}

static int64_t item_of(const json_t *tuple, size_t index)
{
	return json_integer_value(json_array_get(tuple, index));
}

/* Joins each @step bins. Their widths still grow by a constant factor. */
static json_t *bins_join(const json_t *bins, size_t step, int64_t grain_ns)
{
	json_t *joined = json_array();

	for (size_t i = 0; i < json_array_size(bins); i += step) {
		size_t end = MIN(i + step, json_array_size(bins));
		json_int_t count = 0;

		for (size_t j = i; j < end; j++)
			count += item_of(json_array_get(bins, j), 2);
		json_array_append_new(
			joined,
			json_pack("[III]",
				  (json_int_t)round_near(item_of(json_array_get(bins, i), 0),
							 grain_ns),
				  (json_int_t)round_near(item_of(json_array_get(bins, end - 1), 1),
							 grain_ns),
				  count));
	}
	return joined;
}

/* No bin may be narrower than the error. Spans that may have taken no time have no charts. */
static void charts_coarsen(json_t *row, int64_t least_ns, int64_t error_ns)
{
	int64_t grain_ns = range_grain_ns((struct range){ 0, error_ns });
	json_t *bins = json_object_get(row, "histogram"), *bin;
	size_t step = 1, i;

	if (least_ns < error_ns) {
		json_object_del(row, "histogram");
		json_object_del(row, "over_time");
		return;
	}
	while (step < json_array_size(bins) &&
	       item_of(json_array_get(bins, step), 0) - item_of(json_array_get(bins, 0), 0) <
		       error_ns)
		step++;
	if (step < json_array_size(bins))
		json_object_set_new(row, "histogram", bins_join(bins, step, grain_ns));
	else
		json_object_del(row, "histogram");
	json_array_foreach(json_object_get(json_object_get(row, "over_time"), "bins"), i, bin) {
		if (!json_is_array(bin))
			continue;
		json_array_set_new(bin, 1,
				   json_integer(round_down(item_of(bin, 1) - error_ns, grain_ns)));
		json_array_set_new(bin, 2, json_integer(round_near(item_of(bin, 2), grain_ns)));
		json_array_set_new(
			bin, 3,
			json_integer(round_up(time_add(item_of(bin, 3), error_ns, 0), grain_ns)));
	}
}

/* A quantile rises with each duration, so it lies between those of the limits. */
void ranges_amend_row(json_t *row, GArray *ranges)
{
	static const struct {
		const char *key;
		unsigned int percent;
	} quantiles[] = {
		{ "min_ns", 0 }, { "median_ns", 50 }, { "p99_ns", 99 }, { "max_ns", 100 }
	};
	g_autofree int64_t *leasts = g_new(int64_t, ranges->len);
	g_autofree int64_t *mosts = g_new(int64_t, ranges->len);
	struct range total = { 0, 0 };
	int64_t error_ns = 0;

	for (guint i = 0; i < ranges->len; i++) {
		struct range range = g_array_index(ranges, struct range, i);

		leasts[i] = range.least_ns;
		mosts[i] = range.most_ns;
		total.least_ns = time_add(total.least_ns, range.least_ns, 0);
		total.most_ns = time_add(total.most_ns, range.most_ns, 0);
		error_ns = MAX(error_ns, range.most_ns - range.least_ns);
	}
	if (!error_ns)
		return;
	qsort(leasts, ranges->len, sizeof(*leasts), ns_compare);
	qsort(mosts, ranges->len, sizeof(*mosts), ns_compare);
	for (size_t i = 0; i < ARRAY_SIZE(quantiles); i++) {
		uint64_t rank = MAX(((uint64_t)ranges->len * quantiles[i].percent + 99) / 100, 1);

		figure_set(row, quantiles[i].key,
			   (struct range){ leasts[rank - 1], mosts[rank - 1] });
	}
	figure_set(row, "total_ns", total);
	figure_set(row, "mean_ns",
		   (struct range){ total.least_ns / ranges->len, total.most_ns / ranges->len + 1 });
	json_object_set_new(row, "error_ns",
			    json_integer(range_round((struct range){ 0, error_ns }).most_ns));
	charts_coarsen(row, leasts[0], error_ns);
}
