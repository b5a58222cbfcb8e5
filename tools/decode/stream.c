// SPDX-License-Identifier: MIT
#include "tools/decode/stream.h"

#include <inttypes.h>

#include "tools/cli/text.h"
#include "tools/decode/dumps.h"

/* A second thread pays only for a compressed packet, and only for one with this many events. */
#define AHEAD_EVENTS 1000

static char *finding_text(const struct packets *packets, const char *fault)
{
	if (packets->file->is_missing)
		return format_text("missing, though its index is there");
	if (packets->input.fd < 0)
		return format_text("no longer readable: %s", fault);
	if (!fault)
		return format_text("cut short at offset %" PRIu64, packets->head.offset);
	return format_text("damaged at offset %" PRIu64 ": %s", packets->head.offset, fault);
}

/* Names the damage, and begins a gap unless one is open. */
static void damage_note(struct direct_stream *stream, const char *fault)
{
	const struct packet_head *head = &stream->packets.head;
	const struct reading *reading = stream->cursor.reading;
	const char *path = stream->packets.file->path;
	AUTO_FREE char *shown = text_escape(path);
	AUTO_FREE char *finding = finding_text(&stream->packets, fault);
	AUTO_FREE char *message = format_text("\"%s\" is %s.", shown, finding);

	/* Inside a damaged frame, anything may look like the start of another. */
	if (!stream->has_gap || head->channel || !stream->packets.file->is_compressed)
		reading->hooks->damage(message, reading->hooks->data);
	if (stream->has_gap)
		return;
	free(stream->gap_detail);
	stream->gap_detail = format_text("The file is %s.", finding);
	stream->has_gap = true;
	stream->gap = trace_loss_of(&stream->facts);
	stream->gap.cause = "damaged";
	stream->gap.subject = path;
	stream->gap.detail = stream->gap_detail;
	stream->gap.has_times = true;
	stream->gap.begin_ns = stream->last.channel ? stream->last.end_ns :
			       head->channel	    ? head->begin_ns :
						      reading->earliest_ns;
}

static void gap_end(struct direct_stream *stream, int64_t end_ns)
{
	stream->gap.begin_ns = MIN(stream->gap.begin_ns, end_ns);
	stream->gap.end_ns = end_ns;
	stream->pending[stream->nr_pending++] = stream->gap;
	stream->has_gap = false;
}

static void loss_add(struct direct_stream *stream, bool whole_packets, uint64_t count,
		     int64_t begin_ns, int64_t end_ns)
{
	struct trace_loss loss = trace_loss_of(&stream->facts);

	loss.whole_packets = whole_packets;
	loss.count = count;
	loss.has_times = true;
	loss.begin_ns = begin_ns;
	loss.end_ns = end_ns;
	stream->pending[stream->nr_pending++] = loss;
}

/* A loss lies between the end of the packet before and that of the packet that counts it. */
static void losses_find(struct direct_stream *stream, const struct packet_head *head)
{
	const struct packet_head *last = stream->last.channel ? &stream->last : NULL;
	bool had_gap = stream->has_gap;

	if (had_gap)
		gap_end(stream, head->begin_ns);
	if (!stream->hides_losses && !last && head->nr_discarded)
		loss_add(stream, false, 0, head->begin_ns, head->end_ns);
	else if (!stream->hides_losses && last && head->nr_discarded > last->nr_discarded)
		loss_add(stream, false, head->nr_discarded - last->nr_discarded, last->end_ns,
			 head->end_ns);
	/* Packets before the window were left out on purpose. */
	if (last && !had_gap && head->sequence > last->sequence &&
	    head->sequence - last->sequence > 1 && head->end_ns >= stream->seek.begin_ns)
		loss_add(stream, true, head->sequence - last->sequence - 1, last->end_ns,
			 head->begin_ns);
}

