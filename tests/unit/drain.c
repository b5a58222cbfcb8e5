// SPDX-License-Identifier: MIT
/* Draining and copying rings that are filled by hand, into a sink that decodes each packet. */
#include "data-path.h"

#include <errno.h>
#include <sys/param.h>

#include "daemon/drain/copy.h"
#include "daemon/drain/drain.h"
#include "daemon/drain/packets.h"

enum {
	FIRST_CPU,
	SECOND_CPU,
	SPARE,
	NR_RINGS
};
enum {
	KNOWN_ID = 1,
	UNKNOWN_ID
};

/* Each event holds its serial number within its ring, and is dated at least 1000 ns after that. */
enum {
	RECORD_BYTES = 24,
	EVENT_BYTES = 9,
	STARTED_NS = 500,
	FIRST_NS = 1000,
	MOST_EVENTS = 1 << 17,
	MOST_RANGES = 1024
};
enum {
	PER_BLOCK = (BLOCK_BYTES - 8) / RECORD_BYTES,
	PER_RING = NR_BLOCKS * PER_BLOCK
};

/* What a reader of one stream would find. */
struct reading {
	uint32_t serials[MOST_EVENTS];
	uint16_t cpus[MOST_EVENTS];
	uint64_t nr_events;
	uint64_t nr_packets;
	uint64_t discarded;
	uint64_t begin_ns; /* of the latest packet */
	uint64_t end_ns;
	uint64_t size_bytes;
	uint64_t largest_bytes;
	struct range {
		uint64_t begin_ns, end_ns, count;
	} ranges[MOST_RANGES]; /* of losses */
	unsigned int nr_ranges;
};

struct test_sink {
	struct sink sink;
	struct trace *trace;
	unsigned int nr_refusals; /* how many of the next packets it refuses */
	uint64_t nr_refused_events;
	void (*on_packet)(void);
	struct reading
		readings[NR_RINGS + 1]; /* the last is for a copy's losses that have no place */
};

static struct test_sink drained, copied;
static struct weft_channel_state channel_state;
static struct writer writers[NR_RINGS];
static struct description *description;
static struct buffer buffer;

static uint64_t now_ns;
static uint32_t emitted_ns[NR_RINGS][MOST_EVENTS];

/* The daemon's clock moves on with each event. */
int clock_gettime(clockid_t clock, struct timespec *time)
{
	*time = (struct timespec){ .tv_nsec = (long)now_ns };
	return 0;
}

static void events_read(struct reading *reading, const uint8_t *packet, uint64_t nr_events)
{
	const uint8_t *event = packet + HEADER_BYTES;
	uint64_t ring = number_at(packet + AT_INSTANCE_ID, 8);

	assert_int_equal(number_at(packet + AT_CONTENT_BITS, 8),
			 8 * (HEADER_BYTES + nr_events * EVENT_BYTES));
	assert_true(reading->nr_events + nr_events <= MOST_EVENTS);
	for (; nr_events--; event += EVENT_BYTES) {
		uint32_t serial = (uint32_t)number_at(event + 5, 4);

		assert_int_equal(event[0], 0);
		assert_int_equal(number_at(event + 1, 4), emitted_ns[ring][serial]);
		assert_true(!reading->nr_events ||
			    serial > reading->serials[reading->nr_events - 1]);
		reading->cpus[reading->nr_events] = (uint16_t)number_at(packet + AT_CPU, 4);
		reading->serials[reading->nr_events++] = serial;
	}
}

