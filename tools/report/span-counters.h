/* SPDX-License-Identifier: MIT */
/* How much each counter context rose during a span, and during all the spans of one name. */
#ifndef WEFT_REPORT_SPAN_COUNTERS_H
#define WEFT_REPORT_SPAN_COUNTERS_H

#include "tools/report/analysis.h"

struct rise {
	const char *name; /* interned */
	bool known;
	uint64_t amount;
};

struct rises {
	unsigned int count;
	struct rise items[MAX_COUNTERS + 1];
};

/* Whether rises_measure() could find any. */
static inline bool span_has_rises(const struct span *span)
{
	return span->begin.type->nr_counters ||
	       span->thread->machine->declared_meanings[MEANING_PAGE_FAULT];
}

void rises_measure(struct rises *rises, const struct span *span, const struct event *end,
		   struct task *end_task);

/* Adds "counters" to @row, and "instructions_per_cycle" if it can. */
void rises_describe(const struct rises *rises, json_t *row);

/* @totals starts as NULL. */
void rises_total(const struct rises *rises, GArray **totals);

/* Appends a row for each counter to @rows. */
void totals_describe(const GArray *totals, const char *span_name, json_t *rows);

#endif
