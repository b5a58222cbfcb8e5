// SPDX-License-Identifier: MIT
/* Groups the stacks of a cause into the lines of a report. */
#include "tools/code/study.h"

/* Stacks are scattered if this many of them have less than half of the time. */
#define FEW_STACKS 3

/* With fewer samples or waits than these, chance would decide which starts are heavy. */
#define MANY_STACKS 40

/* A branch is heavy if it has this part of the time. */
#define HEAVY_FRACTION 10

static const struct function missing_functions = { .name = "...",
						   .short_name = "...",
						   .is_library = true };
const struct frame ellipsis = { .function = &missing_functions };

static void branch_free(void *data)
{
	struct branch *branch = data;

	g_free(branch->frames);
	g_free(branch);
}

/* Of a long run of a library's frames it takes the first and the last. The kernel gets one more. */
static void branch_fill(struct branch *branch, const struct root *root, const struct path *path,
			unsigned int first, bool is_brief)
{
	branch->frames = g_new(const struct frame *, path->depth - first);
	for (unsigned int end; first < path->depth; first = end) {
		bool is_kernel = first >= path->program_depth;
		unsigned int limit = is_kernel ? path->depth : path->program_depth;
		unsigned int nr_last = 1 + is_kernel;

		end = first;
		while ((is_brief || is_kernel) && end < limit &&
		       !root_owns(root, path->frames[end]->function))
			end++;
		end = MAX(end, first + 1);
		branch->frames[branch->depth++] = path->frames[first++];
		if (end - first > nr_last + 1) {
			branch->frames[branch->depth++] = &ellipsis;
			first = end - nr_last;
		}
		while (first < end)
			branch->frames[branch->depth++] = path->frames[first++];
		if (!is_kernel)
			branch->program_depth = branch->depth;
	}
}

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

bool branch_has(const struct branch *branch, const struct function *function)
{
	for (unsigned int i = 0; i < branch->depth; i++) {
		if (branch->frames[i]->function == function)
			return true;
	}
	return false;
}

static struct weight weight_of(const struct study *study, const struct cell *cell, bool is_fast)
{
	uint64_t count = cell->state == CODE_RUNNING || !study_is_sampled(study) ? cell->count : 0;
	double ns = (double)cell->ns;

	if (is_fast)
		return (struct weight){ .fast_count = count,
					.fast_ns = ns / (double)study->fast.nr_spans };
	return (struct weight){ .count = count, .ns = ns };
}

/* Samples scatter in the kernel. Those of one call are one branch, with the frames they share. */
static void branch_add(struct study *study, GHashTable *known, const struct cell *cell,
		       struct weight weight, bool is_brief)
{
	struct branch wanted = { 0 }, *branch;
	unsigned int first = root_apply(&study->root, cell->stack, &wanted.is_cut);

	branch_fill(&wanted, &study->root, stack_path(cell->stack), first, is_brief);
	wanted.key_depth = wanted.depth;
	if (cell->state != CODE_BLOCKED)
		wanted.key_depth = MIN(wanted.depth, wanted.program_depth + 1);
	branch = g_hash_table_lookup(known, &wanted);
	if (branch) {
		if (weight.ns)
			branch->depth = shared_depth(branch, &wanted);
		g_free(wanted.frames);
	} else {
		branch = g_memdup2(&wanted, sizeof(wanted));
		g_hash_table_add(known, branch);
		g_ptr_array_add(study->branches, branch);
	}
	weight_add(&branch->weight, &weight);
	weight_add(&study->total, &weight);
}

static void branches_fill(struct study *study, bool is_brief)
{
	g_autoptr(GHashTable) known = g_hash_table_new(branch_hash, branch_equal);

	g_ptr_array_set_size(study->branches, 0);
	study->total = (struct weight){ 0 };
	for (guint i = 0; i < study->cells->len; i++) {
		const struct cell *cell = cell_at(study->cells, i);

		branch_add(study, known, cell, weight_of(study, cell, false), is_brief);
	}
	for (guint i = 0; i < study->fast.cells->len; i++) {
		const struct cell *cell = cell_at(study->fast.cells, i);

		if (study->states & 1U << cell->state)
			branch_add(study, known, cell, weight_of(study, cell, true), is_brief);
	}
}

static int branch_compare(const void *first, const void *second, void *study)
{
	const struct branch *a = *(void *const *)first, *b = *(void *const *)second;
	double blame_a = blame_of(study, &a->weight), blame_b = blame_of(study, &b->weight);

	if (!a->weight.ns != !b->weight.ns)
		return a->weight.ns ? -1 : 1;
	if (a->has_culprit != b->has_culprit)
		return a->has_culprit ? -1 : 1;
	return (blame_a < blame_b) - (blame_a > blame_b);
}