/* Holds every packet to the rules that readers rely on. */
static int packet_take(struct stream *stream, const struct ctf_packet *header,
		       const struct packet *encoded)
{
	uint64_t nr_events = encoded->nr_events;
	struct test_sink *sink = stream->trace == drained.trace ? &drained : &copied;
	const uint8_t *packet = (const uint8_t *)header;
	struct reading *reading =
		&sink->readings[MIN(number_at(packet + AT_INSTANCE_ID, 8), NR_RINGS)];
	uint64_t discarded = number_at(packet + AT_DISCARDED, 8);
	uint64_t size_bytes = number_at(packet + AT_PACKET_BITS, 8) / 8;

	if (sink->on_packet)
		sink->on_packet();
	if (sink->nr_refusals) {
		sink->nr_refusals--;
		sink->nr_refused_events += nr_events;
		return -ENOSPC;
	}
	assert_int_equal(number_at(packet + AT_SEQUENCE, 8), reading->nr_packets);
	assert_true(reading->nr_packets ? discarded >= reading->discarded : !discarded);
	assert_true(number_at(packet + AT_BEGIN_NS, 8) >= reading->end_ns);
	/* Readers order the parts of a stream by this time. */
	assert_true(number_at(packet + AT_BEGIN_NS, 8) > reading->begin_ns);
	reading->begin_ns = number_at(packet + AT_BEGIN_NS, 8);
	events_read(reading, packet, nr_events);
	if (discarded != reading->discarded) {
		assert_true(reading->nr_ranges < MOST_RANGES);
		reading->ranges[reading->nr_ranges++] =
			(struct range){ reading->end_ns, number_at(packet + AT_END_NS, 8),
					discarded - reading->discarded };
	}
	reading->nr_packets++;
	reading->discarded = discarded;
	reading->end_ns = number_at(packet + AT_END_NS, 8);
	reading->size_bytes += size_bytes;
	reading->largest_bytes = MAX(reading->largest_bytes, size_bytes);
	return 0;
}

static void sink_init(struct test_sink *sink)
{
	static const struct sink_ops ops = { .put_packet = packet_take };

	memset(sink, 0, sizeof(*sink));
	sink->sink.ops = &ops;
	sink->trace = trace_make(&sink->sink);
}

static int source_open(struct buffer *opened, struct error *error)
{
	opened->state = &channel_state;
	for (unsigned int i = 0; i < NR_RINGS; i++) {
		struct ring *ring = &opened->rings[i];

		ring->control = &writers[i].control;
		ring->data = writers[i].data;
		ring->ring_bytes = RING_BYTES;
		ring->block_bytes = BLOCK_BYTES;
	}
	return 0;
}

static void source_free(struct buffer *freed)
{
	free(description);
}

static const struct description *source_describe(void *source, uint32_t id)
{
	return id == KNOWN_ID ? description : NULL;
}

static void source_release(struct buffer *source, struct ring *ring)
{
	writers[ring->index].control.tail_pos = ring->tail_pos;
}

static const struct buffer_ops source_ops = {
	.open = source_open,
	.free = source_free,
	.describe = source_describe,
	.release = source_release,
};

static struct notes notes;

static int set_up_at(uint32_t pos, uint32_t nr_records)
{
	struct channel_settings settings = { .block_bytes = BLOCK_BYTES, .blocks = NR_BLOCKS };
	struct channel_config *config = channel_config_create("test", DOMAIN_USER, &settings);
	struct error error;

	now_ns = STARTED_NS;
	notes_free(&notes);
	notes_init(&notes);
	gaps_start(&notes, STARTED_NS);
	config->notes = &notes;
	description = must(calloc(1, sizeof(*description) + sizeof(struct field)));
	description->name = "test:event";
	description->fields[description->nr_fields++] = (struct field)UNSIGNED_FIELD("serial", 4);
	sink_init(&drained);
	sink_init(&copied);
	channel_state = (struct weft_channel_state){ 0 };
	config->clock_source = WEFT_CLOCK_MONOTONIC;
	config->drained = true;

	memset(&buffer, 0, sizeof(buffer));
	buffer_init(&buffer, &source_ops, config);
	channel_config_put(config);
	buffer.consumer = &drain_consumer;
	buffer_rings_init(&buffer, SPARE, NR_RINGS - SPARE);
	for (unsigned int i = 0; i < NR_RINGS; i++) {
		writer_init(&writers[i], pos);
		buffer.rings[i].tail_pos = pos;
		buffer.rings[i].nr_records = writers[i].control.nr_records = nr_records;
	}
	return buffer_open(&buffer, drained.trace, "test", &error);
}

