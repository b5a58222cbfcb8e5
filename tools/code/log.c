// SPDX-License-Identifier: MIT
/*
 * A thread's samples and waits, in order. The latest are kept as they were. Older ones are summed
 * in slices, which grow with their age. No slice crosses the start of an open span.
 */
#include "tools/code/tally.h"

#define EXACT_ENTRIES 512
#define MAX_UNSETTLED 1024
#define MAX_TOTALS 250000

/* Past this many entries, a thread's slices are as long as its open spans allow. */
#define MAX_FINE_ENTRIES 32768

/* A thread's stack may be taken this much earlier than it is said to have left its CPU. */
#define LEAVING_SLACK_NS 100000

struct code_log {
	struct code *code;
	const struct span_thread *thread;
	bool is_chosen;
	const char *name; /* of the thread, interned */
	GArray *entries, *unsettled;
	guint room;
	struct stack *waiting; /* where it has left its CPU, or NULL */
	int64_t left_ns;
	bool has_waited; /* since then */
	uint64_t running_cause; /* the latest */
};

struct code *code_new(void)
{
	struct code *code = g_new0(struct code, 1);

	code->stacks = stacks_new(STACKS_FOLDED);
	code->totals = tally_new();
	code->profiles = g_hash_table_new(NULL, NULL);
	return code;
}

static GArray *entries_new(void)
{
	return g_array_new(false, false, sizeof(struct entry));
}

static struct code_log *log_new(struct code *code)
{
	struct code_log *log = g_new(struct code_log, 1);

	*log = (struct code_log){ .code = code,
				  .name = g_intern_string(""),
				  .entries = entries_new(),
				  .unsettled = entries_new(),
				  .room = 2 * EXACT_ENTRIES };
	return log;
}

void code_log_free(struct code_log *log)
{
	g_array_unref(log->entries);
	g_array_unref(log->unsettled);
	g_free(log);
}

size_t code_log_bytes(const struct code_log *log)
{
	return sizeof(*log) + (log->entries->len + log->unsettled->len) * sizeof(struct entry);
}

void code_take_name(struct code *code, const struct event *event)
{
	stacks_take_name(code->stacks, event);
}

bool code_take(struct code *code, const struct event *event, const struct span_thread *thread,
	       struct code_log **place, bool is_chosen)
{
	struct stack *stack = stacks_keep(code->stacks, event);
	struct code_log *log = *place ? *place : (*place = log_new(code));
	struct entry sample = { .begin_ns = event->time_ns, .end_ns = event->time_ns };

	log->thread = thread;
	log->is_chosen = is_chosen;
	if (event->type->meaning != MEANING_STACK_RUNNING) {
		code->has_short_waits |= event->type->meaning == MEANING_STACK_LEAVING;
		log->waiting = stack;
		log->left_ns = event->time_ns;
		log->has_waited = false;
		return false;
	}
	sample.cell = (struct cell){ .stack = stack,
				     .count = 1,
				     .ns = (uint32_t)event_integer(event, STACK_PERIOD) };
	g_array_append_val(log->unsettled, sample);
	return log->unsettled->len >= MAX_UNSETTLED;
}

const struct stack *code_log_waiting(const struct code_log *log)
{
	return log->waiting;
}

bool code_log_is_behind(const struct code_log *log)
{
	return log->unsettled->len;
}

static int time_compare(const void *a, const void *b)
{
	return (*(const int64_t *)a > *(const int64_t *)b) -
	       (*(const int64_t *)a < *(const int64_t *)b);
}

static GArray *edges_find(const struct span_thread *thread)
{
	GArray *edges = g_array_new(false, false, sizeof(int64_t));

	for (const struct span *span = thread->top; span; span = span->below)
		g_array_append_val(edges, span->begin_ns);
	for (const GList *link = thread->loose.head; link; link = link->next)
		g_array_append_val(edges, ((struct span *)link->data)->begin_ns);
	g_array_append_val(edges, (int64_t){ INT64_MAX });
	g_array_sort(edges, time_compare);
	return edges;
}

