// SPDX-License-Identifier: MIT
/* The hottest stacks of a cause, and the function that answers for it, as a report has them. */
#include <math.h>

#include "tools/code/tally.h"

#define MAX_STACKS 10

/* Fewer samples than these may well have fallen on code that took little of the time. */
#define TELLING_SAMPLES 5

/* In the slow span, and in all the fast ones together. */
struct weight {
	uint64_t count, fast_count;
	double ns, fast_ns; /* the second is the mean */
};

/* The stacks that look the same in a report. */
struct branch {
	const struct frame *const *frames; /* of one of them */
	unsigned int depth, program_depth;
	unsigned int key_depth; /* the frames by which they are told from others */
	bool is_cut;
	struct weight weight;
};

struct suspect {
	const struct function *function;
	struct weight within,
		own; /* the second leaves out the calls of the program's own functions */
	const struct branch *latest;
	unsigned int depth; /* in the heaviest branch that has it */
};

struct study {
	struct root root;
	struct cohort fast;
	unsigned int states; /* a bit for each that the cause has */
	GPtrArray *branches;
	GHashTable *by_frames;
	struct weight total;
	bool goes_by_excess; /* over the fast spans */
};

static guint branch_hash(const void *key)
{
	const struct branch *branch = key;
	guint sum = branch->is_cut;

	for (unsigned int i = 0; i < branch->key_depth; i++)
		sum = sum * 31 + g_direct_hash(branch->frames[i]->function);
	return sum;
}

static unsigned int shared_depth(const struct branch *a, const struct branch *b)
{
	unsigned int depth = 0;

	while (depth < MIN(a->depth, b->depth) &&
	       a->frames[depth]->function == b->frames[depth]->function)
		depth++;
	return depth;
}

static gboolean branch_equal(const void *first, const void *second)
{
	const struct branch *a = first, *b = second;

	return a->is_cut == b->is_cut && a->key_depth == b->key_depth &&
	       shared_depth(a, b) >= a->key_depth;
}

static void weight_add(struct weight *sum, const struct weight *part)
{
	sum->count += part->count;
	sum->fast_count += part->fast_count;
	sum->ns += part->ns;
	sum->fast_ns += part->fast_ns;
}

/* Samples scatter within the kernel. Those of one call are one branch, with the frames they share.
 */
static void branch_add(struct study *study, const struct cell *cell, bool is_fast)
{
	const struct path *path = stack_path(cell->stack);
	struct branch wanted = { 0 }, *branch;
	unsigned int first = root_apply(&study->root, cell->stack, &wanted.is_cut);
	uint64_t count = cell->state == CODE_RUNNING || !(study->states & 1 << CODE_RUNNING) ?
				 cell->count :
				 0;
	struct weight weight = { .count = count, .ns = (double)cell->ns };

	if (is_fast)
		weight = (struct weight){ .fast_count = count,
					  .fast_ns =
						  (double)cell->ns / (double)study->fast.nr_spans };
	wanted.frames = path->frames + first;
	wanted.depth = path->depth - first;
	wanted.program_depth = path->program_depth - first;
	wanted.key_depth = cell->state == CODE_BLOCKED ?
				   wanted.depth :
				   MIN(wanted.depth, wanted.program_depth + 1);
	branch = g_hash_table_lookup(study->by_frames, &wanted);
	if (!branch) {
		branch = g_memdup2(&wanted, sizeof(wanted));
		g_hash_table_add(study->by_frames, branch);
		g_ptr_array_add(study->branches, branch);
	}
	if (!is_fast)
		branch->depth = shared_depth(branch, &wanted);
	weight_add(&branch->weight, &weight);
	weight_add(&study->total, &weight);
}

static double blame_of(const struct study *study, const struct weight *weight)
{
	return study->goes_by_excess ? weight->ns - weight->fast_ns : weight->ns;
}

static int branch_compare(const void *first, const void *second, void *study)
{
	const struct branch *a = *(void *const *)first, *b = *(void *const *)second;
	double blame_a = blame_of(study, &a->weight), blame_b = blame_of(study, &b->weight);

	if (!a->weight.ns != !b->weight.ns)
		return a->weight.ns ? -1 : 1;
	return (blame_a < blame_b) - (blame_a > blame_b);
}

/* Returns the index of the innermost function that is the program's own, or else of any function.
 */
static unsigned int owner_find(const struct study *study, const struct branch *branch)
{
	for (unsigned int depth = branch->program_depth; depth--;) {
		if (root_owns(&study->root, branch->frames[depth]->function))
			return depth;
	}
	return MAX(branch->program_depth, 1) - 1;
}

