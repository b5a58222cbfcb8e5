/* SPDX-License-Identifier: MIT */
/* Compares the spans of two reports. */
#ifndef WEFT_REPORT_COMPARE_H
#define WEFT_REPORT_COMPARE_H

#include "daemon/base/wire.h"

/* A span is slower if its metric grew by more than both the percentage and the time. */
struct threshold {
	bool given;
	double percent;
	int64_t ns;
	const char *metric; /* "median", say */
};

/* Returns NULL if there is nothing to compare. Its member "slower" counts the slower spans. */
json_t *compare_reports(const json_t *old, const json_t *new, const struct threshold *threshold,
			struct error *error);

void comparison_print(const json_t *comparison, size_t nr_rows);

#endif
