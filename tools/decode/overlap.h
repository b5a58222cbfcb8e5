/* SPDX-License-Identifier: MIT */
/*
 * Snapshots of one session are copies of the same rings, so they may share events, and each counts
 * the losses since the session began. This has each event and each loss read once.
 */
#ifndef WEFT_DECODE_OVERLAP_H
#define WEFT_DECODE_OVERLAP_H

#include "tools/decode/stream.h"

/* Takes all the streams of a reader, before they are read. */
void overlaps_remove(struct direct_stream *const *streams, size_t count);

#endif
