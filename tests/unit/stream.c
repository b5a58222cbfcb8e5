// SPDX-License-Identifier: MIT
/* A stream with the file sink, judged by the bytes of its files and of their indexes. */
#include "data-path.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/ctf/files.h"
#include "daemon/ctf/stream.h"

enum {
	CLASS_ID = 3,
	INSTANCE_ID = 7,
	CPU = 5
};
enum {
	EVENTS_BYTES = 112,
	WHOLE_BYTES = HEADER_BYTES + EVENTS_BYTES + TRAILER_BYTES
};
enum {
	INDEX_HEADER_BYTES = 16,
	INDEX_ENTRY_BYTES = 120
};

static struct output output;
static struct file_sink files;
static struct trace *trace;
static struct stream stream;

static int set_up(void **state)
{
	const char *parent = getenv("TMPDIR");
	AUTO_FREE char *path = format_text("%s/weft-stream-XXXXXX", parent ? parent : "/tmp");
	struct error error;

	if (!mkdtemp(path))
		return -1;
	output_init(&output, path, &(struct rights){ .uid = geteuid(), .gid = getegid() });
	file_sink_init(&files, &output);
	trace = trace_make(&files.sink);
	stream_init(&stream, trace, must(strdup("s")), CLASS_ID, INSTANCE_ID);
	return output_claim(&output, &error);
}

static int tear_down(void **state)
{
	stream_close(&stream);
	trace_destroy(trace);
	tree_remove(output.path);
	output_free(&output);
	return 0;
}

/* All that is in the packet follows from @mark, so that a file shows which packets it holds. */
static int packet_write(uint8_t mark, size_t events_bytes, uint64_t discarded)
{
	uint8_t bytes[1024];
	struct packet packet = {
		.bytes = bytes,
		.size_bytes = HEADER_BYTES + events_bytes,
		.nr_events = 1,
		.begin_ns = 100 * mark,
		.end_ns = 100 * mark + 50,
		.cpu = CPU,
		.ring_pos = 8 * mark,
		.event_ids = { [0] = 1, [31] = mark },
	};

	memset(bytes, mark, sizeof(bytes));
	return stream_write(&stream, &packet, discarded);
}

static void packets_write(uint8_t first, uint8_t count)
{
	for (uint8_t mark = first; mark < first + count; mark++)
		assert_int_equal(packet_write(mark, EVENTS_BYTES, 0), 0);
}

/* Writes a packet while no file can grow past @limit_bytes, as on a disk that fills. */
static int packet_write_within(rlim_t limit_bytes, uint8_t mark, size_t events_bytes)
{
	struct rlimit old;
	int err;

	assert_int_equal(getrlimit(RLIMIT_FSIZE, &old), 0);
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){ limit_bytes, old.rlim_max }), 0);
	err = packet_write(mark, events_bytes, 0);
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &old), 0);
	return err;
}

struct file {
	ssize_t size_bytes; /* -1 if the file is absent */
	uint8_t bytes[4096];
};

static struct file file_read(const char *name, bool index)
{
	AUTO_FREE char *path = format_text(index ? "kernel/index/%s.idx" : "kernel/%s", name);
	AUTO_CLOSE int fd = openat(output.fd, path, O_RDONLY);
	struct file file = { .size_bytes = -1 };

	if (fd >= 0)
		file.size_bytes = read(fd, file.bytes, sizeof(file.bytes));
	return file;
}

static void absence_check(const char *name)
{
	assert_int_equal(file_read(name, false).size_bytes, -1);
	assert_int_equal(file_read(name, true).size_bytes, -1);
}

static void packet_check(const uint8_t *at, uint8_t mark)
{
	assert_int_equal(number_at(at + AT_MAGIC, 4), 0xc1fc1fc1);
	assert_memory_equal(at + AT_UUID, trace->identity.uuid, 16);
	assert_int_equal(number_at(at + AT_STREAM_ID, 4), CLASS_ID);
	assert_int_equal(number_at(at + AT_INSTANCE_ID, 8), INSTANCE_ID);
	assert_int_equal(number_at(at + AT_BEGIN_NS, 8), 100 * mark);
	assert_int_equal(number_at(at + AT_END_NS, 8), 100 * mark + 50);
	assert_int_equal(number_at(at + AT_CONTENT_BITS, 8), 8 * (HEADER_BYTES + EVENTS_BYTES));
	assert_int_equal(number_at(at + AT_PACKET_BITS, 8), 8 * WHOLE_BYTES);
	assert_int_equal(number_at(at + AT_CPU, 4), CPU);
	for (size_t i = 0; i < EVENTS_BYTES; i++)
		assert_int_equal(at[HEADER_BYTES + i], mark);
	assert_int_equal(number_at(at + HEADER_BYTES + EVENTS_BYTES, 4), 8 * mark);
}

