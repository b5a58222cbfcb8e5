// SPDX-License-Identifier: MIT
#include "recording.h"

#include <inttypes.h>
#include <sys/param.h>

#include "daemon/ctf/encode.h"
#include "daemon/ctf/files.h"
#include "reader.h"

#define NOW_NS (1ULL << 50)

void recording_init(struct recording *recording)
{
	*recording = (struct recording){ .ring = must(calloc(1, RING_BYTES)), .spare = choose(2) };
	contexts_choose(&recording->contexts);
	recording->tail_pos = recording->head_pos =
		-WEFT_RECORD_ALIGN * choose(RING_BYTES / WEFT_RECORD_ALIGN);
}

void recording_free(struct recording *recording)
{
	for (int i = 0; i < MAX_EVENTS; i++)
		description_free(recording->events[i]);
	free(recording->ring);
}

bool recording_add(struct recording *recording, uint32_t index)
{
	/* On both sides of what the short headers can hold. */
	static const uint64_t steps[] = {
		1, 0, 1000, 1U << 31, UINT32_MAX, 1ULL << 32, 1ULL << 40
	};
	uint32_t cpu = recording->spare && one_in(4) ? choose(WEFT_MAX_CPUS) : 0;
	uint32_t claimed = recording->damaged && one_in(8) ? choose(index + 1) : index;
	struct bytes record = record_choose(recording->events[index], &recording->contexts,
					    EVENT_ID(claimed) | cpu << WEFT_RECORD_ID_BITS,
					    recording->ticks += CHOOSE(steps));
	AUTO_FREE char *bytes = record.data;
	uint32_t pos = recording->head_pos;

	/* The ring starts as zeroes and makes one lap, so the end marks are there already. */
	if (pos % BLOCK_BYTES + record.size_bytes >= BLOCK_BYTES)
		pos = ALIGN_UP(pos, BLOCK_BYTES);
	if (record.size_bytes >= BLOCK_BYTES ||
	    (pos & -BLOCK_BYTES) + BLOCK_BYTES - recording->tail_pos > RING_BYTES)
		return false;
	memcpy(recording->ring + pos % RING_BYTES, bytes, record.size_bytes);
	recording->head_pos = pos + (uint32_t)record.size_bytes;
	return true;
}

uint32_t recording_fill(struct recording *recording)
{
	uint32_t nr_events = 1 + choose(MAX_EVENTS), nr_written = 0;

	for (uint32_t i = 0; i < nr_events; i++)
		recording->events[i] = description_choose();
	for (uint32_t count = 1 + choose(40); count; count--)
		nr_written += recording_add(recording, choose(nr_events));
	return nr_written;
}

static const struct description *describe(void *source, uint32_t id)
{
	for (int i = 0; i < MAX_EVENTS; i++) {
		if (id == EVENT_ID(i))
			return ((const struct recording *)source)->events[i];
	}
	return NULL;
}

static bool is_too_large(const struct description *event)
{
	uint64_t size_bytes = 0;

	for (const struct field *at = event->fields; at < event->fields + event->nr_fields; at++) {
		if (at->shape == WEFT_SHAPE_ARRAY && !(at->flags & WEFT_FIELD_HIDDEN))
			size_bytes += (uint64_t)at->length * at->size_bytes;
	}
	return size_bytes > BLOCK_BYTES;
}

static void record_decode(FILE *out, const struct recording *recording, const uint8_t *bytes,
			  struct tally *tally)
{
	const struct weft_record *record = (const void *)bytes;
	const struct description *event =
		describe((void *)recording, record->id_cpu & WEFT_RECORD_ID_MASK);
	long start = ftell(out);

	if (event && is_too_large(event)) {
		tally->too_large++;
		return;
	}
	if (!recording->damaged) {
		integer_print(out, record->ticks);
		integer_print(out, record->id_cpu >> WEFT_RECORD_ID_BITS);
	}
	if (event && record_print(out, event, &recording->contexts, bytes, record->size_bytes)) {
		tally->recorded++;
		return;
	}
	fseek(out, start, SEEK_SET);
	tally->damaged++;
}

struct tally recording_print(FILE *out, const struct recording *recording)
{
	struct tally tally = { 0 };

	for (uint32_t pos = recording->tail_pos; pos != recording->head_pos;) {
		uint32_t to_head = recording->head_pos - pos;
		uint32_t to_next = BLOCK_BYTES - pos % BLOCK_BYTES;
		uint32_t room = MIN(to_head, to_next - WEFT_RECORD_ALIGN);
		const uint8_t *bytes = recording->ring + pos % RING_BYTES;
		uint32_t size_bytes = room ? *(const uint32_t *)(const void *)bytes : 0;

		if (size_bytes >= sizeof(struct weft_record) && size_bytes <= room &&
		    size_bytes % WEFT_RECORD_ALIGN == 0) {
			record_decode(out, recording, bytes, &tally);
			pos += size_bytes;
		} else {
			tally.damaged += size_bytes != 0;
			pos += MIN(to_head, to_next);
		}
	}
	return tally;
}

/* Writes a packet with no event after @stream's last, and before @until_ns. */
static void empty_write(struct stream *stream, uint64_t until_ns, uint64_t nr_lost)
{
	uint8_t memory[sizeof(struct ctf_packet) + sizeof(struct ctf_trailer)];
	struct packet packet = { .bytes = memory, .size_bytes = sizeof(struct ctf_packet) };

	packet.begin_ns = stream->done.last_ns + 1;
	packet.end_ns = until_ns - 1;
	if (packet.begin_ns < until_ns)
		REQUIRE(!stream_write(stream, &packet, nr_lost), "%m");
}