static int set_up(void **state)
{
	return set_up_at(0, 0);
}

/* The positions wrap after one block, and the count of records after five records. */
static int set_up_near_wrap(void **state)
{
	return set_up_at(-(uint32_t)BLOCK_BYTES, -5U);
}

static int tear_down(void **state)
{
	buffer_put(&buffer);
	trace_destroy(drained.trace);
	trace_destroy(copied.trace);
	return 0;
}

static void mode_set_overwrite(void)
{
	buffer.config->settings.mode = WEFT_MODE_OVERWRITE;
	for (unsigned int i = 0; i < NR_RINGS; i++)
		writers[i].overwrites = true;
}

static struct weft_record *emit_as(unsigned int ring, uint32_t id_cpu)
{
	uint32_t serial = (uint32_t)writers[ring].nr_emitted;

	assert_true(serial < MOST_EVENTS);
	now_ns = MAX(now_ns + 1, FIRST_NS + serial);
	emitted_ns[ring][serial] = (uint32_t)now_ns;
	return writer_put(&writers[ring], id_cpu, now_ns, &serial, sizeof(serial));
}

static void emit(unsigned int ring, uint64_t count)
{
	while (count--)
		emit_as(ring, KNOWN_ID);
}

/* One pass of a drain thread. */
static void serve(bool timer_expired)
{
	AUTO_FREE uint8_t *memory = packet_memory(&buffer);

	drain_serve(&buffer, &(struct round){ .timer_expired = timer_expired, .memory = memory });
}

/* From its event @from on, the stream must hold @count serial numbers, starting with @serial. */
static void run_check(const struct reading *reading, uint64_t from, uint32_t serial, uint32_t count)
{
	assert_true(from + count <= reading->nr_events);
	for (uint32_t i = 0; i < count; i++)
		assert_int_equal(reading->serials[from + i], serial + i);
}

/* Flushes. Then recorded + lost = emitted must hold in each stream, and in the buffer's counts. */
static struct counts flush_and_balance(void)
{
	uint64_t nr_events = 0, discarded = 0, size_bytes = 0;
	struct counts counts = { 0 };

	drain_flush(&buffer);
	for (unsigned int i = 0; i < NR_RINGS; i++) {
		const struct reading *reading = &drained.readings[i];

		assert_int_equal(reading->nr_events + reading->discarded, writers[i].nr_emitted);
		assert_int_equal(writers[i].control.tail_pos, writers[i].control.head_pos);
		nr_events += reading->nr_events;
		discarded += reading->discarded;
		size_bytes += reading->size_bytes;
	}
	buffer_count(&buffer, &counts);
	assert_int_equal(counts.recorded, nr_events);
	assert_int_equal(counts_lost(&counts), discarded);
	assert_int_equal(counts.written_bytes, size_bytes);
	assert_int_equal(counts.through_spares, drained.readings[SPARE].nr_events);
	return counts;
}

/* All that was lost must be @nr_lost events, lost to @cause. */
static void loss_check(int cause, uint64_t nr_lost)
{
	struct counts counts = flush_and_balance();

	for (int other = 0; other < NR_LOSSES; other++)
		assert_int_equal(counts.lost[other], other == cause ? nr_lost : 0);
}