static void slice_add(GArray *to, const struct entry *entries, guint count)
{
	struct entry sum = { entries->begin_ns, entries[count - 1].end_ns, { 0 }, true };
	g_autoptr(GHashTable) tally = NULL;
	GHashTableIter cells;
	void *cell;

	if (sum.end_ns == entries->end_ns) {
		g_array_append_vals(to, entries, count);
		return;
	}
	tally = tally_new();
	for (guint i = 0; i < count; i++)
		tally_add(tally, &entries[i].cell);
	g_hash_table_iter_init(&cells, tally);
	while (g_hash_table_iter_next(&cells, &cell, NULL)) {
		sum.cell = *(struct cell *)cell;
		g_array_append_val(to, sum);
	}
}

/* A slice is at most half as long as the time since its end. A new one takes in older ones whole.
 */
static NOINLINE void log_shrink(struct code_log *log)
{
	g_autoptr(GArray) edges = edges_find(log->thread);
	g_autoptr(GArray) old = log->entries;
	const int64_t *edge = (const int64_t *)edges->data;
	int64_t now_ns = ENTRY(old, old->len - 1)->end_ns;
	bool is_coarse = old->len > 2 * MAX_FINE_ENTRIES;
	guint first = 0, cut = old->len - EXACT_ENTRIES;

	log->entries = entries_new();
	for (guint end; first < cut; first = end) {
		int64_t begin_ns = ENTRY(old, first)->begin_ns;

		while (*edge <= begin_ns)
			edge++;
		for (end = first + 1; end < cut; end++) {
			int64_t end_ns = ENTRY(old, end)->end_ns;

			if (end_ns != ENTRY(old, end - 1)->end_ns &&
			    (end_ns >= *edge ||
			     (!is_coarse && end_ns - begin_ns > (now_ns - end_ns) / 2)))
				break;
		}
		slice_add(log->entries, ENTRY(old, first), end - first);
	}
	g_array_append_vals(log->entries, ENTRY(old, cut), EXACT_ENTRIES);
	log->room = 2 * log->entries->len + edges->len;
}

static void total_add(struct code_log *log, struct cell cell)
{
	struct code *code = log->code;

	if (strcmp(log->name, log->thread->thread.name) != 0)
		log->name = g_intern_string(log->thread->thread.name);
	cell.key = (uintptr_t)log->name;
	if (g_hash_table_size(code->totals) >= MAX_TOTALS &&
	    !g_hash_table_contains(code->totals, &cell)) {
		cell.stack = stacks_overflow(code->stacks);
		cell.key = (uintptr_t)g_intern_string("");
	}
	tally_add(code->totals, &cell);
}

/* A wait may be settled in parts. Those with one cause are one wait. */
static void entry_add(struct code_log *log, const struct entry *entry)
{
	struct entry *last = log->entries->len ? ENTRY(log->entries, log->entries->len - 1) : NULL;
	bool goes_on = last && log->has_waited && entry->cell.state != CODE_RUNNING &&
		       last->cell.state == entry->cell.state;
	struct cell total = entry->cell;

	total.count = !goes_on;
	if (log->is_chosen)
		total_add(log, total);
	if (goes_on && last->end_ns == entry->begin_ns && last->cell.key == entry->cell.key) {
		last->end_ns = entry->end_ns;
		last->cell.ns += entry->cell.ns;
		return;
	}
	g_array_append_vals(log->entries, entry, 1);
	if (log->entries->len > log->room)
		log_shrink(log);
}

/* A sample can fall into a wait only on the way to the switch, and is then left out. */
static void samples_settle(struct code_log *log, int64_t end_ns, bool is_running)
{
	guint count = 0;

	for (; count < log->unsettled->len && ENTRY(log->unsettled, count)->end_ns <= end_ns;
	     count++) {
		ENTRY(log->unsettled, count)->cell.key = log->running_cause;
		if (is_running)
			entry_add(log, ENTRY(log->unsettled, count));
	}
	if (count)
		g_array_remove_range(log->unsettled, 0, count);
}

void code_log_settle(struct code_log *log, int64_t begin_ns, int64_t end_ns, enum code_state state,
		     uint64_t cause)
{
	bool is_running = state == CODE_RUNNING || state == CODE_TICKING;

	if (state == CODE_RUNNING)
		log->running_cause = cause;
	samples_settle(log, end_ns, is_running);
	if (!log->waiting)
		return;
	if (is_running) {
		/* The stack of the next wait may be lost, and this one must not stand in for it. */
		if (log->has_waited || end_ns - log->left_ns > LEAVING_SLACK_NS)
			log->waiting = NULL;
		return;
	}
	entry_add(log,
		  &(struct entry){ .begin_ns = begin_ns,
				   .end_ns = end_ns,
				   .cell = { log->waiting, cause, state, 1, end_ns - begin_ns } });
	log->has_waited = true;
}

