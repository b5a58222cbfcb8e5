// SPDX-License-Identifier: MIT
/*
 * Finds what made a miss longer than the spans that met the deadline. It compares by kind of cause
 * first, so that a usual wait is not blamed merely because it was for another thread this time.
 */
#include <math.h>

#include "tools/deadline/watch.h"

/* A cause is named if it has this part of what its kind has added. */
#define NAMED_FRACTION 4

/* The time that one cause took, or all causes of one kind. */
struct part {
	struct cause key;
	bool is_kind;
	double ns;
	double added_ns; /* more than usual */
	const struct segment *largest; /* of the sums that it has */
};

/* To a deadline, it is all one whether a thread lost its CPU or has yet to get it. */
static struct part part_of(const struct cause *cause, bool is_kind)
{
	struct part part = { .key.kind = cause_is_queued(cause) ? CAUSE_PREEMPTED : cause->kind,
			     .is_kind = is_kind };

	if (!is_kind) {
		part.key.what = cause->what;
		part.key.by = cause_is_queued(cause) ? cause->by : NULL;
	}
	return part;
}

static guint part_hash(const void *key)
{
	const struct part *part = key;

	return g_direct_hash(part->key.what) * 31 + g_direct_hash(part->key.by) + part->key.kind;
}

static gboolean part_equal(const void *first, const void *second)
{
	const struct part *a = first, *b = second;

	return a->is_kind == b->is_kind && !cause_compare(&a->key, &b->key);
}

static GHashTable *parts_new(void)
{
	return g_hash_table_new_full(part_hash, part_equal, g_free, NULL);
}

static struct part *part_add(GHashTable *parts, const struct segment *segment, bool is_kind)
{
	const struct part wanted = part_of(&segment->cause, is_kind);
	struct part *part = g_hash_table_lookup(parts, &wanted);

	if (!part) {
		part = g_memdup2(&wanted, sizeof(wanted));
		g_hash_table_add(parts, part);
	}
	part->ns += (double)segment_ns(segment);
	return part;
}

void usual_add(struct usual *usual, const GArray *segments)
{
	if (!usual->parts)
		usual->parts = parts_new();
	usual->count++;
	for (guint i = 0; i < 2 * segments->len; i++)
		part_add(usual->parts, &g_array_index(segments, struct segment, i / 2), i % 2);
}

/* With no span to compare with, it is still sure that none in time has more than the deadline. */
static double usual_ns(const struct usual *usual, const struct part *part, int64_t deadline_ns)
{
	const struct part *same = usual->parts ? g_hash_table_lookup(usual->parts, part) : NULL;

	if (!usual->count)
		return (double)deadline_ns;
	return same ? same->ns / (double)usual->count : 0;
}

static int added_compare(const void *first, const void *second)
{
	const struct part *a = *(void *const *)first, *b = *(void *const *)second;

	return (a->added_ns < b->added_ns) - (a->added_ns > b->added_ns);
}

/* Returns the parts of @sums that took longer than usual, the most first. None is counted twice. */
static GPtrArray *suspects_find(GHashTable *parts, const GArray *sums, const struct usual *usual,
				int64_t deadline_ns)
{
	GPtrArray *suspects = g_ptr_array_new();

	for (guint i = 0; i < 2 * sums->len; i++) {
		const struct segment *sum = &g_array_index(sums, struct segment, i / 2);
		struct part *part = part_add(parts, sum, i % 2);

		part->added_ns = part->ns - usual_ns(usual, part, deadline_ns);
		if (part->largest)
			continue;
		part->largest = sum;
		g_ptr_array_add(suspects, part);
	}
	g_ptr_array_sort(suspects, added_compare);
	for (guint i = 0; i < suspects->len; i++) {
		struct part *part = suspects->pdata[i], wanted = part_of(&part->key, true);
		struct part *kind = g_hash_table_lookup(parts, &wanted);

		if (part->is_kind)
			continue;
		if (part->added_ns <
		    (kind->ns - usual_ns(usual, kind, deadline_ns)) / NAMED_FRACTION)
			part->added_ns = 0;
		part->added_ns = MAX(MIN(part->added_ns, kind->added_ns), 0);
		kind->added_ns -= part->added_ns;
	}
	g_ptr_array_sort(suspects, added_compare);
	while (suspects->len && ((struct part *)suspects->pdata[suspects->len - 1])->added_ns < 1)
		g_ptr_array_set_size(suspects, (gint)suspects->len - 1);
	return suspects;
}

