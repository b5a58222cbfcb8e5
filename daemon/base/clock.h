/* SPDX-License-Identifier: MIT */
/* Turns the ticks in rings into nanoseconds, with one monotone function for the whole daemon. */
#ifndef WEFTD_BASE_CLOCK_H
#define WEFTD_BASE_CLOCK_H

#include <uapi/clock.h>

#include "daemon/base/util.h"

/*
 * The linear piece of the conversion that a reader used last. The piece covers @span_ticks ticks,
 * starting at @from_ticks.
 */
struct clock_cursor {
	enum weft_clock_source source;
	uint64_t now_ns; /* no tick converts to a later time */
	uint64_t from_ticks;
	uint64_t span_ticks;
	uint64_t from_ns;
	double ns_per_tick;
};

void clock_init(void);

/* From now on the module names the source and takes the pairs. Keeps @fd, a fresh /dev/weft. */
void clock_use_module(int fd);

/* Returns the clock source that a new channel should use. */
enum weft_clock_source clock_best_source(void);
const char *clock_source_name(enum weft_clock_source source);

/*
 * The first function returns CLOCK_MONOTONIC with no time-namespace offset. The second returns how
 * far the date is ahead of that clock.
 */
uint64_t clock_now_ns(void);
int64_t clock_epoch_offset_ns(void);

/* Returns how far CLOCK_BOOTTIME is ahead of that clock, or a little less. A suspend adds to it. */
int64_t clock_boot_offset_ns(void);

/* Returns the CPU time that the calling thread has taken. */
uint64_t clock_thread_cpu_ns(void);

/* Takes a fresh pair. Call it after reading a head, so that no tick up to there is extrapolated. */
void clock_cursor_init(struct clock_cursor *cursor, enum weft_clock_source source);
uint64_t clock_cursor_seek(struct clock_cursor *cursor, uint64_t ticks);

ALWAYS_INLINE bool clock_covers(const struct clock_cursor *cursor, uint64_t ticks)
{
	return ticks - cursor->from_ticks < cursor->span_ticks;
}

/* The cursor must cover @ticks. */
ALWAYS_INLINE uint64_t clock_interpolate(const struct clock_cursor *cursor, uint64_t ticks)
{
	double elapsed = (double)(int64_t)(ticks - cursor->from_ticks);

	return cursor->from_ns + (uint64_t)(int64_t)(elapsed * cursor->ns_per_tick);
}

ALWAYS_INLINE uint64_t clock_convert(struct clock_cursor *cursor, uint64_t ticks)
{
	return likely(clock_covers(cursor, ticks)) ? clock_interpolate(cursor, ticks) :
						     clock_cursor_seek(cursor, ticks);
}

/* Returns the present time in the ticks of @source. */
uint64_t clock_ticks(enum weft_clock_source source);

/* Converts a time back to ticks. Returns UINT64_MAX for one that is after the latest pair. */
uint64_t clock_ticks_at(enum weft_clock_source source, uint64_t ns);

/* Replaces all pairs with the pairs of @page, which may be torn or damaged. */
void clock_import(const struct weft_clock_page *page);

/* Makes ticks convertible from @first on, if that is earlier than any pair so far. */
void clock_reach_back(struct weft_clock_pair first);

/*
 * Stops taking pairs, and extends the conversion at the rate of the known pairs. This serves to
 * read rings that were written at another time.
 */
void clock_freeze(void);

/* Copies the thinned pairs to the clock page of a file arena. */
void clock_publish(struct weft_clock_page *page);

#endif
