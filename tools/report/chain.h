/* SPDX-License-Identifier: MIT */
/*
 * Follows a thread's waits. Each thread that it waited for is a link, which explains that thread
 * over the time of those waits, and may have links of its own.
 */
#ifndef WEFT_REPORT_CHAIN_H
#define WEFT_REPORT_CHAIN_H

#include "tools/report/analysis.h"

/* A span that a link names. One that is still open may yet turn out to have no time. */
struct citation {
	const struct span_label *label; /* NULL if it has none */
	int64_t begin_ns, end_ns;
	bool is_open;
	char *fields;
};

/* A thread whose priority is above that of both the link's thread and its rival. */
struct victim {
	const struct task *task;
	uint8_t priority; /* or 0 if there is none */
};

struct link {
	const struct task *task;
	GArray *periods; /* in which it is explained */
	struct period
		split; /* the longest wait that took several sleeps, from the first to the last */
	GArray *segments; /* of those periods; NULL if it is earlier in the chain too */
	struct code_excerpt *code; /* of those periods; or NULL */
	GPtrArray *citations; /* of the spans that it was in */
	struct citation *last; /* the span that it ended last before its longest period; or NULL */
	GPtrArray *links;
	GPtrArray *rivals; /* links for the threads that had its CPU in an inversion */
	struct victim victim;
};

/* Returns the links for that time of the task, or NULL if there are none. */
GPtrArray *chain_follow(struct analysis *analysis, struct task *task, int64_t begin_ns,
			int64_t end_ns);

/* Whether the link's thread was kept off its CPU in an inversion. */
static inline bool segment_is_inverted(const struct segment *segment, struct victim victim)
{
	return victim.priority && cause_is_queued(&segment->cause) && segment->cause.by &&
	       segment->cause.by->tid && segment->priority > victim.priority &&
	       segment->rival_priority > victim.priority;
}

/*
 * chain-rows.c: adds "waited_for" and "inversions" to @row, which explains @segments from @begin_ns
 * on. @links may be NULL.
 */
void chain_describe(struct analysis *analysis, const GPtrArray *links, const GArray *segments,
		    int64_t begin_ns, json_t *row);

/* Returns the thread with its priority, which must be known. */
json_t *party_describe(const struct thread *thread, uint8_t priority);

/* citations.c: takes each span that closes, in a trace that can show a wait for a thread. */
void citations_take(struct analysis *analysis, const struct span *span, struct thread *end_thread);

size_t past_spans_bytes(const struct task *task);
void past_spans_free(struct task *task);

/* Finds the spans that the link's thread was in. */
void citations_find(struct analysis *analysis, struct link *link);
void citation_release(void *citation);

/* How much of @periods lies between the two times. */
int64_t periods_overlap_ns(const GArray *periods, int64_t begin_ns, int64_t end_ns);

#endif