static void suspects_add(const struct study *study, const struct branch *branch,
			 GPtrArray *suspects, GHashTable *by_function)
{
	unsigned int owner = owner_find(study, branch);

	for (unsigned int depth = 0; depth <= owner; depth++) {
		const struct function *function = branch->frames[depth]->function;
		struct suspect *suspect = g_hash_table_lookup(by_function, function);

		if (!suspect) {
			suspect = g_new(struct suspect, 1);
			*suspect = (struct suspect){ .function = function, .depth = depth };
			g_hash_table_insert(by_function, (void *)function, suspect);
			g_ptr_array_add(suspects, suspect);
		}
		if (suspect->latest != branch)
			weight_add(&suspect->within, &branch->weight);
		suspect->latest = branch;
		if (depth == owner)
			weight_add(&suspect->own, &branch->weight);
	}
}

/*
 * Chooses the innermost of the program's functions that has most of the blame, with what it calls.
 * If that is only where all stacks start, it chooses the one with the most blame of its own.
 */
static struct suspect culprit_find(const struct study *study)
{
	g_autoptr(GPtrArray) suspects = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) by_function = g_hash_table_new(NULL, NULL);
	struct suspect inner = { 0 }, heaviest = { 0 };
	double total = 0;

	for (guint i = 0; i < study->branches->len; i++) {
		const struct branch *branch = study->branches->pdata[i];

		suspects_add(study, branch, suspects, by_function);
		total += MAX(blame_of(study, &branch->weight), 0);
	}
	for (guint i = 0; i < suspects->len; i++) {
		const struct suspect *suspect = suspects->pdata[i];

		if (suspect->depth > inner.depth && blame_of(study, &suspect->within) > total / 2 &&
		    root_owns(&study->root, suspect->function))
			inner = *suspect;
		if (suspect->own.ns &&
		    (!heaviest.function ||
		     blame_of(study, &suspect->own) > blame_of(study, &heaviest.own)))
			heaviest = *suspect;
	}
	heaviest.within = heaviest.own;
	return inner.function ? inner : heaviest;
}

static json_t *frame_describe(const struct frame *frame)
{
	const struct function *function = frame->function;

	return json_pack("{so so* so* so* so*}", "name", wire_text(function->short_name), "symbol",
			 function->name != function->short_name ? wire_text(function->name) : NULL,
			 function->is_kernel ? "module" : "binary",
			 function->binary ? wire_text(function->binary) : NULL, "kernel",
			 function->is_kernel ? json_true() : NULL, "inlined",
			 frame->inline_depth ? json_true() : NULL);
}

static json_t *weight_describe(const struct study *study, const struct weight *weight, json_t *row)
{
	bool is_sampled = study->states & 1 << CODE_RUNNING;

	json_object_set_new(row, is_sampled ? "samples" : "waits",
			    json_integer((json_int_t)weight->count));
	json_object_set_new(row, "duration_ns", json_integer(llround(MIN(weight->ns, 0x1p62))));
	if (!study->fast.nr_spans)
		return row;
	json_object_set_new(row, is_sampled ? "fast_samples" : "fast_waits",
			    json_integer((json_int_t)weight->fast_count));
	json_object_set_new(row, "fast_ns",
			    json_integer(llround(ceil(MIN(weight->fast_ns, 0x1p62)))));
	return row;
}

static json_t *branch_describe(const struct study *study, const struct branch *branch)
{
	json_t *frames = json_array();

	for (unsigned int i = 0; i < branch->depth; i++) {
		json_t *frame = frame_describe(branch->frames[i]);

		if (!root_owns(&study->root, branch->frames[i]->function) &&
		    i < branch->program_depth)
			json_object_set_new(frame, "library", json_true());
		json_array_append_new(frames, frame);
	}
	return weight_describe(study, &branch->weight,
			       json_pack("{so sb}", "frames", frames, "whole", !branch->is_cut));
}

/* Returns the innermost frame of the function in the stack, or NULL. Sets its nearest named caller.
 */
static const struct frame *frame_find(struct stack *stack, const struct function *function,
				      const struct function **caller)
{
	const struct path *path = stack_path(stack);

	for (unsigned int depth = path->depth; depth--;) {
		const struct frame *frame = path->frames[depth];

		if (frame->function != function)
			continue;
		while (depth && !path->frames[depth - 1]->function->is_named)
			depth--;
		*caller = depth ? path->frames[depth - 1]->function : NULL;
		return frame;
	}
	return NULL;
}

