/* SPDX-License-Identifier: MIT */
/*
 * Where a thread's time went, in bounded memory. The latest segments are kept as they were. Older
 * ones are blended: within each slice of time those with one cause become one, which loses their
 * order and keeps their sum. No slice crosses the start of an open span, so its sums stay exact.
 */
#ifndef WEFT_REPORT_HISTORY_H
#define WEFT_REPORT_HISTORY_H

#include "tools/spans/spans.h"

enum cause_kind {
	CAUSE_UNKNOWN,
	CAUSE_RUNNING, /* what: the system call, if any */
	CAUSE_FAULTING,
	CAUSE_INTERRUPTED, /* what */
	CAUSE_PREEMPTED, /* by */
	CAUSE_WOKEN, /* by: the thread that has the CPU */
	CAUSE_BLOCKED, /* what: the call; by, or else detail: the waker */
	CAUSE_LOCK, /* what: the lock; by: its holder; detail: where that took it */
	CAUSE_CALL, /* what: a call, in a trace that does not say whether it blocked */
};

/* The texts last, and equal ones are at one address. Any member may be NULL. */
struct cause {
	enum cause_kind kind;
	const char *what, *detail;
	const struct thread *by;
	bool has_others; /* that may have had the CPU too, unseen */
};

struct segment {
	int64_t begin_ns, end_ns;
	struct cause cause;
	int cpu; /* on which it ran or waited to, or -1 */
	bool blended;
	bool continues; /* the slice of the one before it, so the edge between them means nothing */
};

/* All zeroes is an empty one. */
struct history {
	GArray *segments; /* in order, with no gap */
	guint room;
};

int cause_compare(const struct cause *a, const struct cause *b);

/* Returns whether it is time for history_shrink(). */
bool history_add(struct history *history, const struct segment *segment);

/* The thread has left the run queue of @cpu, and the trace does not say when. */
void history_forget_queue(struct history *history, int cpu);

/*
 * Leaves about @nr_exact segments as they are. Of the rest it drops what precedes all @edges,
 * unless
 * @keep_all, and blends the remainder. No slice crosses those times, which are in order.
 */
void history_shrink(struct history *history, guint nr_exact, const GArray *edges, bool keep_all);

/*
 * Segments that fill just that time, few enough to keep and to draw. What the history lacks is
 * unknown, and so is a part of a slice.
 */
GArray *history_window(const struct history *history, int64_t begin_ns, int64_t end_ns);

/* One segment for each cause, the longest first. Only their lengths mean anything. */
GArray *segments_sum(const GArray *segments);

static inline int64_t segment_ns(const struct segment *segment)
{
	return segment->end_ns - segment->begin_ns;
}

#endif