static void entry_check(const uint8_t *entry, const uint8_t *packet, uint64_t offset)
{
	const uint64_t values[] = {
		offset,
		number_at(packet + AT_PACKET_BITS, 8),
		number_at(packet + AT_CONTENT_BITS, 8),
		number_at(packet + AT_BEGIN_NS, 8),
		number_at(packet + AT_END_NS, 8),
		number_at(packet + AT_DISCARDED, 8),
		CLASS_ID,
		INSTANCE_ID,
		number_at(packet + AT_SEQUENCE, 8),
		0, /* the frame's offset and size */
		0,
		1ULL << 56, /* the ids */
		0,
		0,
		packet[HEADER_BYTES],
	};

	for (size_t i = 0; i < ARRAY_SIZE(values); i++)
		assert_int_equal(be64toh(number_at(entry + 8 * i, 8)), values[i]);
}

/* The file must hold just @count packets, whose marks and sequence numbers count up. */
static void file_check(const char *name, uint8_t mark, uint64_t sequence, size_t count)
{
	struct file data = file_read(name, false), index = file_read(name, true);

	assert_int_equal(data.size_bytes, count * WHOLE_BYTES);
	assert_int_equal(index.size_bytes, INDEX_HEADER_BYTES + count * INDEX_ENTRY_BYTES);
	assert_memory_equal(index.bytes, "\xc1\xf1\xdc\xc1\0\0\0\1\0\0\0\1\0\0\0\x78", 16);
	for (size_t i = 0; i < count; i++) {
		const uint8_t *packet = data.bytes + i * WHOLE_BYTES;

		packet_check(packet, (uint8_t)(mark + i));
		assert_int_equal(number_at(packet + AT_SEQUENCE, 8), sequence + i);
		entry_check(index.bytes + INDEX_HEADER_BYTES + i * INDEX_ENTRY_BYTES, packet,
			    i * WHOLE_BYTES);
	}
}

static void files_appear_with_the_first_packet(void **state)
{
	absence_check("s");
	packets_write(1, 3);
	file_check("s", 1, 0, 3);
	assert_memory_equal(file_read("metadata", false).bytes, "/* CTF 1.8", 10);
}

static void only_later_packets_report_losses(void **state)
{
	static const uint64_t given[] = { 4, 4, 1ULL << 40 }, found[] = { 0, 4, 1ULL << 40 };
	struct file data;

	for (uint8_t i = 0; i < 3; i++)
		assert_int_equal(packet_write(i, EVENTS_BYTES, given[i]), 0);
	file_check("s", 0, 0, 3);
	data = file_read("s", false);
	for (size_t i = 0; i < 3; i++)
		assert_int_equal(number_at(data.bytes + i * WHOLE_BYTES + AT_DISCARDED, 8),
				 found[i]);
}

static void a_file_may_reach_its_limit(void **state)
{
	stream.file_limit_bytes = 3 * WHOLE_BYTES;
	packets_write(1, 7);
	file_check("s_0", 1, 0, 3);
	file_check("s_1", 4, 3, 3);
	file_check("s_2", 7, 6, 1);
}

static void a_file_may_not_pass_its_limit(void **state)
{
	stream.file_limit_bytes = 3 * WHOLE_BYTES - 1;
	packets_write(1, 3);
	file_check("s_0", 1, 0, 2);
	file_check("s_1", 3, 2, 1);
}

static void a_packet_over_the_limit_gets_its_own_file(void **state)
{
	stream.file_limit_bytes = WHOLE_BYTES / 2;
	packets_write(1, 2);
	file_check("s_0", 1, 0, 1);
	file_check("s_1", 2, 1, 1);
}

