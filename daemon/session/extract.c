// SPDX-License-Identifier: MIT
#include "daemon/session/extract.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/ctf/gap-trace.h"
#include "daemon/drain/copy.h"
#include "daemon/drain/drain.h"
#include "daemon/drain/packets.h"

#define NR_CLOCK_SOURCES (WEFT_CLOCK_CNTVCT + 1)

/* The copies of one buffer's rings. */
struct part {
	struct cds_list_head link;
	struct buffer *buffer;
	bool is_new; /* its copies are still to be set up */
	bool is_last; /* the buffer was finished before the latest copy, so no other will follow */
	struct ring_copy copies[]; /* the last is for the buffer's own stream */
};

#define for_each_copy(copy, part) \
	for (copy = (part)->copies; copy <= (part)->copies + (part)->buffer->nr_rings; copy++)

#define for_each_ring(copy, part, extract)                     \
	cds_list_for_each_entry(part, &(extract)->parts, link) \
		for_each_copy(copy, part)

struct extract *extract_create(struct session *session, enum extract_kind kind)
{
	struct extract *extract = NEW(struct extract);

	extract->session = session;
	extract->kind = kind;
	extract->created_ns = clock_now_ns();
	extract->epoch_offset_ns = session->epoch_offset_ns;
	CDS_INIT_LIST_HEAD(&extract->parts);
	CDS_INIT_LIST_HEAD(&extract->traces);
	return extract;
}

static void copies_free(struct part *part)
{
	MAY_WAIT;
	struct ring_copy *copy;

	for_each_copy(copy, part)
		ring_copy_free(copy);
}

static void part_destroy(struct part *part)
{
	cds_list_del(&part->link);
	copies_free(part);
	buffer_put(part->buffer);
	free(part);
}

void extract_destroy(struct extract *extract)
{
	struct part *part, *next;

	cds_list_for_each_entry_safe(part, next, &extract->parts, link)
		part_destroy(part);
	free(extract->gaps.items);
	free(extract);
}

static void part_add(struct buffer *buffer, void *arg)
{
	struct extract *extract = arg;
	struct part *part;

	cds_list_for_each_entry(part, &extract->parts, link) {
		if (part->buffer == buffer)
			return;
	}
	/* A follower has had all of this buffer, or else has come too late for it. */
	if (extract->kind == EXTRACT_FOLLOW && buffer->finished)
		return;
	part = zeros_alloc(sizeof(*part) + (buffer->nr_rings + 1) * sizeof(part->copies[0]));
	part->buffer = buffer_get(buffer);
	part->is_new = true;
	cds_list_add_tail(&part->link, &extract->parts);
}

/* A follower may go on for days, and must not keep the memory of buffers that have gone. */
static void parts_update(struct extract *extract)
{
	struct part *part, *next;

	cds_list_for_each_entry_safe(part, next, &extract->parts, link) {
		if (part->is_last && extract->kind == EXTRACT_FOLLOW)
			part_destroy(part);
		else
			part->is_last = part->buffer->finished;
	}
	session_for_each_buffer(extract->session, part_add, extract);
}

static void part_prepare(struct part *part, bool skips_losses)
{
	struct buffer *buffer = part->buffer;

	drain_sync(buffer);
	if (!part->is_new)
		return;
	part->is_new = false;
	drain_hold(buffer);
	for (unsigned int i = 0; i <= buffer->nr_rings; i++) {
		ring_copy_init(&part->copies[i], buffer_ring(buffer, i));
		if (skips_losses)
			ring_copy_skip_losses(&part->copies[i]);
	}
	drain_release(buffer);
}

static enum weft_clock_source part_clock(const struct part *part)
{
	return part->buffer->config->clock_source;
}

