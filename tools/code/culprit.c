// SPDX-License-Identifier: MIT
/* Finds the function that answers for a cause. It is the program's own, if it can be. */
#include "tools/code/study.h"

/* Fewer samples than these may well have fallen on code that took little of the time. */
#define TELLING_SAMPLES 5

/* A function stands out only with this part of the blame. */
#define TELLING_FRACTION 5

struct suspect {
	const struct function *function;
	struct weight within;
	struct weight own; /* without the calls of the program's own functions */
	const struct branch *latest;
	unsigned int depth; /* in the heaviest branch that has it */
};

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

/* Returns the innermost of the program's functions that has that much blame, with what it calls. */
static const struct suspect *innermost_find(const struct study *study, const GPtrArray *suspects,
					    double blame)
{
	const struct suspect *inner = NULL;

	for (guint i = 0; i < suspects->len; i++) {
		const struct suspect *suspect = suspects->pdata[i];

		if (suspect->depth > (inner ? inner->depth : 0) &&
		    blame_of(study, &suspect->within) > blame &&
		    root_owns(&study->root, suspect->function))
			inner = suspect;
	}
	return inner;
}

/* Whether nearly all of the culprit's time is within that function. */
static bool is_under(const struct study *study, const struct suspect *culprit,
		     const struct function *function)
{
	double ns = 0;

	for (guint i = 0; i < study->branches->len; i++) {
		const struct branch *branch = study->branches->pdata[i];

		if (branch_has(branch, function) && branch_has(branch, culprit->function))
			ns += branch->weight.ns;
	}
	return ns >= 0.9 * culprit->within.ns;
}

/*
 * Returns the outermost caller that no fast span was seen in, which is where the slow one took
 * another way. Failing that, a function with no name gets its nearest caller that has one.
 */
static const struct function *caller_find(const struct study *study, const GPtrArray *suspects,
					  const struct suspect *culprit)
{
	const struct suspect *parting = NULL, *nearest = NULL;

	for (guint i = 0; i < suspects->len; i++) {
		const struct suspect *suspect = suspects->pdata[i];

		if (suspect->depth >= culprit->depth ||
		    suspect->within.ns < 0.9 * culprit->within.ns || !suspect->function->is_named ||
		    !root_owns(&study->root, suspect->function) ||
		    !is_under(study, culprit, suspect->function))
			continue;
		if (study->root.function && study->fast.nr_spans && suspect->depth &&
		    !suspect->within.fast_ns && (!parting || suspect->depth < parting->depth))
			parting = suspect;
		if (!nearest || suspect->depth > nearest->depth)
			nearest = suspect;
	}
	if (parting)
		return parting->function;
	return nearest && !culprit->function->is_named ? nearest->function : NULL;
}

static const struct suspect *heaviest_find(const struct study *study, const GPtrArray *suspects,
					   double blame)
{
	const struct suspect *heaviest = NULL;

	for (guint i = 0; i < suspects->len; i++) {
		const struct suspect *suspect = suspects->pdata[i];

		if (blame_of(study, &suspect->own) > blame) {
			blame = blame_of(study, &suspect->own);
			heaviest = suspect;
		}
	}
	return heaviest;
}

/* Returns the library's function by which the branch leaves the program from @caller, or NULL. */
static const struct function *entry_find(const struct study *study, const struct branch *branch,
					 const struct function *caller)
{
	unsigned int owner = owner_find(study, branch);

	return owner + 1 < branch->program_depth && branch->frames[owner]->function == caller ?
		       branch->frames[owner + 1]->function :
		       NULL;
}

/* A call of libc's says less than the name of its caller does, if that has one. */
static void callee_find(const struct study *study, struct culprit *culprit)
{
	const struct function *callee = NULL;
	double most_ns = 0;

	for (guint i = 0; i < study->branches->len; i++) {
		const struct branch *branch = study->branches->pdata[i];
		const struct function *entry = entry_find(study, branch, culprit->function);

		if (entry && branch->weight.ns > most_ns) {
			most_ns = branch->weight.ns;
			callee = entry;
		}
	}
	if (!callee || !callee->is_named ||
	    (culprit->function->is_named && function_is_of_runtime(callee)))
		return;
	for (guint i = 0; i < study->branches->len; i++) {
		const struct branch *branch = study->branches->pdata[i];

		if (entry_find(study, branch, culprit->function) == callee)
			weight_add(&culprit->callee_weight, &branch->weight);
	}
	if (culprit->callee_weight.ns >= 0.9 * culprit->weight.ns)
		culprit->callee = callee;
}

/*
 * Chooses the innermost function that has three quarters of the blame, or else half. If that is
 * only where the stacks start, it chooses the one with the most blame of its own. Any function
 * may have had the time with no stacks, so that must be less than the chosen one's.
 */
struct culprit culprit_find(const struct study *study)
{
	g_autoptr(GPtrArray) suspects = g_ptr_array_new_with_free_func(g_free);
	g_autoptr(GHashTable) by_function = g_hash_table_new(NULL, NULL);
	const struct suspect *inner, *found;
	double unseen_ns = MAX(study->cause_ns - study->total.ns, 0);
	/* Samples stand for the time between them, and never add up to it exactly. */
	double total = study_is_sampled(study) ? 0 : unseen_ns;
	struct culprit culprit;
	struct suspect chosen;

	for (guint i = 0; i < study->branches->len; i++) {
		const struct branch *branch = study->branches->pdata[i];

		suspects_add(study, branch, suspects, by_function);
		total += MAX(blame_of(study, &branch->weight), 0);
	}
	inner = innermost_find(study, suspects, 0.75 * total);
	if (!inner)
		inner = innermost_find(study, suspects, 0.5 * total);
	found = inner ? inner : heaviest_find(study, suspects, total / TELLING_FRACTION);
	/* No function answers for a wait for a CPU. */
	if (!found || study->states == 1 << CODE_RUNNABLE)
		return (struct culprit){ 0 };
	chosen = *found;
	chosen.within = inner ? chosen.within : chosen.own;
	if (study_is_sampled(study) && chosen.within.count < TELLING_SAMPLES)
		return (struct culprit){ 0 };
	if (unseen_ns > (study_is_sampled(study) ? study->total.ns : chosen.within.ns))
		return (struct culprit){ 0 };
	culprit = (struct culprit){ .function = chosen.function,
				    .caller = caller_find(study, suspects, &chosen),
				    .weight = chosen.within };
	callee_find(study, &culprit);
	return culprit;
}
