// SPDX-License-Identifier: MIT
/* Puts the threads that a slow span waited for, and its inversions, into paragraphs. */
#include <string.h>

#include "tools/present/layout.h"

#define MAX_LINKS_SHOWN 6

struct entry {
	json_t *link;
	const json_t *waiter;
	double own_share; /* of the slow span, which no link beneath it explains */
	bool is_hidden;
	bool has_own_row;
};

/* Whether the trace says what the thread did for a good part of the time. */
static bool has_causes(const json_t *link)
{
	json_int_t known_ns = 0;
	json_t *group;
	size_t i;

	json_array_foreach(json_object_get(link, "groups"), i, group) {
		if (strcmp(words_of(group, "kind", FORMAT_TEXT), "unknown") != 0)
			known_ns += number_of(group, "duration_ns");
	}
	return known_ns > number_of(link, "duration_ns") / 4;
}

static bool has_spans(const json_t *link)
{
	return json_array_size(json_object_get(link, "spans")) ||
	       json_object_get(link, "last_span");
}

/* Whether the link is nearly the whole life of a thread that @rows explain anyway. */
static bool has_own_row(const json_t *link, const json_t *rows)
{
	json_t *life;
	size_t i;

	json_array_foreach(rows, i, life) {
		if (json_object_get(life, "alike") &&
		    json_equal(json_object_get(life, "thread"), json_object_get(link, "thread")) &&
		    number_of(link, "duration_ns") >= number_of(life, "duration_ns") / 10 * 9)
			return true;
	}
	return false;
}

/* Lists the links in the order in which they are shown. Returns the share that they explain. */
static double entries_add(GArray *entries, const json_t *rows, const json_t *waiter, double share)
{
	double followed = 0;
	json_t *link;
	size_t i;

	json_array_foreach(json_object_get(waiter, "waited_for"), i, link) {
		double part = share * (double)number_of(link, "waited_ns") /
			      (double)number_of(waiter, "duration_ns");
		struct entry entry = { .link = link,
				       .waiter = waiter,
				       .has_own_row = has_own_row(link, rows) };
		guint place = entries->len;

		if (!has_causes(link) && !has_spans(link) && !json_object_get(link, "end") &&
		    !json_array_size(json_object_get(link, "waited_for")))
			continue;
		g_array_append_val(entries, entry);
		entry.own_share =
			part - (entry.has_own_row ? 0 : entries_add(entries, rows, link, part));
		g_array_index(entries, struct entry, place) = entry;
		followed += part;
	}
	return followed;
}

/* The first link stays. So do those in which most of the time ends. */
static void entries_thin(GArray *entries)
{
	struct entry *all = (struct entry *)entries->data;

	for (guint nr_shown = entries->len; nr_shown > MAX_LINKS_SHOWN; nr_shown--) {
		struct entry *least = NULL;

		for (struct entry *entry = all + 1; entry < all + entries->len; entry++) {
			if (!entry->is_hidden && (!least || entry->own_share < least->own_share))
				least = entry;
		}
		if (least)
			least->is_hidden = true;
	}
}

static json_t *span_line(const char *lead, const json_t *span)
{
	const char *fields = words_of(span, "fields", FORMAT_TEXT);

	return json_sprintf("%s %s  %s  at %s%s%s", lead, words_of(span, "name", FORMAT_TEXT),
			    words_of(span, "duration_ns", FORMAT_DURATION),
			    words_of(span, "at_ns", FORMAT_MOMENT), *fields ? "  " : "", fields);
}

/* @link may be NULL. */
static json_t *paragraph_add(json_t *paragraphs, const char *title, json_t *link)
{
	json_t *lines = json_array(), *span;
	json_t *paragraph = json_pack("{ss so sO*}", "title", title, "lines", lines, "link",
				      has_causes(link) ? link : NULL);
	size_t i;

	if (json_object_get(link, "last_span"))
		json_array_append_new(lines,
				      span_line("after", json_object_get(link, "last_span")));
	json_array_foreach(json_object_get(link, "spans"), i, span)
		json_array_append_new(lines, span_line("in", span));
	json_array_append_new(paragraphs, paragraph);
	return paragraph;
}

/* The history of a busy thread may be kept in detail for only a part of the time. */
static const char *part_words(const json_t *link, json_int_t whole_ns)
{
	const char *part = words_of(link, "duration_ns", FORMAT_DURATION);

	return strcmp(part, duration_words((double)whole_ns)) ? words(" for %s of that", part) : "";
}

static const char *link_words(const struct entry *entry)
{
	const json_t *link = entry->link;
	const char *end = words_of(link, "end", FORMAT_TEXT);
	const char *wait =
		words("%s waited %s%s for %s", words_of(entry->waiter, "thread", FORMAT_THREAD),
		      words_of(link, "waited_ns", FORMAT_DURATION),
		      number_of(link, "resumed_ns") ? ", over several sleeps," : "",
		      words_of(link, "thread", FORMAT_THREAD));

	if (!strcmp(end, "cycle"))
		return words("%s, which closes a cycle.", wait);
	if (*end)
		return words("%s, which was not watched.", wait);
	if (entry->has_own_row)
		return words("%s, which is explained on its own.", wait);
	return words("%s, which%s was:", wait, part_words(link, number_of(link, "waited_ns")));
}

const char *party_words(const json_t *party)
{
	const char *thread = words_of(party, "thread", FORMAT_THREAD);

	if (json_flag(party, "deadline"))
		return words("%s (deadline)", thread);
	if (json_object_get(party, "nice"))
		return words("%s (nice %lld)", thread, number_of(party, "nice"));
	if (!json_object_get(party, "real_time"))
		return thread;
	return words("%s (real-time %lld)", thread, number_of(party, "real_time"));
}

static void inversion_outline(json_t *paragraphs, const json_t *inversion)
{
	json_t *rival = json_object_get(inversion, "meanwhile");
	const char *title =
		words("Priority inversion for %s: %s waited for %s, which %s kept off its CPU.",
		      words_of(inversion, "duration_ns", FORMAT_DURATION),
		      party_words(json_object_get(inversion, "waiter")),
		      party_words(json_object_get(inversion, "ready")),
		      party_words(json_object_get(inversion, "running")));

	json_object_set_new(paragraph_add(paragraphs, title, NULL), "is_inversion", json_true());
	if (has_causes(rival) || has_spans(rival))
		paragraph_add(paragraphs,
			      words("%s%s was:", words_of(rival, "thread", FORMAT_THREAD),
				    part_words(rival, number_of(inversion, "duration_ns"))),
			      rival);
}

json_t *chain_outline(const json_t *row, const json_t *rows)
{
	g_autoptr(GArray) entries = g_array_new(false, false, sizeof(struct entry));
	json_t *paragraphs = json_array(), *inversion;
	unsigned int nr_hidden = 0;
	size_t i;

	entries_add(entries, rows, row, 1);
	entries_thin(entries);
	for (i = 0; i < entries->len; i++) {
		const struct entry *entry = &g_array_index(entries, struct entry, i);

		nr_hidden = entry->is_hidden ? nr_hidden + 1 : 0;
		if (!entry->is_hidden)
			paragraph_add(paragraphs, link_words(entry),
				      entry->has_own_row ? NULL : entry->link);
		else if (i + 1 == entries->len || !entry[1].is_hidden)
			paragraph_add(paragraphs,
				      words("... %u more wait%s, which --json has", nr_hidden,
					    nr_hidden == 1 ? "" : "s"),
				      NULL);
	}
	json_array_foreach(json_object_get(row, "inversions"), i, inversion)
		inversion_outline(paragraphs, inversion);
	return paragraphs;
}
