// SPDX-License-Identifier: MIT
#include "tools/read/unloads.h"

#include "tools/read/events.h"

struct check {
	int64_t ns;
	enum unload_verdict verdict;
};

struct history {
	uint64_t process;
	struct unload_tally tally;
	GArray *checks; /* in order of time */
};

bool unload_tally_check(struct unload_tally *tally, const struct event *event)
{
	uint64_t before = tally->nr_missing;

	if (count_lacks_start(event))
		tally->nr_seen = 0;
	tally->nr_missing = (uint64_t)event_integer(event, 0) - tally->nr_seen;
	return tally->nr_missing == before && !count_lacks_start(event);
}

static void history_free(void *data)
{
	struct history *history = data;

	g_array_unref(history->checks);
	g_free(history);
}

static struct history *history_get(GHashTable *histories, uint64_t process)
{
	struct history *history = g_hash_table_lookup(histories, &process);

	if (!history) {
		history = g_new0(struct history, 1);
		history->process = process;
		history->checks = g_array_new(false, false, sizeof(struct check));
		g_hash_table_insert(histories, &history->process, history);
	}
	return history;
}

static void event_recall(const struct event *event, void *histories)
{
	enum meaning meaning = event->type->meaning;
	struct check check = { .ns = event->time_ns };
	struct history *history;

	if (meaning != MEANING_UNLOAD && meaning != MEANING_UNLOAD_COUNT &&
	    !event_starts_map(event))
		return;
	history = history_get(histories, event_process(event));
	if (meaning == MEANING_UNLOAD) {
		history->tally.nr_seen++;
		return;
	}
	/* The counts of the next program with that pid say nothing of this one. */
	if (meaning == MEANING_DUMP_START)
		history->tally = (struct unload_tally){ 0 };
	else if (unload_tally_check(&history->tally, event))
		check.verdict = UNLOADS_WHOLE;
	else if (count_lacks_start(event))
		check.verdict = UNLOADS_STARTLESS;
	g_array_append_val(history->checks, check);
}

static bool event_take(const struct event *event, void *histories)
{
	event_recall(event, histories);
	return true;
}

static bool loss_take(const struct trace_loss *loss, void *unused)
{
	return true;
}

GHashTable *unload_checks_read(const char *folder)
{
	GHashTable *histories =
		g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, history_free);
	/* With a window after all events, the reader passes over the packets that have no map. */
	struct events events = {
		.take = event_take,
		.take_loss = loss_take,
		.recall = event_recall,
		.data = histories,
		.window = { .is_placed = true, .begin_ns = MOST_TIME_NS, .end_ns = INT64_MAX },
	};
	struct error error;

	/* What cannot be read proves nothing, and the main reading tells of it. */
	events_read(&events, folder, &error);
	g_clear_pointer(&events.reader, reader_close);
	return histories;
}

enum unload_verdict unload_checks_ask(GHashTable *checks, uint64_t process, int64_t ns)
{
	const struct history *history = g_hash_table_lookup(checks, &process);
	guint low = 0, high = history ? history->checks->len : 0, count = high;

	while (low < high) {
		guint middle = low + (high - low) / 2;

		if (g_array_index(history->checks, struct check, middle).ns > ns)
			high = middle;
		else
			low = middle + 1;
	}
	return low < count ? g_array_index(history->checks, struct check, low).verdict :
			     UNLOADS_UNKNOWN;
}
