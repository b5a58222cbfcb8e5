// SPDX-License-Identifier: MIT
#include "daemon/ctf/gap-trace.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#define RESERVE "." GAP_TRACE
#define STREAM "gaps"

/* The stream's file always has this size, so that a full disk can take a new version in place. */
#define STREAM_BYTES (64 * KIB)
#define METADATA_BYTES (8 * KIB)

/* An event's header, its numbers, and its domain. */
#define EVENT_BYTES 64

_Static_assert(2 * sizeof(struct ctf_packet) + (MAX_GAPS + MAX_UNTOLD) * EVENT_BYTES +
			       MAX_GAPS * (GAP_SUBJECT_BYTES + GAP_CAUSE_BYTES) +
			       MAX_UNTOLD * UNTOLD_CHANNEL_BYTES <
		       STREAM_BYTES,
	       "the fullest record must fit");

enum {
	EVENT_GAP,
	EVENT_LOST,
};

static void event_declare(struct trace *trace, uint32_t id, const char *name,
			  const struct field *fields, unsigned int nr_fields)
{
	AUTO_FREE struct description *event =
		zeros_alloc(sizeof(*event) + nr_fields * sizeof(*fields));

	event->name = name;
	event->nr_fields = nr_fields;
	memcpy(event->fields, fields, nr_fields * sizeof(*fields));
	trace_declare_event(trace, 0, id, event);
}

/* clang-format off */
#define COMMON_FIELDS \
	STRING_FIELD("domain"), SIGNED_FIELD("uid", 8), SIGNED_FIELD("begin_ns", 8), \
	SIGNED_FIELD("end_ns", 8)
/* clang-format on */

static struct trace *gap_trace_create(struct sink *sink, const struct trace_identity *identity)
{
	static const struct field gap[] = { COMMON_FIELDS, STRING_FIELD("cause"),
					    STRING_FIELD("subject"), STRING_FIELD("detail") };
	static const struct field lost[] = { COMMON_FIELDS, STRING_FIELD("channel"),
					     UNSIGNED_FIELD("count", 8) };
	struct trace *trace =
		trace_create(sink, &(struct trace_identity){
					   .holds_gaps = true,
					   .name = identity->name,
					   .created = identity->created,
					   .epoch_offset_ns = identity->epoch_offset_ns,
					   .machine = identity->machine,
				   });

	trace_declare_stream(trace, &(struct contexts){ 0 });
	event_declare(trace, EVENT_GAP, "weft:gap", gap, ARRAY_SIZE(gap));
	event_declare(trace, EVENT_LOST, "weft:lost", lost, ARRAY_SIZE(lost));
	return trace;
}

static void put(struct packet *packet, const void *data, size_t size_bytes)
{
	memcpy(packet->bytes + packet->size_bytes, data, size_bytes);
	packet->size_bytes += size_bytes;
}

static void put_number(struct packet *packet, uint64_t number)
{
	put(packet, &number, sizeof(number));
}

static void put_text(struct packet *packet, const char *text, size_t most_bytes)
{
	put(packet, text, strnlen(text, most_bytes));
	put(packet, "", 1);
}

/* An event is dated at the beginning of what it reports, unless the stream is past that time. */
static void event_begin(struct packet *packet, uint32_t id, const struct untold *range,
			int64_t offset_ns)
{
	packet->end_ns = MAX(packet->end_ns, range->begin_ns);
	if (packet->size_bytes == sizeof(struct ctf_packet))
		packet->begin_ns = packet->end_ns;
	put(packet, &(uint8_t){ CTF_ID_FULL }, 1);
	put(packet, &id, sizeof(id));
	put_number(packet, packet->end_ns);
	put(packet, domain_name(range->domain), strlen(domain_name(range->domain)) + 1);
	put_number(packet, range->uid == GAP_ANY_USER ? UINT64_MAX : range->uid);
	put_number(packet, range->begin_ns + (uint64_t)offset_ns);
	put_number(packet, range->end_ns == GAP_OPEN ? 0 : range->end_ns + (uint64_t)offset_ns);
}

/* Fills @packet, whose memory has STREAM_BYTES, with events that are no earlier than its end. */
static void record_encode(struct packet *packet, const struct gap_record *record, int64_t offset_ns)
{
	packet->size_bytes = sizeof(struct ctf_packet);
	for (size_t i = 0; i < record->gaps.count; i++) {
		const struct gap *gap = &record->gaps.items[i];
		const struct gap_cause_text *cause = &gap_causes[gap->cause];

		event_begin(packet, EVENT_GAP,
			    &(struct untold){ gap->domain, gap->uid, 0, gap->begin_ns, gap->end_ns,
					      NULL },
			    offset_ns);
		put_text(packet, cause->token, GAP_CAUSE_BYTES);
		put_text(packet, gap->subject, GAP_SUBJECT_BYTES);
		put_text(packet, cause->detail, GAP_CAUSE_BYTES - strlen(cause->token));
	}
	for (size_t i = 0; i < record->nr_untold; i++) {
		event_begin(packet, EVENT_LOST, &record->untold[i], offset_ns);
		put_text(packet, record->untold[i].channel, UNTOLD_CHANNEL_BYTES);
		put_number(packet, record->untold[i].count);
	}
}

