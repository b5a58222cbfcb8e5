/* SPDX-License-Identifier: MIT */
/* The values of flags: sizes, counts and times. */
#ifndef WEFT_VALUE_H
#define WEFT_VALUE_H

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

/* Reads a size such as 4096, 512k or 4MiB. Anything else is a usage error that names @flag. */
uint64_t size_parse(const char *flag, const char *text);

json_t *size_json(const char *flag, const char *text);

/*
 * These parse a count, the value of --clock, and a duration, with the same errors. A duration that
 * has no unit is in microseconds.
 */
uint64_t count_parse(const char *flag, const char *text);
bool clock_kind_is_fast(const char *text);
uint64_t duration_parse(const char *flag, const char *text); /* returns nanoseconds */

/* Appends {span, ns} for "[SPAN=]TIME" to *@list, which it creates if that is NULL. */
void deadline_add(json_t **list, const char *text);

/* Returns the least power of two that is at least @value. @value must be at most 2^63. */
static inline uint64_t power_of_2_from(uint64_t value)
{
	return value > 1 ? 1ULL << (64 - __builtin_clzll(value - 1)) : 1;
}

#endif
