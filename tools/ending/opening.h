/* SPDX-License-Identifier: MIT */
/* What the analysis calls for a machine whose trace was recovered. */
#ifndef WEFT_ENDING_OPENING_H
#define WEFT_ENDING_OPENING_H

#include "tools/report/analysis.h"

/* Takes each event of such a machine. @thread fired it, and may be NULL. */
void ending_take(struct analysis *analysis, const struct event *event, struct thread *thread);
void ending_take_loss(struct analysis *analysis, const struct trace_loss *loss);

/* Returns the report's "endings". Call it after the last event, while the spans are still open. */
json_t *endings_describe(struct analysis *analysis);

#endif
