// SPDX-License-Identifier: MIT
#include "tools/sieve/pieces.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stddef.h>
#include <sys/param.h>

#include "daemon/ctf/index.h"
#include "tools/sieve/sleepers.h"
#include "tools/sieve/store.h"

struct piece {
	struct piece *next; /* in order of time */
	struct interval interval;
	uint64_t serial;
	uint64_t size_bytes;
};

/* A stream's packets in one piece. */
struct piece_file {
	struct piece_file *next; /* in order of time */
	const struct piece *piece;
	uint64_t first_sequence, nr_packets;
};

static struct piece *pieces, *doomed;

#define for_each_piece(piece) for (struct piece *piece = pieces; piece; piece = piece->next)
#define for_each_stream(stream) \
	for (struct held_stream *stream = backlog.streams; stream; stream = stream->next)

static char *file_path(const struct held_stream *stream, const struct piece *piece)
{
	return format_text("%s/%s_%" PRIu64, stream->trace->folder, stream->name, piece->serial);
}

static void file_renumber(const struct held_stream *stream, struct piece_file *file,
			  uint64_t sequence)
{
	AUTO_FREE char *path = file_path(stream, file->piece);
	AUTO_CLOSE int fd = openat(store_folder_fd, path, O_RDWR | O_NOFOLLOW | O_CLOEXEC);
	struct ctf_packet header;

	file->first_sequence = sequence;
	for (uint64_t offset = 0; packet_header_read(fd, offset, &header);
	     offset += header.packet_bits / 8, sequence++) {
		if (pwrite(fd, &sequence, sizeof(sequence),
			   (off_t)(offset + offsetof(struct ctf_packet, sequence))) < 0)
			store_fail();
	}
}

/* Readers take a hole in a stream's sequence numbers for lost packets. */
static void stream_renumber(const struct held_stream *stream)
{
	uint64_t sequence = 0;

	for (struct piece_file *file = stream->files; file; file = file->next) {
		if (file->first_sequence != sequence)
			file_renumber(stream, file, sequence);
		sequence += file->nr_packets;
	}
}

static bool file_write(struct held_stream *stream, struct piece *piece)
{
	AUTO_FREE char *path = file_path(stream, piece);
	struct draft draft = { .path = path, .instance_id = stream->last.stream_instance_id };
	struct piece_file **link = &stream->files, *file;
	uint64_t first_sequence;

	for (; *link && (*link)->piece->interval.from_ns < piece->interval.from_ns;
	     link = &(*link)->next)
		draft.sequence += (*link)->nr_packets;
	first_sequence = draft.sequence;
	draft_copy(&draft, stream, stream->oldest, piece->interval, false);
	if (!draft_finish(&draft))
		return false;
	if (!draft.nr_events)
		return true;
	file = NEW(struct piece_file);
	*file = (struct piece_file){ *link, piece, first_sequence,
				     draft.sequence - first_sequence };
	*link = file;
	piece->size_bytes += draft.size_bytes;
	stream_renumber(stream);
	return true;
}

/* Removes its files, and frees it. The caller numbers the packets of the later ones again. */
static void piece_remove(struct piece *piece)
{
	for_each_stream(stream) {
		struct piece_file **link = &stream->files, *file;
		AUTO_FREE char *path = NULL;

		while (*link && (*link)->piece != piece)
			link = &(*link)->next;
		file = *link;
		if (!file)
			continue;
		path = file_path(stream, piece);
		unlinkat(store_folder_fd, path, 0);
		*link = file->next;
		free(file);
	}
	free(piece);
}

static void streams_renumber(void)
{
	for_each_stream(stream)
		stream_renumber(stream);
}

/* Puts the new piece at @link, unless it cannot be written. */
static bool piece_write(struct piece **link, struct interval interval)
{
	static uint64_t nr_made;
	struct piece *piece = NEW(struct piece);
	bool is_written = true;

	piece->interval = interval;
	piece->serial = nr_made++;
	if (!pieces_have((struct interval){ interval.from_ns - 1, interval.from_ns - 1 }))
		sleepers_lend(interval.from_ns);
	for_each_stream(stream)
		is_written = is_written && file_write(stream, piece);
	sleepers_take_back();
	if (!is_written) {
		piece_remove(piece);
		streams_renumber();
		return false;
	}
	piece->next = *link;
	*link = piece;
	return true;
}