/* Returns the first tick of the part's clock that is not earlier than @ns. */
static uint64_t ticks_at(const struct part *part, uint64_t ns)
{
	uint64_t low = 0, high = clock_ticks(part_clock(part));
	struct clock_cursor clock;

	if (part_clock(part) == WEFT_CLOCK_MONOTONIC)
		return ns;
	clock_cursor_init(&clock, part_clock(part));
	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (clock_convert(&clock, middle) < ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Returns the first record that is not earlier than @ticks, or the end. */
static uint8_t *records_seek(const struct records *records, uint64_t ticks)
{
	struct weft_record *record;

	records_for_each(record, records) {
		if (record->ticks >= ticks)
			break;
	}
	return (uint8_t *)record;
}

static uint64_t bytes_from(const struct extract *extract, uint64_t ns)
{
	const struct ring_copy *copy;
	uint64_t size_bytes = 0;
	const struct part *part;

	cds_list_for_each_entry(part, &extract->parts, link) {
		uint64_t ticks = ticks_at(part, ns);

		for_each_copy(copy, part)
			size_bytes +=
				(uint64_t)(copy->records.end - records_seek(&copy->records, ticks));
	}
	return size_bytes;
}

static void records_drop_before(struct extract *extract, uint64_t ns)
{
	struct ring_copy *copy;
	struct part *part;

	cds_list_for_each_entry(part, &extract->parts, link) {
		uint64_t ticks = ticks_at(part, ns);

		for_each_copy(copy, part) {
			struct records *records = &copy->records;
			const uint8_t *first = records_seek(records, ticks);

			for (; records->first != first; records->nr_missed++, records->count--)
				records->first += record_at(records->first)->size_bytes;
		}
	}
}

/*
 * Cuts all rings at one time, the earliest that leaves no more than @most_bytes, and returns that
 * time or 0. It measures records, which are no shorter than their events.
 */
static uint64_t copy_shrink(struct extract *extract, uint64_t most_bytes)
{
	uint64_t low = 0, high = clock_now_ns();

	if (!most_bytes || bytes_from(extract, low) <= most_bytes)
		return 0;
	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;

		if (bytes_from(extract, middle) > most_bytes)
			low = middle;
		else
			high = middle;
	}
	records_drop_before(extract, high);
	return high;
}

static void window_narrow(struct extract *extract, const struct part *part,
			  const struct ring_copy *copy)
{
	const struct weft_record *record, *last = record_at(copy->records.first);
	uint64_t *window_ns = extract->window_ns, first_ns;
	struct clock_cursor clock;

	clock_cursor_init(&clock, part_clock(part));
	first_ns = clock_convert(&clock, last->ticks);
	extract->earliest_ns = MIN(extract->earliest_ns, first_ns);
	if (copy->records.lapped)
		window_ns[0] = MAX(window_ns[0], first_ns);

	/* A ring that discards has taken no event since it filled. */
	if (!copy->writers.lost[LOSS_FULL] || !ring_copy_losses(copy))
		return;
	records_for_each(record, &copy->records)
		last = record;
	window_ns[1] = MIN(window_ns[1], clock_convert(&clock, last->ticks));
}

static void window_find(struct extract *extract, uint64_t began_ns, uint64_t most_bytes)
{
	uint64_t cut_ns = copy_shrink(extract, most_bytes);
	struct ring_copy *copy;
	struct part *part;

	extract->window_ns[0] = cut_ns ? cut_ns : began_ns;
	extract->window_ns[1] = extract->earliest_ns = extract->copied_ns;
	for_each_ring(copy, part, extract) {
		extract->nr_earlier += copy->records.nr_missed - copy->records.nr_damaged;
		copy->records.nr_missed = copy->records.nr_damaged;
		if (copy->records.count)
			window_narrow(extract, part, copy);
	}
}

/* In a session with no output, only a follower makes room in the rings. */
static void ring_consume(struct buffer *buffer, const struct ring_copy *copy)
{
	struct ring *ring = &buffer->rings[copy->ring.index];

	pthread_mutex_lock(&ring->lock);
	if ((int32_t)(copy->mark.pos - ring->tail_pos) > 0)
		ring_skip_to(buffer, ring, copy->mark);
	pthread_mutex_unlock(&ring->lock);
}

static void rings_copy(struct extract *extract)
{
	bool follows = extract->kind == EXTRACT_FOLLOW;
	/*
	 * A follower hears of no loss from before it came, but of all in a buffer that opens later.
	 */
	bool skips_losses = follows && !extract->copied_ns;
	uint64_t until_ticks[NR_CLOCK_SOURCES] = { 0 };
	struct part *part;

	extract->copied_ns = clock_now_ns();
	cds_list_for_each_entry(part, &extract->parts, link) {
		if (follows && !until_ticks[part_clock(part)])
			until_ticks[part_clock(part)] = clock_ticks(part_clock(part));
	}
	cds_list_for_each_entry(part, &extract->parts, link)
		part_prepare(part, skips_losses);

	cds_list_for_each_entry(part, &extract->parts, link) {
		struct buffer *buffer = part->buffer;

		for (unsigned int i = 0; i < buffer->nr_rings; i++) {
			/* A snapshot gets retained events from their consumer, at its end. */
			if (buffer->consumer->repeat && !follows)
				ring_copy_take_losses(&part->copies[i]);
			else
				ring_copy_take(&part->copies[i], until_ticks[part_clock(part)]);
			if (follows && !buffer->config->drained &&
			    !extract->session->snapshots.mode)
				ring_consume(buffer, &part->copies[i]);
		}
	}
}

/* A snapshot takes the gaps of its time, and a follower those that it has not had yet. */
static void gaps_take(struct extract *extract)
{
	bool follows = extract->kind == EXTRACT_FOLLOW;
	uint64_t serial = extract->gaps.serial;

	free(extract->gaps.items);
	extract->gaps = gaps_select(&extract->session->notes,
				    follows ? extract->created_ns :
					      MIN(extract->window_ns[0], extract->earliest_ns),
				    0);
	if (follows)
		gap_list_keep_newer(&extract->gaps, serial);
	gap_list_keep_live(&extract->gaps);
}

bool extract_copy(struct extract *extract, uint64_t most_bytes)
{
	uint64_t last_ns = extract->copied_ns, began_ns = extract->session->began_ns;
	struct ring_copy *copy;
	struct part *part;
	bool any = false;

	parts_update(extract);
	MAY_WAIT;
	rings_copy(extract);
	if (!last_ns && extract->kind == EXTRACT_SNAPSHOT)
		window_find(extract, began_ns, most_bytes);
	else if (extract->window_ns[1] == last_ns)
		extract->window_ns[1] = extract->copied_ns;

	for_each_ring(copy, part, extract) {
		extract->copied_bytes += (uint64_t)(copy->records.end - copy->records.first);
		if (copy->records.nr_missed > copy->records.nr_damaged)
			extract->window_ns[1] = MIN(extract->window_ns[1], last_ns);
		any |= ring_copy_has_news(copy);
	}
	if (extract->kind == EXTRACT_FOLLOW)
		gaps_take(extract);
	return any || extract->gaps.count;
}

int extract_open(struct extract *extract, const char *path, const struct rights *rights,
		 struct error *error)
{
	output_init(&extract->output, path, rights);
	file_sink_init(&extract->files, &extract->output);
	extract->files.withholds_metadata = extract->kind == EXTRACT_SNAPSHOT;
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
	trace = trace_create_copy(&extract->files.sink, origin);
	trace->identity.epoch_offset_ns = extract->epoch_offset_ns;
	cds_list_add(&trace->link, &extract->traces);
	return trace;
}

void extract_write(struct extract *extract)
{
	MAY_WAIT;
	struct ring_copy *copy;
	struct part *part;

	for_each_ring(copy, part, extract) {
		copy->ring.stream.trace = trace_mirror(extract, part->buffer->classes.trace);
		ring_copy_write_records(part->buffer, copy);
		ring_copy_write_losses(part->buffer, copy, extract->copied_ns);
	}
}

/* Writes what a reader needs to know of the time before the rings' oldest events. */
static void state_write(struct extract *extract, struct part *part)
{
	struct buffer *buffer = part->buffer;
	struct ring *own = &part->copies[buffer->nr_rings].ring;

	own->stream.trace = trace_mirror(extract, buffer->classes.trace);
	if (buffer->consumer->repeat) {
		MAY_WAIT;

		drain_flush(buffer);
		buffer->consumer->repeat(buffer, own, extract->earliest_ns - 1);
	}
	drain_review(buffer);
	if (buffer->ops->dump_state)
		buffer->ops->dump_state(buffer, own, extract->earliest_ns - 1);
}

static void failure_keep(struct extract *extract, int err)
{
	if (err)
		WRITE_ONCE(extract->files.sink.write_errno, -err);
}

/* A trace gets its metadata last, so no reader finds it before all of its packets are on the disk.
 */
static void snapshot_complete(struct extract *extract)
{
	struct trace *trace;

	/* This makes the folder of a trace that has no packet. */
	cds_list_for_each_entry(trace, &extract->traces, link)
		failure_keep(extract, trace_commit(trace));
	if (extract->files.sink.write_errno || file_sink_sync(&extract->files))
		return;
	extract->files.withholds_metadata = false;
	cds_list_for_each_entry(trace, &extract->traces, link) {
		trace->identity.window_ns[0] = extract->window_ns[0];
		trace->identity.window_ns[1] = extract->window_ns[1];
		trace->identity.nr_earlier = extract->nr_earlier;
		failure_keep(extract, trace_redate(trace, extract->epoch_offset_ns));
	}
	metadata_files_await(&extract->files.metadata);
}

static void gaps_write(struct extract *extract)
{
	struct trace_identity identity = session_identity(extract->session);
	AUTO_FREE struct gap_record *record = NEW(struct gap_record);

	if (extract->kind == EXTRACT_SNAPSHOT)
		gaps_take(extract);
	record->gaps = extract->gaps;
	identity.epoch_offset_ns = extract->epoch_offset_ns;
	if (record->gaps.count)
		failure_keep(extract, gap_trace_store(&extract->output, &identity, record));
}

void extract_close(struct extract *extract)
{
	struct trace *trace, *next;
	struct ring_copy *copy;
	struct part *part;

	cds_list_for_each_entry(part, &extract->parts, link) {
		if (extract->kind == EXTRACT_SNAPSHOT)
			state_write(extract, part);
	}
	extract->totals = extract_totals(extract);
	gaps_write(extract);

	MAY_WAIT;
	for_each_ring(copy, part, extract)
		ring_copy_restart(copy);
	if (extract->kind == EXTRACT_SNAPSHOT)
		snapshot_complete(extract);
	file_sink_end(&extract->files);
	cds_list_for_each_entry_safe(trace, next, &extract->traces, link)
		trace_destroy(trace);
}

struct extract_totals extract_totals(const struct extract *extract)
{
	struct extract_totals totals = { 0 };
	const struct ring_copy *copy;
	const struct part *part;

	for_each_ring(copy, part, extract) {
		totals.recorded += copy->ring.counts.recorded;
		totals.lost += ring_copy_losses(copy);
		totals.written_bytes += copy->ring.counts.written_bytes;
	}
	return totals;
}