static void file_numbers_wrap(void **state)
{
	stream.file_limit_bytes = 2 * WHOLE_BYTES;
	stream.most_files = 3;
	packets_write(0, 9);
	file_check("s_2", 4, 4, 2);
	file_check("s_0", 6, 6, 2);
	file_check("s_1", 8, 8, 1);
	absence_check("s_3");
}

static void clearing_removes_every_file(void **state)
{
	stream.file_limit_bytes = 2 * WHOLE_BYTES;
	stream.most_files = 2;
	packets_write(0, 7);
	stream_clear(&stream);
	absence_check("s_0");
	absence_check("s_1");
	packets_write(7, 1);
	file_check("s_0", 7, 0, 1);
}

static void a_failed_write_leaves_no_partial_packet(void **state)
{
	packets_write(1, 2);
	assert_int_equal(packet_write_within(2 * WHOLE_BYTES + 100, 99, EVENTS_BYTES), -EFBIG);
	assert_int_equal(files.sink.write_errno, EFBIG);
	file_check("s", 1, 0, 2);
	packets_write(3, 1);
	file_check("s", 1, 0, 3);
}

static void a_failed_first_write_leaves_no_file(void **state)
{
	assert_int_equal(trace_commit(trace), 0);
	assert_int_equal(packet_write_within(100, 99, EVENTS_BYTES), -EFBIG);
	absence_check("s");
	packets_write(1, 1);
	file_check("s", 1, 0, 1);
}

static void a_packet_is_not_written_without_its_metadata(void **state)
{
	assert_int_equal(packet_write_within(WHOLE_BYTES, 99, EVENTS_BYTES), -EFBIG);
	absence_check("s");
	assert_int_equal(file_read("metadata", false).size_bytes, -1);
	packets_write(1, 1);
	assert_true(file_read("metadata", false).size_bytes > 0);
}

static void a_failed_index_takes_its_packet_back(void **state)
{
	int index_fd;

	packets_write(1, 1);
	index_fd = stream.index_fd;
	stream.index_fd = openat(output.fd, "kernel/index/s.idx", O_RDONLY);
	assert_int_equal(packet_write(99, EVENTS_BYTES, 0), -EBADF);
	file_check("s", 1, 0, 1);
	close_at(&stream.index_fd);
	stream.index_fd = index_fd;
	packets_write(2, 1);
	file_check("s", 1, 0, 2);
}

/* Acts as the next daemon, whose ledger says that the stream had come as far as @noted. */
static enum stream_remains resume(struct stream_progress noted, bool rotated)
{
	stream_restart(&stream);
	stream.done = noted;
	return stream_resume(&stream, rotated);
}

static void resuming_cuts_back_to_the_progress(void **state)
{
	struct stream_progress noted;

	packets_write(1, 2);
	noted = stream.done;
	packets_write(98, 2);
	assert_int_equal(ftruncate(stream.fd, 4 * WHOLE_BYTES - 30), 0);
	assert_int_equal(resume(noted, false), STREAM_CONTINUES);
	file_check("s", 1, 0, 2);
	assert_int_equal(files.sink.chunk_bytes, 2 * WHOLE_BYTES);
	packets_write(3, 1);
	file_check("s", 1, 0, 3);
}

static void resuming_lengthens_the_entries_of_a_short_index(void **state)
{
	enum {
		SHORT_BYTES = 72
	};
	struct stream_progress noted;
	struct notes notes;
	struct file index;

	packets_write(1, 2);
	noted = stream.done;
	packets_write(99, 1);
	index = file_read("s", true);
	index.bytes[INDEX_HEADER_BYTES - 1] = SHORT_BYTES;
	for (size_t i = 0; i < 3; i++)
		memmove(index.bytes + INDEX_HEADER_BYTES + i * SHORT_BYTES,
			index.bytes + INDEX_HEADER_BYTES + i * INDEX_ENTRY_BYTES, SHORT_BYTES);
	assert_int_equal(output_write(&output, "kernel/index/s.idx", index.bytes,
				      INDEX_HEADER_BYTES + 3 * SHORT_BYTES),
			 0);

	assert_int_equal(resume(noted, false), STREAM_CONTINUES);
	assert_int_equal(file_read("s", true).size_bytes, INDEX_HEADER_BYTES + 2 * SHORT_BYTES);
	notes_init(&notes);
	files.notes = &notes;
	packets_write(3, 1);
	files.notes = NULL;
	notes_free(&notes);
	index = file_read("s", true);
	assert_int_equal(index.bytes[INDEX_HEADER_BYTES - 1], INDEX_ENTRY_BYTES);
	assert_int_equal(index.size_bytes, INDEX_HEADER_BYTES + 3 * INDEX_ENTRY_BYTES);
	entry_check(index.bytes + INDEX_HEADER_BYTES + 2 * INDEX_ENTRY_BYTES,
		    file_read("s", false).bytes + 2 * WHOLE_BYTES, 2 * WHOLE_BYTES);
}