/* Takes over the body of the packet at hand, with the marks of the events that are to be given. */
static void body_take(struct direct_stream *stream)
{
	const struct packet_head *head = &stream->packets.head;
	struct event_layout *const *layouts = head->channel->layout.events;
	struct packet_body body = stream->packets.body;
	size_t count = body.nr_marks;

	if (head->sequence >= stream->stop.sequence)
		count = head->sequence == stream->stop.sequence ? MIN(count, stream->stop.index) :
								  0;
	body.nr_marks = head->end_ns >= stream->seek.begin_ns ? count : 0;
	for (size_t i = 0; head->end_ns < stream->seek.begin_ns && i < count; i++) {
		if (layouts[body.marks[i].id]->recall)
			body.marks[body.nr_marks++] = body.marks[i];
	}
	stream->packets.body = stream->body;
	stream->body = body;
	stream->nr_given = 0;
	stream->cursor.run.bytes = body.events;
	stream->cursor.run.layouts = layouts;
	stream->cursor.run.cpu = cpu_checked(head->cpu);
}

/*
 * Whether an earlier file had the packet, as a copy of this file does. The CPU keeps a file with a
 * damaged id from passing for a copy of another.
 */
static bool is_duplicate(const struct direct_stream *stream, const struct packet_head *head)
{
	return stream->last.channel && head->sequence <= stream->last.sequence &&
	       head->begin_ns <= stream->last.end_ns &&
	       (head->cpu == stream->last.cpu || stream->facts.is_dump ||
		strstr(basename(stream->facts.path), "_spare"));
}

static void packet_fetch(void *data)
{
	struct direct_stream *stream = data;
	struct packets *packets = &stream->packets;
	bool is_wanted;

	stream->result = seek_next(&stream->seek, packets, &is_wanted);
	if (stream->result == PACKET_SOUND)
		stream->result = is_wanted && !is_duplicate(stream, &packets->head) ?
					 packets_load(packets) :
					 packets_skip(packets);
}

/* Takes one packet of the open file, or its damage. Returns false at the file's end. */
static bool packet_take(struct direct_stream *stream)
{
	const struct packet_head *head = &stream->packets.head;

	if (!ahead_await(&stream->job))
		packet_fetch(stream);
	if (stream->result == PACKET_DAMAGED)
		damage_note(stream, stream->packets.fault);
	if (stream->result != PACKET_SOUND || is_duplicate(stream, head))
		return stream->result != PACKET_NONE;
	if (head->begin_ns <
	    (stream->last.channel ? stream->last.end_ns : stream->cursor.time_ns)) {
		damage_note(stream, "a packet is earlier than one of the file before");
		return true;
	}
	losses_find(stream, head);
	body_take(stream);
	stream->last = *head;
	if (stream->packets.file->is_compressed && stream->body.nr_marks >= AHEAD_EVENTS)
		ahead_start(&stream->cursor.reading->ahead, &stream->job);
	return true;
}

static bool has_news(const struct direct_stream *stream)
{
	return stream->nr_pending || stream->nr_given < stream->body.nr_marks;
}

/* Reads on until the stream has losses or events to give, or has ended. */
static void news_find(struct direct_stream *stream)
{
	while (!has_news(stream) && !stream->has_ended) {
		if (stream->packets.file && packet_take(stream))
			continue;
		packets_close(&stream->packets);
		if (stream->nr_opened < stream->nr_files) {
			packets_open(&stream->packets, stream->files[stream->nr_opened++]);
			seek_init(&stream->seek, &stream->packets,
				  stream->dumped ? INT64_MIN : stream->cursor.reading->begin_ns);
			continue;
		}
		stream->has_ended = true;
		stream->nr_given = 0;
		packet_body_free(&stream->body);
		if (stream->has_gap)
			gap_end(stream, LOSS_OPEN);
	}
}

/* Sets the cursor's time to that of whatever comes next. */
static void time_set(struct direct_stream *stream)
{
	int64_t ns = stream->last.channel ? stream->last.end_ns : INT64_MIN;

	if (stream->nr_pending)
		ns = stream->pending[0].begin_ns;
	else if (has_news(stream))
		ns = stream->body.marks[stream->nr_given].time_ns;
	stream->cursor.time_ns = MAX(stream->cursor.time_ns, ns);
}

