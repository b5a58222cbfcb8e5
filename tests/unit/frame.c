// SPDX-License-Identifier: MIT
/* Frames, at the sizes where the buffers of writing and checking run out. */
#include "unit.h"

#include <string.h>
#include <sys/mman.h>
#include <zstd.h>

#include "daemon/ctf/encode.h"
#include "daemon/ctf/frame.h"

#define OFFSET 7

static struct frame_writer *writer;
static int plain_fd, frames_fd;
static uint8_t packet[4 * PACKET_BYTES];

static int set_up(void **state)
{
	writer = frame_writer_create();
	plain_fd = memfd_create("plain", 0);
	frames_fd = memfd_create("frames", 0);
	return plain_fd < 0 || frames_fd < 0;
}

static int tear_down(void **state)
{
	frame_writer_destroy(writer);
	return close(plain_fd) || close(frames_fd);
}

/* Writes a frame of @size_bytes, whose header claims @claimed_bytes. Returns the frame's size. */
static int64_t frame_make(size_t size_bytes, size_t claimed_bytes, bool is_noise)
{
	const struct ctf_packet header = { .magic = CTF_PACKET_MAGIC,
					   .packet_bits = 8 * claimed_bytes,
					   .sequence = size_bytes };
	uint64_t noise = size_bytes;

	for (size_t i = 0; i < size_bytes; i++) {
		noise = noise * 6364136223846793005ULL + 1;
		packet[i] = is_noise ? (uint8_t)(noise >> 56) : 0;
	}
	memcpy(packet, &header, sizeof(header));
	assert_int_equal(pwrite(plain_fd, packet, size_bytes, OFFSET), size_bytes);
	return frame_write(writer, plain_fd, OFFSET, size_bytes, frames_fd, OFFSET);
}

static void round_trip(size_t size_bytes, bool is_noise)
{
	static uint8_t frame[2 * sizeof(packet)], plain[sizeof(packet)];
	int64_t frame_bytes = frame_make(size_bytes, size_bytes, is_noise);
	struct ctf_packet header;

	assert_int_equal(frame_check(frames_fd, OFFSET, &header), frame_bytes);
	assert_int_equal(header.sequence, size_bytes);
	assert_int_equal(pread(frames_fd, frame, (size_t)frame_bytes, OFFSET), frame_bytes);
	assert_int_equal(ZSTD_getFrameContentSize(frame, (size_t)frame_bytes), size_bytes);
	assert_int_equal(ZSTD_decompress(plain, sizeof(plain), frame, (size_t)frame_bytes),
			 size_bytes);
	assert_memory_equal(plain, packet, size_bytes);
}

static void a_packet_of_any_size_comes_back(void **state)
{
	static const size_t edges[] = { 2 * sizeof(struct ctf_packet),
					16 * KIB,
					16 * KIB + sizeof(struct ctf_packet),
					128 * KIB,
					260 * KIB,
					780 * KIB };

	for (size_t i = 0; i < ARRAY_SIZE(edges); i++) {
		for (size_t size_bytes = edges[i] - 20; size_bytes < edges[i] + 3; size_bytes++) {
			round_trip(size_bytes, true);
			round_trip(size_bytes, false);
		}
	}
	round_trip(sizeof(struct ctf_packet), false);
}

static void a_frame_that_is_cut_anywhere_is_not_whole(void **state)
{
	struct ctf_packet header;

	for (int64_t left = frame_make(500, 500, true) - 1; left >= 0; left--) {
		assert_int_equal(ftruncate(frames_fd, OFFSET + left), 0);
		assert_int_equal(frame_check(frames_fd, OFFSET, &header), 0);
	}
}

static void a_changed_byte_is_noticed(void **state)
{
	struct ctf_packet header;

	assert_true(frame_make(500, 500, true) > 400);
	assert_int_equal(pwrite(frames_fd, "weft", 4, OFFSET + 300), 4);
	assert_int_equal(frame_check(frames_fd, OFFSET, &header), 0);
}

static void a_frame_must_hold_just_one_packet(void **state)
{
	struct ctf_packet header;

	for (size_t claimed_bytes = 499; claimed_bytes <= 501; claimed_bytes += 2) {
		assert_true(frame_make(500, claimed_bytes, false) > 0);
		assert_int_equal(frame_check(frames_fd, OFFSET, &header), -EFOREIGN);
	}
}

static void the_writer_goes_on_after_a_failure(void **state)
{
	assert_true(frame_make(2 * PACKET_BYTES, 0, true) > 0);
	assert_int_equal(frame_write(writer, plain_fd, 0, 3 * PACKET_BYTES, frames_fd, 0), -EIO);
	round_trip(1000, true);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_packet_of_any_size_comes_back),
		TEST(a_frame_that_is_cut_anywhere_is_not_whole),
		TEST(a_changed_byte_is_noticed),
		TEST(a_frame_must_hold_just_one_packet),
		TEST(the_writer_goes_on_after_a_failure),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