static void each_ring_feeds_its_own_stream(void **state)
{
	emit(SECOND_CPU, 400);
	emit_as(SPARE, KNOWN_ID | 9 << 20);
	emit_as(SPARE, KNOWN_ID | 9 << 20);
	emit_as(SPARE, KNOWN_ID | 4 << 20);
	loss_check(LOSS_FULL, 0);
	assert_int_equal(drained.readings[FIRST_CPU].nr_packets, 0);
	assert_int_equal(drained.readings[SECOND_CPU].nr_packets, 1);
	assert_int_equal(drained.readings[SECOND_CPU].cpus[0], 1);
	run_check(&drained.readings[SECOND_CPU], 0, 0, 400);
	assert_int_equal(drained.readings[SPARE].nr_packets, 2);
	assert_memory_equal(drained.readings[SPARE].cpus, ((uint16_t[]){ 9, 9, 4 }), 6);
}

static void a_ring_is_due_at_a_quarter(void **state)
{
	emit(FIRST_CPU, PER_BLOCK);
	assert_false(buffer_needs_drain(&buffer, 0));
	serve(false);
	assert_int_equal(drained.readings[FIRST_CPU].nr_events, 0);
	emit(FIRST_CPU, 1);
	assert_true(buffer_needs_drain(&buffer, 0));
	serve(false);
	assert_int_equal(drained.readings[FIRST_CPU].nr_events, PER_BLOCK + 1);
}

static void packets_fit_the_sink_and_the_file(void **state)
{
	drained.sink.packet_bytes = 1000;
	buffer.rings[SECOND_CPU].stream.file_limit_bytes = 500;
	emit(FIRST_CPU, 600);
	emit(SECOND_CPU, 600);
	loss_check(LOSS_FULL, 0);
	assert_uint_in_range(drained.readings[FIRST_CPU].largest_bytes, 1000 - RECORD_BYTES, 1000);
	assert_uint_in_range(drained.readings[SECOND_CPU].largest_bytes, 500 - RECORD_BYTES, 500);
}

static void a_full_ring_loses_the_newest(void **state)
{
	emit(FIRST_CPU, PER_RING + 33);
	serve(true);
	emit(FIRST_CPU, 5);
	loss_check(LOSS_FULL, 33);
	run_check(&drained.readings[FIRST_CPU], 0, 0, PER_RING);
	run_check(&drained.readings[FIRST_CPU], PER_RING, PER_RING + 33, 5);
}

/* A first packet reports no loss, so a stream with losses and no event takes two packets. */
static void the_first_ring_reports_losses_that_have_no_ring(void **state)
{
	channel_state.lost[WEFT_LOSS_NO_RING] = 0xabcdULL << 48 | 7;
	writers[FIRST_CPU].nr_emitted = 7;
	loss_check(WEFT_LOSS_NO_RING, 7);
	loss_check(WEFT_LOSS_NO_RING, 7);
	assert_int_equal(drained.readings[FIRST_CPU].nr_packets, 2);
}

static void a_total_of_losses_never_shrinks(void **state)
{
	emit(FIRST_CPU, PER_RING + 9);
	loss_check(LOSS_FULL, 9);
	writers[FIRST_CPU].control.lost_full = 2;
	drain_flush(&buffer);
	assert_int_equal(drained.readings[FIRST_CPU].discarded, 9);
}

static void refusal_check(int cause, int write_errno)
{
	emit(FIRST_CPU, 10);
	serve(true);
	emit(FIRST_CPU, 20);
	drained.nr_refusals = 1;
	serve(true);
	emit(FIRST_CPU, 30);
	loss_check(cause, 20);
	run_check(&drained.readings[FIRST_CPU], 10, 30, 30);
	assert_int_equal(drained.sink.write_errno, write_errno);
}

static void a_refused_packet_is_unwritten(void **state)
{
	refusal_check(LOSS_UNWRITTEN, ENOSPC);
}

static void a_packet_that_a_remote_sink_refuses_is_unsent(void **state)
{
	drained.sink.is_remote = true;
	refusal_check(LOSS_UNSENT, 0);
}

static void tail_is_still_at_start(void)
{
	assert_int_equal(writers[FIRST_CPU].control.head_pos - writers[FIRST_CPU].control.tail_pos,
			 10 * RECORD_BYTES);
}

