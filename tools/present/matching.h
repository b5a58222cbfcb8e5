/* SPDX-License-Identifier: MIT */
/* Finds which spans of two reports are the same span. */
#ifndef WEFT_REPORT_MATCHING_H
#define WEFT_REPORT_MATCHING_H

#include "daemon/base/wire.h"

/* Whether Weft 0.1.0 wrote the report. */
bool is_first_release(const json_t *report);

/*
 * Returns objects whose members "old" and "new" are rows of spans; either may be absent. If only
 * one report is from Weft 0.1.0, the other's rows are recast to measure what that release measured.
 */
json_t *spans_match(const json_t *old, const json_t *new);

#endif
