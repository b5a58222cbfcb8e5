// SPDX-License-Identifier: MIT
#include "tools/decode/index.h"

#define LONG_ENTRY_BYTES (sizeof(struct ctf_index_entry) + sizeof(struct ctf_index_extra))

char *index_path_of(const char *path)
{
	const char *name = basename(path);
	size_t name_bytes = strlen(name);

	if (g_str_has_suffix(name, CTF_COMPRESSED_SUFFIX))
		name_bytes -= strlen(CTF_COMPRESSED_SUFFIX);
	return format_text("%.*sindex/%.*s.idx", (int)(name - path), path, (int)name_bytes, name);
}

struct packet_index *index_open(int fd, uint64_t size_bytes, bool is_of_frames,
				int64_t epoch_offset_ns)
{
	struct packet_index *index = NEW(struct packet_index);
	size_t least_bytes = is_of_frames ? LONG_ENTRY_BYTES : sizeof(struct ctf_index_entry);
	struct ctf_index_header header;

	index->fd = fd;
	index->is_of_frames = is_of_frames;
	index->epoch_offset_ns = epoch_offset_ns;
	if (size_bytes < sizeof(header) ||
	    pread(index->fd, &header, sizeof(header), 0) != sizeof(header) ||
	    be32toh(header.magic) != CTF_INDEX_MAGIC || be32toh(header.major) != 1)
		return index;
	index->entry_bytes = be32toh(header.entry_bytes);
	if (index->entry_bytes >= least_bytes && index->entry_bytes <= INDEX_CACHE_BYTES)
		index->nr_entries = (size_bytes - sizeof(header)) / index->entry_bytes;
	return index;
}

void index_close(struct packet_index *index)
{
	if (index)
		close_at(&index->fd);
	free(index);
}

/* Returns the entry's bytes, or NULL. */
static const uint8_t *entry_load(struct packet_index *index, uint64_t number)
{
	uint64_t offset = sizeof(struct ctf_index_header) + number * index->entry_bytes;

	if (offset < index->cache_offset ||
	    offset + index->entry_bytes > index->cache_offset + index->cache_bytes) {
		ssize_t got = pread(index->fd, index->cache, sizeof(index->cache), (off_t)offset);

		index->cache_offset = offset;
		index->cache_bytes = (uint64_t)MAX(got, 0);
		if (index->cache_bytes < index->entry_bytes)
			return NULL;
	}
	return index->cache + (offset - index->cache_offset);
}

bool index_get(struct packet_index *index, uint64_t number, struct indexed_packet *entry)
{
	static const uint8_t no_ids[CTF_ID_SET_BYTES];
	const uint8_t *bytes = number < index->nr_entries ? entry_load(index, number) : NULL;
	uint64_t offset_ns = (uint64_t)index->epoch_offset_ns, content_bytes;
	struct ctf_index_extra extra = { 0 };
	struct ctf_index_entry stored;

	if (!bytes)
		return false;
	memcpy(&stored, bytes, sizeof(stored));
	if (index->entry_bytes >= LONG_ENTRY_BYTES)
		memcpy(&extra, bytes + sizeof(stored), sizeof(extra));
	content_bytes = be64toh(stored.content_bits) / CHAR_BIT;
	entry->head = (struct packet_head){
		.offset = be64toh(index->is_of_frames ? extra.frame_offset : stored.offset),
		.instance_id = be64toh(stored.stream_instance_id),
		.begin_ns = (int64_t)(be64toh(stored.begin_ns) + offset_ns),
		.end_ns = (int64_t)(be64toh(stored.end_ns) + offset_ns),
		.events_bytes = (uint32_t)(content_bytes - sizeof(struct ctf_packet)),
		.padding_bytes = (uint32_t)(be64toh(stored.packet_bits) / CHAR_BIT - content_bytes),
		.sequence = be64toh(stored.sequence),
		.nr_discarded = be64toh(stored.events_discarded),
	};
	memcpy(entry->event_ids, extra.event_ids, CTF_ID_SET_BYTES);
	entry->has_ids = memcmp(extra.event_ids, no_ids, CTF_ID_SET_BYTES) != 0;
	/* A file that somebody compressed by hand has the index of the plain one. */
	return !index->is_of_frames || extra.frame_bytes;
}

bool index_find(struct packet_index *index, uint64_t offset, uint64_t *number,
		struct indexed_packet *entry)
{
	for (uint64_t low = 0, high = index->nr_entries; low < high;) {
		*number = low + (high - low) / 2;
		if (!index_get(index, *number, entry))
			return false;
		if (entry->head.offset == offset)
			return true;
		if (entry->head.offset < offset)
			low = *number + 1;
		else
			high = *number;
	}
	return false;
}

bool indexed_packet_is(const struct indexed_packet *entry, const struct packet_head *head)
{
	const struct packet_head *stored = &entry->head;

	return stored->offset == head->offset && stored->instance_id == head->instance_id &&
	       stored->begin_ns == head->begin_ns && stored->end_ns == head->end_ns &&
	       stored->events_bytes == head->events_bytes &&
	       stored->padding_bytes == head->padding_bytes &&
	       stored->nr_discarded == head->nr_discarded &&
	       (stored->sequence == head->sequence || stored->sequence == CTF_INDEX_NO_SEQUENCE);
}
