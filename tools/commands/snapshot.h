/* SPDX-License-Identifier: MIT */
#ifndef WEFT_SNAPSHOT_H
#define WEFT_SNAPSHOT_H

#include <jansson.h>

/* Prints a session's output for snapshots, from the member "snapshots" of its status. */
void snapshot_output_print(const json_t *snapshots);

#endif
