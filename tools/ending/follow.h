/* SPDX-License-Identifier: MIT */
/* Follows each CPU of a recovered trace by its own ring, whatever was overwritten in the others. */
#ifndef WEFT_ENDING_FOLLOW_H
#define WEFT_ENDING_FOLLOW_H

#include "tools/report/analysis.h"

/* Takes each event of such a trace. @thread fired it, and may be NULL. */
void ending_take(struct analysis *analysis, const struct event *event, struct thread *thread);
void ending_take_loss(struct analysis *analysis, const struct trace_loss *loss);

#endif
