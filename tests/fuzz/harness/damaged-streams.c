// SPDX-License-Identifier: MIT
/*
 * Whatever a stream or its index holds, the decoder ends, and its time never goes back. Damage to
 * one packet costs no event of another. A packet that is left out is named, with a gap.
 */
#include <inttypes.h>

#include "daemon/ctf/index.h"
#include "tests/fuzz/traces.h"
#include "tools/decode/index.h"

#define EVENT(found, index) (&g_array_index((found)->events, struct found_event, index))

struct victim {
	unsigned int stream;
	const char *path;
	uint64_t offset, size_bytes; /* of one packet, or of its frame */
	int64_t begin_ns, end_ns;
};

void harness_init(void)
{
}

static void packet_choose(struct victim *victim, bool is_compressed)
{
	AUTO_FREE char *path = index_path_of(victim->path);
	struct bytes index = file_load(path);
	size_t count = (index.size_bytes - sizeof(struct ctf_index_header)) / LONG_ENTRY_BYTES;
	struct index_entry entry;

	memcpy(&entry, index.data + index_offset(LONG_ENTRY_BYTES, choose((uint32_t)count)),
	       sizeof(entry));
	victim->offset = be64toh(is_compressed ? entry.extra.frame_offset : entry.common.offset);
	victim->size_bytes = is_compressed ? be64toh(entry.extra.frame_bytes) :
					     be64toh(entry.common.packet_bits) / 8;
	victim->begin_ns = (int64_t)be64toh(entry.common.begin_ns);
	victim->end_ns = (int64_t)be64toh(entry.common.end_ns);
	g_free(index.data);
}

/* Returns how many events are missing or changed. All must be of the victim, from @from_ns on. */
static guint missing_count(const struct found *whole, const struct found *rest,
			   const struct victim *victim, int64_t from_ns)
{
	g_autoptr(GHashTable) lines = g_hash_table_new(g_str_hash, g_str_equal);
	guint count = 0;

	for (guint i = 0; i < rest->events->len; i++)
		g_hash_table_add(lines, EVENT(rest, i)->line);
	for (guint i = 0; i < whole->events->len; i++) {
		const struct found_event *event = EVENT(whole, i);

		if (event->ns < from_ns || g_hash_table_contains(lines, event->line))
			continue;
		REQUIRE(event->stream == victim->stream && event->ns >= victim->begin_ns &&
				event->ns <= victim->end_ns,
			"damage at %" PRIu64 " of %s costs %s\n%s", victim->offset, victim->path,
			event->line, rest->damages->str);
		count++;
	}
	return count;
}

static void named_check(const struct found *rest, const struct victim *victim)
{
	AUTO_FREE char *name = format_text("\"%s\" is ", victim->path);

	REQUIRE(rest->nr_gaps && strstr(rest->damages->str, name), "the damage is not named: %s",
		rest->damages->str);
}

static void packet_damage(const struct written *written, const struct found *whole,
			  struct victim *victim, struct bytes *stream)
{
	bool hits_header = !written->is_compressed && choose(2);
	struct found rest;
	guint nr_missing;

	packet_choose(victim, written->is_compressed);
	scribble(stream->data + victim->offset,
		 hits_header ? sizeof(struct ctf_packet) : victim->size_bytes);
	file_store(victim->path, *stream);
	found_read(&rest, written->folder, false, INT64_MIN);
	nr_missing = missing_count(whole, &rest, victim, INT64_MIN);
	/* A plain packet has no checksum, so a changed value may pass for a true one. */
	if (written->is_compressed ? nr_missing :
				     hits_header && rest.events->len != whole->events->len)
		named_check(&rest, victim);
	REACHED(rest.nr_gaps && rest.events->len && written->is_compressed,
		"frames that are skipped");
	REACHED(rest.nr_gaps && rest.events->len && hits_header, "headers that are skipped");
	REACHED(strstr(rest.damages->str, "does not fit"), "lengths that are too great");
	found_free(&rest);
}

static void stream_cut(const struct written *written, const struct found *whole,
		       struct victim *victim, struct bytes *stream)
{
	struct found rest;

	packet_choose(victim, written->is_compressed);
	victim->end_ns = INT64_MAX;
	stream->size_bytes =
		victim->offset + (choose(2) ? choose((uint32_t)victim->size_bytes) : 0);
	file_store(victim->path, *stream);
	found_read(&rest, written->folder, false, INT64_MIN);
	missing_count(whole, &rest, victim, INT64_MIN);
	named_check(&rest, victim);
	REACHED(stream->size_bytes == victim->offset, "cuts between two packets");
	found_free(&rest);
}

/* An index may make a packet suspect, and then that is said. It cannot make a seek miss one. */
static void index_damage(const struct written *written, const struct found *whole,
			 struct victim *victim)
{
	int64_t begin_ns = EVENT(whole, choose(whole->events->len))->ns;
	AUTO_FREE char *path = index_path_of(victim->path);
	struct bytes index = file_load(path);
	struct found rest;

	damage(&index, NULL, 0);
	file_store(path, index);
	free(index.data);
	victim->end_ns = INT64_MAX;
	found_read(&rest, written->folder, false, begin_ns);
	if (missing_count(whole, &rest, victim, begin_ns))
		named_check(&rest, victim);
	REACHED(!rest.nr_gaps, "indexes whose damage costs nothing");
	found_free(&rest);
}

static void stream_wreck(const struct written *written, const struct found *whole,
			 struct victim *victim, struct bytes *stream)
{
	struct found rest;

	damage(stream, NULL, 0);
	file_store(victim->path, *stream);
	victim->end_ns = INT64_MAX;
	found_read(&rest, written->folder, false, choose(2) ? INT64_MIN : (int64_t)choose_number());
	missing_count(whole, &rest, victim, INT64_MAX);
	found_free(&rest);
}

static void victim_damage(const struct written *written, struct victim *victim)
{
	struct bytes stream = file_load(victim->path);
	uint32_t kind = choose(6);
	struct found whole;

	found_read(&whole, written->folder, false, INT64_MIN);
	if (kind < 3)
		packet_damage(written, &whole, victim, &stream);
	else if (kind == 3)
		stream_cut(written, &whole, victim, &stream);
	else if (kind == 4)
		index_damage(written, &whole, victim);
	else
		stream_wreck(written, &whole, victim, &stream);
	found_free(&whole);
	free(stream.data);
}

void harness_run(void)
{
	struct victim victim = { .stream = choose(MAX_STREAMS) };
	struct written written;

	written_choose(&written, true);
	victim.stream %= written.nr_streams;
	victim.path = written.paths[victim.stream];
	if (victim.path)
		victim_damage(&written, &victim);
	written_free(&written);
}
