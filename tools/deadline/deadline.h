/* SPDX-License-Identifier: MIT */
/* weft report --deadline: every span that took too long, and what made it longer than the others.
 */
#ifndef WEFT_DEADLINE_DEADLINE_H
#define WEFT_DEADLINE_DEADLINE_H

#include "tools/report/analysis.h"

/* Stands in for stats_closed(), and calls it. */
void deadlines_closed(struct span *span, const struct event *end, struct thread *thread,
		      void *data);

/* Adds the tables to a finished report. Fails if the trace has nothing to hold a deadline to. */
int deadlines_report(struct analysis *analysis, struct error *error);

bool deadlines_were_missed(const json_t *report);

#endif
