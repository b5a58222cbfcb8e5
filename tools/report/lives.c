// SPDX-License-Identifier: MIT
/*
 * Explains each thread's whole life, in a trace with no spans. Threads that have the same name but
 * for its numbers, and that spend their time alike, are one crew, for which one of them stands.
 */
#include "tools/report/span-stats.h"

#define BUSY_FRACTION 10 /* a thread is busy if it runs, or waits to, for this part of its life */
#define TELLING_FRACTION 50 /* a crew is busy if it runs for this part of the longest life */

enum activity {
	ACTIVITY_UNKNOWN,
	ACTIVITY_RUNNING,
	ACTIVITY_RUNNABLE,
	ACTIVITY_BLOCKED,
	NR_ACTIVITIES
};

struct crew {
	char *stem, *mostly;
	guint number; /* in the order in which they were found */
	GPtrArray *threads;
	int64_t totals_ns[NR_ACTIVITIES];
	int64_t most_blocked_ns, longest_ns; /* of one thread */
	GArray *lives; /* of outliers */
};

static enum activity activity_of(enum cause_kind kind)
{
	switch (kind) {
	case CAUSE_RUNNING:
	case CAUSE_FAULTING:
	case CAUSE_INTERRUPTED:
	case CAUSE_RECLAIM:
	case CAUSE_THROTTLED:
		return ACTIVITY_RUNNING;
	case CAUSE_PREEMPTED:
	case CAUSE_WOKEN:
		return ACTIVITY_RUNNABLE;
	case CAUSE_BLOCKED:
	case CAUSE_LOCK:
		return ACTIVITY_BLOCKED;
	default:
		return ACTIVITY_UNKNOWN;
	}
}

/* Returns the name with a "*" for each number. */
static char *stem_of(const char *name)
{
	GString *stem = g_string_new("");

	for (const char *at = name; *at; at++) {
		if (!g_ascii_isdigit(*at))
			g_string_append_c(stem, *at);
		else if (!g_ascii_isdigit(at[1]))
			g_string_append_c(stem, '*');
	}
	return g_string_free(stem, false);
}

/* Returns the call or the lock in which the thread slept longest, whoever woke it. */
static struct cause main_sleep(const GArray *sums)
{
	g_autoptr(GArray) sleeps = g_array_new(false, false, sizeof(struct segment));
	g_autoptr(GArray) totals = NULL;

	for (guint i = 0; i < sums->len; i++) {
		struct segment sum = g_array_index(sums, struct segment, i);

		sum.cause = (struct cause){ .kind = sum.cause.kind, .what = sum.cause.what };
		if (activity_of(sum.cause.kind) == ACTIVITY_BLOCKED)
			g_array_append_val(sleeps, sum);
	}
	totals = segments_sum(sleeps);
	return g_array_index(totals, struct segment, 0).cause;
}

/* Threads that compete for the CPUs differ by chance in whether they ran or waited to. */
static char *mostly_words(const struct task *task, struct period life, const GArray *sums,
			  const int64_t *spent_ns)
{
	int64_t awake_ns = spent_ns[ACTIVITY_RUNNING] + spent_ns[ACTIVITY_RUNNABLE];
	AUTO_FREE char *text = NULL;
	AUTO_FREE char *place = NULL;
	struct cause sleep;

	if (spent_ns[ACTIVITY_UNKNOWN] >= MAX(awake_ns, spent_ns[ACTIVITY_BLOCKED]))
		return format_text("not recorded");
	if (awake_ns >= spent_ns[ACTIVITY_BLOCKED])
		return format_text("running or ready");
	sleep = main_sleep(sums);
	text = cause_words(&sleep, "");
	place = stacks_sleep_place(task, life, sums, &sleep);
	return format_text("%s%s%s", text, place ? ", under " : "", place ? place : "");
}

static struct crew *crew_get(struct analysis *analysis, const struct thread *thread,
			     const char *mostly, bool is_busy)
{
	g_autofree char *stem = stem_of(thread->name);
	g_autofree char *key = g_strdup_printf("%p %d %zu %s %s", thread->machine, is_busy,
					       strlen(stem), stem, mostly);
	struct crew *crew;

	if (!analysis->crews)
		analysis->crews = g_hash_table_new(g_str_hash, g_str_equal);
	crew = g_hash_table_lookup(analysis->crews, key);
	if (crew)
		return crew;
	crew = g_new0(struct crew, 1);
	crew->stem = g_steal_pointer(&stem);
	crew->mostly = g_strdup(mostly);
	crew->number = g_hash_table_size(analysis->crews);
	crew->threads = g_ptr_array_new();
	crew->lives = outliers_new();
	g_hash_table_insert(analysis->crews, g_steal_pointer(&key), crew);
	return crew;
}

static void life_add(struct analysis *analysis, struct task *task, struct period life)
{
	g_autoptr(GArray) segments = history_window(&task->history, life.begin_ns, life.end_ns);
	g_autoptr(GArray) sums = segments_sum(segments);
	int64_t spent_ns[NR_ACTIVITIES] = { 0 }, ns = life.end_ns - life.begin_ns;
	AUTO_FREE char *mostly = NULL;
	struct crew *crew;
	bool is_busy;

	for (guint i = 0; i < sums->len; i++) {
		const struct segment *sum = &g_array_index(sums, struct segment, i);

		spent_ns[activity_of(sum->cause.kind)] += segment_ns(sum);
	}
	is_busy = spent_ns[ACTIVITY_RUNNING] + spent_ns[ACTIVITY_RUNNABLE] > ns / BUSY_FRACTION;
	mostly = mostly_words(task, life, sums, spent_ns);
	crew = crew_get(analysis, &task->base.thread, mostly, is_busy);
	g_ptr_array_add(crew->threads, &task->base.thread);
	for (int i = 0; i < NR_ACTIVITIES; i++)
		crew->totals_ns[i] += MIN(spent_ns[i], INT64_MAX - crew->totals_ns[i]);
	crew->most_blocked_ns = MAX(crew->most_blocked_ns, spent_ns[ACTIVITY_BLOCKED]);
	crew->longest_ns = MAX(crew->longest_ns, ns);
	/* Of threads that sleep for most of their lives, one that is woken at times tells most. */
	outlier_rank(analysis, crew->lives, MAX(analysis->options.nr_slowest, 1), task, life,
		     spent_ns[ACTIVITY_RUNNING] ? spent_ns[ACTIVITY_RUNNING] : ns - INT64_MAX);
}

