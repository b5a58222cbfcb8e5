/* SPDX-License-Identifier: MIT */
/* Brings a tracepoint's hits in the watched threads to a listener, in order of time. */
#ifndef WEFT_OBSERVE_TAP_H
#define WEFT_OBSERVE_TAP_H

#include "tools/observe/task.h"

struct hit {
	struct moment at;
	struct task *task;
	const void *raw; /* the event, as its format in tracefs lays it out; it may be unaligned */
	size_t raw_bytes;
};

/* Each operation may be NULL. */
struct tap_listener {
	void (*hit)(void *tap_arg, const struct hit *hit);
	/* Every tap that was added before observer_start() fires from @ns on. */
	void (*started)(uint64_t ns);
	/* @parent made a process or a thread. */
	void (*forked)(struct task *parent, struct task *child, struct moment at);
	/* The thread has replaced its program. */
	void (*executed)(struct task *task, struct moment at);
	/* The thread has ended, and @task is about to be freed. */
	void (*exited)(struct task *task, struct moment at);
	/* The process has mapped more code, and may have run it already. */
	void (*mapped)(struct task *task, const struct region *region, struct moment at);
	/*
	 * The CPU's ring had no room for some records, of any thread, between the two times. This
	 * is called as the first time passes, with both alike, and again as the second does.
	 */
	void (*lost)(uint64_t since_ns, struct moment at);
	/* All records before @ns have been handled. It is called every 10 to 50 ms. */
	void (*passed)(uint64_t ns);
	/* No record follows. The listener may still write events. */
	void (*finished)(uint64_t ns);
};

/* Adds one of a few listeners, which must last. Only one of them may take hits. */
void tap_listen(const struct tap_listener *listener);

/* The observer calls the listeners with these. */
extern const struct tap_listener *tap_listeners[];
#define TAP_TELL(operation, ...)                                              \
	for (const struct tap_listener **each = tap_listeners; *each; each++) \
	(*each)->operation ? (*each)->operation(__VA_ARGS__) : (void)0

/*
 * Taps the tracepoint with that id in tracefs, in all watched threads. Call it after
 * observer_prepare(), or from a listener. Taps that are added before observer_start() begin to fire
 * in the order in which they were added. observer_stop() closes them all.
 */
int tap_add(uint64_t tracepoint_id, void *tap_arg, struct error *error);

/* Closes all taps for good, and notes a gap. It is for a listener's @passed. */
void taps_abandon(uint64_t ns, const struct error *why);

#endif
