/* SPDX-License-Identifier: MIT */
/* Sums of time by stack, and what is built of them. */
#ifndef WEFT_CODE_TALLY_H
#define WEFT_CODE_TALLY_H

#include "tools/code/code.h"
#include "tools/code/path.h"

/* A tally is a set of these, in which the first three members tell one from another. */
struct cell {
	struct stack *stack;
	uint64_t key; /* a cause, a class of durations, or a thread's name */
	enum code_state state;
	uint64_t count; /* of samples, or of waits */
	int64_t ns;
};

GHashTable *tally_new(void);

/* Returns whether the cell is a new one. */
bool tally_add(GHashTable *tally, const struct cell *cell);

/* Appends copies of the cells whose keys are from @low to @high. */
void tally_select(GHashTable *tally, uint64_t low, uint64_t high, GArray *cells);

static inline GArray *cells_new(void)
{
	return g_array_new(false, false, sizeof(struct cell));
}

static inline struct cell *cell_at(const GArray *cells, guint index)
{
	return &g_array_index(cells, struct cell, index);
}

/* A damaged trace may have any times, and any number of threads that each wait for all of them. */
static inline int64_t ns_add(int64_t a, int64_t b)
{
	return a > INT64_MAX - b ? INT64_MAX : a + b;
}

struct code {
	struct stacks *stacks;
	GHashTable *totals; /* by the thread's interned name */
	GHashTable *profiles; /* by label */
	guint nr_profile_cells;
	bool has_short_waits; /* without root, only the long ones have stacks */
};

/* A sample has no length. All the entries of a slice have the times of the slice. */
struct entry {
	int64_t begin_ns, end_ns;
	struct cell cell; /* its key is the cause */
	bool is_summed;
};

#define ENTRY(entries, index) (&g_array_index(entries, struct entry, index))

struct code_excerpt {
	struct code *code;
	GArray *entries;
	int64_t from_ns; /* earlier ones are not described */
	const struct span_label *label; /* or NULL */
	int64_t span_ns;
};

/* log.c: calls @visit for what the log has of that time. */
void log_for_each(const struct code_log *log, int64_t begin_ns, int64_t end_ns,
		  void (*visit)(const struct entry *entry, void *data), void *data);

/* Returns its cells, by cause. */
GArray *excerpt_sum(const struct code_excerpt *excerpt);

/* Some of the spans with one label, and their stacks. */
struct cohort {
	uint64_t nr_spans;
	int64_t least_ns, most_ns, total_ns;
	GArray *cells;
};

/*
 * profile.c: returns the spans that count as fast beside one of @slow_ns. There may be none. The
 * caller frees the cells.
 */
struct cohort cohort_fast(const struct code *code, const struct span_label *label, int64_t slow_ns);

/* The same for the slowest span, and those that took about half as long or more. */
struct cohort cohort_slow(const struct code *code, const struct span_label *label);

/* Returns the labels whose spans have stacks, those with the longest span first. */
GPtrArray *profiles_list(const struct code *code);

/* Where the stacks of a span, or of a thread, are shown from. */
struct root {
	const struct function *function; /* or NULL */
	const struct path *path; /* of a stack that has it */
	unsigned int depth; /* of the function in that path */
	const char *library; /* that counts as the program; or NULL */
};

/* root.c: @label is NULL for a time that is no span, and @fast may be. */
struct root root_find(const struct span_label *label, const GArray *cells, const GArray *fast);

/* Returns the index of the first frame to show. Sets @is_cut if callers of that are missing. */
unsigned int root_apply(const struct root *root, struct stack *stack, bool *is_cut);

/* Whether the function is in the C or C++ runtime, or in no shared library at all. */
bool function_is_of_runtime(const struct function *function);

/* Whether the function counts as the program's own. */
bool root_owns(const struct root *root, const struct function *function);

#endif
