// SPDX-License-Identifier: MIT
/* The hottest stacks of a cause, and the function that answers for it, as a report has them. */
#include <math.h>

#include "tools/code/study.h"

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
	bool is_sampled = study_is_sampled(study);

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

		if (branch->frames[i] == &ellipsis && i >= branch->program_depth)
			json_object_set_new(frame, "kernel", json_true());
		if (!root_owns(&study->root, branch->frames[i]->function) &&
		    i < branch->program_depth)
			json_object_set_new(frame, "library", json_true());
		json_array_append_new(frames, frame);
	}
	if (branch->is_open)
		json_array_append_new(
			frames,
			json_pack("{ss so*}", "name", "...", "kernel",
				  branch->depth > branch->program_depth ? json_true() : NULL));
	return weight_describe(study, &branch->weight,
			       json_pack("{so sb}", "frames", frames, "whole", !branch->is_cut));
}

/* Returns the innermost frame of the function in the stack, or NULL. */
static const struct frame *frame_find(struct stack *stack, const struct function *function)
{
	const struct path *path = stack_path(stack);

	for (unsigned int depth = path->depth; depth--;) {
		if (path->frames[depth]->function == function)
			return path->frames[depth];
	}
	return NULL;
}

/* Describes the function, with the line that has the most of its time. */
static json_t *function_describe(const struct function *function, const GArray *cells)
{
	g_autoptr(GHashTable) by_line = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	const struct frame *hottest = &(struct frame){ .function = function };
	int64_t most_ns = -1;
	json_t *row;

	for (guint i = 0; i < cells->len; i++) {
		const struct frame *frame = frame_find(cell_at(cells, i)->stack, function);
		int64_t *ns = frame ? g_hash_table_lookup(by_line, frame_line(frame)) : NULL;

		if (!frame)
			continue;
		if (!ns) {
			ns = g_new0(int64_t, 1);
			g_hash_table_insert(by_line, (void *)frame_line(frame), ns);
		}
		*ns = ns_add(*ns, cell_at(cells, i)->ns);
		if (*ns > most_ns) {
			most_ns = *ns;
			hottest = frame;
		}
	}
	row = frame_describe(hottest);
	if (hottest->site && *frame_line(hottest))
		json_object_set_new(row, "line", wire_text(frame_line(hottest)));
	return row;
}

static json_t *culprit_describe(const struct study *study, const struct culprit *culprit)
{
	json_t *row = culprit->function ? function_describe(culprit->function, study->cells) : NULL;

	if (culprit->caller)
		json_object_set_new(row, "caller", wire_text(culprit->caller->short_name));
	if (culprit->callee) {
		json_t *callee = frame_describe(&(struct frame){ .function = culprit->callee });

		json_object_set_new(row, "callee",
				    weight_describe(study, &culprit->callee_weight, callee));
	}
	return row ? weight_describe(study, &culprit->weight, row) : NULL;
}

static json_t *study_describe(struct study *study)
{
	const struct culprit culprit = culprit_find(study);
	json_t *stacks = json_array(), *fast = NULL;
	json_int_t nr_stacks = 0;

	branches_coarsen(study);
	branches_favour(study, culprit.function);
	for (guint i = 0; i < study->branches->len; i++) {
		const struct branch *branch = study->branches->pdata[i];

		if (branch->weight.ns && nr_stacks++ < MAX_STACKS)
			json_array_append_new(stacks, branch_describe(study, branch));
	}
	if (study->fast.nr_spans)
		fast = json_pack("{sI sI sI}", "count", (json_int_t)study->fast.nr_spans, "max_ns",
				 (json_int_t)study->fast.most_ns, "total_ns",
				 (json_int_t)study->fast.total_ns);
	return weight_describe(study, &study->total,
			       json_pack("{so* so sI so*}", "function",
					 culprit_describe(study, &culprit), "stacks", stacks,
					 "stack_count", nr_stacks, "fast_spans", fast));
}

json_t *code_describe(struct code_excerpt *excerpt, const uint64_t *causes, size_t nr_causes,
		      int64_t ns)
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
	study = (struct study){ .cells = cells, .cause_ns = (double)ns };
	study.fast = cohort_fast(excerpt->code, excerpt->label, excerpt->span_ns);
	study.root = root_find(excerpt->label, all, study.fast.cells);
	if (!excerpt->code->has_short_waits && cell_at(cells, 0)->state != CODE_RUNNING) {
		study.fast.nr_spans = 0;
		g_array_set_size(study.fast.cells, 0);
	}
	branches_find(&study);
	described = study_describe(&study);
	if (study.states == 1 << CODE_RUNNABLE)
		json_object_set_new(described, "runnable", json_true());
	g_ptr_array_unref(study.branches);
	g_array_unref(study.fast.cells);
	return described;
}