void code_log_rename(struct code_log *log, int64_t begin_ns, uint64_t cause, uint64_t new_cause)
{
	for (guint i = log->entries->len; i-- && ENTRY(log->entries, i)->begin_ns >= begin_ns;) {
		if (ENTRY(log->entries, i)->cell.key == cause)
			ENTRY(log->entries, i)->cell.key = new_cause;
	}
}

/* Cuts the entry down to that time. Returns false if nothing is left. Of a slice, no part is known.
 */
static bool entry_clip(struct entry *entry, int64_t begin_ns, int64_t end_ns)
{
	if (entry->is_summed || entry->cell.state == CODE_RUNNING)
		return entry->begin_ns >= begin_ns && entry->end_ns <= end_ns;
	entry->begin_ns = MAX(entry->begin_ns, begin_ns);
	entry->end_ns = MIN(entry->end_ns, end_ns);
	if (entry->end_ns <= entry->begin_ns)
		return false;
	entry->cell.ns = entry->end_ns - entry->begin_ns;
	return true;
}

void log_for_each(const struct code_log *log, int64_t begin_ns, int64_t end_ns,
		  void (*visit)(const struct entry *entry, void *data), void *data)
{
	const GArray *entries = log->entries;
	guint low = 0;

	if (!entries->len || ENTRY(entries, entries->len - 1)->end_ns < begin_ns)
		return;
	for (guint high = entries->len; low < high;) {
		guint middle = (low + high) / 2;

		if (ENTRY(entries, middle)->end_ns < begin_ns)
			low = middle + 1;
		else
			high = middle;
	}
	for (; low < entries->len && ENTRY(entries, low)->begin_ns <= end_ns; low++) {
		struct entry part = *ENTRY(entries, low);

		if (entry_clip(&part, begin_ns, end_ns))
			visit(&part, data);
	}
}

static void entry_copy(const struct entry *entry, void *entries)
{
	g_array_append_vals(entries, entry, 1);
}

void code_excerpt_add(struct code_excerpt **excerpt, const struct code_log *log, int64_t begin_ns,
		      int64_t end_ns)
{
	if (!log)
		return;
	if (!*excerpt) {
		*excerpt = g_new(struct code_excerpt, 1);
		**excerpt = (struct code_excerpt){ .code = log->code,
						   .entries = entries_new(),
						   .from_ns = INT64_MIN };
	}
	log_for_each(log, begin_ns, end_ns, entry_copy, (*excerpt)->entries);
}

void code_excerpt_add_wait(struct code_excerpt *excerpt, const struct code_log *log,
			   int64_t begin_ns, int64_t end_ns, enum code_state state, uint64_t cause)
{
	struct entry wait = { begin_ns, end_ns, { log->waiting, cause, state, 1, 0 }, false };

	if (log->waiting && (state == CODE_BLOCKED || state == CODE_RUNNABLE) &&
	    entry_clip(&wait, begin_ns, end_ns))
		entry_copy(&wait, excerpt->entries);
}

void code_excerpt_set_span(struct code_excerpt *excerpt, const struct span *span)
{
	if (!excerpt)
		return;
	excerpt->label = span->label;
	excerpt->span_ns = span->end_ns - span->begin_ns;
}

void code_excerpt_set_start(struct code_excerpt *excerpt, int64_t from_ns)
{
	if (excerpt)
		excerpt->from_ns = from_ns;
}

GArray *excerpt_sum(const struct code_excerpt *excerpt)
{
	g_autoptr(GHashTable) tally = tally_new();
	GArray *cells = cells_new();

	for (guint i = 0; i < excerpt->entries->len; i++) {
		struct entry part = *ENTRY(excerpt->entries, i);

		if (entry_clip(&part, excerpt->from_ns, INT64_MAX))
			tally_add(tally, &part.cell);
	}
	tally_select(tally, 0, UINT64_MAX, cells);
	return cells;
}

void code_excerpt_free(struct code_excerpt *excerpt)
{
	if (excerpt)
		g_array_unref(excerpt->entries);
	g_free(excerpt);
}
