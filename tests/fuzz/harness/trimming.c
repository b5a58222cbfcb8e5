// SPDX-License-Identifier: MIT
/*
 * A stream that a crash has cut is mended to just its whole packets, with an index that agrees. Of
 * one with any damage, mending leaves a beginning. Either way, a second run has nothing to do.
 */
#include <sys/param.h>
#include <sys/stat.h>

#include "daemon/ctf/index.h"
#include "daemon/ctf/trim.h"
#include "tests/fuzz/reader.h"
#include "tests/fuzz/recording.h"

#define STREAM "stream"
#define INDEX "index/stream.idx"

void harness_init(void)
{
}

/* Empty if it is missing. */
static struct bytes file_get(int folder_fd, const char *name)
{
	AUTO_CLOSE int fd = openat(folder_fd, name, O_RDONLY);
	size_t size_bytes = fd < 0 ? 0 : (size_t)lseek(fd, 0, SEEK_END);
	struct bytes bytes = { must(calloc(1, size_bytes + 1)), size_bytes };

	REQUIRE(fd < 0 || pread(fd, bytes.data, size_bytes, 0) == (ssize_t)size_bytes, "%m");
	return bytes;
}

static void file_put(int folder_fd, const char *name, const char *data, size_t size_bytes)
{
	AUTO_CLOSE int fd = openat(folder_fd, name, O_WRONLY | O_TRUNC);

	REQUIRE(write(fd, data, size_bytes) == (ssize_t)size_bytes, "%m");
}

/* Returns its size. */
static size_t file_begins(int folder_fd, const char *name, const struct bytes *whole)
{
	struct bytes now = file_get(folder_fd, name);

	REQUIRE(now.size_bytes <= whole->size_bytes &&
			!memcmp(now.data, whole->data, now.size_bytes),
		"%s has changed", name);
	free(now.data);
	return now.size_bytes;
}

/* An entry that was made again is the old one, but for its packet's number and its ids. */
static void index_check(int folder_fd, const struct bytes *whole, size_t nr_packets)
{
	const size_t start = sizeof(struct ctf_index_header);
	struct bytes now = file_get(folder_fd, INDEX);
	struct index_entry *entries = (void *)(now.data + start);
	const struct index_entry *old = (const void *)(whole->data + start);

	REQUIRE(now.size_bytes == start + nr_packets * sizeof(*entries), "there are %zu packets",
		nr_packets);
	for (size_t i = 0; i < nr_packets; i++) {
		if (entries[i].common.sequence != CTF_INDEX_NO_SEQUENCE)
			continue;
		REQUIRE(!memcmp(&entries[i].extra, &(struct ctf_index_extra){ 0 },
				sizeof(entries[i].extra)),
			"an entry that was made again claims to know more");
		entries[i].common.sequence = old[i].common.sequence;
		entries[i].extra = old[i].extra;
	}
	REQUIRE(!memcmp(now.data, whole->data, now.size_bytes), "the index has changed");
	free(now.data);
}

static void mend(void)
{
	struct trim first = { 0 }, second = { 0 };

	trim_folder(AT_FDCWD, scratch_folder(), &first);
	trim_folder(AT_FDCWD, scratch_folder(), &second);
	REQUIRE(first.nr_traces == 1 && !first.cause, "%s", strerror(first.cause));
	REQUIRE(!second.nr_mended && !second.cut_bytes, "the second run mends it again");
}

/* A copy may have either file from an earlier moment than the other. */
static void crash_check(const char *folder, int fd, const struct bytes *stream,
			const struct bytes *index)
{
	size_t cut_bytes = stream->size_bytes - choose((uint32_t)stream->size_bytes + 1);
	size_t whole_bytes = 0, nr_packets = 0, text_bytes;
	bool indexed = choose(8);
	AUTO_FREE char *text = NULL;
	struct ctf_packet header;
	FILE *out;

	for (; whole_bytes < stream->size_bytes; whole_bytes += header.packet_bits / 8) {
		memcpy(&header, stream->data + whole_bytes, sizeof(header));
		if (whole_bytes + header.packet_bits / 8 > cut_bytes)
			break;
		nr_packets++;
	}
	file_put(fd, STREAM, stream->data, cut_bytes);
	file_put(fd, INDEX, index->data,
		 index->size_bytes - choose((uint32_t)index->size_bytes + 1));
	if (!indexed)
		unlinkat(fd, INDEX, 0);

	mend();
	REQUIRE(file_begins(fd, STREAM, stream) == whole_bytes, "%zu of %zu bytes are whole",
		whole_bytes, cut_bytes);
	if (indexed && nr_packets)
		index_check(fd, index, nr_packets);
	out = must(open_memstream(&text, &text_bytes));
	REQUIRE(trace_print(out, folder, false), "babeltrace2 refuses %s", folder);
	fclose(out);
	REACHED(nr_packets && whole_bytes < cut_bytes, "cut inside a later packet");
	REACHED(!nr_packets, "cut inside the first packet");
}

static void damage_check(int fd, struct bytes *stream, struct bytes *index)
{
	size_t size_bytes;

	if (choose(2))
		scribble(stream->data, MIN(stream->size_bytes, sizeof(struct ctf_packet)));
	damage(stream, NULL, 0);
	damage(index, NULL, 0);
	file_put(fd, STREAM, stream->data, stream->size_bytes);
	file_put(fd, INDEX, index->data, index->size_bytes);
	mend();
	size_bytes = file_begins(fd, STREAM, stream);
	REACHED(size_bytes && size_bytes < stream->size_bytes, "damaged, and cut");
}

void harness_run(void)
{
	struct recording recording;
	struct tally tally;
	AUTO_FREE char *folder = NULL;
	AUTO_CLOSE int fd = -1;
	struct bytes stream, index;

	recording_init(&recording);
	recording_fill(&recording);
	folder = recording_write(&recording, &tally);
	recording_free(&recording);
	fd = open(folder, O_PATH);
	stream = file_get(fd, STREAM);
	index = file_get(fd, INDEX);
	if (tally.recorded && choose(2))
		damage_check(fd, &stream, &index);
	else if (tally.recorded)
		crash_check(folder, fd, &stream, &index);
	free(stream.data);
	free(index.data);
}
