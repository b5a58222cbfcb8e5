// SPDX-License-Identifier: MIT
#include "daemon/ctf/frame.h"

#include <string.h>
#include <sys/param.h>
#include <zstd.h>
#include <zstd_errors.h>

#include "daemon/base/output.h"
#include "daemon/ctf/encode.h"

#define LEVEL 1

/* Our frames need a window of 512 KiB. This also admits those of "zstd -19". */
#define MAX_WINDOW_LOG 23

#define CHECK_STEP_BYTES (16 * KIB)

/* With these sizes, zstd takes a usual packet in one call and makes no copy of it. */
struct frame_writer {
	ZSTD_CCtx *context;
	uint8_t in[PACKET_BYTES + 4 * KIB];
	uint8_t out[ZSTD_COMPRESSBOUND(PACKET_BYTES + 4 * KIB)];
};

struct frame_writer *frame_writer_create(void)
{
	struct frame_writer *writer = must(malloc(sizeof(*writer)));

	writer->context = must(ZSTD_createCCtx());
	ZSTD_CCtx_setParameter(writer->context, ZSTD_c_compressionLevel, LEVEL);
	ZSTD_CCtx_setParameter(writer->context, ZSTD_c_checksumFlag, 1);
	return writer;
}

void frame_writer_destroy(struct frame_writer *writer)
{
	ZSTD_freeCCtx(writer->context);
	free(writer);
}

int64_t frame_write(struct frame_writer *writer, int from_fd, uint64_t offset, uint64_t size_bytes,
		    int to_fd, uint64_t to_offset)
{
	uint64_t end = offset + size_bytes, frame_bytes = 0;
	ZSTD_inBuffer in = { writer->in, 0, 0 };
	size_t unflushed_bytes;

	ZSTD_CCtx_reset(writer->context, ZSTD_reset_session_only);
	ZSTD_CCtx_setPledgedSrcSize(writer->context, size_bytes);
	do {
		ZSTD_outBuffer out = { writer->out, sizeof(writer->out), 0 };
		int err;

		if (in.pos == in.size && offset < end) {
			ssize_t count =
				pread(from_fd, writer->in,
				      (size_t)MIN(end - offset, sizeof(writer->in)), (off_t)offset);

			if (count <= 0)
				return count ? -errno : -EIO;
			in = (ZSTD_inBuffer){ writer->in, (size_t)count, 0 };
			offset += in.size;
		}
		unflushed_bytes = ZSTD_compressStream2(writer->context, &out, &in,
						       offset < end ? ZSTD_e_continue : ZSTD_e_end);
		if (ZSTD_isError(unflushed_bytes))
			return -ENOMEM;
		err = output_append(to_fd, to_offset + frame_bytes, out.dst, out.pos);
		if (err)
			return err;
		frame_bytes += out.pos;
	} while (offset < end || unflushed_bytes);
	return (int64_t)frame_bytes;
}

static int failure_result(size_t result)
{
	switch (ZSTD_getErrorCode(result)) {
	case ZSTD_error_memory_allocation:
		return -ENOMEM;
	case ZSTD_error_frameParameter_windowTooLarge:
	case ZSTD_error_dictionary_wrong:
		return -EFOREIGN;
	default:
		return 0;
	}
}

static int64_t frame_decode(ZSTD_DCtx *context, int fd, uint64_t offset, struct ctf_packet *header)
{
	AUTO_FREE uint8_t *memory = must(malloc(2 * CHECK_STEP_BYTES));
	ZSTD_outBuffer out = { header, sizeof(*header), 0 };
	uint64_t read_bytes = 0, plain_bytes = 0;
	ZSTD_inBuffer in = { memory, 0, 0 };
	size_t result;

	do {
		/* If the output is full, zstd may have more for it without any new input. */
		if (out.pos == out.size) {
			plain_bytes += out.pos;
			out = (ZSTD_outBuffer){ memory + CHECK_STEP_BYTES, CHECK_STEP_BYTES, 0 };
		} else if (in.pos == in.size) {
			ssize_t count =
				pread(fd, memory, CHECK_STEP_BYTES, (off_t)(offset + read_bytes));

			if (count < 0)
				return errno == EINVAL ? 0 : -errno;
			/* A torn frame that goes on past its first packet is not ours either. */
			if (!count)
				return plain_bytes && plain_bytes + out.pos >
							       header->packet_bits / 8 ?
					       -EFOREIGN :
					       0;
			in = (ZSTD_inBuffer){ memory, (size_t)count, 0 };
			read_bytes += in.size;
		}
		result = ZSTD_decompressStream(context, &out, &in);
		if (ZSTD_isError(result))
			return failure_result(result);
	} while (result);

	plain_bytes += out.pos;
	if (plain_bytes < sizeof(*header) || header->magic != CTF_PACKET_MAGIC ||
	    header->packet_bits != 8 * plain_bytes)
		return -EFOREIGN;
	return (int64_t)(read_bytes - (in.size - in.pos));
}

int64_t frame_check(int fd, uint64_t offset, struct ctf_packet *header)
{
	ZSTD_DCtx *context = must(ZSTD_createDCtx());
	int64_t result;

	*header = (struct ctf_packet){ 0 };
	ZSTD_DCtx_setParameter(context, ZSTD_d_windowLogMax, MAX_WINDOW_LOG);
	result = frame_decode(context, fd, offset, header);
	ZSTD_freeDCtx(context);
	return result;
}
