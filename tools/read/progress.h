/* SPDX-License-Identifier: MIT */
/* One line on standard error, if that is a terminal, while a long trace is read. */
#ifndef WEFT_READ_PROGRESS_H
#define WEFT_READ_PROGRESS_H

#include "tools/decode/reader.h"

#define PROGRESS_STEP_EVENTS 200000

struct progress {
	struct reader *reader; /* NULL if nothing is to be shown */
	uint64_t nr_events;
	int64_t shown_us; /* when the line was last written, or 0 */
	int64_t first_ns, end_ns;
};

/* @reader may be NULL. The reading ends with the trace, or at @end_ns. */
void progress_begin(struct progress *progress, struct reader *reader, int64_t end_ns);
void progress_show(struct progress *progress, int64_t time_ns);
void progress_end(struct progress *progress);

static inline void progress_step(struct progress *progress, uint64_t nr_events, int64_t time_ns)
{
	if (likely(!progress->reader))
		return;
	if (!progress->nr_events)
		progress->first_ns = time_ns;
	progress->nr_events += nr_events;
	if (progress->nr_events % PROGRESS_STEP_EVENTS < nr_events)
		progress_show(progress, time_ns);
}

#endif
