// SPDX-License-Identifier: MIT
/* The shared registry, in plain memory, and the daemon's check of what it holds. */
#include <string.h>

#include "unit.h"

#include <weft/weft.h>

#include "daemon/event/description.h"
#include "daemon/base/util.h"
#include "lib/shared/registry.h"
#include "lib/shared/rules.h"

WEFT_ENUM(state, WEFT_LABEL("idle", 0) WEFT_LABEL_RANGE("busy", 1, 9));
WEFT_EVENT(unit, sample, (u32, n), (string, text), (enum(state), state), (array(f32, 3), xyz));

static struct weft_view view;
static uint8_t *base;

/* This program is not one to trace. */
void weft_register(struct weft_event *event, const struct weft_desc *desc,
		   const struct weft_desc *const *enums)
{
}

static int arena_make(void **state)
{
	base = must(calloc(1, WEFT_BASE_BYTES));
	view = (struct weft_view){ .state = (void *)(base + WEFT_STATE_OFFSET) };
	for (size_t i = 0; i < WEFT_NR_CHUNKS; i++)
		view.chunks[i] = base + WEFT_REGISTRY_OFFSET + i * WEFT_CHUNK_BYTES;
	return 0;
}

static int arena_free(void **state)
{
	free(base);
	return 0;
}

static uint32_t intern(uint32_t key, uint32_t size_bytes)
{
	static const char filler[WEFT_MAX_DESC_BYTES];
	struct weft_piece pieces[] = { { &key, sizeof(key) },
				       { filler, size_bytes - sizeof(key) } };

	return weft_registry_intern(&view, pieces, 2);
}

static void count_entry(uint32_t offset, void *count)
{
	++*(size_t *)count;
}

static void a_full_registry_refuses_and_keeps_what_it_has(void **state)
{
	uint32_t first = intern(0, 1000), nr_added = 1;
	size_t nr_found = 0;

	while (intern(nr_added, 1000))
		nr_added++;
	assert_uint_in_range(nr_added, WEFT_REGISTRY_BYTES / 1050, WEFT_REGISTRY_BYTES / 1040);
	assert_int_equal(intern(0, 1000), first);
	weft_registry_walk(&view, count_entry, &nr_found);
	assert_int_equal(nr_found, nr_added);
}

static void a_chain_that_loops_is_left(void **state)
{
	uint32_t offset = intern(1, 8), size_bytes;
	size_t nr_found = 0;

	weft_registry_entry(&view, offset, &size_bytes)->next = offset;
	for (int i = 0; i < WEFT_NR_BUCKETS; i++)
		weft_view_buckets(&view)[i] = offset;
	weft_registry_walk(&view, count_entry, &nr_found);
	assert_uint_in_range(nr_found, 1, WEFT_REGISTRY_BYTES / sizeof(struct weft_entry));
	assert_int_not_equal(intern(2, 8), offset);
}

static void a_slow_program_cannot_put_an_old_mask_back(void **state)
{
	struct weft_entry entry = { 0 };
	struct weft_entry_words slow, words;

	weft_entry_read(&entry, WEFT_SIDE_OWNER, &slow);
	weft_entry_read(&entry, WEFT_SIDE_OWNER, &words);
	assert_true(weft_entry_bind(&entry, WEFT_SIDE_OWNER, &words, 2, (struct weft_match){ 0 }));
	weft_entry_read(&entry, WEFT_SIDE_SYSTEM, &words);
	assert_true(weft_entry_bind(&entry, WEFT_SIDE_SYSTEM, &words, 7,
				    (struct weft_match){ .slots = 0x10 }));
	assert_false(weft_entry_bind(&entry, WEFT_SIDE_OWNER, &slow, 1,
				     (struct weft_match){ .slots = 0xffff }));
	assert_int_equal(entry.enabled, 0x0007000200100000);
}

static void a_damaged_description_is_refused_or_sound(void **state)
{
	uint8_t whole[sizeof(weft_desc_unit__sample) + sizeof(weft_enum_state)],
		bytes[sizeof(whole)];
	struct description *description;
	unsigned int nr_refused = 0;

	memcpy(mempcpy(whole, &weft_desc_unit__sample, sizeof(weft_desc_unit__sample)),
	       &weft_enum_state, sizeof(weft_enum_state));
	description = description_parse(whole, sizeof(whole));
	assert_string_equal(description->name, "unit:sample");
	assert_int_equal(description->fields[2].labels[1].last, 9);
	description_free(description);

	for (size_t size_bytes = 0; size_bytes < sizeof(weft_desc_unit__sample); size_bytes++)
		assert_null(description_parse(whole, size_bytes));
	for (int i = 0; i < 100000; i++) {
		memcpy(bytes, whole, sizeof(bytes));
		bytes[random_below(sizeof(bytes))] = (uint8_t)random_below(256);
		description = description_parse(bytes, sizeof(bytes));
		nr_refused += !description;
		for (unsigned int j = 0; description && j < description->nr_fields; j++) {
			assert_uint_in_range(description->fields[j].size_bytes, 1, 8);
			assert_uint_in_range(description->fields[j].name - description->name, 1,
					     sizeof(bytes));
		}
		description_free(description);
	}
	assert_uint_in_range(nr_refused, 10000, 90000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup_teardown(a_full_registry_refuses_and_keeps_what_it_has,
						arena_make, arena_free),
		cmocka_unit_test_setup_teardown(a_chain_that_loops_is_left, arena_make, arena_free),
		cmocka_unit_test(a_slow_program_cannot_put_an_old_mask_back),
		cmocka_unit_test(a_damaged_description_is_refused_or_sound),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
