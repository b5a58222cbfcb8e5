/* SPDX-License-Identifier: MIT */
#ifndef WEFT_SNAPSHOT_H
#define WEFT_SNAPSHOT_H

#include <jansson.h>

/* Says what a snapshot holds, from the daemon's reply. */
void snapshot_describe(const json_t *snapshot, void (*print)(const char *format, ...));

/* From the member "snapshots" of a status. */
void snapshot_output_print(const json_t *snapshots);

#endif