/* Makes up losses, as a daemon or a relay has them before a packet, and writes that. */
static void lossy_write(struct stream *stream, const struct packet *packet, struct losses *losses)
{
	uint64_t before = stream->done.discarded;

	if (one_in(4))
		empty_write(stream, packet->begin_ns, before + choose(3));
	if (stream->done.nr_packets && one_in(6)) {
		uint32_t count = 1 + choose(3);

		stream->done.nr_packets += count;
		losses->nr_packets += count;
	}
	REQUIRE(!stream_write(stream, packet,
			      stream->done.discarded + (one_in(3) ? choose(300) : 0)),
		"%m");
	losses->nr_events += stream->done.discarded - before;
}

struct tally recording_encode(const struct recording *recording, struct trace *trace,
			      const char *name, struct losses *losses)
{
	/* As if that many events had come before: ids of each width. */
	static const uint32_t first_ids[] = { 0, CTF_ID_WIDE - 1, UINT16_MAX };
	static uint8_t *memory;
	AUTO_FREE struct event_classes *classes = NEW(struct event_classes);
	struct encoding encoding = {
		.classes = classes,
		/* A tick is a nanosecond, both inside the cursor's span and beyond it. */
		.clock = { .source = WEFT_CLOCK_MONOTONIC,
			   .now_ns = NOW_NS,
			   .span_ticks = one_in(4) ? 1ULL << 32 : NOW_NS,
			   .ns_per_tick = 1 },
		.ring = recording->ring,
		.ring_bytes = RING_BYTES,
		.block_bytes = BLOCK_BYTES,
		.most_array_bytes = BLOCK_BYTES,
		.spare = recording->spare,
		.packet_bytes = choose(2) ? 256 : PACKET_BYTES,
		.pos = recording->tail_pos,
		.head_pos = recording->head_pos,
	};
	uint64_t nr_events = 0;
	struct stream stream;

	memory = memory ? memory : must(malloc(packet_capacity(BLOCK_BYTES)));
	classes->trace = trace;
	classes->contexts = &recording->contexts;
	classes->describe = describe;
	classes->source = (void *)recording;
	event_classes_init(classes, false);
	/* For the command's reader, the widest ids take a long text, so they are rare there. */
	classes->count += first_ids[choose(losses && !one_in(6) ? 2 : 3)];
	stream_init(&stream, trace, must(strdup(name)), classes->stream_id, 0);
	while (encoding.pos != encoding.head_pos) {
		/* A short packet gets the end of the memory, where the sanitizer is watching. */
		struct packet packet = { .bytes = memory + PACKET_BYTES - encoding.packet_bytes };
		uint32_t left = encoding.head_pos - encoding.pos;

		encode_packet(&encoding, &packet);
		REQUIRE(encoding.head_pos - encoding.pos < left, "the encoder does not move on");
		REQUIRE(packet.nr_events < 2 || packet.size_bytes <= encoding.packet_bytes,
			"a packet of %zu bytes", packet.size_bytes);
		if (packet.nr_events && losses)
			lossy_write(&stream, &packet, losses);
		else if (packet.nr_events)
			REQUIRE(!stream_write(&stream, &packet, 0), "%m");
		nr_events += packet.nr_events;
	}
	stream_close(&stream);
	event_classes_free(classes);
	return (struct tally){ nr_events, encoding.nr_damaged, encoding.nr_too_large };
}

char *recording_write(const struct recording *recording, struct tally *tally)
{
	struct rights rights = { .uid = geteuid() };
	struct output output;
	struct file_sink files;
	struct trace *trace;
	struct error error;
	char *folder;

	scratch_empty(AT_FDCWD, scratch_folder());
	output_init(&output, scratch_folder(), &rights);
	REQUIRE(!output_claim(&output, &error), "%s", error.text);
	file_sink_init(&files, &output);
	trace = trace_create(&files.sink, &(struct trace_identity){ .name = "fuzz" });
	REQUIRE(!trace_commit(trace), "%m");
	*tally = recording_encode(recording, trace, "stream", NULL);
	folder = format_text("%s/%s", scratch_folder(), trace->folder);
	trace_destroy(trace);
	output_free(&output);
	return folder;
}

struct tally recording_check(const struct recording *recording)
{
	AUTO_FREE char *expected = NULL, *found = NULL;
	size_t expected_bytes, found_bytes;
	struct tally decoded, encoded;
	AUTO_FREE char *folder = recording_write(recording, &encoded);
	FILE *out;

	out = must(open_memstream(&expected, &expected_bytes));
	decoded = recording_print(out, recording);
	fclose(out);
	out = must(open_memstream(&found, &found_bytes));
	REQUIRE(trace_print(out, folder, !recording->damaged), "babeltrace2 refuses %s", folder);
	fclose(out);
	REQUIRE(expected_bytes == found_bytes && !memcmp(expected, found, found_bytes),
		"the ring has\n%.*s\nand %s has\n%s", (int)expected_bytes, expected, folder, found);
	REQUIRE(!memcmp(&decoded, &encoded, sizeof(decoded)),
		"%" PRIu64 " are damaged, and %" PRIu64 " were counted", decoded.damaged,
		encoded.damaged);
	return encoded;
}