static void the_tail_moves_after_the_write(void **state)
{
	drained.on_packet = tail_is_still_at_start;
	emit(FIRST_CPU, 10);
	loss_check(LOSS_FULL, 0);
}

static void records_that_damage_hides_are_counted(void **state)
{
	uint32_t start = writers[FIRST_CPU].control.head_pos;

	emit(FIRST_CPU, PER_BLOCK + 20);
	writer_at(&writers[FIRST_CPU], start + 10 * RECORD_BYTES)->size_bytes = 12;
	loss_check(LOSS_DAMAGED, PER_BLOCK - 10);
	run_check(&drained.readings[FIRST_CPU], 0, 0, 10);
	run_check(&drained.readings[FIRST_CPU], 10, PER_BLOCK, 20);
}

static void a_head_beyond_the_ring_is_a_gap(void **state)
{
	struct gap_list gaps;

	writers[FIRST_CPU].control.head_pos += RING_BYTES + 8;
	loss_check(LOSS_DAMAGED, 0);
	gaps = gaps_select(&notes, 0, 0);
	assert_int_equal(gaps.count, 1);
	assert_int_equal(gaps.items[0].cause, GAP_RING_DAMAGED);
	free(gaps.items);
}

static void an_overwritten_ring_keeps_the_newest(void **state)
{
	mode_set_overwrite();
	emit(FIRST_CPU, 10 * PER_BLOCK + 7);
	loss_check(LOSS_OVERWRITTEN, 7 * PER_BLOCK);
	run_check(&drained.readings[FIRST_CPU], 0, 7 * PER_BLOCK, 3 * PER_BLOCK + 7);
}

static void writer_overtakes(void)
{
	drained.on_packet = NULL;
	emit(FIRST_CPU, 2 * PER_BLOCK);
}

/* While the first block is in the sink, the writer takes that block and the second. */
static void a_block_that_is_overwritten_during_a_drain_is_lost(void **state)
{
	mode_set_overwrite();
	emit(FIRST_CPU, PER_RING);
	drained.on_packet = writer_overtakes;
	serve(true);
	loss_check(LOSS_OVERWRITTEN, PER_BLOCK);
	run_check(&drained.readings[FIRST_CPU], 0, 0, PER_BLOCK);
	run_check(&drained.readings[FIRST_CPU], PER_BLOCK, 2 * PER_BLOCK, PER_RING);
}

/* Bursts, records of no known event, and refusals, in a random order. */
static void storm_check(void)
{
	struct counts counts;

	drained.sink.packet_bytes = 2000;
	for (int i = 0; i < 200; i++) {
		unsigned int ring = (unsigned int)random_below(NR_RINGS);

		emit(ring, random_below(600));
		emit_as(ring, UNKNOWN_ID);
		drained.nr_refusals = !random_below(4);
		if (!random_below(3))
			serve(random_below(2));
	}
	drained.nr_refusals = 0;
	counts = flush_and_balance();
	assert_int_equal(counts.lost[LOSS_UNWRITTEN], drained.nr_refused_events);
	assert_int_equal(counts.lost[LOSS_FULL], writers[FIRST_CPU].control.lost_full +
							 writers[SECOND_CPU].control.lost_full +
							 writers[SPARE].control.lost_full);
}

static void a_discarding_buffer_balances(void **state)
{
	storm_check();
}

static void an_overwriting_buffer_balances(void **state)
{
	mode_set_overwrite();
	storm_check();
}

static void copy_begin(struct ring_copy *copy, unsigned int ring)
{
	ring_copy_init(copy, &buffer.rings[ring]);
	copy->ring.stream.trace = copied.trace;
}

static void copy_write(struct ring_copy *copy, uint64_t until_ticks)
{
	ring_copy_take(copy, until_ticks);
	ring_copy_write_records(&buffer, copy);
	ring_copy_write_losses(&buffer, copy, 0);
	assert_false(ring_copy_has_news(copy));
}

