/* SPDX-License-Identifier: MIT */
/* The open calls whose stack pointers the trace has named, by function and by place. */
#ifndef WEFT_SPANS_FRAMES_H
#define WEFT_SPANS_FRAMES_H

#include "tools/spans/spans.h"

/* No two stacks have frames this close together. */
#define SAME_STACK_BYTES 2048

/* On x86, the arguments of earlier calls may still lie on the stack at an inlined call's entry. */
#define MAX_DRIFT_BYTES 128

/* Returns the function's address, or 0 for the helper whose exits do not have it. */
ALWAYS_INLINE uint64_t call_key(const struct event *event)
{
	return *event->type->subject ? 0 : (uint64_t)event_integer(event, 0);
}

/* An inlined function has its host's call site. */
static inline bool may_be_inlined(const struct span *inner, const struct span *host)
{
	return inner->call_site == host->call_site && inner->function != host->function;
}

void frames_init(struct spans *spans);
void frame_forget(struct spans *spans, struct span *span);

/* Returns the nearest named call at or above @stack, or with @downwards, below it; or NULL. */
struct span *place_seek(struct spans *spans, const struct process *process, uint64_t stack,
			bool downwards);

/* Returns the call that the exit with this notice ends, or NULL. */
struct span *frame_find(struct spans *spans, const struct event *event, struct span_thread *thread,
			const struct frame_notice *notice);

#endif
