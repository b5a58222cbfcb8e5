/* SPDX-License-Identifier: MIT */
/* Says what a session recorded and lost, and why, from the daemon's status of it. */
#ifndef WEFT_SUMMARY_H
#define WEFT_SUMMARY_H

#include "daemon/base/wire.h"

/* Returns the sum of the count @key over the session's channels. */
uint64_t status_total(const json_t *status, const char *key);
uint64_t status_lost(const json_t *status);

/* Returns whether every write succeeded, and the relay, if any, has confirmed every event. */
bool status_is_whole(const json_t *status);

/* Return the number of enabled rules, and whether any of them matches an event. */
size_t status_nr_rules(const json_t *status);
bool status_any_match(const json_t *status);

/* Returns whether a filter or a tracker may have kept events out. */
bool status_is_narrowed(const json_t *status);

/* Returns the explanation of the cause of loss that a status calls @key. */
const char *loss_text(const char *key);

/*
 * Prints the relay's state, a write error, the daemon's notes, and the rules that have a problem.
 */
void warnings_print(const json_t *status);

/* Prints the events recorded and lost, the time spent waiting, and then warnings_print(). */
void summary_print(const json_t *status);

/* Prints what a snapshot holds, from the member "snapshot" of the daemon's reply. */
void snapshot_describe(const json_t *snapshot, void (*print)(const char *format, ...));

/* Returns how many gaps a status or a snapshot has in that domain, or in both if it is NULL. */
size_t status_nr_gaps(const json_t *status, const char *domain);

/* Prints a line for each gap of a status or a snapshot. */
void gaps_print(const json_t *status, const char *lead, void (*print)(const char *format, ...));

/* Gives "3 lost", but never "0 lost" beside a gap. The text lasts until the block ends. */
#define MISSING_TEXT(nr_lost, nr_gaps) missing_text((char[80]){ 0 }, nr_lost, nr_gaps)
const char *missing_text(char text[80], uint64_t nr_lost, size_t nr_gaps);

/* Formats a date in nanoseconds as local time. The text lasts until the block ends. */
#define DATE_NS_TEXT(ns) date_ns_text((char[48]){ 0 }, (uint64_t)(ns))
const char *date_ns_text(char text[48], uint64_t ns);

#endif
