// SPDX-License-Identifier: MIT
/* The encoder: records that are laid out by hand must become the bytes that CTF readers expect. */
#include "data-path.h"

#include "daemon/ctf/encode.h"

/* A string literal as bytes, without its final NUL. */
#define BYTES(literal) (literal), sizeof(literal) - 1

enum {
	NUMBER,
	OTHER_NUMBER,
	PADDED,
	STRING,
	ARRAY,
	HUGE_ARRAY,
	SEQUENCE,
	MIXED,
	UNKNOWN
};

/* A NUMBER takes 24 bytes in a ring, and 9 in a packet if its header has the short form. */
enum {
	RECORD_BYTES = 24,
	EVENT_BYTES = 9,
	PER_BLOCK = (BLOCK_BYTES - 8) / RECORD_BYTES
};

static const struct field fields[UNKNOWN][4] = {
	[NUMBER] = { UNSIGNED_FIELD("n", 4) },
	[OTHER_NUMBER] = { UNSIGNED_FIELD("n", 4) },
	[PADDED] = { UNSIGNED_FIELD("a", 1), PADDING_FIELD(3), UNSIGNED_FIELD("b", 2) },
	[STRING] = { STRING_FIELD("s") },
	[ARRAY] = { FIELD("a", UNSIGNED, ARRAY, 2, 0, 32) },
	[HUGE_ARRAY] = { FIELD("a", UNSIGNED, ARRAY, 1, 0, BLOCK_BYTES + 1) },
	[SEQUENCE] = { FIELD("q", UNSIGNED, SEQUENCE, 2, 0, 0) },
	[MIXED] = { UNSIGNED_FIELD("a", 1), STRING_FIELD("s"), UNSIGNED_FIELD("b", 2),
		    FIELD("q", UNSIGNED, SEQUENCE, 1, 0, 0) },
};

static struct description *descriptions[UNKNOWN];
static struct contexts contexts;
static struct event_classes classes;
static struct writer writer;
static struct encoding encoding;
static struct packet packet;

/* The events that the next packet should hold. */
static uint8_t expected[RING_BYTES];
static size_t expected_bytes;

static const struct description *describe(void *source, uint32_t id)
{
	return id < UNKNOWN ? descriptions[id] : NULL;
}

/* Both clocks make a tick a nanosecond. Only a cursor with a span lets the fast path run. */
static int set_up(struct clock_cursor clock)
{
	for (unsigned int id = 0; id < UNKNOWN; id++) {
		struct description *made = must(calloc(1, sizeof(*made) + sizeof(fields[id])));

		made->name = "test:event";
		memcpy(made->fields, fields[id], sizeof(fields[id]));
		while (made->nr_fields < ARRAY_SIZE(fields[id]) && fields[id][made->nr_fields].name)
			made->nr_fields++;
		descriptions[id] = made;
	}
	contexts = (struct contexts){ 0 };
	classes = (struct event_classes){ .trace = trace_make(&sink_none),
					  .contexts = &contexts,
					  .describe = describe };
	event_classes_init(&classes, false);
	writer_init(&writer, 0);
	encoding = (struct encoding){
		.classes = &classes,
		.clock = clock,
		.ring = writer.data,
		.ring_bytes = RING_BYTES,
		.block_bytes = BLOCK_BYTES,
		.most_array_bytes = BLOCK_BYTES,
		.packet_bytes = PACKET_BYTES,
	};
	packet = (struct packet){ .bytes = must(malloc(packet_capacity(BLOCK_BYTES))) };
	expected_bytes = 0;
	return 0;
}

static int set_up_plain(void **state)
{
	return set_up((struct clock_cursor){ .source = WEFT_CLOCK_MONOTONIC, .now_ns = INT64_MAX });
}

static int set_up_fast(void **state)
{
	return set_up((struct clock_cursor){ .span_ticks = 1ULL << 52, .ns_per_tick = 1 });
}

static int tear_down(void **state)
{
	free(packet.bytes);
	event_classes_free(&classes);
	trace_destroy(classes.trace);
	for (unsigned int id = 0; id < UNKNOWN; id++)
		free(descriptions[id]);
	return 0;
}

static struct weft_record *put_number(uint32_t id_cpu, uint64_t ticks, uint32_t value)
{
	return writer_put(&writer, id_cpu, ticks, &value, sizeof(value));
}

static void expect(uint64_t value, unsigned int size_bytes)
{
	for (; size_bytes--; value >>= 8)
		expected[expected_bytes++] = (uint8_t)value;
}

