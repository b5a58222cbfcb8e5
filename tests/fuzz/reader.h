/* SPDX-License-Identifier: MIT */
/* Reads a trace with libbabeltrace2, the judge of what a harness has written. */
#ifndef WEFT_TESTS_READER_H
#define WEFT_TESTS_READER_H

#include "fuzz.h"

/*
 * Prints a line for each event, one stream after another: if @timed, its time and its CPU; its
 * name; its contexts and fields. Returns false if the trace is refused, or its time goes back.
 */
bool trace_print(FILE *out, const char *folder, bool timed);

/* By all calls so far. */
extern uint64_t nr_events_read;

void integer_print(FILE *out, uint64_t value);
void real_print(FILE *out, double value);
void string_print(FILE *out, const char *text, size_t length);

#endif