static void a_copy_reports_what_a_drain_does(void **state)
{
	channel_state.lost[WEFT_LOSS_TOO_LARGE] = 3;
	writers[FIRST_CPU].nr_emitted = 3;
	for (unsigned int i = 0; i < NR_RINGS; i++) {
		uint32_t tail_pos = writers[i].control.tail_pos;
		struct ring_copy copy;

		emit_as(i, UNKNOWN_ID);
		emit(i, PER_RING + 10 * i);
		copy_begin(&copy, i);
		copy_write(&copy, 0);
		ring_copy_free(&copy);
		assert_int_equal(writers[i].control.tail_pos, tail_pos);
	}
	flush_and_balance();
	assert_int_equal(copied.readings[NR_RINGS].discarded, 3);
	for (unsigned int i = 0; i < NR_RINGS; i++) {
		const struct reading *drain = &drained.readings[i], *copy = &copied.readings[i];

		assert_int_equal(copy->discarded, 2 + 10 * i);
		assert_int_equal(copy->discarded + (i == FIRST_CPU ? 3 : 0), drain->discarded);
		assert_int_equal(copy->nr_events, PER_RING - 1);
		assert_memory_equal(copy->serials, drain->serials, sizeof(copy->serials));
		assert_memory_equal(copy->cpus, drain->cpus, sizeof(copy->cpus));
	}
}

static void a_copy_reports_each_loss_once(void **state)
{
	struct ring_copy copy;

	emit(FIRST_CPU, PER_RING + 4);
	copy_begin(&copy, FIRST_CPU);
	ring_copy_skip_losses(&copy);
	for (unsigned int i = 1; i <= 2; i++) {
		emit(FIRST_CPU, 6);
		copy_write(&copy, 0);
		assert_int_equal(copied.readings[FIRST_CPU].discarded, 6 * i);
		assert_int_equal(copied.readings[FIRST_CPU].nr_events, PER_RING);
	}
	ring_copy_free(&copy);
}

static void a_copy_leaves_later_records_for_the_next(void **state)
{
	struct ring_copy copy;

	emit(FIRST_CPU, 500);
	copy_begin(&copy, FIRST_CPU);
	copy_write(&copy, FIRST_NS + 199);
	assert_int_equal(copied.readings[FIRST_CPU].nr_events, 200);
	assert_int_equal(ring_copy_losses(&copy), 0);
	copy_write(&copy, 0);
	run_check(&copied.readings[FIRST_CPU], 0, 0, 500);
	assert_int_equal(ring_copy_losses(&copy), 0);
	ring_copy_free(&copy);
}

static void a_copy_loses_what_a_drain_finds_overwritten(void **state)
{
	struct ring_copy copy;

	mode_set_overwrite();
	emit(FIRST_CPU, 10 * PER_BLOCK + 7);
	copy_begin(&copy, FIRST_CPU);
	copy_write(&copy, 0);
	assert_true(copy.records.lapped);
	assert_int_equal(copy.ring.counts.lost[LOSS_OVERWRITTEN], 7 * PER_BLOCK);
	assert_int_equal(copied.readings[FIRST_CPU].discarded, 7 * PER_BLOCK);
	run_check(&copied.readings[FIRST_CPU], 0, 7 * PER_BLOCK, 3 * PER_BLOCK + 7);
	ring_copy_free(&copy);
	loss_check(LOSS_OVERWRITTEN, 7 * PER_BLOCK);
}