/*
 * Returns the stream's file. A second packet fills the rest of it, and gives the sum of the losses
 * where any reader looks for that.
 */
static uint8_t *file_encode(const struct trace_identity *identity, const struct gap_record *record,
			    unsigned int stream_number)
{
	struct packet packet = { .bytes = zeros_alloc(STREAM_BYTES) };
	struct ctf_packet header = { .magic = CTF_PACKET_MAGIC,
				     .stream_instance_id = stream_number };

	record_encode(&packet, record, identity->epoch_offset_ns);
	memcpy(header.uuid, identity->uuid, sizeof(header.uuid));
	header.begin_ns = packet.begin_ns;
	header.end_ns = packet.end_ns;
	header.content_bits = header.packet_bits = 8 * (uint64_t)packet.size_bytes;
	memcpy(packet.bytes, &header, sizeof(header));

	for (size_t i = 0; i < record->nr_untold; i++) {
		header.events_discarded += record->untold[i].count;
		header.end_ns = MAX(header.end_ns, record->untold[i].end_ns);
	}
	header.begin_ns = header.end_ns;
	header.content_bits = 8 * sizeof(header);
	header.packet_bits = 8 * (STREAM_BYTES - packet.size_bytes);
	header.sequence = 1;
	put(&packet, &header, sizeof(header));
	return packet.bytes;
}

static bool exists(struct output *output, const char *path)
{
	AUTO_CLOSE int fd = output_open(output, path, O_RDONLY);

	return fd >= 0;
}

/* It does not truncate the file first, which would give up its room. */
static int file_overwrite(struct output *output, const char *path, int flags, const void *data,
			  size_t size_bytes)
{
	ON_FILES_OF(&output->rights);
	AUTO_CLOSE int fd = output_open(output, path, O_WRONLY | flags);
	ssize_t written = fd < 0 ? 0 : pwrite(fd, data, size_bytes, 0);

	if (fd < 0)
		return fd;
	if (written >= 0 && written != (ssize_t)size_bytes)
		return -ENOSPC;
	return written < 0 || ftruncate(fd, written) ? -errno : file_sync(fd);
}

/* The draft may be a file of the reserve. */
static int file_replace(struct output *output, const char *name, const void *data,
			size_t size_bytes)
{
	AUTO_FREE char *draft = format_text(GAP_TRACE "/.%s", name);
	AUTO_FREE char *path = format_text(GAP_TRACE "/%s", name);
	int err = file_overwrite(output, draft, O_CREAT, data, size_bytes);

	if (!err)
		return output_rename(output, draft, path);
	output_remove(output, draft);
	return err;
}

static int file_reserve(struct output *output, const char *path, off_t size_bytes)
{
	ON_FILES_OF(&output->rights);
	AUTO_CLOSE int fd = output_open(output, path, O_RDWR | O_CREAT);

	return fd < 0 ? fd : -posix_fallocate(fd, 0, size_bytes);
}

int gap_trace_reserve_anew(struct output *output)
{
	int err = output_make_folder(output, RESERVE);

	if (!err)
		err = file_reserve(output, RESERVE "/.metadata", METADATA_BYTES);
	return err ? err : file_reserve(output, RESERVE "/." STREAM, STREAM_BYTES);
}

int gap_trace_reserve(struct output *output)
{
	return exists(output, GAP_TRACE) ? 0 : gap_trace_reserve_anew(output);
}

void gap_trace_unreserve(struct output *output)
{
	ON_FILES_OF(&output->rights);

	output_remove(output, RESERVE "/.metadata");
	output_remove(output, RESERVE "/." STREAM);
	unlinkat(output->fd, RESERVE, AT_REMOVEDIR);
}

/* The trace becomes the reserve again. */
static int trace_withdraw(struct output *output)
{
	if (!exists(output, GAP_TRACE))
		return 0;
	gap_trace_unreserve(output);
	output_rename(output, GAP_TRACE "/metadata", GAP_TRACE "/.metadata");
	output_rename(output, GAP_TRACE "/" STREAM, GAP_TRACE "/." STREAM);
	return output_rename(output, GAP_TRACE, RESERVE);
}

