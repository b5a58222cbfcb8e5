/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The identity of a span: the 64-bit field "weft_span", which both of its events have. From the
 * highest bit down it holds a thread's id, a mode, a depth and a serial number.
 *
 * A beginning and an end belong together if their thread ids and serial numbers are equal. Each
 * thread counts its serial numbers up from a start of its own, and leaves out 0.
 */
#ifndef WEFT_UAPI_SPAN_H
#define WEFT_UAPI_SPAN_H

#include <linux/types.h>

#define WEFT_SPAN_FIELD "weft_span"

/*
 * This event has only that field. It says at exit() that a jump has left a block, and so all blocks
 * within it. The serial number is 0 if only the block's depth is known.
 */
#define WEFT_SPAN_LEFT_EVENT "weft:left"

#define WEFT_SPAN_DEPTH_SHIFT 30
#define WEFT_SPAN_MODE_SHIFT 39
#define WEFT_SPAN_TID_SHIFT 42

#define WEFT_SPAN_SERIAL_MASK ((1ULL << WEFT_SPAN_DEPTH_SHIFT) - 1)
#define WEFT_SPAN_PAIR_MASK (~0ULL << WEFT_SPAN_TID_SHIFT | WEFT_SPAN_SERIAL_MASK)

/* The depth is how many blocks of the thread are open around this one. This value says nothing. */
#define WEFT_SPAN_NO_DEPTH 511

enum weft_span_mode {
	/* The event was fired by hand. It has the firing thread's id, and no serial number. */
	WEFT_SPAN_LOOSE,
	/* The span is a block on its thread's own stack. Its end has the same value. */
	WEFT_SPAN_BLOCK,
	/* The span is in a coroutine or a fiber, or is no block. Its end has the same value. */
	WEFT_SPAN_TASK,
	/* An end whose beginning was disabled. It has the firing thread's id, and no number. */
	WEFT_SPAN_EARLY,
	WEFT_SPAN_MOVED, /* an end in another thread of the process that began the span */
	WEFT_SPAN_FORKED, /* an end in a child that inherited the span */
	WEFT_SPAN_RESUMED, /* a coroutine's entry, other than its first */
	WEFT_SPAN_SUSPENDED, /* a coroutine's exit, other than its last */
};

static inline __u32 weft_span_tid(__u64 identity)
{
	return (__u32)(identity >> WEFT_SPAN_TID_SHIFT);
}

static inline enum weft_span_mode weft_span_mode(__u64 identity)
{
	return (enum weft_span_mode)(identity >> WEFT_SPAN_MODE_SHIFT & 7);
}

static inline __u32 weft_span_depth(__u64 identity)
{
	return (__u32)(identity >> WEFT_SPAN_DEPTH_SHIFT & WEFT_SPAN_NO_DEPTH);
}

#endif