static void a_copy_loses_what_a_drain_finds_damaged(void **state)
{
	uint32_t start = writers[FIRST_CPU].control.head_pos;
	struct ring_copy copy;

	emit(FIRST_CPU, PER_BLOCK + 20);
	writer_at(&writers[FIRST_CPU], start + 10 * RECORD_BYTES)->size_bytes = 12;
	copy_begin(&copy, FIRST_CPU);
	copy_write(&copy, 0);
	assert_false(copy.records.lapped);
	assert_int_equal(copy.ring.counts.lost[LOSS_DAMAGED], PER_BLOCK - 10);
	assert_int_equal(copied.readings[FIRST_CPU].discarded, PER_BLOCK - 10);
	run_check(&copied.readings[FIRST_CPU], 10, PER_BLOCK, 20);
	ring_copy_free(&copy);
	loss_check(LOSS_DAMAGED, PER_BLOCK - 10);
}

/*
 * Each serial number that the stream lacks must lie in a range of losses, those ranges must count
 * just these, and no event may lie within one. The writer has emitted @nr_emitted.
 */
static void ranges_check(const struct reading *reading, uint64_t nr_emitted)
{
	uint64_t nr_lost = 0, event = 0;

	for (uint64_t serial = 0; serial < nr_emitted; serial++) {
		bool is_recorded = event < reading->nr_events && reading->serials[event] == serial;
		bool is_covered = false;
		uint64_t ns = FIRST_NS + serial;

		for (unsigned int i = 0; i < reading->nr_ranges; i++) {
			const struct range *range = &reading->ranges[i];

			/* The packet that ends a range keeps 2 ns from the next event. */
			is_covered |= range->begin_ns <= ns && ns <= range->end_ns + 2;
			assert_false(is_recorded && range->begin_ns < ns && ns < range->end_ns);
		}
		assert_true(is_recorded || is_covered);
		event += is_recorded;
		nr_lost += !is_recorded;
	}
	assert_true(nr_lost);
	assert_int_equal(reading->discarded, nr_lost);
}

static unsigned int busy_ring;

static void writer_goes_on(void)
{
	emit(busy_ring, random_below(150));
}

/* The writer is faster than the sink, so the ring has several holes at once. */
static void busy_ring_check(unsigned int ring)
{
	busy_ring = ring;
	drained.sink.packet_bytes = 500;
	emit(ring, PER_RING + 33);
	drained.on_packet = writer_goes_on;
	for (int i = 0; i < 6; i++)
		serve(true);
	drained.on_packet = NULL;
	flush_and_balance();
	assert_true(drained.readings[ring].nr_ranges > 3);
	ranges_check(&drained.readings[ring], writers[ring].nr_emitted);
}

static void losses_are_marked_where_the_ring_was_full(void **state)
{
	busy_ring_check(SECOND_CPU);
}

static void losses_are_marked_where_a_spare_ring_was_full(void **state)
{
	busy_ring_check(SPARE);
}

static void losses_are_marked_where_the_ring_was_overwritten(void **state)
{
	mode_set_overwrite();
	busy_ring_check(FIRST_CPU);
}

static void a_refused_first_packet_is_marked_at_its_time(void **state)
{
	emit(FIRST_CPU, 20);
	drained.nr_refusals = 1;
	serve(true);
	emit(FIRST_CPU, 1);
	serve(true);
	emit(FIRST_CPU, 30);
	loss_check(LOSS_UNWRITTEN, 20);
	ranges_check(&drained.readings[FIRST_CPU], 51);
}

static void a_loss_that_has_no_ring_is_marked_between_two_passes(void **state)
{
	const struct range *ranges = drained.readings[FIRST_CPU].ranges;

	for (int i = 0; i < 4; i++) {
		channel_state.lost[WEFT_LOSS_TOO_LARGE] += i != 1;
		now_ns += 100;
		serve(true);
	}
	emit(FIRST_CPU, 5);
	serve(true);
	emit(FIRST_CPU, 5);
	channel_state.lost[WEFT_LOSS_TOO_LARGE]++;
	now_ns += 100;
	serve(true);
	assert_memory_equal(
		ranges,
		((struct range[]){
			{ 500, 598, 1 }, { 700, 798, 1 }, { 800, 898, 1 }, { 1004, 1109, 1 } }),
		4 * sizeof(*ranges));
}