/* The metadata comes last, since it is what makes the folder a trace. */
static int trace_store(struct output *output, struct trace *trace, const struct gap_record *record)
{
	size_t size_bytes;
	AUTO_FREE char *old = output_read(output, GAP_TRACE "/metadata", &size_bytes);
	AUTO_FREE uint8_t *bytes = NULL;
	AUTO_FREE char *text = NULL;
	int err;

	if (old)
		metadata_split(old, trace->identity.uuid);
	bytes = file_encode(&trace->identity, record, 0);
	text = must(trace_metadata(trace, &size_bytes));
	err = file_replace(output, STREAM, bytes, STREAM_BYTES);
	if (err && !file_overwrite(output, GAP_TRACE "/" STREAM, 0, bytes, STREAM_BYTES))
		err = 0;
	if (err || (old && !strcmp(old, text)))
		return err;
	return file_replace(output, "metadata", text, size_bytes);
}

int gap_trace_store(struct output *output, const struct trace_identity *identity,
		    const struct gap_record *record)
{
	struct trace *trace;
	int err;

	if (!record->gaps.count && !record->nr_untold)
		return trace_withdraw(output);
	output_rename(output, RESERVE, GAP_TRACE);
	err = output_make_folder(output, GAP_TRACE);
	if (err)
		return err;
	trace = gap_trace_create(&sink_none, identity);
	err = trace_store(output, trace, record);
	trace_destroy(trace);
	return err;
}

int gap_trace_add(struct output *output, const struct trace_identity *identity,
		  const struct gap_record *record)
{
	AUTO_FREE char *old = output_read(output, GAP_TRACE "/metadata", &(size_t){ 0 });
	struct trace_identity found = *identity;
	AUTO_FREE uint8_t *bytes = NULL;
	unsigned int number = 0;
	char path[32];

	if (!old || !metadata_split(old, found.uuid))
		return gap_trace_store(output, identity, record);
	do
		snprintf(path, sizeof(path), GAP_TRACE "/" STREAM "_%u", ++number);
	while (exists(output, path));
	bytes = file_encode(&found, record, number);
	return file_replace(output, path + strlen(GAP_TRACE "/"), bytes, STREAM_BYTES);
}

static bool file_covers(const char *bytes, size_t size_bytes, const struct gap *gap,
			int64_t offset_ns)
{
	const char *token = gap_causes[gap->cause].token, *end = bytes + size_bytes;
	int64_t uid = gap->uid == GAP_ANY_USER ? -1 : (int64_t)gap->uid;
	/* event_begin() puts these just before the cause. */
	struct {
		int64_t uid;
		uint64_t begin_ns, end_ns;
	} stored;

	for (const char *at = bytes + MIN(size_bytes, sizeof(stored));
	     (at = memmem(at, (size_t)(end - at), token, strlen(token) + 1)); at++) {
		memcpy(&stored, at - sizeof(stored), sizeof(stored));
		if (stored.uid == uid && stored.begin_ns - (uint64_t)offset_ns <= gap->begin_ns &&
		    stored.end_ns - (uint64_t)offset_ns >= gap->end_ns)
			return true;
	}
	return false;
}

bool gap_trace_covers(struct output *output, const struct gap *gap, int64_t epoch_offset_ns)
{
	ON_FILES_OF(&output->rights);
	AUTO_JSON *paths = path_glob(output->fd, GAP_TRACE "/" STREAM "*");

	for (size_t i = 0; i < json_array_size(paths); i++) {
		size_t size_bytes;
		AUTO_FREE char *bytes = output_read(
			output, json_string_value(json_array_get(paths, i)), &size_bytes);

		if (bytes && file_covers(bytes, size_bytes, gap, epoch_offset_ns))
			return true;
	}
	return false;
}

void gap_stream_open(struct stream *stream, struct sink *sink,
		     const struct trace_identity *identity)
{
	stream_init(stream, gap_trace_create(sink, identity), must(strdup(STREAM)), 0, 0);
	stream->habit = STREAM_ON_DEMAND;
	sink->ops->attach(sink, &stream, 1, NULL);
}

int gap_stream_write(struct stream *stream, const struct gap_record *record)
{
	MAY_WAIT;
	AUTO_FREE uint8_t *memory = must(malloc(STREAM_BYTES));
	struct packet packet = { .bytes = memory };
	int err;

	stream_promise(stream, 0);
	packet.end_ns = stream->done.last_ns;
	record_encode(&packet, record, stream->trace->identity.epoch_offset_ns);
	err = stream_write(stream, &packet, 0);
	stream_promise(stream, STREAM_SILENT);
	return err;
}

void gap_stream_close(struct stream *stream)
{
	MAY_WAIT;

	stream_close(stream);
	trace_destroy(stream->trace);
}
