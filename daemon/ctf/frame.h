/* SPDX-License-Identifier: MIT */
/*
 * A packet as one zstd frame. Its bytes pass through buffers of a fixed size, so no file can make
 * the daemon take more memory.
 */
#ifndef WEFTD_CTF_FRAME_H
#define WEFTD_CTF_FRAME_H

#include <errno.h>

#include "daemon/ctf/ctf.h"

#define FRAME_MAGIC 0xfd2fb528U

/* The errno for a frame that Weft has not written, such as one that "zstd" made of a whole file. */
#define EFOREIGN ENOMSG

/* It holds about 1 MiB once it has been used. One thread at a time may use it. */
struct frame_writer *frame_writer_create(void);
void frame_writer_destroy(struct frame_writer *writer);

/*
 * Writes the @size_bytes at @offset of @from_fd as a frame at @to_offset of @to_fd. Returns the
 * frame's size, or a negative errno. After a failure, the file may end with a part of the frame.
 */
int64_t frame_write(struct frame_writer *writer, int from_fd, uint64_t offset, uint64_t size_bytes,
		    int to_fd, uint64_t to_offset);

/*
 * Returns the size of the frame at @offset, if it holds just one whole packet. Returns 0 if it is
 * torn or damaged, -EFOREIGN if it holds anything else, and another negative errno if it cannot be
 * read. @header gets the first bytes of the frame's contents, and zeroes for those that it lacks.
 */
int64_t frame_check(int fd, uint64_t offset, struct ctf_packet *header);

#endif