/* An event with a short header. */
static void expect_event(uint8_t ctf_id, uint64_t ns, const void *payload, size_t size_bytes)
{
	expect(ctf_id, 1);
	expect(ns, 4);
	memcpy(expected + expected_bytes, payload, size_bytes);
	expected_bytes += size_bytes;
}

static void expect_number(uint8_t ctf_id, uint64_t ns, uint32_t value)
{
	expect_event(ctf_id, ns, &value, sizeof(value));
}

/* Encodes one packet, which must hold exactly what is expected. */
static void packet_check(uint64_t nr_events)
{
	encoding.head_pos = writer.control.head_pos;
	encode_packet(&encoding, &packet);
	assert_int_equal(packet.nr_events, nr_events);
	assert_int_equal(packet.size_bytes, HEADER_BYTES + expected_bytes);
	assert_memory_equal(packet.bytes + HEADER_BYTES, expected, expected_bytes);
	expected_bytes = 0;
}

static void last_packet_check(uint64_t nr_events, uint64_t nr_damaged)
{
	packet_check(nr_events);
	assert_int_equal(packet.ring_pos, writer.control.head_pos);
	assert_int_equal(encoding.nr_damaged, nr_damaged);
}

/* Declares two events, which get @ctf_id and the id after it, and records both twice. */
static void ids_record(uint32_t ctf_id)
{
	classes.count = ctf_id;
	for (uint32_t i = 0; i < 4; i++)
		put_number(i % 2 ? OTHER_NUMBER : NUMBER, 1000 + i, i);
}

static void id_254_needs_the_wide_header(void **state)
{
	ids_record(253);
	for (uint32_t i = 0; i < 4; i += 2) {
		expect_number(253, 1000 + i, i);
		expect(254, 1);
		expect(254, 2);
		expect(1001 + i, 4);
		expect(i + 1, 4);
	}
	last_packet_check(4, 0);
}

static void id_65536_needs_the_full_header(void **state)
{
	ids_record(65535);
	for (uint32_t i = 0; i < 4; i += 2) {
		expect(254, 1);
		expect(65535, 2);
		expect(1000 + i, 4);
		expect(i, 4);
		expect(255, 1);
		expect(65536, 4);
		expect(1001 + i, 8);
		expect(i + 1, 4);
	}
	last_packet_check(4, 0);
}

/* A reader can infer one wrap of the low 32 bits, so only a gap of 2^32 needs all 64. */
static void time_wraps_32_bits(void **state)
{
	put_number(NUMBER, 0x5fffffff0, 1);
	put_number(NUMBER, 0x600000010, 2);
	put_number(NUMBER, 0x70000000f, 3);
	put_number(NUMBER, 0x80000000f, 4);
	put_number(NUMBER, 0x800000010, 5);
	expect_number(0, 0xfffffff0, 1);
	expect_number(0, 0x10, 2);
	expect_number(0, 0x0f, 3);
	expect(255, 1);
	expect(0, 4);
	expect(0x80000000f, 8);
	expect(4, 4);
	expect_number(0, 0x10, 5);
	last_packet_check(5, 0);
	assert_int_equal(packet.begin_ns, 0x5fffffff0);
	assert_int_equal(packet.end_ns, 0x800000010);
}

static void time_never_goes_back(void **state)
{
	static const uint64_t ticks[] = { 400, 600, 550, 700 }, ns[] = { 500, 600, 600, 700 };

	encoding.last_ns = 500;
	for (uint32_t i = 0; i < ARRAY_SIZE(ticks); i++) {
		put_number(NUMBER, ticks[i], i);
		expect_number(0, ns[i], i);
	}
	last_packet_check(4, 0);
	assert_int_equal(packet.begin_ns, 500);
}

static void hidden_fields_are_left_out(void **state)
{
	writer_put(&writer, PADDED, 1, BYTES("a---bb"));
	expect_event(0, 1, BYTES("abb"));
	last_packet_check(1, 0);
}

static void strings_end_at_their_first_nul(void **state)
{
	writer_put(&writer, STRING, 1, BYTES("\5\0\0\0hello"));
	writer_put(&writer, STRING, 2, BYTES("\0\0\0\0"));
	writer_put(&writer, STRING, 3, BYTES("\4\0\0\0hi\0x"));
	expect_event(0, 1, BYTES("hello\0"));
	expect_event(0, 2, BYTES("\0"));
	expect_event(0, 3, BYTES("hi\0"));
	last_packet_check(3, 0);
}

