/* SPDX-License-Identifier: MIT */
/*
 * A program now and then says how many libraries it has unloaded. If the trace has as many unload
 * events since the previous count, then no loss in between has hidden one.
 */
#ifndef WEFT_READ_UNLOADS_H
#define WEFT_READ_UNLOADS_H

#include "tools/read/event.h"

/* Of one process. A structure of zeroes is right for the start of a program's own dump. */
struct unload_tally {
	uint64_t nr_seen;
	uint64_t nr_missing; /* by the latest count */
};

/* Takes a count, and returns whether the trace has every unload since the previous one. */
bool unload_tally_check(struct unload_tally *tally, const struct event *event);

/* Whether a program begins its map anew. LTTng's also dump on demand, and so does the daemon. */
static inline bool event_starts_map(const struct event *event)
{
	return event->type->meaning == MEANING_DUMP_START && event_process(event) &&
	       event->type->layout->trace->is_wefts && !event->is_from_dump;
}

/* Reads the counts of all processes under @folder, ahead of the other events. */
GHashTable *unload_checks_read(const char *folder);

/* Whether a count may be the first word of a program, since the start of its map was dropped. */
static inline bool count_lacks_start(const struct event *event)
{
	return event_integer(event, 1);
}

enum unload_verdict {
	UNLOADS_UNKNOWN,
	UNLOADS_WHOLE, /* no unload is missing */
	UNLOADS_STARTLESS, /* a loss may have hidden an exec */
};

/* What the first count of @process after @ns says of the time before it. */
enum unload_verdict unload_checks_ask(GHashTable *checks, uint64_t process, int64_t ns);

#endif
