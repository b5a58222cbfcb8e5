/* SPDX-License-Identifier: MIT */
/* The report's tables of deadlines, misses and their causes. */
#ifndef WEFT_DEADLINE_ROWS_H
#define WEFT_DEADLINE_ROWS_H

#include "tools/report/analysis.h"

/* Adds the tables to a finished report. Fails if the trace has nothing to hold a deadline to. */
int deadlines_report(struct analysis *analysis, struct error *error);

bool deadlines_were_missed(const json_t *report);

#endif
