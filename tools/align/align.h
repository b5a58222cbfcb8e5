/* SPDX-License-Identifier: MIT */
/*
 * Puts the traces of several machines on one timeline, by the messages that they exchanged.
 * Documentation/internals/align.md has the method. All times here are on that timeline.
 */
#ifndef WEFT_ALIGN_ALIGN_H
#define WEFT_ALIGN_ALIGN_H

#include <jansson.h>

#include "tools/read/events.h"

/* NTP slews a clock by up to 500 ppm either way. */
#define DEFAULT_WANDER_PPM 1000
#define MAX_WANDER_PPM 200000

/* The value of a --span. */
struct span_pair {
	const char *begin, *end;
	const char *begin_key, *end_key; /* or NULL */
};

struct align_choice {
	bool is_off;
	double wander_ppm; /* by how much the drift between two clocks is taken to vary at most */
	const GArray *pairs; /* of struct span_pair; or NULL */
};

/* A true value is no less than the first, and no more than the second. */
struct range {
	int64_t least_ns, most_ns;
};

/* Reads the folder, whose traces @events has found to be of several machines. Sets clock_maps. */
void align_folder(const char *folder, const struct events *events,
		  const struct align_choice *choice);

/* Whether a time between events of the two has a bound. */
bool machines_are_aligned(const struct machine *a, const struct machine *b);

/* The time from an event of one machine to one of another that it caused. They must be aligned. */
struct range align_duration(const struct machine *from, int64_t begin_ns, const struct machine *to,
			    int64_t end_ns);

/* How far the time of an event may be from the reference's, or -1 if there is no bound. */
int64_t align_error_ns(const struct machine *machine, int64_t ns);

/* Whether the clocks leave it open which event on another machine has this one's key. */
bool align_doubts(const struct span_pair *pair, const struct event *event);

/* Until when a span with a key is known not to have ended on any machine, or INT64_MIN. Nothing
 * after @limit_ns has been read. */
int64_t align_open_until_ns(const struct span_pair *pair, const struct machine *machine,
			    int64_t begin_ns, int64_t limit_ns);

/* describe.c: the report's "clocks", or NULL for one machine. */
json_t *align_describe(void);

/* Appends the report's notes on them. */
void align_note(json_t *notes);

/* ranges.c: a power of ten, of which figures that are known only within @range are multiples. */
int64_t range_grain_ns(struct range range);
struct range range_round(struct range range);

/* Gives the figure @key of @row its rounded range. Returns that range. */
struct range range_describe(json_t *row, const char *key, struct range range);

/* Returns a text such as "120 to 380 us" or "<= 2.1 ms" for a rounded range. The caller frees it.
 */
char *range_text(struct range range);

/* A time, with the digits that @grain_ns vouches for. The caller frees it. */
char *grained_text(int64_t ns, int64_t grain_ns);

/* Makes a row of "spans", and its charts, say no more than the @ranges of its spans allow. */
void ranges_amend_row(json_t *row, GArray *ranges);

#endif