static void resuming_removes_a_first_file_that_was_not_noted(void **state)
{
	packets_write(99, 1);
	assert_int_equal(resume((struct stream_progress){ 0 }, false), STREAM_CONTINUES);
	absence_check("s");
	packets_write(1, 1);
	file_check("s", 1, 0, 1);
}

static void resuming_removes_a_later_file_that_was_not_noted(void **state)
{
	struct stream_progress noted;

	stream.file_limit_bytes = 2 * WHOLE_BYTES;
	packets_write(1, 2);
	noted = stream.done;
	packets_write(99, 1);
	assert_int_equal(resume(noted, false), STREAM_CONTINUES);
	absence_check("s_1");
	packets_write(3, 1);
	file_check("s_0", 1, 0, 2);
	file_check("s_1", 3, 2, 1);
}

static void resuming_keeps_the_oldest_of_wrapped_files(void **state)
{
	stream.file_limit_bytes = 2 * WHOLE_BYTES;
	stream.most_files = 2;
	packets_write(0, 5);
	assert_int_equal(resume(stream.done, false), STREAM_CONTINUES);
	packets_write(5, 1);
	file_check("s_1", 2, 2, 2);
	file_check("s_0", 4, 4, 2);
}

static void resuming_refuses_a_file_that_was_shortened(void **state)
{
	packets_write(1, 2);
	assert_int_equal(ftruncate(stream.fd, 2 * WHOLE_BYTES - 1), 0);
	assert_int_equal(resume(stream.done, false), STREAM_CHANGED);
	assert_int_equal(file_read("s", false).size_bytes, 2 * WHOLE_BYTES - 1);
}

static void resuming_leaves_the_file_of_another_stream(void **state)
{
	packets_write(1, 2);
	stream.instance_id++;
	assert_int_equal(resume((struct stream_progress){ 0 }, false), STREAM_CHANGED);
	file_check("s", 1, 0, 2);
}

static void resuming_notices_an_archived_file(void **state)
{
	packets_write(1, 2);
	assert_int_equal(resume(stream.done, true), STREAM_CONTINUES);
	assert_int_equal(renameat(output.fd, "kernel", output.fd, "archived"), 0);
	assert_int_equal(resume(stream.done, true), STREAM_ARCHIVED);
}

#define TEST(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(files_appear_with_the_first_packet),
		TEST(only_later_packets_report_losses),
		TEST(a_file_may_reach_its_limit),
		TEST(a_file_may_not_pass_its_limit),
		TEST(a_packet_over_the_limit_gets_its_own_file),
		TEST(file_numbers_wrap),
		TEST(clearing_removes_every_file),
		TEST(a_failed_write_leaves_no_partial_packet),
		TEST(a_failed_first_write_leaves_no_file),
		TEST(a_packet_is_not_written_without_its_metadata),
		TEST(a_failed_index_takes_its_packet_back),
		TEST(resuming_cuts_back_to_the_progress),
		TEST(resuming_lengthens_the_entries_of_a_short_index),
		TEST(resuming_removes_a_first_file_that_was_not_noted),
		TEST(resuming_removes_a_later_file_that_was_not_noted),
		TEST(resuming_keeps_the_oldest_of_wrapped_files),
		TEST(resuming_refuses_a_file_that_was_shortened),
		TEST(resuming_leaves_the_file_of_another_stream),
		TEST(resuming_notices_an_archived_file),
	};

	signal(SIGXFSZ, SIG_IGN);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
