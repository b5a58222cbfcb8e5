// SPDX-License-Identifier: MIT
#include "tools/decode/direct.h"

#include <inttypes.h>
#include <sys/resource.h>

#include "tools/decode/find.h"
#include "tools/decode/listing.h"
#include "tools/decode/overlap.h"
#include "tools/decode/retime.h"

static struct metadata *metadata_read(const char *folder, const char *name, GPtrArray *pool)
{
	g_autofree char *path = g_build_filename(folder, name, NULL), *text = NULL;
	gsize size_bytes;

	return g_file_test(path, G_FILE_TEST_IS_REGULAR) &&
			       g_file_get_contents(path, &text, &size_bytes, NULL) &&
			       strlen(text) == size_bytes ?
		       metadata_parse(text, pool) :
		       NULL;
}

static char *uuid_text(const struct metadata *metadata)
{
	return g_base64_encode(metadata->uuid, CTF_UUID_BYTES);
}

/* Returns a text that the files of one stream share, and those of its copies and chunks. */
static char *stream_key(const struct stream_file *file)
{
	const struct packet_head *first = &file->first;
	g_autofree char *uuid = uuid_text(file->metadata);

	if (!first->channel)
		return g_strdup(file->path);
	/* A file of gaps is written anew as a whole, so an earlier copy has less in the same
	 * packet. */
	return g_strdup_printf(
		"%s %" PRIu32 " %" PRIu64 " %" PRIu32, uuid, first->channel->id, first->instance_id,
		file->metadata->facts.holds_gaps && !first->padding_bytes ? first->events_bytes :
									    0);
}

struct grouping {
	GHashTable *by_key;
	GHashTable *by_uuid; /* the first metadata that had it */
	GPtrArray *streams; /* each an array of files */
};

static void file_group(struct grouping *grouping, struct stream_file *file)
{
	g_autofree char *key = NULL;
	struct packets packets;
	GPtrArray *stream;

	packets_open(&packets, file);
	if (packets_next_sound(&packets, false))
		file->first = packets.head;
	packets_close(&packets);
	key = stream_key(file);
	stream = g_hash_table_lookup(grouping->by_key, key);
	if (!stream) {
		stream = g_ptr_array_new();
		g_ptr_array_add(grouping->streams, stream);
		g_hash_table_insert(grouping->by_key, g_steal_pointer(&key), stream);
	}
	g_ptr_array_add(stream, file);
}

/* The window is that of all the snapshot's traces, so this one's own rings may reach further back.
 */
static void coverage_find(struct metadata *metadata, const GPtrArray *files)
{
	struct trace_facts *facts = &metadata->facts;
	const struct clock_map *map = clock_map_of(facts);
	int64_t latest_ns = LEAST_TIME_NS;

	for (guint i = 0; i < files->len; i++) {
		const struct stream_file *file = files->pdata[i];

		if (file->first.channel)
			latest_ns = MAX(latest_ns, file->first.begin_ns);
	}
	facts->has_coverage = true;
	facts->covered_begin_ns = clock_to_common(
		map, MIN(facts->window_begin_ns + metadata->epoch_offset_ns, latest_ns));
	facts->covered_end_ns = clock_to_common(
		map, MAX(facts->window_end_ns + metadata->epoch_offset_ns, latest_ns));
}

/* The folders of one trace share its streams, so they must share its date too. */
static void date_share(struct grouping *grouping, struct metadata *metadata)
{
	g_autofree char *uuid = uuid_text(metadata);
	const struct metadata *first = g_hash_table_lookup(grouping->by_uuid, uuid);
	const struct clock_map *map = clock_map_of(&metadata->facts);

	metadata->facts.is_direct = true;
	if (first)
		metadata->epoch_offset_ns = first->facts.epoch_offset_ns;
	else
		g_hash_table_insert(grouping->by_uuid, g_steal_pointer(&uuid), metadata);
	metadata->facts.epoch_offset_ns = metadata->epoch_offset_ns;
	/* So do all traces of a machine that is aligned. */
	metadata->epoch_offset_ns += clock_redating_ns(map, metadata->epoch_offset_ns);
}

