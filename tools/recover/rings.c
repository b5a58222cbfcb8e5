// SPDX-License-Identifier: MIT
#include "tools/recover/rings.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/drain/copy.h"
#include "tools/recover/early.h"

/* One ring, as it is being written. */
struct writing {
	struct recovered_channel *channel;
	struct sealed_ring ring;
	struct sequence sequence;
	struct ring_copy copy;
};

/* Returns the time of the oldest record, or 0 if there is none, or no clock. */
static uint64_t first_ns_of(const struct writing *writing)
{
	const struct weft_record *first = sequence_first(&writing->sequence, &writing->ring);
	struct clock_cursor clock;

	if (!first || !writing->channel->has_clock)
		return 0;
	clock_cursor_init(&clock, writing->ring.layout->clock_source);
	return time_bound(clock_convert(&clock, first->ticks));
}

/* Leaves out what "weft clear" has dropped. Returns the count of records at that time. */
static uint32_t cleared_drop(struct writing *writing)
{
	const struct recovered_channel *channel = writing->channel;
	const json_t *start = json_array_get(channel->starts, writing->ring.index);
	uint32_t number = (uint32_t)json_integer_value(json_array_get(start, 0));
	struct sequence *sequence = &writing->sequence;
	uint64_t since_ns = json_count(channel->recording->session, "since_ns");

	if (number &&
	    (!sequence->lapped || number == sequence->before ||
	     ((int32_t)(number - sequence->before) > 0 && first_ns_of(writing) <= since_ns)))
		sequence_begin_after(sequence, &writing->ring, number);
	return number;
}

static void window_narrow(struct writing *writing, uint32_t nr_cleared)
{
	struct recovered_channel *channel = writing->channel;
	const struct sequence *sequence = &writing->sequence;
	struct recording *recording = channel->recording;
	uint64_t first_ns = first_ns_of(writing);

	if (first_ns)
		recording->earliest_ns = MIN(recording->earliest_ns, first_ns);
	if (!sequence->lapped)
		return;
	recording->nr_earlier += sequence->before - nr_cleared;
	recording->window_begin_ns = MAX(recording->window_begin_ns, first_ns);
	/* Writers can lap a live ring while it is being copied. */
	if (recording->is_live && !sequence->nr_runs)
		recording->window_begin_ns = MAX(recording->window_begin_ns, recording->alive_ns);
	else if (sequence->lacks_oldest || !channel->has_clock)
		channel_note_damage(channel, 0, first_ns ? first_ns : GAP_OPEN);
}

/* With no clock there are no events. With too little of it, a gap tells which times are guesses. */
static void clock_judge(struct writing *writing)
{
	const struct weft_record *first = sequence_first(&writing->sequence, &writing->ring);
	struct recovered_channel *channel = writing->channel;
	struct clock_cursor clock;
	uint64_t end_ns = GAP_OPEN;

	if (!first || (channel->has_clock && first->ticks >= channel->first_ticks))
		return;
	clock_cursor_init(&clock, writing->ring.layout->clock_source);
	if (channel->has_clock)
		end_ns = clock_convert(&clock, channel->first_ticks);
	else
		writing->sequence.nr_runs = 0;
	gap_note(&channel->recording->notes,
		 &(struct gap){ .cause = GAP_REGION_DAMAGED,
				.domain = channel->catalog.domain,
				.uid = GAP_ANY_USER,
				.end_ns = end_ns },
		 "all channels, whose clock is damaged%s",
		 channel->has_clock ? ", so that their times are estimates" : "");
}

static void records_write(struct writing *writing, uint32_t nr_missing, uint32_t begin,
			  uint32_t end)
{
	writing->copy.records = (struct records){ .first = writing->ring.data + begin,
						  .end = writing->ring.data + end,
						  .nr_missed = nr_missing,
						  .nr_damaged = nr_missing };
	ring_copy_write_records(&writing->channel->buffer, &writing->copy);
}