/* The words for what is left of a kind, of which no one cause stands out. */
static char *kind_words(enum cause_kind kind)
{
	switch (kind) {
	case CAUSE_PREEMPTED:
		return format_text("preempted by various threads");
	case CAUSE_INTERRUPTED:
		return format_text("interrupted by various interrupts");
	case CAUSE_LOCK:
		return format_text("waiting for various locks");
	case CAUSE_CALL:
		return format_text("in various calls");
	case CAUSE_RUNNING:
	case CAUSE_BLOCKED:
		return format_text("%s in various calls", cause_kind_name(kind));
	default:
		return format_text("%s", cause_kind_name(kind));
	}
}

/* A holder or a waker is named only if it alone accounts for most of the added time. */
static json_t *part_describe(const struct part *part)
{
	struct segment sum = *part->largest;
	json_t *row;

	if (cause_is_queued(&sum.cause) && sum.cause.by && sum.cause.by->tid)
		sum.cause.kind = CAUSE_PREEMPTED;
	if (part->is_kind)
		sum.cause = part->key;
	row = cause_describe(&sum);
	if (part->is_kind) {
		AUTO_FREE char *text = kind_words(part->key.kind);

		json_object_set_new(row, "text", wire_text(text));
	}
	if (part->is_kind || (!cause_is_queued(&sum.cause) &&
			      part->ns - (double)segment_ns(&sum) > part->added_ns / 2)) {
		json_object_del(row, "detail");
		json_object_del(row, "by");
		json_object_del(row, "request");
	}
	json_object_update_new(row, json_pack("{sI sI}", "duration_ns", llround(part->ns),
					      "added_ns", llround(part->added_ns)));
	return row;
}

static const char *lack_words(const struct analysis *analysis, const struct usual *usual,
			      const struct outlier *late, bool has_unknown)
{
	const struct machine *machine = late->thread->machine;

	if (!machine->declared_meanings[MEANING_SWITCH] && !machine_is_observed(machine))
		return "not known: record with --kernel, or with --stacks";
	if (has_unknown && late->lost)
		return analysis->events.kept.is_sieved ?
			       "not known: events were lost or left out; record with a larger --keep" :
			       "not known: events are missing; record with larger buffers";
	if (has_unknown)
		return "not known: the scheduler's events do not cover it; record with --kernel";
	return "not known: no span that met the deadline is there to compare with";
}

static void words_append(GString *text, const json_t *cause, const char *key, const char *lead)
{
	AUTO_FREE char *bytes = NULL;

	if (!json_object_get(cause, key))
		return;
	bytes = wire_bytes(json_object_get(cause, key));
	g_string_append_printf(text, "%s%s", text->len ? lead : "", bytes);
}

/*
 * The causes are the fewest without which the span would have been in time, and which have most of
 * what was added. If time that the trace does not explain is among them, those before it stand.
 */
char *blame_describe(const struct analysis *analysis, const struct usual *usual,
		     const struct outlier *late, int64_t over_ns, json_t *row)
{
	g_autoptr(GHashTable) parts = parts_new();
	g_autoptr(GPtrArray) suspects =
		suspects_find(parts, late->segments, usual, outlier_ns(late) - over_ns);
	g_autoptr(GString) text = g_string_new("");
	double needed_ns = 0, added_ns = 0;
	json_t *causes = json_array();
	bool has_unknown = false;

	for (guint i = 0; i < suspects->len; i++)
		needed_ns += ((struct part *)suspects->pdata[i])->added_ns / 2;
	needed_ns = MAX(needed_ns, (double)over_ns);
	for (guint i = 0; i < suspects->len && added_ns < needed_ns && !has_unknown; i++) {
		const struct part *part = suspects->pdata[i];
		json_t *cause;

		has_unknown = part->key.kind == CAUSE_UNKNOWN;
		if (has_unknown)
			break;
		added_ns += part->added_ns;
		cause = part_describe(part);
		words_append(text, cause, "text", "; and ");
		words_append(text, cause, "detail", ", ");
		json_array_append_new(causes, cause);
	}
	if (!text->len || has_unknown)
		g_string_append_printf(text, "%s%s", text->len ? "; the rest is " : "",
				       lack_words(analysis, usual, late, has_unknown));
	json_object_update_new(
		row, json_pack("{so so so?}", "cause", wire_text(text->str), "causes", causes,
			       "added_ns", added_ns > 0 ? json_integer(llround(added_ns)) : NULL));
	return json_array_size(causes) ?
		       wire_bytes(json_object_get(json_array_get(causes, 0), "text")) :
		       must(strdup(text->str));
}