/* Returns false if the trace is not in Weft's form. */
static bool trace_add(struct grouping *grouping, const char *folder, GPtrArray *pool)
{
	g_autoptr(GPtrArray) files = g_ptr_array_new();
	struct metadata *metadata;

	stream_files_list(files, folder, pool);
	/* A daemon that has not yet synced its latest metadata keeps that under another name. */
	metadata = metadata_read(folder, CTF_NEXT_METADATA, pool);
	if (!metadata)
		metadata = metadata_read(folder, "metadata", pool);
	if (metadata)
		date_share(grouping, metadata);
	for (guint i = 0; i < files->len; i++) {
		struct stream_file *file = files->pdata[i];

		file->metadata = metadata;
		if (metadata)
			file_group(grouping, file);
		else
			stream_file_close(file);
	}
	if (metadata && metadata->facts.is_snapshot)
		coverage_find(metadata, files);
	return metadata;
}

static int earliest_first(const void *left, const void *right)
{
	const struct packet_head *a = &(*(struct stream_file *const *)left)->first;
	const struct packet_head *b = &(*(struct stream_file *const *)right)->first;

	if (a->begin_ns != b->begin_ns)
		return a->begin_ns < b->begin_ns ? -1 : 1;
	return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

/* The copies and chunks of a stream each have their own metadata, which may declare more. */
static void stream_declare(struct direct_stream *stream)
{
	cursor_tell(&stream->cursor, &stream->facts, STREAM_DECLARED);
	for (size_t i = 1; i < stream->nr_files; i++) {
		struct stream_facts part = stream->facts;

		part.channel = &stream->files[i]->first.channel->layout;
		cursor_tell(&stream->cursor, &part, STREAM_EXTENDED);
	}
}

/* Files are kept open from when they are listed. */
static void descriptors_allow(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

/* The folders that a rotation may move come first, so that little time is left for that. */
static bool traces_add(struct grouping *grouping, const GPtrArray *folders, GPtrArray *others,
		       GPtrArray *pool)
{
	for (int archived = 0; archived <= 1; archived++) {
		for (guint i = 0; i < folders->len; i++) {
			struct trace_folder *folder = folders->pdata[i];

			if (trace_is_archived(folder->path) != archived)
				continue;
			if (!trace_add(grouping, folder->path, pool))
				g_ptr_array_add(others, folder->path);
			if (trace_folder_has_gone(folder))
				return false;
		}
	}
	return true;
}

bool direct_open(struct reading *reading, const GPtrArray *folders, GPtrArray *cursors,
		 GPtrArray *others)
{
	g_autoptr(GHashTable) by_key = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GHashTable) by_uuid =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) groups = g_ptr_array_new(), streams = g_ptr_array_new();
	struct grouping grouping = { by_key, by_uuid, groups };
	int64_t earliest_ns = INT64_MAX;
	bool is_whole;

	descriptors_allow();
	is_whole = traces_add(&grouping, folders, others, reading->pool);
	for (guint i = 0; i < groups->len; i++) {
		GPtrArray *group = groups->pdata[i];
		size_t nr_files = group->len;
		struct direct_stream *stream;
		struct stream_file **files;

		g_ptr_array_sort(group, earliest_first);
		files = pool_keep(reading->pool, g_ptr_array_free(group, false));
		stream = direct_stream_new(reading, files, nr_files);
		if (files[0]->first.channel)
			earliest_ns = MIN(earliest_ns, stream->cursor.time_ns);
		if (is_whole)
			stream_declare(stream);
		g_ptr_array_add(streams, stream);
		g_ptr_array_add(cursors, cursor_retime(&stream->cursor,
						       clock_map_of(stream->facts.channel->trace)));
	}
	reading->earliest_ns = earliest_ns == INT64_MAX ? 0 : earliest_ns;
	overlaps_remove((struct direct_stream **)streams->pdata, streams->len);
	return is_whole;
}
