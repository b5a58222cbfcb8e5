// SPDX-License-Identifier: MIT
#include "tools/decode/input.h"

#include <glib.h>
#include <string.h>
#include <zstd_errors.h>

#define CHUNK_BYTES (64 * KIB)
#define FIRST_CHUNK_BYTES (2 * KIB)
#define SEARCH_BYTES (4 * KIB)

void input_open(struct input *input, int fd, uint64_t size_bytes, bool is_compressed)
{
	*input = (struct input){ .fd = fd };
	if (input->fd < 0)
		input->fault = g_strerror(errno);
	else
		input->size_bytes = size_bytes;
	if (is_compressed) {
		input->decoder = must(ZSTD_createDCtx());
		input->waiting.src = must(malloc(CHUNK_BYTES));
	}
}

void input_close(struct input *input)
{
	close_at(&input->fd);
	ZSTD_freeDCtx(input->decoder);
	free((void *)input->waiting.src);
}

/* Where the next byte is that has not been decoded. */
static uint64_t input_reach(const struct input *input)
{
	return input->offset - (input->waiting.size - input->waiting.pos);
}

uint64_t input_place(const struct input *input)
{
	return input->is_in_frame ? input->frame_offset : input_reach(input);
}

void input_seek(struct input *input, uint64_t offset)
{
	input->offset = MIN(offset, input->size_bytes);
	input->waiting.size = input->waiting.pos = 0;
	input->run_offset = input->offset;
	input->is_in_frame = false;
	if (input->decoder)
		ZSTD_DCtx_reset(input->decoder, ZSTD_reset_session_only);
}

/* Returns how many bytes it took, which is 0 on a failure. */
static size_t file_take(struct input *input, void *bytes, size_t most_bytes)
{
	ssize_t got = pread(input->fd, bytes, MIN(most_bytes, input->size_bytes - input->offset),
			    (off_t)input->offset);

	input->fault = got < 0 ? g_strerror(errno) : NULL;
	got = MAX(got, 0);
	input->offset += (uint64_t)got;
	return (size_t)got;
}

/* A seek wastes what was read ahead, so that grows only with what was read since the last seek. */
static void waiting_fill(struct input *input)
{
	ZSTD_inBuffer *in = &input->waiting;
	uint64_t wanted = FIRST_CHUNK_BYTES + (input->offset - input->run_offset) / 4;

	in->size = file_take(input, (void *)in->src, MIN(wanted, CHUNK_BYTES));
	in->pos = 0;
}

/* Returns whether the decoder got any further. If not, the input's fault says why. */
static bool frame_advance(struct input *input, ZSTD_outBuffer *out)
{
	ZSTD_inBuffer *in = &input->waiting;
	size_t out_pos = out->pos, in_pos, result;

	input->fault = NULL;
	if (!input->is_in_frame)
		input->frame_offset = input_reach(input);
	if (in->pos == in->size)
		waiting_fill(input);
	in_pos = in->pos;
	result = ZSTD_decompressStream(input->decoder, out, in);
	if (ZSTD_isError(result)) {
		input->fault = ZSTD_getErrorCode(result) == ZSTD_error_checksum_wrong ?
				       "the checksum of a frame is wrong" :
				       "a frame cannot be decompressed";
		return false;
	}
	input->is_in_frame = result;
	return in->pos != in_pos || out->pos != out_pos;
}

bool input_read(struct input *input, void *bytes, size_t size_bytes)
{
	ZSTD_outBuffer out = { bytes, size_bytes, 0 };

	while (out.pos < size_bytes) {
		size_t got = input->decoder ? 0 :
					      file_take(input, (char *)bytes + out.pos,
							size_bytes - out.pos);

		if (input->decoder ? !frame_advance(input, &out) : !got)
			return false;
		out.pos += got;
	}
	return true;
}

bool input_skip(struct input *input, uint64_t size_bytes)
{
	char bytes[SEARCH_BYTES];

	if (!input->decoder) {
		input->fault = NULL;
		if (size_bytes > input->size_bytes - input->offset)
			return false;
		input->offset += size_bytes;
		return true;
	}
	for (size_t part; size_bytes; size_bytes -= part) {
		part = MIN(size_bytes, sizeof(bytes));
		if (!input_read(input, bytes, part))
			return false;
	}
	return true;
}

bool input_settle(struct input *input)
{
	ZSTD_outBuffer nowhere = { &(char){ 0 }, 0, 0 };

	while (input->is_in_frame) {
		if (!frame_advance(input, &nowhere))
			return !input->fault;
	}
	return true;
}

void input_find(struct input *input, uint64_t offset, const void *mark, size_t mark_bytes)
{
	const uint32_t frame_magic = GUINT32_TO_LE(ZSTD_MAGICNUMBER);
	/* The decoder does not say how much of its input it had taken before a failure. */
	uint64_t reach = input->offset;
	char bytes[SEARCH_BYTES];

	if (input->decoder) {
		mark = &frame_magic;
		mark_bytes = sizeof(frame_magic);
	}
	/* Packets that lie inside each other would otherwise be read over and over. */
	input->reread_bytes += reach - MIN(reach, offset);
	if (input->reread_bytes > 4 * input->size_bytes + 1024 * CHUNK_BYTES)
		offset = MAX(offset + 1, reach) - 1;
	for (offset++; offset < input->size_bytes;) {
		const char *found;
		size_t got;

		input_seek(input, offset);
		got = file_take(input, bytes, sizeof(bytes));
		found = memmem(bytes, got, mark, mark_bytes);
		if (found) {
			offset += (size_t)(found - bytes);
			break;
		}
		/* A part of the disk that cannot be read is stepped over too. */
		offset += got >= mark_bytes ? got - (mark_bytes - 1) : sizeof(bytes);
	}
	input_seek(input, offset);
}
