/* SPDX-License-Identifier: MIT */
/* Finds the times of which a folder has no trace: between snapshots, and where a chunk is missing.
 */
#ifndef WEFT_READ_ABSENCES_H
#define WEFT_READ_ABSENCES_H

#include "tools/decode/layout.h"

/* Reads N from a path such as "DIR/archives/BEGIN-END-N/ust/...". */
bool chunk_number(const char *path, uint64_t *number);

/* Adds a gap to @losses for each. @streams has the facts of one stream of each channel under @root.
 */
void absences_add(GArray *losses, const GPtrArray *streams, const char *root);

/* Whether a folder with this name is a chunk. */
bool is_chunk_name(const char *name);

#endif
