// SPDX-License-Identifier: MIT
#include "daemon/session/extract.h"

#include <sys/param.h>

#include "daemon/base/clock.h"
#include "daemon/drain/drain.h"
#include "daemon/drain/retained.h"
#include "daemon/kernel/buffer.h"

struct extract_ring {
	struct ring ring; /* detached */
	struct ring_mark mark;
	struct records records;
};

struct extract_buffer {
	struct cds_list_head link;
	struct buffer *buffer;
	unsigned int nr_rings;
	struct extract_ring rings[]; /* and after them one for the buffer's own stream */
};

#define for_each_ring(at, part, extract)                         \
	cds_list_for_each_entry(part, &(extract)->buffers, link) \
		for (at = (part)->rings; at <= (part)->rings + (part)->nr_rings; at++)

static CDS_LIST_HEAD(extracts);

struct extract *extract_create(struct session *session, enum extract_kind kind)
{
	struct extract *extract = NEW(struct extract);

	extract->session = session;
	extract->kind = kind;
	extract->epoch_offset_ns = session->epoch_offset_ns;
	CDS_INIT_LIST_HEAD(&extract->buffers);
	CDS_INIT_LIST_HEAD(&extract->traces);
	cds_list_add(&extract->link, &extracts);
	return extract;
}

static void part_destroy(struct extract_buffer *part)
{
	for (unsigned int i = 0; i <= part->nr_rings; i++) {
		stream_close(&part->rings[i].ring.stream);
		records_free(&part->rings[i].records);
	}
	cds_list_del(&part->link);
	free(part);
}

void extract_destroy(struct extract *extract)
{
	struct extract_buffer *part, *next;

	cds_list_for_each_entry_safe(part, next, &extract->buffers, link)
		part_destroy(part);
	cds_list_del(&extract->link);
	free(extract);
}

static struct extract_buffer *part_find(struct extract *extract, const struct buffer *buffer)
{
	struct extract_buffer *part;

	cds_list_for_each_entry(part, &extract->buffers, link) {
		if (part->buffer == buffer)
			return part;
	}
	return NULL;
}

void extracts_forget(const struct buffer *buffer)
{
	struct extract *extract;

	cds_list_for_each_entry(extract, &extracts, link) {
		if (part_find(extract, buffer))
			part_destroy(part_find(extract, buffer));
	}
}

static void part_add(struct buffer *buffer, void *arg)
{
	struct extract *extract = arg;
	struct extract_buffer *part;

	if (buffer->ops->sync)
		buffer->ops->sync(buffer);
	if (part_find(extract, buffer))
		return;
	part = must(calloc(1, sizeof(*part) + (buffer->nr_rings + 1) * sizeof(part->rings[0])));
	part->buffer = buffer;
	part->nr_rings = buffer->nr_rings;
	drain_hold(buffer);
	for (unsigned int i = 0; i <= buffer->nr_rings; i++) {
		const struct ring *ring = i < buffer->nr_rings ? &buffer->rings[i] : &buffer->own;
		struct ring *copy = &part->rings[i].ring;

		ring_init_like(copy, ring, NULL);
		part->rings[i].mark = (struct ring_mark){ ring->tail_pos, ring->nr_records };
		copy->cleared_losses = extract->kind == EXTRACT_FOLLOW ? ring_losses(buffer, copy) :
									 ring->cleared_losses;
	}
	drain_release(buffer);
	cds_list_add_tail(&part->link, &extract->buffers);
}

/* Returns the first record that is not earlier than @ticks, or the end. */
static uint8_t *records_seek(const struct records *records, uint64_t ticks)
{
	struct weft_record *record;

	records_for_each(record, records)
	{
		if (record->ticks >= ticks)
			break;
	}
	return (uint8_t *)record;
}

/* Returns the size of what is not earlier than @ticks. If it is over @most_bytes, the rest goes. */
static uint64_t copy_cut(struct extract *extract, uint64_t ticks, uint64_t most_bytes)
{
	struct extract_buffer *part;
	uint64_t size_bytes = 0;
	struct extract_ring *at;

	for_each_ring(at, part, extract) size_bytes +=
		(uint64_t)(at->records.end - records_seek(&at->records, ticks));
	for_each_ring(at, part, extract)
	{
		uint8_t *first =
			size_bytes >= most_bytes ? records_seek(&at->records, ticks) : NULL;

		for (; first && at->records.first != first; at->records.nr_missed++) {
			at->records.first += record_at(at->records.first)->size_bytes;
			at->records.count--;
		}
	}
	return size_bytes;
}

/* Cuts all rings at one time, which it finds by halving. A record is no shorter than its event. */
static uint64_t copy_shrink(struct extract *extract, uint64_t most_bytes)
{
	uint64_t low = 0, high = clock_ticks(extract->session->clock_source);

	if (!most_bytes || copy_cut(extract, low, UINT64_MAX) <= most_bytes)
		return 0;
	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;

		if (copy_cut(extract, middle, most_bytes + 1) > most_bytes)
			low = middle;
		else
			high = middle;
	}
	copy_cut(extract, high, 0);
	return high;
}

