// SPDX-License-Identifier: MIT
#include "daemon/relay/spool.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/drain/state-folder.h"

/* A larger packet has only one event, and gets a file of its own. */
#define MOST_INLINE_BYTES (64 * KIB)
#define MOST_NAMES_BYTES KIB
#define RING_BYTES (RELAY_QUEUE_BYTES + 256 * KIB)

/* The spool's main file. Its entries lie side by side in a ring, and wrap at any byte. */
struct spool_file {
	uint32_t head; /* the offset after the newest entry */
	uint32_t tail; /* the offset of the oldest */
	uint32_t nr_traces; /* each has a numbered file with its metadata */
	uint32_t nr_connections;
	char folder[RELAY_FOLDER_BYTES]; /* empty until the file is complete */
	char relays_folder[RELAY_FOLDER_BYTES]; /* valid if there has been a connection */
	uint8_t ring[RING_BYTES];
};

enum entry_state {
	ENTRY_HELD,
	ENTRY_DUE,
	ENTRY_DROPPED,
};

/* The names of the trace's folder, the stream and the channel follow, and then the packet. */
struct entry {
	uint8_t state; /* changes in place */
	uint8_t domain;
	uint8_t has_ledger;
	uint32_t trace_number;
	uint32_t names_bytes;
	uint32_t inline_bytes; /* 0 if the packet has a file of its own */
	uint64_t nr_events;
	uint64_t source_sequence;
	uint64_t file_bytes;
	uint64_t file_count;
};

static char *file_name(const struct relay *relay, const char *kind, uint32_t number)
{
	return format_text("relay-%" PRIx64 "-%" PRIu32 ".%s", relay->spool_id, number, kind);
}

static void file_remove(const struct relay *relay, const char *kind, uint32_t number)
{
	AUTO_FREE char *name = file_name(relay, kind, number);

	state_file_remove(name);
}

/* A file that cannot be written is removed, so that the next daemon knows what it lacks. */
static void file_write(struct state_file **file, const struct relay *relay, const char *kind,
		       uint32_t number, const void *bytes, size_t size_bytes)
{
	AUTO_FREE char *name = file_name(relay, kind, number);

	if (!*file)
		*file = state_file_create(name);
	if (state_file_replace(*file, bytes, size_bytes))
		state_file_remove(name);
}

static struct state_file *file_inherit(const struct relay *relay, const char *kind, uint32_t number)
{
	AUTO_FREE char *name = file_name(relay, kind, number);

	return state_file_inherit(name);
}

static void *file_read(const struct relay *relay, const char *kind, uint32_t number,
		       size_t *size_bytes)
{
	AUTO_FREE char *name = file_name(relay, kind, number);

	return output_read(state_folder, name, size_bytes);
}

static void spool_map(struct relay *relay, bool keep)
{
	AUTO_FREE char *name = file_name(relay, "queue", 0);

	relay->spool_mapping = state_file_map(name, sizeof(*relay->spool), keep);
	relay->spool = relay->spool_mapping ? relay->spool_mapping->address : NULL;
}

/* These two return the offset after the bytes. */
static uint32_t ring_put(struct spool_file *spool, uint32_t at, const void *bytes,
			 size_t size_bytes)
{
	size_t before_wrap = MIN(size_bytes, (size_t)RING_BYTES - at);

	memcpy(spool->ring + at, bytes, before_wrap);
	memcpy(spool->ring, (const char *)bytes + before_wrap, size_bytes - before_wrap);
	return (uint32_t)((at + size_bytes) % RING_BYTES);
}

static uint32_t ring_get(const struct spool_file *spool, uint32_t at, void *bytes,
			 size_t size_bytes)
{
	size_t before_wrap = MIN(size_bytes, (size_t)RING_BYTES - at);

	memcpy(mempcpy(bytes, spool->ring + at, before_wrap), spool->ring,
	       size_bytes - before_wrap);
	return (uint32_t)((at + size_bytes) % RING_BYTES);
}

void spool_create(struct relay *relay)
{
	uint8_t random[CTF_UUID_BYTES];

	uuid_generate(random);
	memcpy(&relay->spool_id, random, sizeof(relay->spool_id));
	relay->spool_id >>= 1;
	spool_map(relay, false);
	if (!relay->spool)
		return;
	CHANGING(relay->spool_mapping);
	snprintf(relay->spool->folder, RELAY_FOLDER_BYTES, "%s", relay->session.folder);
}

