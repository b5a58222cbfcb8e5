/* SPDX-License-Identifier: MIT */
/* The stacks of one cause, set against those of the fast spans. */
#ifndef WEFT_CODE_STUDY_H
#define WEFT_CODE_STUDY_H

#include "tools/code/tally.h"

#define MAX_STACKS 10

/* In the slow span, and in all the fast ones together. */
struct weight {
	uint64_t count, fast_count;
	double ns, fast_ns; /* the second is the mean */
};

/* The stacks that look the same in a report. */
struct branch {
	const struct frame **frames; /* of one of them */
	unsigned int depth, program_depth;
	unsigned int key_depth; /* the frames by which they are told from others */
	bool is_cut; /* it lacks callers */
	bool is_open; /* it stands for stacks that go on in different ways */
	bool has_culprit;
	struct weight weight;
};

struct study {
	struct root root;
	struct cohort fast;
	const GArray *cells;
	unsigned int states; /* a bit for each that the cause has */
	GPtrArray *branches; /* those with the most blame first */
	struct weight total;
	double cause_ns; /* with the time that has no stacks */
	bool goes_by_excess; /* over the fast spans */
};

/* Stands for frames that are left out. */
extern const struct frame ellipsis;

static inline bool study_is_sampled(const struct study *study)
{
	return study->states & 1 << CODE_RUNNING;
}

static inline void weight_add(struct weight *sum, const struct weight *part)
{
	sum->count += part->count;
	sum->fast_count += part->fast_count;
	sum->ns += part->ns;
	sum->fast_ns += part->fast_ns;
}

static inline double blame_of(const struct study *study, const struct weight *weight)
{
	return study->goes_by_excess ? weight->ns - weight->fast_ns : weight->ns;
}

/* branches.c: fills in the rest, from the root, the fast spans and the cells. */
void branches_find(struct study *study);

/* Where no few stacks have most of the time, it joins those that start alike. */
void branches_coarsen(struct study *study);

/* Moves the heavy branches that have the function to the front. */
void branches_favour(struct study *study, const struct function *function);
bool branch_has(const struct branch *branch, const struct function *function);

/* The function that answers for a cause. */
struct culprit {
	const struct function *function; /* NULL if none stands out */
	const struct function *caller; /* that is worth naming with it; or NULL */
	const struct function *callee; /* of a library, which has nearly all of its time; or NULL */
	struct weight weight, callee_weight;
};

/* culprit.c */
struct culprit culprit_find(const struct study *study);

#endif
