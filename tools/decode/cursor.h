/* SPDX-License-Identifier: MIT */
/* What a back end gives the reader to merge: a sequence of events and losses, in order of time. */
#ifndef WEFT_DECODE_CURSOR_H
#define WEFT_DECODE_CURSOR_H

#include "tools/decode/ahead.h"
#include "tools/decode/reader.h"

/* What the cursors of one reader share. */
struct reading {
	const char *root;
	const struct reader_hooks *hooks;
	GPtrArray *pool;
	struct error *error;
	int64_t begin_ns; /* see reader_run() */
	struct ahead ahead;
	int64_t earliest_ns; /* where a gap begins if nothing else is known of that */
};

enum step {
	STEP_MORE,
	STEP_END, /* of this cursor */
	STEP_STOP, /* a hook has ended the reading */
	STEP_FAILED, /* the reading's error is set */
};

struct cursor;

struct cursor_ops {
	/*
	 * It is called when the cursor has no events left, and the reading has reached its time. It
	 * may call the hooks, but not for an event. It may give the cursor a later time, and
	 * events.
	 */
	enum step (*step)(struct cursor *cursor);
	/* These two are as the reader's functions, and come before the first step. */
	int64_t (*first_ns)(struct cursor *cursor);
	int64_t (*end_ns)(struct cursor *cursor);
	void (*free)(struct cursor *cursor);
};

struct cursor {
	int64_t time_ns; /* of its next event or step */
	unsigned int rank; /* orders cursors whose times are equal */
	struct event_run run; /* the events that are ready */

	const struct cursor_ops *ops;
	struct reading *reading;
};

static inline void cursor_tell(const struct cursor *cursor, const struct stream_facts *stream,
			       enum stream_stage stage)
{
	cursor->reading->hooks->stream(stream, stage, cursor->reading->hooks->data);
}

static inline enum step cursor_lose(const struct cursor *cursor, const struct trace_loss *loss)
{
	const struct reader_hooks *hooks = cursor->reading->hooks;

	return hooks->loss(loss, hooks->data) ? STEP_MORE : STEP_STOP;
}

static inline int cpu_checked(uint64_t cpu)
{
	return cpu < MAX_CPUS ? (int)cpu : -1;
}

#endif