void spool_remove(struct relay *relay)
{
	const struct relay_packet *packet;
	const struct relay_trace *trace;

	if (!relay->spool)
		return;
	state_file_destroy(relay->spool_mapping);
	cds_list_for_each_entry(packet, &relay->queue, link)
		state_file_destroy(packet->kept);
	cds_list_for_each_entry(trace, &relay->traces, link)
		state_file_destroy(trace->kept);
	relay->spool = NULL;
}

bool spool_has_room(const struct relay *relay, bool has_events)
{
	const struct spool_file *spool = relay->spool;

	return !spool || (spool->head + RING_BYTES - spool->tail) % RING_BYTES <
				 (has_events ? RELAY_QUEUE_BYTES : RING_BYTES - MOST_INLINE_BYTES);
}

static bool has_own_file(const struct relay_packet *packet)
{
	return packet->header.packet_bits / 8 > MOST_INLINE_BYTES;
}

void spool_keep_packet(struct relay *relay, struct relay_packet *packet)
{
	const struct relay_stream *stream = packet->stream;
	size_t size_bytes = (size_t)(packet->header.packet_bits / 8);
	struct spool_file *spool = relay->spool;
	char names[MOST_NAMES_BYTES];
	struct entry entry;
	uint32_t at;

	if (!spool)
		return;
	entry = (struct entry){
		.state = packet->held ? ENTRY_HELD : ENTRY_DUE,
		.domain = (uint8_t)stream->domain,
		.has_ledger = stream->has_ledger,
		.trace_number = stream->trace->number,
		.names_bytes = (uint32_t)snprintf(names, sizeof(names), "%.300s%c%.300s%c%.300s%c",
						  stream->trace->source_folder, 0, stream->name, 0,
						  stream->channel, 0),
		.inline_bytes = has_own_file(packet) ? 0 : (uint32_t)size_bytes,
		.nr_events = packet->nr_events,
		.source_sequence = packet->source_sequence,
		.file_bytes = stream->file_bytes,
		.file_count = stream->file_count,
	};
	packet->spool_start = spool->head;
	if (has_own_file(packet))
		file_write(&packet->kept, relay, "packet", packet->spool_start, &packet->header,
			   size_bytes);
	CHANGING(relay->spool_mapping);
	at = ring_put(spool, packet->spool_start, &entry, sizeof(entry));
	at = ring_put(spool, at, names, entry.names_bytes);
	at = ring_put(spool, at, &packet->header, entry.inline_bytes);
	/* The next daemon reads this after we are killed, which may be at any instruction. */
	store_release(&spool->head, at);
}

void spool_keep_metadata(struct relay *relay, struct relay_trace *trace)
{
	if (!relay->spool)
		return;
	if (!trace->number) {
		CHANGING(relay->spool_mapping);

		trace->number = ++relay->spool->nr_traces;
	}
	file_write(&trace->kept, relay, "metadata", trace->number, trace->text, trace->text_bytes);
}

void spool_keep_connection(struct relay *relay)
{
	struct spool_file *spool = relay->spool;

	if (!spool)
		return;
	CHANGING(relay->spool_mapping);
	if (!spool->nr_connections)
		snprintf(spool->relays_folder, RELAY_FOLDER_BYTES, "%s", relay->folder);
	store_release(&spool->nr_connections, relay->nr_connections);
}

void spool_release_packet(struct relay *relay, const struct relay_packet *packet)
{
	if (!relay->spool)
		return;
	CHANGING(relay->spool_mapping);
	WRITE_ONCE(relay->spool->ring[packet->spool_start], ENTRY_DUE);
}

void spool_drop_packet(struct relay *relay, const struct relay_packet *packet)
{
	struct spool_file *spool = relay->spool;
	const struct relay_packet *oldest;

	if (!spool)
		return;
	oldest = relay_oldest_packet(relay);
	{
		CHANGING(relay->spool_mapping);

		WRITE_ONCE(spool->ring[packet->spool_start], ENTRY_DROPPED);
		WRITE_ONCE(spool->tail, oldest ? oldest->spool_start : spool->head);
	}
	state_file_destroy(packet->kept);
}