static void window_find(struct extract *extract, uint64_t most_bytes)
{
	uint64_t *window_ns = extract->window_ns, cut_ticks = copy_shrink(extract, most_bytes);
	struct extract_buffer *part;
	struct clock_cursor clock;
	struct extract_ring *at;

	clock_cursor_init(&clock, extract->session->clock_source);
	window_ns[0] = cut_ticks ? clock_convert(&clock, cut_ticks) : extract->session->began_ns;
	window_ns[1] = extract->earliest_ns = extract->copied_ns;
	for_each_ring(at, part, extract)
	{
		const struct weft_record *record, *last = NULL;
		uint64_t first_ns;

		extract->nr_earlier += at->records.nr_missed;
		at->records.nr_missed = 0;
		if (!at->records.count)
			continue;
		first_ns = clock_convert(&clock, record_at(at->records.first)->ticks);
		extract->earliest_ns = MIN(extract->earliest_ns, first_ns);
		if (at->records.lapped)
			window_ns[0] = MAX(window_ns[0], first_ns);
		/* A ring that discards has had nothing since it filled. */
		if (!(READ_ONCE(at->ring.control->lost_full) & WEFT_LOSS_COUNT_MASK) ||
		    !ring_losses(part->buffer, &at->ring))
			continue;
		records_for_each(record, &at->records) last = record;
		if (last)
			window_ns[1] = MIN(window_ns[1], clock_convert(&clock, last->ticks));
	}
}

/* With no output, only a follower makes room. */
static void ring_consume(struct buffer *buffer, const struct extract_ring *at)
{
	struct ring *ring = &buffer->rings[at->ring.index];

	if (buffer->channel->drained || buffer->channel->session->snapshots.mode ||
	    (int32_t)(at->mark.pos - ring->tail_pos) <= 0)
		return;
	pthread_mutex_lock(&ring->lock);
	drain_skip_to(buffer, ring, at->mark);
	pthread_mutex_unlock(&ring->lock);
}

bool extract_copy(struct extract *extract, uint64_t most_bytes)
{
	bool follows = extract->kind == EXTRACT_FOLLOW, first = !extract->copied_ns, any = false;
	struct extract_buffer *part;
	struct extract_ring *at;
	uint64_t until_ticks, last_ns = extract->copied_ns;

	extract->copied_ns = clock_now_ns();
	until_ticks = follows ? clock_ticks(extract->session->clock_source) : 0;
	session_for_each_buffer(extract->session, part_add, extract);
	for_each_ring(at, part, extract)
	{
		struct buffer *buffer = part->buffer;

		if (at->ring.index == part->nr_rings || (buffer->retained && !follows))
			continue;
		records_copy(&at->records, &buffer->rings[at->ring.index], &at->mark, until_ticks);
		if (follows)
			ring_consume(buffer, at);
	}
	if (first && !follows)
		window_find(extract, most_bytes);
	else if (extract->window_ns[1] == last_ns)
		extract->window_ns[1] = extract->copied_ns;
	for_each_ring(at, part, extract)
	{
		at->ring.counts.lost[LOSS_OVERWRITTEN] += at->records.nr_missed;
		if (at->records.nr_missed)
			extract->window_ns[1] = MIN(extract->window_ns[1], last_ns);
		any |= at->records.count ||
		       ring_losses(part->buffer, &at->ring) != at->ring.stream.done.discarded;
	}
	return any;
}

int extract_open(struct extract *extract, const char *path, const struct rights *rights,
		 struct error *error)
{
	output_init(&extract->output, path, rights);
	if (!output_claim(&extract->output, error))
		return 0;
	output_free(&extract->output);
	return -1;
}

static struct trace *trace_mirror(struct extract *extract, struct trace *origin)
{
	struct trace *trace;

	cds_list_for_each_entry(trace, &extract->traces, link) {
		if (trace->origin == origin)
			return trace;
	}
	trace = trace_create_copy(&extract->output, origin);
	trace->identity.epoch_offset_ns = extract->epoch_offset_ns;
	cds_list_add(&trace->link, &extract->traces);
	return trace;
}

static struct ring *ring_ready(struct extract *extract, struct extract_buffer *part,
			       struct extract_ring *at)
{
	at->ring.stream.trace = trace_mirror(extract, part->buffer->classes.trace);
	return &at->ring;
}

void extract_write(struct extract *extract)
{
	struct extract_buffer *part;
	struct extract_ring *at;

	for_each_ring(at, part, extract)
	{
		struct buffer *buffer = part->buffer;

		drain_records(buffer, ring_ready(extract, part, at), &at->records,
			      buffer->channel->clock_source);
		drain_losses(buffer, &at->ring, extract->copied_ns);
		at->records.first = at->records.end;
	}
}

/* What a reader needs to know of the time before the rings' oldest events. */
static void state_write(struct extract *extract, struct extract_buffer *part)
{
	struct ring *own = ring_ready(extract, part, &part->rings[part->nr_rings]);
	struct buffer *buffer = part->buffer;

	if (buffer->retained) {
		drain_flush(buffer);
		retained_replay(buffer, own, extract->earliest_ns - 1);
	}
	buffer->diverted = own;
	if (!buffer->arena)
		kernel_buffer_dump(buffer, extract->earliest_ns - 1);
	buffer->diverted = NULL;
}

void extract_close(struct extract *extract)
{
	struct extract_buffer *part;
	struct trace *trace, *next;
	struct extract_ring *at;

	cds_list_for_each_entry(part, &extract->buffers, link) {
		if (extract->kind == EXTRACT_SNAPSHOT)
			state_write(extract, part);
	}
	for_each_ring(at, part, extract) ring_restart_stream(&at->ring);
	cds_list_for_each_entry_safe(trace, next, &extract->traces, link) {
		if (extract->kind == EXTRACT_SNAPSHOT) {
			int err;

			trace->identity.window_ns[0] = extract->window_ns[0];
			trace->identity.window_ns[1] = extract->window_ns[1];
			err = trace_redate(trace, extract->epoch_offset_ns);
			if (err)
				extract->output.write_errno = -err;
		}
		trace_destroy(trace);
	}
	output_free(&extract->output);
}

void extract_count(const struct extract *extract, struct counts *counts)
{
	const struct extract_buffer *part;
	const struct extract_ring *at;

	*counts = (struct counts){ 0 };
	for_each_ring(at, part, extract) counts_add(counts, &at->ring.counts);
}
