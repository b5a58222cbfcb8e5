// SPDX-License-Identifier: MIT
/* The conversion of ticks, on pairs that no real clock would give in the time of a test. */
#include "unit.h"

#include "daemon/base/clock.c" /* NOLINT(bugprone-suspicious-include): to feed it pairs */

static struct clock_cursor cursor_now(void)
{
	return (struct clock_cursor){ .source = WEFT_CLOCK_TSC,
				      .now_ns = timebase.pairs[timebase.nr_pairs - 1].ns };
}

static int forget_pairs(void **state)
{
	timebase.nr_pairs = own_page.nr_pairs = 0;
	timebase.ns_per_tick = 0;
	return 0;
}

static void ticks_are_interpolated_and_never_extrapolated(void **state)
{
	struct clock_cursor cursor;

	pair_add((struct weft_clock_pair){ 1000, 5000 });
	pair_add((struct weft_clock_pair){ 3000, 6000 });
	pair_add((struct weft_clock_pair){ 4000, 8000 });
	cursor = cursor_now();
	assert_int_equal(clock_convert(&cursor, 2000), 5500);
	assert_int_equal(clock_convert(&cursor, 2500), 5750);
	assert_int_equal(clock_convert(&cursor, 3500), 7000);
	assert_int_equal(clock_convert(&cursor, 10), 5000);
	assert_int_equal(clock_convert(&cursor, UINT64_MAX), 8000);
}

static void noisy_pairs_give_one_monotone_function(void **state)
{
	struct weft_clock_pair pair = { 1ULL << 50, 1ULL << 40 };
	struct clock_cursor running, fresh;
	uint64_t last_ns = 0;

	for (int i = 0; i < 2000; i++) {
		pair_add((struct weft_clock_pair){ pair.ticks, pair.ns + random_below(200) });
		pair.ticks += 300;
		pair.ns += 100;
	}
	running = cursor_now();
	for (uint64_t ticks = 1ULL << 50; ticks < pair.ticks; ticks += 1 + random_below(7)) {
		uint64_t ns = clock_convert(&running, ticks);

		fresh = cursor_now();
		assert_int_equal(ns, clock_convert(&fresh, ticks));
		assert_true(ns >= last_ns);
		last_ns = ns;
	}
	assert_uint_in_range(last_ns, pair.ns - 100, pair.ns + 200);
}

static void a_month_of_pairs_takes_little_memory_and_still_dates_its_start(void **state)
{
	const uint64_t month_s = 30ULL * 24 * 3600;
	struct clock_cursor cursor;

	for (uint64_t s = 1; s <= month_s; s++)
		pair_add((struct weft_clock_pair){ 3 * s * NS_PER_S, s * NS_PER_S });
	assert_uint_in_range(timebase.capacity, 1, 8192);
	cursor = cursor_now();
	assert_uint_in_range(clock_convert(&cursor, 30 * NS_PER_S), 10 * NS_PER_S - 1,
			     10 * NS_PER_S + 1);
	assert_uint_in_range(own_page.nr_pairs, WEFT_CLOCK_PAIRS / 2, WEFT_CLOCK_PAIRS);
	assert_int_equal(own_page.pairs[0].ns, NS_PER_S);
	assert_int_equal(own_page.pairs[own_page.nr_pairs - 1].ns, month_s * NS_PER_S);
}

static void a_counter_that_restarts_gives_no_time_in_the_past(void **state)
{
	struct clock_cursor cursor;

	pair_add((struct weft_clock_pair){ 900000, 1000 });
	pair_add((struct weft_clock_pair){ 990000, 2000 });
	pair_add((struct weft_clock_pair){ 100, 3000 });
	pair_add((struct weft_clock_pair){ 300, 4000 });
	cursor = cursor_now();
	assert_int_equal(clock_convert(&cursor, 200), 3500);
	assert_int_equal(clock_convert(&cursor, 950000), 4000);
}

/* The counter has 3 ticks to the nanosecond, and runs on for an hour at 100.5 s. */
static uint64_t sleeper_ticks(uint64_t ns)
{
	return 3 * (ns + (ns > 100500 * NS_PER_MS ? 3600 * NS_PER_S : 0));
}

static void times_around_a_suspend_are_right_also_once_their_pairs_are_old(void **state)
{
	struct clock_cursor cursor;

	for (uint64_t s = 1; s <= 50000; s++) {
		pair_add((struct weft_clock_pair){ sleeper_ticks(s * NS_PER_S), s * NS_PER_S });
		if (s != 103 && s != 50000)
			continue;
		cursor = cursor_now();
		for (uint64_t ns = 98 * NS_PER_S; ns < 103 * NS_PER_S; ns += 7 * NS_PER_MS)
			assert_uint_in_range(clock_convert(&cursor, sleeper_ticks(ns)), ns - 2000,
					     ns + 2000);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test_setup(ticks_are_interpolated_and_never_extrapolated, forget_pairs),
		cmocka_unit_test_setup(noisy_pairs_give_one_monotone_function, forget_pairs),
		cmocka_unit_test_setup(
			a_month_of_pairs_takes_little_memory_and_still_dates_its_start,
			forget_pairs),
		cmocka_unit_test_setup(
			times_around_a_suspend_are_right_also_once_their_pairs_are_old,
			forget_pairs),
		cmocka_unit_test_setup(a_counter_that_restarts_gives_no_time_in_the_past,
				       forget_pairs),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
