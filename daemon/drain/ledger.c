// SPDX-License-Identifier: MIT
#include "daemon/drain/ledger.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/drain/state-folder.h"

struct ledger_entry {
	uint32_t tail_pos;
	uint32_t nr_records;
	uint64_t whole_ns; /* if 0, the CPU was offline, and the tail means nothing */
	uint64_t chunk;
	uint64_t cleared_losses;
	uint8_t counts[offsetof(struct counts, lost[LOSS_NO_BUFFERS])]; /* the arena has the rest */
	struct stream_progress progress;
};

/* A buffer's file has one ledger for each ring, and then one for the buffer's own stream. */
struct ledger {
	uint32_t current; /* 0 until the first commit; its lowest bit picks the valid entry */
	uint32_t nr_renames; /* how often the stream has had to leave its files behind */
	struct ledger_entry entries[2];
};

static char *ledger_name(uint64_t buffer_id)
{
	return format_text("%" PRIu64 ".ledger", buffer_id);
}

static size_t ledger_bytes(const struct buffer *buffer)
{
	return (buffer->nr_rings + 1) * sizeof(struct ledger);
}

void ledger_commit(const struct buffer *buffer, const struct ring *ring)
{
	struct ledger *ledger = ring->ledger;

	if (ring->control && buffer->ops->note_ring)
		buffer->ops->note_ring(buffer, ring, false);
	if (!ledger)
		return;
	pthread_mutex_lock(&buffer->ledger_file->lock);
	ledger->entries[~ledger->current & 1] = (struct ledger_entry){
		.tail_pos = ring->tail_pos,
		.nr_records = ring->nr_records,
		.whole_ns = ring->whole_ns ? ring->whole_ns : ring->data != NULL,
		.chunk = buffer->chunk,
		.cleared_losses = ring->cleared_losses,
		.progress = ring->stream.done,
	};
	memcpy(ledger->entries[~ledger->current & 1].counts, &ring->counts,
	       sizeof(ledger->entries->counts));
	/* The next daemon reads this after we are killed, which may be at any instruction. */
	store_release(&ledger->current, ledger->current == 1 ? 2 : 1);
	pthread_mutex_unlock(&buffer->ledger_file->lock);
	stream_settle(&ring->stream);
}

static void stream_rename(struct stream *stream, const char *first_name, uint32_t nr_renames)
{
	free(stream->name);
	stream->name = format_text("%s+%u", first_name, nr_renames);
}

static void stream_take_over(struct buffer *buffer, struct ring *ring, uint64_t chunk)
{
	AUTO_FREE char *first_name = must(strdup(ring->stream.name));
	struct stream *stream = &ring->stream;
	struct ledger *ledger = ring->ledger;
	enum stream_remains remains;

	if (ledger->nr_renames)
		stream_rename(stream, first_name, ledger->nr_renames);
	remains = stream_resume(stream, chunk != buffer->chunk);
	if (remains == STREAM_ARCHIVED)
		ring_restart_stream(ring);
	if (remains == STREAM_CHANGED || remains == STREAM_REMOVED)
		gap_note(buffer->config->notes,
			 &(struct gap){ .cause = GAP_FILE_CHANGED,
					.domain = buffer->config->domain,
					.uid = GAP_ANY_USER,
					.end_ns = stream->done.last_ns },
			 "channel \"%s\"", buffer->config->name);
	if (remains != STREAM_CHANGED)
		return;

	note(buffer->config->notes,
	     "the file %s was changed while no daemon ran, and was not continued.", stream->name);
	/* Enter the new name first, or the next daemon would cut the old file back. */
	pthread_mutex_lock(&buffer->ledger_file->lock);
	store_release(&ledger->nr_renames, ledger->nr_renames + 1);
	pthread_mutex_unlock(&buffer->ledger_file->lock);
	stream_rename(stream, first_name, ledger->nr_renames);
	stream_restart(stream);
}

static void ring_resume(struct buffer *buffer, struct ring *ring)
{
	MAY_WAIT;
	const struct ledger_entry *entry = &ring->ledger->entries[ring->ledger->current & 1];

	if (entry->whole_ns)
		ring->tail_pos = entry->tail_pos;
	ring->whole_ns = entry->whole_ns;
	ring->nr_records = entry->nr_records;
	ring->cleared_losses = entry->cleared_losses;
	memcpy(&ring->counts, entry->counts, sizeof(entry->counts));
	ring->stream.done = entry->progress;
	stream_take_over(buffer, ring, entry->chunk);
	if (ring->data)
		buffer->ops->release(buffer, ring);
}

void ledger_open(struct buffer *buffer)
{
	AUTO_FREE char *name = ledger_name(buffer->id);
	struct ledger *ledgers;

	buffer->ledger_file = state_file_map(name, ledger_bytes(buffer), buffer->inherited);
	ledgers = buffer->ledger_file ? buffer->ledger_file->address : NULL;
	if (!ledgers && state_folder)
		note(buffer->config->notes,
		     "the buffers of channel \"%s\" would not outlive the daemon: %s has no room.",
		     buffer->config->name, state_folder->path);
	for (unsigned int i = 0; ledgers && i <= buffer->nr_rings; i++) {
		struct ring *ring = buffer_ring(buffer, i);

		ring->ledger = &ledgers[i];
		if (ring->ledger->current)
			ring_resume(buffer, ring);
		ledger_commit(buffer, ring);
	}
}

void ledger_remove(struct buffer *buffer)
{
	state_file_destroy(buffer->ledger_file);
}

unsigned int ledger_nr_rings(uint64_t buffer_id)
{
	AUTO_FREE char *name = ledger_name(buffer_id);
	struct stat st;
	size_t count = fstatat(state_folder->fd, name, &st, 0) ?
			       0 :
			       (size_t)st.st_size / sizeof(struct ledger);

	return count ? (unsigned int)count - 1 : 0;
}
