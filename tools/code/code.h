/* SPDX-License-Identifier: MIT */
/*
 * Which code a thread's time went to. Each thread with stacks has a log, in bounded memory. An
 * excerpt copies some of its time, and outlasts it. Nothing gets a name until it is described.
 *
 * The caller knows the causes of a thread's time, and gives each a number of its own choice.
 */
#ifndef WEFT_CODE_CODE_H
#define WEFT_CODE_CODE_H

#include "daemon/base/wire.h"
#include "tools/spans/spans.h"

enum code_state {
	CODE_RUNNING, /* or not known to be off its CPU */
	CODE_BLOCKED,
	CODE_RUNNABLE,
	CODE_TICKING, /* in an interrupt such as takes a sample, which is of the cause before it */
};

struct code;
struct code_log;
struct code_excerpt;
struct stack;

struct code *code_new(void);

/* Takes an event that has a name for later stacks. */
void code_take_name(struct code *code, const struct event *event);

/*
 * Takes a stack of @thread, whose @log starts as NULL. Only chosen threads are in the flame graphs
 * of the whole time. Returns whether the thread's time should now be settled.
 */
bool code_take(struct code *code, const struct event *event, const struct span_thread *thread,
	       struct code_log **log, bool is_chosen);

/* Says what the thread did in that time. Such times follow each other, and none is still to come.
 */
void code_log_settle(struct code_log *log, int64_t begin_ns, int64_t end_ns, enum code_state state,
		     uint64_t cause);

/* Gives the settled time from @begin_ns on that had one cause another. */
void code_log_rename(struct code_log *log, int64_t begin_ns, uint64_t cause, uint64_t new_cause);

/* Returns the stack of the thread's present wait, or NULL. Equal stacks are at one address. */
const struct stack *code_log_waiting(const struct code_log *log);

/* Whether the log has samples that are later than its settled time. */
bool code_log_is_behind(const struct code_log *log);
size_t code_log_bytes(const struct code_log *log);
void code_log_free(struct code_log *log);

/* Counts a finished span, whose time is settled, for the comparison with slower ones. @log may be
 * NULL. */
void code_span_count(struct code *code, const struct code_log *log, const struct span *span);

/*
 * Adds a settled time of @log, which may be NULL, to @excerpt. That starts as NULL, and stays so if
 * there are no stacks. The times that are added to one excerpt must not overlap.
 */
void code_excerpt_add(struct code_excerpt **excerpt, const struct code_log *log, int64_t begin_ns,
		      int64_t end_ns);

/* Adds a time after the settled one, in which the thread is still in its latest wait. */
void code_excerpt_add_wait(struct code_excerpt *excerpt, const struct code_log *log,
			   int64_t begin_ns, int64_t end_ns, enum code_state state, uint64_t cause);

/* Leaves what is earlier out of later descriptions. */
void code_excerpt_set_start(struct code_excerpt *excerpt, int64_t from_ns);

/* Says that the excerpt is a whole span. It is then shown from that span's function down, and set
 * against the fast ones. */
void code_excerpt_set_span(struct code_excerpt *excerpt, const struct span *span);
void code_excerpt_free(struct code_excerpt *excerpt);

/*
 * Returns the member "code" for a cause in a report, or NULL if @excerpt is NULL or has no stack of
 * it. Several causes may be described as one. They took @ns, with or without stacks.
 */
json_t *code_describe(struct code_excerpt *excerpt, const uint64_t *causes, size_t nr_causes,
		      int64_t ns);

/* Returns the flame graphs of the whole time and of at most @nr_spans names of span, or NULL. */
json_t *code_flames_describe(struct code *code, unsigned int nr_spans);

#endif
