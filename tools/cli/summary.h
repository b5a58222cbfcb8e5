/* SPDX-License-Identifier: MIT */
/* Says what a session recorded and lost, and why, from the daemon's status of it. */
#ifndef WEFT_SUMMARY_H
#define WEFT_SUMMARY_H

#include "daemon/base/wire.h"

/* The sum of a count over the session's channels. */
uint64_t status_total(const json_t *status, const char *key);
uint64_t status_lost(const json_t *status);

/* Whether the output has taken all that it was given. */
bool status_is_whole(const json_t *status);

/* Of the enabled rules: how many there are, and whether any matches an event. */
size_t status_nr_rules(const json_t *status);
bool status_any_match(const json_t *status);

/* Whether a filter or tracking may have kept events out. */
bool status_is_narrowed(const json_t *status);

/* Explains a cause of loss, by its name in a status. */
const char *loss_text(const char *key);

/* The part of the summary that is not counts. */
void warnings_print(const json_t *status);

/* Events recorded and lost, by cause; waiting; notes; and rules that matched nothing. */
void summary_print(const json_t *status);

/* Prints what a snapshot holds, from the member "snapshot" of the daemon's reply. */
void snapshot_describe(const json_t *snapshot, void (*print)(const char *format, ...));

#endif