static void arrays_are_whole_or_null(void **state)
{
	uint8_t part[4 + 64] = { 64 }, zeroes[64] = { 0 };

	for (uint8_t i = 0; i < 64; i++)
		part[4 + i] = i + 1;
	writer_put(&writer, ARRAY, 1, part, sizeof(part));
	writer_put(&writer, ARRAY, 2, BYTES("\0\0\0\0"));
	writer_put(&writer, ARRAY, 3, BYTES("\2\0\0\0xx"));
	writer_put(&writer, HUGE_ARRAY, 4, BYTES("\0\0\0\0"));
	expect_event(0, 1, part + 4, 64);
	expect_event(0, 2, zeroes, 64);
	last_packet_check(2, 1);
	assert_int_equal(encoding.nr_too_large, 1);
}

static void sequences_count_elements(void **state)
{
	writer_put(&writer, SEQUENCE, 1, BYTES("\6\0\0\0xxyyzz"));
	writer_put(&writer, SEQUENCE, 2, BYTES("\3\0\0\0xxy"));
	writer_put(&writer, SEQUENCE, 3, BYTES("\0\0\0\0"));
	expect_event(0, 1, BYTES("\3\0\0\0xxyyzz"));
	expect_event(0, 3, BYTES("\0\0\0\0"));
	last_packet_check(2, 1);
}

/* A record has its scalars first, and pads its parts. An event has no padding. */
static void fields_return_to_their_declared_order(void **state)
{
	writer_put(&writer, MIXED, 1, BYTES("abb-----\5\0\0\0hello---\2\0\0\0qr"));
	expect_event(0, 1, BYTES("ahello\0bb\2\0\0\0qr"));
	last_packet_check(1, 0);
}

static void contexts_come_in_the_order_they_were_added(void **state)
{
	contexts_add(&contexts, context_find("vtid", DOMAIN_USER));
	contexts_add(&contexts, context_find("vpid", DOMAIN_USER));
	writer_put(&writer, NUMBER, 1, BYTES("pid.tid.nnnn"));
	expect_event(0, 1, BYTES("tid.pid.nnnn"));
	last_packet_check(1, 0);
}

static void a_record_that_contradicts_its_class_is_lost_alone(void **state)
{
	put_number(NUMBER, 1, 1);
	writer_put(&writer, NUMBER, 2, BYTES(""));
	writer_put(&writer, NUMBER, 3, BYTES("one word too long"));
	put_number(UNKNOWN, 4, 0);
	writer_put(&writer, STRING, 5, BYTES(""));
	writer_put(&writer, STRING, 6, BYTES("\5\0\0\0four"));
	writer_put(&writer, STRING, 7, BYTES("\377\377\377\377four"));
	put_number(NUMBER, 8, 2);
	expect_number(0, 1, 1);
	expect_number(0, 8, 2);
	last_packet_check(2, 6);
}

static void a_damaged_size_hides_the_rest_of_its_block(void **state)
{
	static const uint32_t sizes[] = { 8, 28, BLOCK_BYTES - RECORD_BYTES, 0xfffffff8 };

	for (size_t k = 0; k < ARRAY_SIZE(sizes); k++) {
		writer_init(&writer, 0);
		encoding.pos = 0;
		encoding.nr_damaged = 0;
		for (uint32_t i = 0; i <= PER_BLOCK; i++)
			put_number(NUMBER, 1, i);
		writer_at(&writer, RECORD_BYTES)->size_bytes = sizes[k];
		expect_number(0, 1, 0);
		expect_number(0, 1, PER_BLOCK);
		last_packet_check(2, 1);
	}
}

static void a_record_may_not_reach_past_the_head(void **state)
{
	put_number(NUMBER, 1, 1);
	put_number(NUMBER, 2, 2);
	writer.control.head_pos -= 8;
	expect_number(0, 1, 1);
	last_packet_check(1, 1);
}

/* A packet closes once the next record, at its size in the ring, would pass the limit. */
static void a_packet_closes_at_its_limit(void **state)
{
	encoding.packet_bytes = HEADER_BYTES + 9 * EVENT_BYTES + RECORD_BYTES;
	for (uint32_t i = 0; i < 25; i++)
		put_number(NUMBER, 100 + i, i);
	for (uint32_t first = 0; first < 25; first += 10) {
		uint32_t end = first < 20 ? first + 10 : 25;

		for (uint32_t i = first; i < end; i++)
			expect_number(0, 100 + i, i);
		packet_check(end - first);
		assert_int_equal(packet.begin_ns, 100 + first);
		assert_int_equal(packet.end_ns, 100 + end - 1);
		assert_int_equal(packet.ring_pos, end * RECORD_BYTES);
	}
}

