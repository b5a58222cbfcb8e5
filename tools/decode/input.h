/* SPDX-License-Identifier: MIT */
/*
 * The bytes of a stream's file, plain or compressed. They are copied, and not mapped: what was
 * checked cannot then change, and a file that is cut meanwhile raises no signal.
 */
#ifndef WEFT_DECODE_INPUT_H
#define WEFT_DECODE_INPUT_H

#include <fcntl.h>
#include <zstd.h>

#include "daemon/base/util.h"

/* The name may be that of a pipe or a terminal. */
static inline int file_open(const char *path)
{
	return open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
}

struct input {
	int fd;
	uint64_t size_bytes; /* what the file has gained since is not read */
	uint64_t offset; /* of the next byte that is taken from the file */
	uint64_t reread_bytes; /* how far input_find() has gone back in all */
	/* After a failure: what is wrong, or NULL if the file only ends too soon. */
	const char *fault;

	/* These are for a compressed file. */
	ZSTD_DCtx *decoder;
	ZSTD_inBuffer waiting;
	uint64_t run_offset; /* where the latest seek went */
	bool is_in_frame;
	uint64_t frame_offset;
};

/* Takes over @fd. If that is -1, the input is empty, and has errno as its fault. */
void input_open(struct input *input, int fd, uint64_t size_bytes, bool is_compressed);
void input_close(struct input *input);

/* Where the next byte is in the file, or the frame that holds it. */
uint64_t input_place(const struct input *input);

static inline bool input_is_over(const struct input *input)
{
	return input_place(input) >= input->size_bytes;
}

/* In a compressed file, a frame must start at @offset. */
void input_seek(struct input *input, uint64_t offset);

/* These return false on a failure. */
bool input_read(struct input *input, void *bytes, size_t size_bytes);
bool input_skip(struct input *input, uint64_t size_bytes);

/* If the frame has no more bytes, this checks its sum. */
bool input_settle(struct input *input);

/*
 * Seeks to the next frame after @offset, or in a plain file to the next place that has @mark, or
 * else to the end. The time for all searches grows only as the file's size does.
 */
void input_find(struct input *input, uint64_t offset, const void *mark, size_t mark_bytes);

#endif