bool pieces_cover(struct interval interval, uint64_t piece_bytes)
{
	uint64_t from_ns = MAX(interval.from_ns, backlog.from_ns);
	uint64_t to_ns = MIN(interval.to_ns, backlog.passed_ns - 1);
	bool has_new = false;

	for (struct piece **link = &pieces; from_ns <= to_ns; link = &(*link)->next) {
		if (!*link || (*link)->interval.from_ns > from_ns) {
			struct interval hole = { from_ns, to_ns };

			if (*link)
				hole.to_ns = MIN(to_ns, (*link)->interval.from_ns - 1);
			hole.to_ns = interval_fit_to(hole, piece_bytes);
			if (!piece_write(link, hole))
				break;
			has_new = true;
		}
		from_ns = MAX(from_ns, (*link)->interval.to_ns + 1);
	}
	return has_new;
}

bool pieces_have(struct interval interval)
{
	for_each_piece(piece) {
		if (piece->interval.from_ns <= interval.from_ns)
			interval.from_ns = MAX(interval.from_ns, piece->interval.to_ns + 1);
	}
	return interval.from_ns > interval.to_ns;
}

uint64_t pieces_bytes(struct interval interval)
{
	uint64_t size_bytes = 0;

	for_each_piece(piece)
		size_bytes += interval_share(piece->interval, piece->size_bytes, interval);
	return size_bytes;
}

uint64_t interval_bytes(struct interval interval)
{
	struct interval held = { MAX(interval.from_ns, backlog.from_ns), interval.to_ns };
	struct interval earlier = { interval.from_ns, MIN(interval.to_ns, backlog.from_ns - 1) };

	return backlog_bytes(held) + pieces_bytes(earlier);
}

/* Returns the greatest length that fits, from the interval's start or else back from its end. */
static uint64_t length_fit(struct interval interval, uint64_t most_bytes, bool from_start)
{
	uint64_t low = 0, high = interval.to_ns - interval.from_ns;

	if (interval_bytes(interval) <= most_bytes)
		return high;
	while (high - low > NS_PER_US) {
		uint64_t middle = low + (high - low) / 2;
		struct interval part = interval;

		if (from_start)
			part.to_ns = interval.from_ns + middle;
		else
			part.from_ns = interval.to_ns - middle;
		*(interval_bytes(part) <= most_bytes ? &low : &high) = middle;
	}
	return high;
}

uint64_t interval_fit_from(struct interval interval, uint64_t most_bytes)
{
	return interval.to_ns - length_fit(interval, most_bytes, false);
}

uint64_t interval_fit_to(struct interval interval, uint64_t most_bytes)
{
	return interval.from_ns + length_fit(interval, most_bytes, true);
}

static bool is_wanted(const struct piece *piece, const struct interval *wanted, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		if (wanted[i].from_ns <= piece->interval.to_ns &&
		    wanted[i].to_ns >= piece->interval.from_ns)
			return true;
	}
	return false;
}

uint64_t pieces_weigh(const struct interval *wanted, size_t count)
{
	uint64_t size_bytes = 0;

	for_each_piece(piece)
		size_bytes += is_wanted(piece, wanted, count) ? piece->size_bytes : 0;
	return size_bytes;
}

bool pieces_select(const struct interval *wanted, size_t count)
{
	for (struct piece **link = &pieces, *piece; (piece = *link);) {
		if (is_wanted(piece, wanted, count)) {
			link = &piece->next;
			continue;
		}
		*link = piece->next;
		piece->next = doomed;
		doomed = piece;
	}
	return doomed;
}

void pieces_sweep(void)
{
	for (struct piece *next; doomed; doomed = next) {
		next = doomed->next;
		piece_remove(doomed);
	}
	streams_renumber();
}

json_t *pieces_describe(void)
{
	json_t *stretches = json_array();

	for_each_piece(piece) {
		uint64_t from_ns = piece->interval.from_ns;

		while (piece->next && piece->next->interval.from_ns == piece->interval.to_ns + 1)
			piece = piece->next;
		json_array_append_new(stretches, json_pack("[II]", (json_int_t)from_ns,
							   (json_int_t)piece->interval.to_ns));
	}
	return stretches;
}

void pieces_compress(void)
{
	for_each_stream(stream) {
		for (const struct piece_file *file = stream->files; file; file = file->next) {
			AUTO_FREE char *path = file_path(stream, file->piece);

			store_compress(path);
		}
	}
}