/* The record of a NULL array fits below the limit, but the event that it becomes does not. */
static void an_event_over_the_limit_gets_its_own_packet(void **state)
{
	uint8_t zeroes[64] = { 0 };

	encoding.packet_bytes = HEADER_BYTES + 50;
	put_number(NUMBER, 1, 1);
	writer_put(&writer, ARRAY, 2, BYTES("\0\0\0\0"));
	put_number(NUMBER, 3, 2);
	expect_number(0, 1, 1);
	packet_check(1);
	expect_event(1, 2, zeroes, sizeof(zeroes));
	packet_check(1);
	expect_number(0, 3, 2);
	last_packet_check(1, 0);
}

static void a_spare_ring_starts_a_packet_for_each_cpu(void **state)
{
	static const uint32_t cpus[] = { 3, 0, 4095, 3 };

	encoding.spare = true;
	for (uint32_t i = 0; i < 2 * ARRAY_SIZE(cpus); i++)
		put_number(NUMBER | cpus[i / 2] << 20, i, i);
	for (uint32_t i = 0; i < 2 * ARRAY_SIZE(cpus); i += 2) {
		expect_number(0, i, i);
		expect_number(0, i + 1, i + 1);
		packet_check(2);
		assert_int_equal(packet.cpu, cpus[i / 2]);
	}
}

static bool is_even(void *source, const struct weft_record *record, uint32_t size_bytes,
		    uint32_t cpu)
{
	return record->ticks % 2 == 0;
}

static void filtered_records_are_not_damage(void **state)
{
	classes.passes = is_even;
	for (uint32_t i = 0; i < 5; i++)
		put_number(NUMBER, i, i);
	for (uint32_t i = 0; i < 5; i += 2)
		expect_number(0, i, i);
	last_packet_check(3, 0);
	assert_int_equal(encoding.nr_filtered, 2);
}

static void a_packet_notes_just_its_own_ids(void **state)
{
	uint8_t ids[CTF_ID_SET_BYTES] = { [0] = 1, [31] = 0x80 };

	/* With both classes declared, the fast path alone meets the second. */
	ids_record(255);
	for (int i = 0; i < 2; i++) {
		encoding.head_pos = writer.control.head_pos;
		encode_packet(&encoding, &packet);
		assert_memory_equal(packet.event_ids, ids, sizeof(ids));
		put_number(NUMBER, 2000 + i, 0);
		if (!i)
			put_number(OTHER_NUMBER, 2000, 0);
	}
	ids[0] = 0;
	encoding.head_pos = writer.control.head_pos;
	encode_packet(&encoding, &packet);
	assert_memory_equal(packet.event_ids, ids, sizeof(ids));
}

static void positions_cross_32_bits(void **state)
{
	encoding.pos = UINT32_MAX - 103;
	writer_init(&writer, encoding.pos);
	for (uint32_t i = 0; i < 400; i++) {
		put_number(NUMBER, i, i);
		expect_number(0, i, i);
	}
	last_packet_check(400, 0);
	/* Four records fit before the wrap. */
	assert_int_equal(packet.ring_pos, 2 * BLOCK_BYTES + (396 - 2 * PER_BLOCK) * RECORD_BYTES);
}

/* clang-format off */
#define ON_BOTH_PATHS(test) \
	{ #test, test, set_up_plain, tear_down, NULL }, \
	{ #test " (fast path)", test, set_up_fast, tear_down, NULL }
/* clang-format on */

int main(void)
{
	const struct CMUnitTest tests[] = {
		ON_BOTH_PATHS(id_254_needs_the_wide_header),
		ON_BOTH_PATHS(id_65536_needs_the_full_header),
		ON_BOTH_PATHS(time_wraps_32_bits),
		ON_BOTH_PATHS(time_never_goes_back),
		ON_BOTH_PATHS(hidden_fields_are_left_out),
		ON_BOTH_PATHS(strings_end_at_their_first_nul),
		ON_BOTH_PATHS(arrays_are_whole_or_null),
		ON_BOTH_PATHS(sequences_count_elements),
		ON_BOTH_PATHS(fields_return_to_their_declared_order),
		ON_BOTH_PATHS(contexts_come_in_the_order_they_were_added),
		ON_BOTH_PATHS(a_record_that_contradicts_its_class_is_lost_alone),
		ON_BOTH_PATHS(a_damaged_size_hides_the_rest_of_its_block),
		ON_BOTH_PATHS(a_record_may_not_reach_past_the_head),
		ON_BOTH_PATHS(a_packet_closes_at_its_limit),
		ON_BOTH_PATHS(an_event_over_the_limit_gets_its_own_packet),
		ON_BOTH_PATHS(a_spare_ring_starts_a_packet_for_each_cpu),
		ON_BOTH_PATHS(filtered_records_are_not_damage),
		ON_BOTH_PATHS(a_packet_notes_just_its_own_ids),
		ON_BOTH_PATHS(positions_cross_32_bits),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