/* It gets the line that has the most of its time. One with no name gets its caller's instead. */
static json_t *culprit_describe(const struct study *study, const GArray *cells)
{
	g_autoptr(GHashTable) by_line =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	const struct suspect culprit = culprit_find(study);
	const struct function *caller = NULL;
	json_t *row = NULL;
	int64_t most_ns = -1;

	for (guint i = 0; culprit.function && i < cells->len; i++) {
		const struct frame *frame =
			frame_find(cell_at(cells, i)->stack, culprit.function, &caller);
		const char *caller_name =
			caller && !culprit.function->is_named ? caller->short_name : NULL;
		char *line = frame ? frame_line(frame) : NULL, *key;
		int64_t *ns;

		if (!frame)
			continue;
		key = line ? line : g_strdup(caller_name ? caller_name : "");
		ns = g_hash_table_lookup(by_line, key);
		ns = g_memdup2(&(int64_t){ ns_add(ns ? *ns : 0, cell_at(cells, i)->ns) },
			       sizeof(*ns));
		g_hash_table_replace(by_line, key, ns);
		if (*ns <= most_ns)
			continue;
		most_ns = *ns;
		json_decref(row);
		row = frame_describe(frame);
		if (*key)
			json_object_set_new(row, line ? "line" : "caller", wire_text(key));
	}
	if (!row || (study->states & 1 << CODE_RUNNING && culprit.within.count < TELLING_SAMPLES)) {
		json_decref(row);
		return NULL;
	}
	return weight_describe(study, &culprit.within, row);
}

static void study_fill(struct study *study, const GArray *cells)
{
	for (guint i = 0; i < cells->len; i++)
		study->states |= 1U << cell_at(cells, i)->state;
	for (guint i = 0; i < cells->len; i++)
		branch_add(study, cell_at(cells, i), false);
	for (guint i = 0; i < study->fast.cells->len; i++) {
		if (study->states & 1U << cell_at(study->fast.cells, i)->state)
			branch_add(study, cell_at(study->fast.cells, i), true);
	}
	/* A cause that takes as long in the fast spans has made no difference to look for. */
	study->goes_by_excess = study->total.ns > 1.1 * study->total.fast_ns;
	g_ptr_array_sort_with_data(study->branches, branch_compare, study);
}

static json_t *study_describe(const struct study *study, const GArray *cells)
{
	json_t *stacks = json_array(), *fast = NULL, *culprit = NULL;
	json_int_t nr_stacks = 0;

	for (guint i = 0; i < study->branches->len; i++) {
		const struct branch *branch = study->branches->pdata[i];

		if (branch->weight.ns && nr_stacks++ < MAX_STACKS)
			json_array_append_new(stacks, branch_describe(study, branch));
	}
	if (study->fast.nr_spans)
		fast = json_pack("{sI sI sI}", "count", (json_int_t)study->fast.nr_spans, "max_ns",
				 (json_int_t)study->fast.most_ns, "total_ns",
				 (json_int_t)study->fast.total_ns);
	/* No function answers for a wait for a CPU. */
	if (study->states != 1 << CODE_RUNNABLE)
		culprit = culprit_describe(study, cells);
	return weight_describe(study, &study->total,
			       json_pack("{so* so sI so*}", "function", culprit, "stacks", stacks,
					 "stack_count", nr_stacks, "fast_spans", fast));
}

json_t *code_describe(struct code_excerpt *excerpt, const uint64_t *causes, size_t nr_causes)
{
	g_autoptr(GHashTable) wanted = g_hash_table_new(g_int64_hash, g_int64_equal);
	g_autoptr(GArray) all = NULL, cells = cells_new();
	struct study study;
	json_t *described;

	if (!excerpt)
		return NULL;
	for (size_t i = 0; i < nr_causes; i++)
		g_hash_table_add(wanted, (void *)&causes[i]);
	all = excerpt_sum(excerpt);
	for (guint i = 0; i < all->len; i++) {
		if (g_hash_table_contains(wanted, &cell_at(all, i)->key))
			g_array_append_vals(cells, cell_at(all, i), 1);
	}
	if (!cells->len)
		return NULL;
	study = (struct study){ .fast = cohort_fast(excerpt->code, excerpt->label,
						    excerpt->span_ns),
				.branches = g_ptr_array_new_with_free_func(g_free),
				.by_frames = g_hash_table_new(branch_hash, branch_equal) };
	study.root = root_find(excerpt->label, all, study.fast.cells);
	study_fill(&study, cells);
	described = study_describe(&study, cells);
	g_hash_table_unref(study.by_frames);
	g_ptr_array_unref(study.branches);
	g_array_unref(study.fast.cells);
	return described;
}