static struct relay_trace *trace_find(struct relay *relay, uint32_t number)
{
	struct relay_trace *trace;

	cds_list_for_each_entry(trace, &relay->traces, link) {
		if (trace->number == number)
			return trace;
	}
	return NULL;
}

/* Returns NULL if the metadata was not kept. */
static struct relay_trace *trace_inherit(struct relay *relay, uint32_t number, const char *folder)
{
	struct relay_trace *trace = trace_find(relay, number);
	AUTO_FREE char *text = NULL;

	if (trace)
		return trace;
	text = file_read(relay, "metadata", number, &(size_t){ 0 });
	if (!text)
		return NULL;
	/* The trace that takes the new events has the usual folder. */
	trace = relay_add_trace(relay, folder,
				format_text("queued-%" PRIu32 "/%s", number, folder));
	trace->number = number;
	trace->kept = file_inherit(relay, "metadata", number);
	if (fputs(text, trace->metadata) < 0 || fflush(trace->metadata))
		must(NULL);
	return trace;
}

static struct relay_stream *stream_inherit(struct relay *relay, const struct entry *entry,
					   const char *names)
{
	struct relay_trace *trace = trace_inherit(relay, entry->trace_number, names);
	const char *name = strchr(names, '\0') + 1;
	struct relay_stream *stream;

	if (!trace)
		return NULL;
	cds_list_for_each_entry(stream, &relay->streams, link) {
		if (stream->trace == trace && !strcmp(stream->name, name))
			return stream;
	}
	stream = relay_add_stream(relay, trace, name, strchr(name, '\0') + 1);
	stream->domain = (enum domain)entry->domain;
	stream->has_ledger = entry->has_ledger;
	stream->file_bytes = entry->file_bytes;
	stream->file_count = entry->file_count;
	relay_show_stream(stream);
	return stream;
}

/* Queues the entry at @at, and moves @at past it. Returns false if its events are missing. */
static bool entry_inherit(struct relay *relay, uint32_t *at)
{
	struct spool_file *spool = relay->spool;
	AUTO_FREE struct ctf_packet *header = NULL;
	char names[MOST_NAMES_BYTES];
	struct relay_packet *packet;
	struct relay_stream *stream;
	uint32_t start = *at;
	struct entry entry;

	*at = ring_get(spool, *at, &entry, sizeof(entry));
	*at = ring_get(spool, *at, names, entry.names_bytes);
	if (entry.inline_bytes) {
		header = must(malloc(entry.inline_bytes));
		*at = ring_get(spool, *at, header, entry.inline_bytes);
	} else {
		header = file_read(relay, "packet", start, &(size_t){ 0 });
	}
	if (entry.state == ENTRY_DROPPED)
		return true;
	stream = header ? stream_inherit(relay, &entry, names) : NULL;
	if (!stream)
		return false;

	packet = must(relay_packet_create(header, entry.nr_events));
	packet->held = entry.state == ENTRY_HELD;
	packet->was_sent = true;
	packet->source_sequence = entry.source_sequence;
	packet->spool_start = start;
	packet->kept = entry.inline_bytes ? NULL : file_inherit(relay, "packet", start);
	relay_append(stream, packet);
	return true;
}

bool spool_inherit(struct relay *relay, uint64_t id)
{
	struct spool_file *spool;
	bool whole = true;

	relay->spool_id = id;
	spool_map(relay, true);
	spool = relay->spool;
	if (!spool || !*spool->folder) {
		spool_remove(relay);
		spool_create(relay);
		return false;
	}
	free(relay->session.folder);
	relay->session.folder = must(strdup(spool->folder));
	relay->nr_connections = spool->nr_connections;
	if (spool->nr_connections)
		relay->folder = must(strdup(spool->relays_folder));

	for (uint32_t at = spool->tail; at != spool->head;)
		whole &= entry_inherit(relay, &at);
	if (cds_list_empty(&relay->queue))
		spool->tail = spool->head;
	for (uint32_t number = 1; number <= spool->nr_traces; number++) {
		if (!trace_find(relay, number))
			file_remove(relay, "metadata", number);
	}
	return whole;
}
