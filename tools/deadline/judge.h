/* SPDX-License-Identifier: MIT */
/* weft report --deadline: holds each span to its deadline as it closes. */
#ifndef WEFT_DEADLINE_JUDGE_H
#define WEFT_DEADLINE_JUDGE_H

#include "tools/report/analysis.h"

/* Stands in for stats_closed(), and calls it. */
void deadlines_closed(struct span *span, const struct event *end, struct thread *thread,
		      void *data);

/* Returns the deadline for a label whose name is settled, or NULL. */
const json_t *deadline_find(const json_t *deadlines, const struct span_label *label);

#endif
