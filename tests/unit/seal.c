// SPDX-License-Identifier: MIT
/* A program's writes to a persistent channel, in plain memory: seals, and the catalog. */
#include <string.h>

#include "unit.h"

#include <uapi/seal.h>

#include "daemon/base/util.h"
#include "lib/attach.h"
#include "lib/ring.h"
#include "lib/seal.h"
#include "lib/shared/registry.h"

#define BLOCK_BYTES 4096
#define CATALOG_BYTES 8192
#define GENERATION 7
#define NR_SPARES 2

static struct weft_ring_control controls[NR_SPARES];
static struct weft_channel_state losses;
static struct weft_rseq no_rseq = { .cpu = 3 };
static uint32_t live_generation;
static struct weft_map map;
static uint8_t *base;

static int channel_make(void **state)
{
	base = must(calloc(1, WEFT_BASE_BYTES));
	weft_view = (struct weft_view){ .state = (void *)(base + WEFT_STATE_OFFSET) };
	for (size_t i = 0; i < WEFT_NR_CHUNKS; i++)
		weft_view.chunks[i] = base + WEFT_REGISTRY_OFFSET + i * WEFT_CHUNK_BYTES;
	memset(controls, 0, sizeof(controls));
	live_generation = GENERATION;
	weft_thread.rseq = &no_rseq;
	weft_thread.ids.tid = 1;
	map = (struct weft_map){
		.generation = GENERATION,
		.live_generation = &live_generation,
		.controls = controls,
		.state = &losses,
		.channel = { .nr_spares = NR_SPARES,
			     .spare_bytes = 2 * BLOCK_BYTES,
			     .spare_block_bytes = BLOCK_BYTES,
			     .mode = WEFT_MODE_OVERWRITE,
			     .flags = WEFT_CHANNEL_PERSISTENT | WEFT_CHANNEL_NO_WAKE,
			     .context_bytes = sizeof(struct weft_seal),
			     .nr_doorbells = 1,
			     .catalog_bytes = CATALOG_BYTES,
			     .seed = 0x1234 },
	};
	map.data = must(calloc(1, (size_t)weft_channel_data_bytes(&map.channel) + CATALOG_BYTES));
	return 0;
}

static int channel_free(void **state)
{
	free(map.data);
	free(base);
	return 0;
}

static struct weft_catalog *catalog(void)
{
	return (void *)(map.data + weft_channel_data_bytes(&map.channel));
}

static uint32_t event_make(uint32_t key)
{
	uint32_t description[25] = { key };

	return weft_registry_intern(&weft_view,
				    &(struct weft_piece){ description, sizeof(description) }, 1) /
	       WEFT_ENTRY_ALIGN;
}

/* Returns how many whole items the catalog has of the event. */
static unsigned int items_count(uint32_t id, uint32_t key)
{
	unsigned int count = 0;

	for (size_t at = weft_catalog_first_item(CATALOG_BYTES); at + 116 <= CATALOG_BYTES;
	     at += 8) {
		const struct weft_catalog_item *item = (void *)((uint8_t *)catalog() + at);

		count += item->id == id && item->size_bytes == 100 &&
			 !memcmp(item + 1, &key, sizeof(key)) &&
			 item->sum == weft_catalog_sum(map.channel.seed, id, item + 1, 100);
	}
	return count;
}

/* The record has a seal, one word of scalars, and a part of five bytes. */
static bool is_whole(const uint8_t *bytes, uint64_t seed, uint32_t ring, uint32_t offset)
{
	struct weft_record header;
	struct weft_seal seal;
	uint32_t part_bytes;
	uint64_t sum;

	memcpy(&header, bytes, sizeof(header));
	memcpy(&seal, bytes + 16, sizeof(seal));
	memcpy(&part_bytes, bytes + 32, sizeof(part_bytes));
	sum = weft_sum_bytes(weft_sum_word(seed, 0), bytes + 24, 8);
	sum = weft_sum_bytes(weft_sum_word(sum, part_bytes), bytes + 36, 5);
	return seal.sum == weft_seal_sum(sum, &header, ring, offset, seal.number);
}

static void a_seal_covers_each_bit_the_place_and_the_seed(void **state)
{
	uint64_t contexts = UINT64_MAX, scalars = 42;
	struct weft_draft draft = {
		48, 5, &contexts, 8, &scalars, 8, &(struct weft_part){ "hello", 5 }, 1
	};
	uint8_t *second = map.data + 48;

	/* The padding keeps the bytes of an earlier lap. */
	memset(map.data, 0xa5, BLOCK_BYTES);
	assert_true(weft_ring_write(&map, &draft) && weft_ring_write(&map, &draft));
	assert_int_equal(((struct weft_seal *)(void *)(second + 16))->number, 2);
	assert_true(is_whole(map.data, map.channel.seed, 0, 0));
	assert_true(is_whole(second, map.channel.seed, 0, 48));
	assert_false(is_whole(second, map.channel.seed, 0, 0));
	assert_false(is_whole(second, map.channel.seed, 1, 48));
	assert_false(is_whole(second, map.channel.seed + 1, 0, 48));
	for (unsigned int bit = 0; bit < 41 * 8; bit++) {
		second[bit / 8] ^= 1 << bit % 8;
		assert_false(is_whole(second, map.channel.seed, 0, 48));
		second[bit / 8] ^= 1 << bit % 8;
	}
}

static void a_full_catalog_refuses_and_keeps_what_it_has(void **state)
{
	uint32_t count = 0;

	while (weft_catalog_add(&map, event_make(count)))
		count++;
	assert_int_equal(count, (CATALOG_BYTES - CATALOG_BYTES / 8 - 8) / 120);
	for (uint32_t key = 0; key < count; key++) {
		assert_true(weft_catalog_add(&map, event_make(key)));
		assert_int_equal(items_count(event_make(key), key), 1);
	}
	assert_int_equal(controls[0].lock & WEFT_LOCK_TID_MASK, 0);
}

static void an_event_is_described_though_all_locks_are_taken(void **state)
{
	controls[0].lock = controls[1].lock = 99;
	assert_true(weft_catalog_add(&map, event_make(1)));
	assert_int_equal(items_count(event_make(1), 1), 1);
	assert_true(controls[0].lock == 99 && controls[1].lock == 99);
}

static void a_late_writer_leaves_the_next_channel_s_catalog_alone(void **state)
{
	static const uint8_t zeroes[CATALOG_BYTES];

	live_generation += 2;
	assert_false(weft_catalog_add(&map, event_make(1)));
	assert_memory_equal(catalog(), zeroes, CATALOG_BYTES);
}

static void a_scribble_leads_no_writer_out_of_the_catalog(void **state)
{
	static const uint32_t scribbles[] = { 4, CATALOG_BYTES - 1024 - 8 - 112, UINT32_MAX - 7 };

	for (size_t i = 0; i < ARRAY_SIZE(scribbles); i++) {
		catalog()->used_bytes = scribbles[i];
		assert_false(weft_catalog_add(&map, event_make(1)));
	}
	memset(catalog(), 0xff, CATALOG_BYTES);
	catalog()->used_bytes = 0;
	assert_false(weft_catalog_add(&map, event_make(1)));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, channel_make, channel_free)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(a_seal_covers_each_bit_the_place_and_the_seed),
		TEST(a_full_catalog_refuses_and_keeps_what_it_has),
		TEST(an_event_is_described_though_all_locks_are_taken),
		TEST(a_late_writer_leaves_the_next_channel_s_catalog_alone),
		TEST(a_scribble_leads_no_writer_out_of_the_catalog),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
