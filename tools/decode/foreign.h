/* SPDX-License-Identifier: MIT */
/*
 * The back end for traces that Weft did not write. libbabeltrace2 believes the lengths in a trace,
 * so it runs in a child process, whose memory and time are limited by the size of the files.
 */
#ifndef WEFT_DECODE_FOREIGN_H
#define WEFT_DECODE_FOREIGN_H

#include "tools/decode/cursor.h"

/* Returns one cursor for all of @folders, or NULL. */
struct cursor *foreign_open(struct reading *reading, const GPtrArray *folders, bool needs_end);

#endif