void lives_take(struct analysis *analysis, struct task *task)
{
	const struct machine *machine = task->base.thread.machine;
	struct period life = { .begin_ns = task->traced_ns };

	if (task->is_summed || !task->traced || !task_is_followed(task) ||
	    analysis->spans.kinds->len ||
	    !(machine->declared_meanings[MEANING_SWITCH] || task->is_observed) ||
	    !task_is_chosen(analysis, task))
		return;
	task->is_summed = true;
	life.end_ns = MAX(task_known_ns(analysis, task), life.begin_ns);
	task_advance(analysis, task, life.end_ns);
	if (life.end_ns > life.begin_ns)
		life_add(analysis, task, life);
}

static int64_t running_ns(const struct crew *crew)
{
	return crew->totals_ns[ACTIVITY_RUNNING];
}

static int running_compare(const void *first, const void *second)
{
	const struct crew *a = *(void *const *)first, *b = *(void *const *)second;

	if (running_ns(a) != running_ns(b))
		return running_ns(a) < running_ns(b) ? 1 : -1;
	return (a->number > b->number) - (a->number < b->number);
}

static int blocked_compare(const void *first, const void *second)
{
	const struct crew *a = *(void *const *)first, *b = *(void *const *)second;

	if (a->most_blocked_ns != b->most_blocked_ns)
		return a->most_blocked_ns < b->most_blocked_ns ? 1 : -1;
	return running_compare(first, second);
}

/* The busy crews come first, and leave half of the first @nr_first places to the others. */
static GPtrArray *crews_order(GHashTable *crews, guint nr_first)
{
	g_autoptr(GPtrArray) busy = g_ptr_array_new();
	GPtrArray *others = g_ptr_array_new();
	g_autoptr(GList) all = crews ? g_hash_table_get_values(crews) : NULL;
	int64_t longest_ns = 0;
	guint nr_ahead;

	for (const GList *item = all; item; item = item->next)
		longest_ns = MAX(longest_ns, ((struct crew *)item->data)->longest_ns);
	for (const GList *item = all; item; item = item->next)
		g_ptr_array_add(running_ns(item->data) > longest_ns / TELLING_FRACTION ? busy :
											 others,
				item->data);
	g_ptr_array_sort(busy, running_compare);
	g_ptr_array_sort(others, blocked_compare);
	nr_ahead = MIN(others->len, nr_first / 2);
	for (guint i = 0; i < busy->len; i++)
		g_ptr_array_insert(others, (gint)(i < nr_first - nr_ahead ? i : i + nr_ahead),
				   busy->pdata[i]);
	return others;
}

static json_t *crew_describe(const struct crew *crew)
{
	const char *name = ((struct thread *)crew->threads->pdata[0])->name;
	json_t *members = json_array();

	for (guint i = 0; i < crew->threads->len; i++) {
		const struct thread *thread = crew->threads->pdata[i];

		if (strcmp(thread->name, name) != 0)
			name = crew->stem;
		json_array_append_new(members, thread_describe(thread));
	}
	return json_pack("{so sI sI sI sI sI so so}", "name", wire_text(name), "count",
			 (json_int_t)crew->threads->len, "running_ns",
			 (json_int_t)crew->totals_ns[ACTIVITY_RUNNING], "runnable_ns",
			 (json_int_t)crew->totals_ns[ACTIVITY_RUNNABLE], "blocked_ns",
			 (json_int_t)crew->totals_ns[ACTIVITY_BLOCKED], "unknown_ns",
			 (json_int_t)crew->totals_ns[ACTIVITY_UNKNOWN], "mostly",
			 wire_text(crew->mostly), "members", members);
}

void lives_report(struct analysis *analysis)
{
	guint nr_explained = MAX(analysis->options.nr_rows / 2, 1);
	json_t *threads = json_array(), *lives = json_array();
	g_autoptr(GPtrArray) crews = NULL;

	for (guint i = 0; i < analysis->threads.all->len; i++)
		lives_take(analysis, analysis->threads.all->pdata[i]);
	crews = crews_order(analysis->spans.kinds->len ? NULL : analysis->crews, nr_explained);
	for (guint i = 0; i < crews->len; i++) {
		const struct crew *crew = crews->pdata[i];

		json_array_append_new(threads, crew_describe(crew));
		for (guint j = 0; i < nr_explained && j < crew->lives->len; j++) {
			const struct outlier *life = &g_array_index(crew->lives, struct outlier, j);
			json_t *row = outlier_describe(analysis, life->thread->name, life,
						       life->begin_ns);

			count_add(row, "alike", crew->threads->len - 1);
			json_array_append_new(lives, row);
		}
	}
	json_object_update_new(analysis->report,
			       json_pack("{so so}", "threads", threads, "lives", lives));
}
