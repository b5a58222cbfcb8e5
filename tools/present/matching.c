// SPDX-License-Identifier: MIT
#include "tools/present/matching.h"

#include <math.h>
#include <string.h>

#include "tools/present/layout.h"

/*
 * What two rows must share to be one span, in the order in which it is tried. A function's name
 * depends on whether its trace has a namesake, and its offset changes from build to build.
 */
enum likeness {
	SAME_NAME,
	SAME_ADDRESS,
	SAME_SYMBOL,
	NR_LIKENESSES,
};

static const char *string_of(const json_t *row, const char *key)
{
	const char *text = json_string_value(json_object_get(row, key));

	return text ? text : "";
}

bool is_first_release(const json_t *report)
{
	const json_t *span = json_array_get(json_object_get(report, "spans"), 0);

	return span && !json_object_get(span, "finished");
}

/* The span's name, without what tells a function from its namesakes, but with the value of --by. */
static char *short_name(const json_t *span)
{
	const char *symbol = string_of(json_object_get(span, "function"), "symbol");
	const char *name = string_of(span, "name"), *value;

	if (!*symbol || !g_str_has_prefix(name, symbol))
		return g_strdup(name);
	value = strchr(name + strlen(symbol), '[');
	return g_strconcat(symbol, value, NULL);
}

static double sum_of(const json_t *span)
{
	double count = (double)number_of(span, "count");
	double sum_ns = count * (double)number_of(span, "mean_ns");
	double total_ns = (double)number_of(span, "total_ns");

	/* The mean is rounded, so the total is the better figure unless the span recursed. */
	return sum_ns - total_ns > count ? sum_ns : total_ns;
}

static void figure_set(json_t *span, const char *key, double value)
{
	json_object_set_new(span, key, json_integer(llround(value)));
}

static void figure_raise(json_t *span, const json_t *other, const char *key)
{
	if (number_of(other, key) > number_of(span, key))
		json_object_set(span, key, json_object_get(other, key));
}

/* A quantile of the two together is not known, but is no less than the lower of theirs. */
static void namesake_merge(json_t *span, const json_t *other)
{
	double count = (double)number_of(span, "count") + (double)number_of(other, "count");
	double sum_ns = sum_of(span) + sum_of(other);
	json_t *bounds = json_pack("[ss]", "median", "p99");

	json_array_extend(bounds, json_object_get(span, "at_least"));
	json_array_extend(bounds, json_object_get(other, "at_least"));
	json_object_set_new(span, "at_least", bounds);
	figure_set(span, "count", count);
	figure_set(span, "total_ns", sum_ns);
	figure_set(span, "mean_ns", sum_ns / count);
	figure_set(span, "median_ns",
		   (double)MIN(number_of(span, "median_ns"), number_of(other, "median_ns")));
	figure_set(span, "p99_ns",
		   (double)MIN(number_of(span, "p99_ns"), number_of(other, "p99_ns")));
	figure_raise(span, other, "max_ns");
	figure_raise(span, other, "open_max_ns");
}

/* Weft 0.1.0 had one row for all functions of a name, and its totals were plain sums. */
static json_t *spans_recast(const json_t *spans)
{
	AUTO_JSON *by_name = json_object();
	json_t *recast = json_array(), *span;
	const char *key;
	size_t i;

	json_array_foreach(spans, i, span) {
		g_autofree char *name = short_name(span);
		json_t *row = json_object_get(by_name, name);

		if (number_of(row, "count") > 0) {
			if (number_of(span, "count") > 0)
				namesake_merge(row, span);
			continue;
		}
		row = json_copy(span);
		json_object_set_new(row, "name", json_string(name));
		if (number_of(row, "count") > 0)
			figure_set(row, "total_ns", sum_of(row));
		json_object_set_new(by_name, name, row);
	}
	json_object_foreach(by_name, key, span)
		json_array_append(recast, span);
	return recast;
}

static json_t *spans_of(const json_t *report, const json_t *other)
{
	json_t *spans = json_array(), *span, *recast;
	size_t i;

	json_array_foreach(json_object_get(report, "spans"), i, span) {
		if (json_is_string(json_object_get(span, "name")))
			json_array_append(spans, span);
	}
	if (is_first_release(report) || !is_first_release(other))
		return spans;
	recast = spans_recast(spans);
	json_decref(spans);
	return recast;
}

/* Returns NULL if the span can have no such likeness. */
static char *key_of(const json_t *span, enum likeness likeness)
{
	const json_t *function = json_object_get(span, "function");
	g_autofree char *binary = NULL, *name = NULL;

	if (likeness == SAME_NAME)
		return g_strdup(string_of(span, "name"));
	if (!*string_of(function, "symbol"))
		return NULL;
	binary = g_path_get_basename(string_of(function, "binary"));
	name = short_name(span);
	return g_strdup_printf("%s/%lld/%s", binary,
			       likeness == SAME_ADDRESS ? number_of(function, "offset") : 0, name);
}

/* Maps each key to the index of its span, or to null if several spans have it. */
static json_t *spans_index(const json_t *spans, enum likeness likeness)
{
	json_t *index = json_object(), *span;
	size_t i;

	json_array_foreach(spans, i, span) {
		g_autofree char *key = key_of(span, likeness);

		if (key)
			json_object_set_new(index, key,
					    json_object_get(index, key) ?
						    json_null() :
						    json_integer((json_int_t)i));
	}
	return index;
}

/* Gives "old" to those of @pairs that lack it and can have it. @pairs is in the order of @news. */
static void pairs_complete(json_t *pairs, const json_t *olds, const json_t *news, bool *taken,
			   enum likeness likeness)
{
	AUTO_JSON *old_index = spans_index(olds, likeness),
		  *new_index = spans_index(news, likeness);
	const char *key;
	json_t *place;

	json_object_foreach(new_index, key, place) {
		json_t *pair = json_array_get(pairs, (size_t)json_integer_value(place));
		size_t old = (size_t)number_of(old_index, key);

		if (!json_is_integer(place) || !json_is_integer(json_object_get(old_index, key)) ||
		    taken[old] || json_object_get(pair, "old"))
			continue;
		json_object_set(pair, "old", json_array_get(olds, old));
		taken[old] = true;
	}
}

json_t *spans_match(const json_t *old, const json_t *new)
{
	AUTO_JSON *olds = spans_of(old, new), *news = spans_of(new, old);
	g_autofree bool *taken = g_new0(bool, json_array_size(olds) + 1);
	json_t *pairs = json_array(), *span;
	size_t i;

	json_array_foreach(news, i, span)
		json_array_append_new(pairs, json_pack("{sO}", "new", span));
	for (enum likeness likeness = SAME_NAME; likeness < NR_LIKENESSES; likeness++)
		pairs_complete(pairs, olds, news, taken, likeness);
	json_array_foreach(olds, i, span) {
		if (!taken[i])
			json_array_append_new(pairs, json_pack("{sO}", "old", span));
	}
	return pairs;
}
