/* SPDX-License-Identifier: MIT */
/*
 * Where a thread's time went, in bounded memory. The latest segments are kept as they were. Older
 * ones are blended: within each slice of time those with one cause become one, which loses their
 * order and keeps their sum. No slice crosses the start of an open span, so its sums stay exact.
 * A slice is also short for its age, so that little of any other recent time lies in a cut slice.
 */
#ifndef WEFT_REPORT_HISTORY_H
#define WEFT_REPORT_HISTORY_H

#include "tools/spans/spans.h"

enum cause_kind {
	CAUSE_UNKNOWN,
	CAUSE_RUNNING, /* what: the system call, if any; detail: a frequency below the highest */
	CAUSE_FAULTING,
	CAUSE_INTERRUPTED, /* what */
	CAUSE_PREEMPTED, /* by */
	CAUSE_WOKEN, /* by: the thread that has the CPU */
	CAUSE_BLOCKED, /* what: the call; by, or else detail: the waker */
	CAUSE_LOCK, /* what: the lock; by: its holder; detail: where that took it */
	CAUSE_CALL, /* what: a call, in a trace that does not say whether it blocked */
	CAUSE_UNBORN, /* by: the thread that then started it */
	CAUSE_RECLAIM, /* what: the kind of reclaim, in which it ran */
	CAUSE_THROTTLED, /* it ran; detail: at which frequency, and what held the CPU there */
};

/* A priority is the kernel's plus this, so that 0 is an unknown one. The least is the highest. */
#define PRIORITY_OFFSET 2

/* The texts last, and equal ones are at one address. Any member may be NULL. */
struct cause {
	enum cause_kind kind;
	const char *what, *detail;
	const struct thread *by;
	bool has_others; /* that may have had the CPU too, unseen */
	bool lacks_wake; /* the time of a block lasts until the thread ran again */
};

struct segment {
	int64_t begin_ns, end_ns;
	struct cause cause;
	const struct thread *awaited; /* which ended a later sleep of the same wait; or NULL */
	int cpu; /* on which it ran or waited to, or -1 */
	bool blended;
	bool continues; /* the slice of the one before it, so the edge between them means nothing */
	uint8_t priority; /* of the thread, while it was off the CPUs */
	uint8_t rival_priority; /* of the thread that had its CPU */
};

struct period {
	int64_t begin_ns, end_ns;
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

/* The thread's priority has changed while it was in that queue, and the trace does not say when. */
void history_forget_priority(struct history *history);

/* The thread has been in @call since @begin_ns, which only the return from it has shown. */
void history_name_call(struct history *history, int64_t begin_ns, const char *call);

/* The sleeps since @begin_ns were one wait, which @thread has now ended. */
void history_name_awaited(struct history *history, int64_t begin_ns, const struct thread *thread);

/* Whether the thread is known to have run for at most @most_ns since @begin_ns. */
bool history_is_idle(const struct history *history, int64_t begin_ns, int64_t most_ns);

/* Returns the segment that ends at @end_ns, or NULL if there is none or it is blended. */
struct segment *history_find(struct history *history, int64_t end_ns);

/*
 * Leaves about @nr_exact segments as they are. Of the rest it drops what precedes @from_ns, and
 * blends the remainder. No slice crosses the times in @edges, which are in order.
 */
void history_shrink(struct history *history, guint nr_exact, const GArray *edges, int64_t from_ns);

/*
 * Returns the segments of @periods, which are in order. First it cuts from those the times that the
 * history does not have, and the parts of slices.
 */
GArray *history_gather(const struct history *history, GArray *periods);

/* Takes what history_gather() returned, and returns segments that are few enough to keep. */
GArray *segments_reduce(GArray *segments, const GArray *periods);

/*
 * Segments that fill just that time, few enough to keep and to draw. What the history lacks is
 * unknown, and so is a part of a slice.
 */
GArray *history_window(const struct history *history, int64_t begin_ns, int64_t end_ns);

/* One segment for each cause, the longest first. Only their lengths mean anything. */
GArray *segments_sum(const GArray *segments);

/* Whether the thread could not go on until @cause->by had done something. */
static inline bool cause_is_wait(const struct cause *cause)
{
	return cause->by && (cause->kind == CAUSE_BLOCKED || cause->kind == CAUSE_LOCK ||
			     cause->kind == CAUSE_UNBORN);
}

/* Returns the thread that was waited for in that time, or NULL. */
static inline const struct thread *segment_awaited(const struct segment *segment)
{
	return cause_is_wait(&segment->cause) ? segment->cause.by : segment->awaited;
}

static inline bool cause_is_queued(const struct cause *cause)
{
	return cause->kind == CAUSE_PREEMPTED || cause->kind == CAUSE_WOKEN;
}

static inline int64_t segment_ns(const struct segment *segment)
{
	return segment->end_ns - segment->begin_ns;
}

int64_t segments_ns(const GArray *segments);

#endif
