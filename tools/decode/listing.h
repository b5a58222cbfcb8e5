/* SPDX-License-Identifier: MIT */
/* Lists the files of a trace's streams as they are at one moment, even while a daemon writes them.
 */
#ifndef WEFT_DECODE_LISTING_H
#define WEFT_DECODE_LISTING_H

#include "tools/decode/packets.h"

/* Adds a struct stream_file from @pool to @files for each. None has its metadata or first packet.
 */
void stream_files_list(GPtrArray *files, const char *folder, GPtrArray *pool);

#endif
