/* SPDX-License-Identifier: MIT */
/* The back end for Weft's own traces, which decodes them itself and believes nothing in them. */
#ifndef WEFT_DECODE_DIRECT_H
#define WEFT_DECODE_DIRECT_H

#include "tools/decode/cursor.h"

/*
 * Adds to @cursors one for each stream in @folders, and to @others the path of each folder that it
 * cannot read. Returns false, with no stream declared, if a folder has gone.
 */
bool direct_open(struct reading *reading, const GPtrArray *folders, GPtrArray *cursors,
		 GPtrArray *others);

#endif
