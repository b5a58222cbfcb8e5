/* SPDX-License-Identifier: MIT */
#ifndef WEFT_SNAPSHOT_H
#define WEFT_SNAPSHOT_H

#include <jansson.h>

/* From the member "snapshots" of a status. */
void snapshot_output_print(const json_t *snapshots);

#endif