/* The events of a dump go one by one, since each may or may not be a repeat. */
static void events_give(struct direct_stream *stream)
{
	struct cursor *cursor = &stream->cursor;

	cursor->run.next = stream->body.marks + stream->nr_given;
	stream->nr_given = stream->dumped ? stream->nr_given + 1 : stream->body.nr_marks;
	cursor->run.end = stream->body.marks + stream->nr_given;
	if (stream->dumped)
		cursor->run.is_repeat = dump_is_repeat(
			stream->dumped, stream, cursor->run.layouts[cursor->run.next->id],
			cursor->run.bytes + cursor->run.next->offset);
}

static enum step stream_step(struct cursor *cursor)
{
	struct direct_stream *stream = (struct direct_stream *)cursor;
	int64_t now_ns = cursor->time_ns;
	struct trace_loss loss;

	if (!stream->has_started)
		cursor_tell(cursor, &stream->facts, STREAM_STARTED);
	stream->has_started = true;
	news_find(stream);
	time_set(stream);
	if (cursor->time_ns > now_ns)
		return STEP_MORE;
	if (stream->nr_pending) {
		loss = stream->pending[0];
		stream->pending[0] = stream->pending[--stream->nr_pending];
		return cursor_lose(cursor, &loss);
	}
	if (has_news(stream)) {
		events_give(stream);
		return STEP_MORE;
	}
	cursor_tell(cursor, &stream->facts, STREAM_ENDED);
	return STEP_END;
}

static int64_t stream_first_ns(struct cursor *cursor)
{
	const struct direct_stream *stream = (struct direct_stream *)cursor;
	int64_t first_ns = INT64_MAX;

	for (size_t i = 0; i < stream->nr_files && first_ns == INT64_MAX; i++) {
		struct packets packets;

		packets_open(&packets, stream->files[i]);
		while (first_ns == INT64_MAX && packets_next_sound(&packets, true))
			first_ns =
				packets.body.nr_marks ? packets.body.marks[0].time_ns : INT64_MAX;
		packets_close(&packets);
	}
	return first_ns;
}

static int64_t stream_end_ns(struct cursor *cursor)
{
	const struct direct_stream *stream = (struct direct_stream *)cursor;

	return seek_end_ns(stream->files[stream->nr_files - 1]);
}

static void stream_free(struct cursor *cursor)
{
	struct direct_stream *stream = (struct direct_stream *)cursor;

	ahead_await(&stream->job);
	packets_close(&stream->packets);
	packet_body_free(&stream->body);
	for (size_t i = 0; i < stream->nr_files; i++)
		stream_file_close(stream->files[i]);
	g_clear_pointer(&stream->dumped, g_hash_table_unref);
	free(stream->gap_detail);
	free(stream);
}

/* A file with no sound packet has no channel, and is read only for its damage. */
static struct channel_layout *channel_of(const struct stream_file *file, GPtrArray *pool)
{
	struct channel_layout *none;

	if (file->first.channel)
		return &file->first.channel->layout;
	none = POOL_NEW(pool, struct channel_layout, 1);
	none->trace = &file->metadata->facts;
	return none;
}

struct direct_stream *direct_stream_new(struct reading *reading, struct stream_file *const *files,
					size_t nr_files)
{
	static const struct cursor_ops ops = { stream_step, stream_first_ns, stream_end_ns,
					       stream_free };
	struct direct_stream *stream = NEW(struct direct_stream);
	const struct stream_file *file = files[0];
	char *path = pool_keep(reading->pool, g_canonicalize_filename(file->path, NULL));

	path[strlen(path) - strlen(file->path + file->stem_bytes)] = '\0';
	stream_facts_init(&stream->facts, channel_of(file, reading->pool), path);
	stream->cursor = (struct cursor){
		.time_ns = file->first.channel ? file->first.begin_ns : INT64_MIN,
		.run.stream = &stream->facts,
		.ops = &ops,
		.reading = reading,
	};
	stream->job = (struct ahead_job){ .run = packet_fetch, .data = stream };
	stream->files = files;
	stream->nr_files = nr_files;
	stream->stop.sequence = UINT64_MAX;
	stream->stop.index = SIZE_MAX;
	return stream;
}
