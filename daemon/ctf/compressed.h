/* SPDX-License-Identifier: MIT */
/*
 * The file sink's operations if it compresses. A stream writes plain segments, as quickly as it
 * would write a plain file, and leaves them to the sink's compressor. So the disk is the queue, and
 * a burst needs no memory. A stream's progress counts the bytes before compression.
 */
#ifndef WEFTD_CTF_COMPRESSED_H
#define WEFTD_CTF_COMPRESSED_H

#include "daemon/ctf/files.h"

/* Makes a new sink compress. It starts a thread, which file_sink_end() ends. */
void file_sink_compress(struct file_sink *files);

#endif
