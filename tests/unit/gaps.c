// SPDX-License-Identifier: MIT
/* A session's list of gaps. */
#include <string.h>

#include "unit.h"

#include "daemon/base/notes.h"

static void add(struct notes *notes, uint64_t begin_ns, uint64_t end_ns, const char *subject)
{
	gap_note(notes, &(struct gap){ .begin_ns = begin_ns, .end_ns = end_ns }, "%s", subject);
}

/* @expected is like "a:10-20 b:15-". */
static void gaps_are(struct notes *notes, const char *expected)
{
	struct gap_list list = gaps_select(notes, 0, 0);
	char found[256] = "", *end = found;

	for (size_t i = 0; i < list.count; i++) {
		end += sprintf(end, "%s%.20s:%d-", i ? " " : "", list.items[i].subject,
			       (int)list.items[i].begin_ns);
		if (list.items[i].end_ns != GAP_OPEN)
			end += sprintf(end, "%d", (int)list.items[i].end_ns);
	}
	free(list.items);
	assert_string_equal(found, expected);
}

static void only_the_time_of_recording_counts(void **state)
{
	struct notes notes;

	notes_init(&notes);
	add(&notes, 1, 5, "before");
	add(&notes, 2, GAP_OPEN, "lasts");
	add(&notes, 3, GAP_OPEN, "ends");
	gaps_end(&notes, 0, 6, "ends");
	gaps_are(&notes, "");
	gaps_start(&notes, 10);
	add(&notes, 0, 15, "early");
	gaps_are(&notes, "early:10-15 lasts:10-");
	gaps_stop(&notes, 20);
	add(&notes, 18, 22, "late");
	add(&notes, 21, 25, "after");
	add(&notes, 26, GAP_OPEN, "next");
	gaps_are(&notes, "early:10-15 lasts:10- late:18-22");
	gaps_start(&notes, 30);
	gaps_end(&notes, 0, 35, "lasts");
	gaps_are(&notes, "early:10-15 lasts:10-35 late:18-22 next:30-");
	gaps_clear(&notes, 40);
	gaps_are(&notes, "next:40-");
	notes_free(&notes);
}

static void gaps_of_one_subject_join_only_if_they_touch(void **state)
{
	struct notes notes;
	uint64_t serial;

	notes_init(&notes);
	gaps_start(&notes, 1);
	add(&notes, 10, 20, "a");
	add(&notes, 20, 30, "a");
	add(&notes, 31, 40, "a");
	add(&notes, 15, 25, "b");
	serial = gaps_serial(&notes);
	add(&notes, 12, 28, "a");
	assert_int_equal(gaps_serial(&notes), serial);
	gaps_are(&notes, "a:10-30 b:15-25 a:31-40");
	notes_free(&notes);
}

static bool covers(const struct gap *gap, const struct gap *part)
{
	return gap->cause == part->cause && gap->domain == part->domain &&
	       (gap->uid == part->uid || gap->uid == GAP_ANY_USER) &&
	       gap->begin_ns <= part->begin_ns && gap->end_ns >= part->end_ns;
}

static void any_number_of_gaps_stays_covered_and_reaches_the_next_daemon(void **state)
{
	static struct gap added[3000];
	struct notes notes, next;
	struct gap_list list;
	json_t *saved;

	notes_init(&notes);
	notes_init(&next);
	gaps_start(&notes, 1);
	for (size_t i = 0; i < ARRAY_SIZE(added); i++) {
		added[i] = (struct gap){
			.cause = (enum gap_cause)random_below(NR_GAP_CAUSES),
			.domain = (enum domain)random_below(2),
			.uid = (uid_t)random_below(3),
			.begin_ns = 100 * i + 1,
			.end_ns = random_below(100) ? 100 * i + 1 + random_below(300) : GAP_OPEN,
		};
		if (added[i].cause >= GAP_LOCKDOWN && added[i].cause <= GAP_CPU_UNREAD)
			added[i].domain = DOMAIN_KERNEL;
		gap_note(&notes, &added[i], "\xff%0*zu", (int)random_below(400), i);
	}
	saved = gaps_save(&notes);
	gaps_restore(&next, saved);
	list = gaps_select(&next, 0, 0);
	assert_int_equal(list.count, MAX_GAPS);
	for (size_t i = 0, j; i < ARRAY_SIZE(added); i++) {
		for (j = 0; j < list.count && !covers(&list.items[j], &added[i]); j++)
			;
		assert_true(j < list.count);
	}
	assert_int_equal(list.items[0].subject[0], '\xff');
	free(list.items);
	json_decref(saved);
	notes_free(&notes);
	notes_free(&next);
}

static void each_cause_has_its_own_token_and_fits_in_a_trace(void **state)
{
	for (int i = 0; i < NR_GAP_CAUSES; i++) {
		assert_true(strlen(gap_causes[i].token) + strlen(gap_causes[i].detail) <=
			    GAP_CAUSE_BYTES);
		for (int j = 0; j < i; j++)
			assert_string_not_equal(gap_causes[i].token, gap_causes[j].token);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(only_the_time_of_recording_counts),
		cmocka_unit_test(gaps_of_one_subject_join_only_if_they_touch),
		cmocka_unit_test(any_number_of_gaps_stays_covered_and_reaches_the_next_daemon),
		cmocka_unit_test(each_cause_has_its_own_token_and_fits_in_a_trace),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
