/* SPDX-License-Identifier: MIT */
/* The rows that say how a machine ended, and what its CPUs and threads were doing. */
#ifndef WEFT_ENDING_OPENING_H
#define WEFT_ENDING_OPENING_H

#include "tools/report/analysis.h"

/* Returns the report's "endings". Call it after the last event, while the spans are still open. */
json_t *endings_describe(struct analysis *analysis);

#endif
