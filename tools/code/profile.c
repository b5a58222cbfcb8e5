// SPDX-License-Identifier: MIT
/*
 * The stacks of all finished spans. Which of them are fast is known only at the end, so they are
 * summed by label and by class of duration.
 */
#include "tools/code/tally.h"

/* Each doubling of the duration has four classes. All that is shorter than 2^14 ns is in one. */
#define CLASS_BITS 2
#define FIRST_OCTAVE 14

#define MAX_PROFILE_CELLS 500000

/* A sample itself slows a short span, so that this must be far more than a sample takes. */
#define ALWAYS_FAST_NS 1000000

struct class
{
	uint64_t nr_spans;
	int64_t least_ns, most_ns, total_ns;
};

struct profile {
	const struct span_label *label;
	GArray *classes; /* up to that of the longest span */
	GHashTable *tally; /* by class; NULL until there is a stack */
	bool is_spoilt; /* some of its stacks found no room */
};

struct counting {
	struct code *code;
	struct profile *profile;
	guint class;
};

static guint class_of(int64_t ns)
{
	int octave = ns >> FIRST_OCTAVE > 0 ? 63 - __builtin_clzll((uint64_t)ns) : 0;

	if (!octave)
		return 0;
	return (guint)((octave - FIRST_OCTAVE - 1) * (1 << CLASS_BITS) +
		       (ns >> (octave - CLASS_BITS)) + 1);
}

static struct class *class_at(const struct profile *profile, guint index)
{
	return &g_array_index(profile->classes, struct class, index);
}

static void entry_count(const struct entry *entry, void *data)
{
	struct counting *counting = data;
	struct profile *profile = counting->profile;
	struct cell classed = entry->cell;

	classed.key = counting->class;
	if (!profile->tally)
		profile->tally = tally_new();
	if (counting->code->nr_profile_cells < MAX_PROFILE_CELLS ||
	    g_hash_table_contains(profile->tally, &classed))
		counting->code->nr_profile_cells += tally_add(profile->tally, &classed);
	else
		profile->is_spoilt = true;
}

void code_span_count(struct code *code, const struct code_log *log, const struct span *span)
{
	struct profile *profile = g_hash_table_lookup(code->profiles, span->label);
	int64_t ns = MAX(span->end_ns - span->begin_ns, 0);
	guint index = class_of(ns);
	struct class *class;

	/* The outermost call of a recursion has the time of the others. */
	if (span->below && span->below->label == span->label)
		return;
	if (!profile) {
		profile = g_new0(struct profile, 1);
		profile->label = span->label;
		profile->classes = g_array_new(false, true, sizeof(struct class));
		g_hash_table_insert(code->profiles, span->label, profile);
	}
	if (index >= profile->classes->len)
		g_array_set_size(profile->classes, index + 1);
	class = class_at(profile, index);
	class->least_ns = class->nr_spans++ ? MIN(class->least_ns, ns) : ns;
	class->most_ns = MAX(class->most_ns, ns);
	class->total_ns = ns_add(class->total_ns, ns);
	if (log && !profile->is_spoilt)
		log_for_each(log, span->begin_ns, span->end_ns, entry_count,
			     &(struct counting){ code, profile, index });
}

static struct cohort cohort_of(const struct profile *profile, guint first, guint end)
{
	struct cohort cohort = { .cells = cells_new() };

	if (!profile || profile->is_spoilt || first >= end)
		return cohort;
	for (guint i = first; i < MIN(end, profile->classes->len); i++) {
		const struct class *class = class_at(profile, i);

		if (!cohort.nr_spans)
			cohort.least_ns = class->least_ns;
		cohort.nr_spans += class->nr_spans;
		cohort.most_ns = MAX(cohort.most_ns, class->most_ns);
		cohort.total_ns = ns_add(cohort.total_ns, class->total_ns);
	}
	if (profile->tally)
		tally_select(profile->tally, first, end - 1, cohort.cells);
	return cohort;
}

static int64_t median_ns(const struct profile *profile)
{
	uint64_t count = 0, seen = 0;
	guint index = 0;

	for (guint i = 0; i < profile->classes->len; i++)
		count += class_at(profile, i)->nr_spans;
	while ((seen += class_at(profile, index)->nr_spans) < (count + 1) / 2)
		index++;
	return class_at(profile, index)->most_ns;
}

static int64_t longest_ns(const struct profile *profile)
{
	return class_at(profile, profile->classes->len - 1)->most_ns;
}

/* A fast span takes up to about twice the median, and clearly less than the slow one. */
static guint fast_end(const struct profile *profile, int64_t slow_ns)
{
	int64_t typical_ns = median_ns(profile);

	return MIN(class_of(MAX(ns_add(typical_ns, typical_ns), ALWAYS_FAST_NS)) + 1,
		   class_of(slow_ns - slow_ns / 5));
}

struct cohort cohort_fast(const struct code *code, const struct span_label *label, int64_t slow_ns)
{
	const struct profile *profile = g_hash_table_lookup(code->profiles, label);

	return cohort_of(profile, 0, profile ? fast_end(profile, slow_ns) : 0);
}

struct cohort cohort_slow(const struct code *code, const struct span_label *label)
{
	const struct profile *profile = g_hash_table_lookup(code->profiles, label);
	int64_t ns = longest_ns(profile);

	return cohort_of(profile, MAX(class_of(ns / 2), fast_end(profile, ns)),
			 profile->classes->len);
}

static int longest_compare(const void *first, const void *second, void *profiles)
{
	const struct profile *a = g_hash_table_lookup(profiles, *(void *const *)first);
	const struct profile *b = g_hash_table_lookup(profiles, *(void *const *)second);

	if (longest_ns(a) != longest_ns(b))
		return longest_ns(a) < longest_ns(b) ? 1 : -1;
	return strcmp(a->label->name, b->label->name);
}

GPtrArray *profiles_list(const struct code *code)
{
	GPtrArray *labels = g_ptr_array_new();
	GHashTableIter profiles;
	void *label, *profile;

	g_hash_table_iter_init(&profiles, code->profiles);
	while (g_hash_table_iter_next(&profiles, &label, &profile)) {
		if (((struct profile *)profile)->tally)
			g_ptr_array_add(labels, label);
	}
	g_ptr_array_sort_with_data(labels, longest_compare, code->profiles);
	return labels;
}