/* Smaller records still fit after the first loss. The large one that fits counts as damaged. */
static void a_hole_begins_with_the_first_record_that_did_not_fit(void **state)
{
	const struct reading *reading = &drained.readings[FIRST_CPU];
	uint32_t large[64] = { 0 };
	uint64_t lost_ns;

	emit(FIRST_CPU, PER_RING - 20);
	large[0] = (uint32_t)writers[FIRST_CPU].nr_emitted;
	assert_non_null(writer_put(&writers[FIRST_CPU], KNOWN_ID, FIRST_NS + large[0], large,
				   sizeof(large)));
	lost_ns = FIRST_NS + writers[FIRST_CPU].nr_emitted;
	assert_null(writer_put(&writers[FIRST_CPU], KNOWN_ID, lost_ns, large, sizeof(large)));
	emit(FIRST_CPU, 30);
	flush_and_balance();
	assert_int_equal(reading->nr_ranges, 2);
	assert_uint_in_range(reading->ranges[1].begin_ns, lost_ns - 2, lost_ns);
	assert_int_equal(reading->ranges[1].end_ns, now_ns);
}

/* As a follower does, which makes room only after it has taken its copy. */
static void a_copy_marks_losses_where_the_ring_was_full(void **state)
{
	struct ring_copy copy;

	copy_begin(&copy, FIRST_CPU);
	for (int i = 0; i < 3; i++) {
		emit(FIRST_CPU, PER_RING + 7);
		ring_copy_take(&copy, 0);
		ring_copy_write_records(&buffer, &copy);
		ring_copy_write_losses(&buffer, &copy, now_ns);
		emit(FIRST_CPU, i < 2 ? 9 : 0);
		ring_skip_to(&buffer, &buffer.rings[FIRST_CPU], copy.mark);
	}
	ranges_check(&copied.readings[FIRST_CPU], writers[FIRST_CPU].nr_emitted);
	ring_copy_free(&copy);
}

/* clang-format off */
#define TEST(test) \
	{ #test, test, set_up, tear_down, NULL }, \
	{ #test " (across 2^32)", test, set_up_near_wrap, tear_down, NULL }
/* clang-format on */

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(each_ring_feeds_its_own_stream),
		TEST(a_ring_is_due_at_a_quarter),
		TEST(packets_fit_the_sink_and_the_file),
		TEST(a_full_ring_loses_the_newest),
		TEST(the_first_ring_reports_losses_that_have_no_ring),
		TEST(a_total_of_losses_never_shrinks),
		TEST(a_refused_packet_is_unwritten),
		TEST(a_packet_that_a_remote_sink_refuses_is_unsent),
		TEST(the_tail_moves_after_the_write),
		TEST(records_that_damage_hides_are_counted),
		TEST(a_head_beyond_the_ring_is_a_gap),
		TEST(an_overwritten_ring_keeps_the_newest),
		TEST(a_block_that_is_overwritten_during_a_drain_is_lost),
		TEST(a_discarding_buffer_balances),
		TEST(an_overwriting_buffer_balances),
		TEST(a_copy_reports_what_a_drain_does),
		TEST(a_copy_reports_each_loss_once),
		TEST(a_copy_leaves_later_records_for_the_next),
		TEST(a_copy_loses_what_a_drain_finds_overwritten),
		TEST(a_copy_loses_what_a_drain_finds_damaged),
		TEST(losses_are_marked_where_the_ring_was_full),
		TEST(losses_are_marked_where_a_spare_ring_was_full),
		TEST(losses_are_marked_where_the_ring_was_overwritten),
		TEST(a_refused_first_packet_is_marked_at_its_time),
		TEST(a_loss_that_has_no_ring_is_marked_between_two_passes),
		TEST(a_hole_begins_with_the_first_record_that_did_not_fit),
		TEST(a_copy_marks_losses_where_the_ring_was_full),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