void branches_find(struct study *study)
{
	for (guint i = 0; i < study->cells->len; i++)
		study->states |= 1U << cell_at(study->cells, i)->state;
	study->branches = g_ptr_array_new_with_free_func(branch_free);
	branches_fill(study, true);
	/* A cause that takes as long in the fast spans has made no difference to look for. */
	study->goes_by_excess = study->total.ns > 1.1 * study->total.fast_ns;
	g_ptr_array_sort_with_data(study->branches, branch_compare, study);
}

/* Returns the function at that depth with the most time among @branches, or NULL if it has too
 * little. */
static const struct function *heaviest_find(const GPtrArray *branches, unsigned int depth,
					    bool is_cut, double least_ns)
{
	g_autoptr(GHashTable) sums = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	const struct function *heaviest = NULL;

	for (guint i = 0; i < branches->len; i++) {
		const struct branch *branch = branches->pdata[i];
		const struct function *function =
			depth < branch->key_depth ? branch->frames[depth]->function : NULL;
		double *ns = g_hash_table_lookup(sums, function);

		if (!function || branch->is_cut != is_cut)
			continue;
		if (!ns) {
			ns = g_new0(double, 1);
			g_hash_table_insert(sums, (void *)function, ns);
		}
		*ns += branch->weight.ns;
		if (*ns > least_ns) {
			least_ns = *ns;
			heaviest = function;
		}
	}
	return heaviest;
}

/* Takes the branches with the longest start that is heavy out of @fine, and returns them as one; or
 * NULL. */
static struct branch *bough_cut(GPtrArray *fine, bool is_cut, double heavy_ns)
{
	g_autoptr(GPtrArray) members = g_ptr_array_new();
	const struct function *function;
	struct branch *bough = NULL;
	unsigned int depth = 0;
	guint nr_left = 0;

	g_ptr_array_extend(members, fine, NULL, NULL);
	for (; (function = heaviest_find(members, depth, is_cut, heavy_ns)); depth++) {
		for (guint i = members->len; i--;) {
			const struct branch *branch = members->pdata[i];

			if (branch->is_cut != is_cut || depth >= branch->key_depth ||
			    branch->frames[depth]->function != function)
				g_ptr_array_remove_index_fast(members, i);
		}
	}
	if (!depth)
		return NULL;
	bough = g_new(struct branch, 1);
	*bough = *(struct branch *)members->pdata[0];
	bough->frames = g_memdup2(bough->frames, depth * sizeof(struct frame *));
	bough->depth = bough->key_depth = depth;
	bough->program_depth = MIN(bough->program_depth, depth);
	bough->weight = (struct weight){ 0 };
	for (guint i = 0; i < fine->len; i++) {
		struct branch *branch = fine->pdata[i];

		if (branch->is_cut != is_cut || shared_depth(branch, bough) < depth) {
			fine->pdata[nr_left++] = branch;
			continue;
		}
		weight_add(&bough->weight, &branch->weight);
		bough->is_open |= branch->weight.ns && branch->depth > depth;
		branch_free(branch);
	}
	g_ptr_array_set_size(fine, (gint)nr_left);
	return bough;
}

void branches_coarsen(struct study *study)
{
	g_autoptr(GPtrArray) fine = g_ptr_array_new();
	struct branch *bough;
	double few_ns = 0;

	for (guint i = 0; i < MIN(study->branches->len, FEW_STACKS); i++)
		few_ns += MAX(
			blame_of(study, &((struct branch *)study->branches->pdata[i])->weight), 0);
	if (study->total.count < MANY_STACKS || few_ns >= blame_of(study, &study->total) / 2)
		return;
	branches_fill(study, false);
	while (study->branches->len)
		g_ptr_array_add(fine,
				g_ptr_array_steal_index(study->branches, study->branches->len - 1));
	for (int is_cut = 0; is_cut < 2; is_cut++) {
		while ((bough = bough_cut(fine, is_cut, study->total.ns / HEAVY_FRACTION)))
			g_ptr_array_add(study->branches, bough);
	}
	g_ptr_array_extend(study->branches, fine, NULL, NULL);
	g_ptr_array_sort_with_data(study->branches, branch_compare, study);
}

void branches_favour(struct study *study, const struct function *function)
{
	for (guint i = 0; i < study->branches->len; i++) {
		struct branch *branch = study->branches->pdata[i];

		branch->has_culprit = branch->weight.ns > study->total.ns / HEAVY_FRACTION &&
				      branch_has(branch, function);
	}
	g_ptr_array_sort_with_data(study->branches, branch_compare, study);
}