/* Runs that only the end of a block parts are moved together, so that they can share packets. */
static void runs_write(struct writing *writing)
{
	const struct sequence *sequence = &writing->sequence;
	uint32_t number = sequence->before, nr_missing = 0, begin = 0, end = 0;
	uint8_t *data = writing->ring.data;

	for (size_t i = 0; i < sequence->nr_runs; i++) {
		const struct run *run = &sequence->runs[i];

		if (!i || run_first_number(run) != number + 1 || run->begin < end) {
			records_write(writing, nr_missing, begin, end);
			nr_missing = run_first_number(run) - number - 1;
			begin = end = run->begin;
		}
		memmove(data + end, data + run->begin, run->end - run->begin);
		end += run->end - run->begin;
		number = run->number;
	}
	records_write(writing, nr_missing, begin, end);
	records_write(writing, sequence->last - number, 0, 0);
}

static void events_write(struct writing *writing, unsigned int index)
{
	struct recovered_channel *channel = writing->channel;
	struct recording *recording = channel->recording;
	uint32_t nr_cleared;

	channel_read_ring(channel, index, &writing->ring, &writing->sequence);
	nr_cleared = cleared_drop(writing);
	if (channel->entry->flags & WEFT_EXTENT_EARLY)
		early_keep(recording, &writing->sequence, &writing->ring);
	else if (channel->entry->kind == WEFT_EXTENT_KERNEL)
		early_drop_copies(recording, &writing->sequence, &writing->ring);
	clock_judge(writing);
	window_narrow(writing, nr_cleared);
	runs_write(writing);
	if (writing->copy.ring.counts.recorded)
		recording->alive_ns = MAX(recording->alive_ns,
					  time_bound(writing->copy.ring.stream.done.last_ns));
	sequence_free(&writing->sequence);
	free(writing->ring.data);
}

/*
 * A channel's counts reach as far as its progress. One that was made after the last write-back has
 * none yet, and the gap after that write-back covers it.
 */
static void progress_judge(struct recovered_channel *channel, bool has_old_events)
{
	const struct weft_region_progress *progress = channel->progress;
	struct recording *recording = channel->recording;
	const struct weft_region_beat *beat = recording->log.beat;

	if (!progress && (has_old_events || recording->log.ending ||
			  !bytes_are_zero(channel->progress_copies, sizeof(*progress))))
		channel_note_damage(channel, 0, GAP_OPEN);
	else if (progress && beat && progress->ns < beat->pair.ns && !recording->is_live)
		channel_note_damage(channel, time_bound(progress->ns), GAP_OPEN);
}

void rings_write(struct recovered_channel *channel)
{
	struct recording *recording = channel->recording;
	struct buffer *buffer = &channel->buffer;
	uint64_t earliest_ns = recording->earliest_ns;

	recording->earliest_ns = UINT64_MAX;
	for (unsigned int i = 0; i < buffer->nr_rings; i++) {
		struct writing writing = { .channel = channel };
		struct ring_copy *copy = &writing.copy;

		ring_copy_init(copy, &buffer->rings[i]);
		copy->ring.stream.trace = buffer->classes.trace;
		if (!(channel->entry->flags & WEFT_EXTENT_EARLY))
			copy->ring.clean_ns = copy->unplaced.clean_ns = recording->began_ns;
		if (!channel->retains)
			events_write(&writing, i);
		ring_copy_take_losses(copy);
		ring_copy_write_losses(buffer, copy,
				       channel->progress ? time_bound(channel->progress->ns) :
							   recording->written_back_ns);
		recording->nr_events += copy->ring.counts.recorded;
		recording->nr_lost += ring_copy_losses(copy);
		recording->nr_damaged += copy->ring.counts.lost[LOSS_DAMAGED];
		ring_copy_free(copy);
	}
	progress_judge(channel, recording->earliest_ns < recording->written_back_ns);
	recording->earliest_ns = MIN(recording->earliest_ns, earliest_ns);
}
