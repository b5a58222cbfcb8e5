// SPDX-License-Identifier: MIT
#include "tools/report/chain.h"

/* A wait is followed, and an inversion is named, if it explains this share of the slow span. */
#define TELLING_SHARE 0.05

#define MAX_LINKS 100
#define MAX_RIVALS 3

#define SEGMENT(array, index) (&g_array_index(array, struct segment, index))

/* A thread on the way from the slow span to the link at hand. */
struct step {
	const struct step *before;
	const struct task *task;
	const GArray *segments;
	double share; /* of the slow span that those stand for */
	struct victim victim;
};

/* The time that a thread lost to one other. */
struct debt {
	const struct thread *to;
	int64_t ns;
};

struct chase {
	struct analysis *analysis;
	const struct process *process; /* of the slow span, which shows that it still lives */
	unsigned int nr_links;
};

static void link_free(void *item)
{
	struct link *link = item;

	g_array_unref(link->periods);
	g_clear_pointer(&link->segments, g_array_unref);
	g_clear_pointer(&link->citations, g_ptr_array_unref);
	g_clear_pointer(&link->links, g_ptr_array_unref);
	g_clear_pointer(&link->rivals, g_ptr_array_unref);
	citation_release(link->last);
	code_excerpt_free(link->code);
	g_free(link);
}

/* Returns the thread to which that time was lost, or NULL. With no victim, only waits count. */
static const struct thread *creditor_of(const struct segment *segment, const struct victim *victim)
{
	if (!victim)
		return segment_awaited(segment);
	return segment_is_inverted(segment, *victim) ? segment->cause.by : NULL;
}

static int debt_compare(const void *first, const void *second)
{
	const struct debt *a = first, *b = second;

	if (a->ns != b->ns)
		return a->ns < b->ns ? 1 : -1;
	return (a->to->tid > b->to->tid) - (a->to->tid < b->to->tid);
}

/* Returns the debts, the greatest first, or NULL if there are none. */
static GArray *debts_sum(const GArray *segments, const struct victim *victim)
{
	g_autoptr(GHashTable) places = NULL;
	GArray *debts = NULL;

	for (guint i = 0; i < segments->len; i++) {
		const struct segment *segment = SEGMENT(segments, i);
		struct debt added = { .to = creditor_of(segment, victim) };
		guint place;

		if (!added.to)
			continue;
		if (!debts) {
			debts = g_array_new(false, false, sizeof(struct debt));
			places = g_hash_table_new(NULL, NULL);
		}
		place = GPOINTER_TO_UINT(g_hash_table_lookup(places, added.to));
		if (!place) {
			place = g_array_append_val(debts, added)->len;
			g_hash_table_insert(places, (void *)added.to, GUINT_TO_POINTER(place));
		}
		g_array_index(debts, struct debt, place - 1).ns += segment_ns(segment);
	}
	if (debts)
		g_array_sort(debts, debt_compare);
	return debts;
}

/* A blended segment has no place in time, so it cannot be followed. */
static struct link *link_new(const GArray *segments, const struct victim *victim,
			     const struct thread *other)
{
	struct link *link = g_new0(struct link, 1);
	GArray *periods = g_array_new(false, false, sizeof(struct period));

	for (guint i = 0; i < segments->len; i++) {
		const struct segment *segment = SEGMENT(segments, i);
		struct period added = { segment->begin_ns, segment->end_ns };
		struct period *last =
			periods->len ? &g_array_index(periods, struct period, periods->len - 1) :
				       NULL;

		if (creditor_of(segment, victim) != other || segment->blended)
			continue;
		if (last && last->end_ns == added.begin_ns)
			last->end_ns = added.end_ns;
		else
			g_array_append_val(periods, added);
	}
	link->task = (const struct task *)other;
	link->periods = periods;
	return link;
}

/*
 * Whether no later event can tell more of what the task has done since its history ended. It can
 * of a sleep, whose waker comes last, and of a wait for a lock that a fork has copied.
 */
static bool state_is_final(const struct analysis *analysis, const struct task *task)
{
	if (task->wait.lock)
		return analysis->is_finishing && task->state == TASK_BLOCKED &&
		       task->wait.contended;
	return analysis->is_finishing || task->state == TASK_RUNNING;
}

/* The time until which the task is known to have kept its present state. */
static int64_t state_known_ns(const struct chase *chase, struct task *task)
{
	const struct thread *thread = &task->base.thread;

	if (chase->analysis->is_finishing || task->state != TASK_UNKNOWN)
		return task_known_ns(chase->analysis, task);
	return thread->process == chase->process && !thread->is_dead ?
		       chase->analysis->events.last_ns :
		       thread->last_ns;
}

/* Sets the link's segments. The history of a thread ends at its last change of state. */
static void link_gather(const struct chase *chase, struct link *link)
{
	struct analysis *analysis = chase->analysis;
	struct task *task = (struct task *)link->task;
	const GArray *periods = link->periods;
	int64_t end_ns = periods->len ?
				 g_array_index(periods, struct period, periods->len - 1).end_ns :
				 INT64_MIN;
	struct segment rest;

	if (end_ns > task->base.thread.last_ns)
		end_ns = MIN(end_ns, state_known_ns(chase, task));
	if (task->history.segments && state_is_final(analysis, task))
		task_advance(analysis, task, end_ns);
	if (!task->history.segments || end_ns <= task->since_ns) {
		link->segments = history_gather(&task->history, link->periods);
		link->code = stacks_gather(task, link->periods, NULL);
		return;
	}
	rest = task_foresee(analysis, task, end_ns);
	g_array_append_val(task->history.segments, rest);
	link->segments = history_gather(&task->history, link->periods);
	link->code = stacks_gather(task, link->periods, &rest);
	g_array_set_size(task->history.segments, task->history.segments->len - 1);
}

/* Without all the switches of a thread, its history may have a sleep as a run. */
static void link_fill(const struct chase *chase, struct link *link)
{
	if (task_is_watched(link->task))
		link_gather(chase, link);
	else
		link->segments = g_array_new(false, false, sizeof(struct segment));
	citations_find(chase->analysis, link);
}

/* The first thread of the chain is the victim, unless a later one has a higher priority. */
static struct victim victim_find(const struct step *step, const struct thread *other)
{
	struct victim own = { step->task, 0 };

	for (guint i = 0; i < step->segments->len; i++) {
		const struct segment *segment = SEGMENT(step->segments, i);

		if (segment_awaited(segment) != other)
			continue;
		if (!segment->priority)
			return step->victim;
		own.priority = MAX(own.priority, segment->priority);
	}
	return step->victim.priority && step->victim.priority <= own.priority ? step->victim : own;
}

static double debt_share(const struct step *step, int64_t ns)
{
	return step->share * (double)ns / (double)segments_ns(step->segments);
}

/* Several threads may take turns, so it is their sum that has to tell. */
static GPtrArray *rivals_find(const struct chase *chase, const struct step *step)
{
	g_autoptr(GArray) debts = debts_sum(step->segments, &step->victim);
	int64_t total_ns = 0;
	GPtrArray *rivals;

	for (guint i = 0; debts && i < debts->len; i++)
		total_ns += g_array_index(debts, struct debt, i).ns;
	if (!debts || debt_share(step, total_ns) < TELLING_SHARE)
		return NULL;
	rivals = g_ptr_array_new_with_free_func(link_free);
	for (guint i = 0; i < MIN(debts->len, MAX_RIVALS); i++) {
		const struct debt *debt = &g_array_index(debts, struct debt, i);
		struct link *rival;

		if (i && debt_share(step, debt->ns) < TELLING_SHARE)
			break;
		rival = link_new(step->segments, &step->victim, debt->to);
		link_fill(chase, rival);
		rival->segments = segments_reduce(rival->segments, rival->periods);
		g_ptr_array_add(rivals, rival);
	}
	return rivals;
}

/*
 * The time that the thread slept in the call from which @other woke it, or waited for that lock.
 * A time-out may have split one wait, or many threads may share it. Stacks tell the first case.
 */
static int64_t kindred_ns(const struct step *step, const struct thread *other)
{
	const GArray *segments = step->segments;
	const struct segment *longest = NULL;
	int64_t ns = 0;

	for (guint i = 0; i < segments->len; i++) {
		const struct segment *segment = SEGMENT(segments, i);

		if (segment_awaited(segment) == other &&
		    (!longest || segment_ns(segment) > segment_ns(longest)))
			longest = segment;
	}
	for (guint i = 0; longest && i < segments->len; i++) {
		const struct cause *cause = &SEGMENT(segments, i)->cause;

		if (step->task->code && cause->detail == waker_timer &&
		    !SEGMENT(segments, i)->awaited)
			continue;
		if (cause->kind == longest->cause.kind && cause->what == longest->cause.what)
			ns += segment_ns(SEGMENT(segments, i));
	}
	return ns;
}

static struct period split_find(const GArray *segments, const struct thread *other)
{
	const struct segment *first = NULL;
	struct period longest = { 0, 0 };

	for (guint i = 0; i < segments->len; i++) {
		const struct segment *segment = SEGMENT(segments, i);

		if (!first && segment->awaited == other)
			first = segment;
		if (!first || !cause_is_wait(&segment->cause))
			continue;
		if (segment->end_ns - first->begin_ns > longest.end_ns - longest.begin_ns)
			longest = (struct period){ first->begin_ns, segment->end_ns };
		first = NULL;
	}
	return longest;
}

static GPtrArray *links_find(struct chase *chase, const struct step *step);

static struct link *link_follow(struct chase *chase, const struct step *from,
				const struct debt *debt)
{
	struct link *link = link_new(from->segments, NULL, debt->to);
	struct step step = { .before = from,
			     .task = link->task,
			     .share = debt_share(from, debt->ns),
			     .victim = victim_find(from, debt->to) };

	chase->nr_links++;
	link->split = split_find(from->segments, debt->to);
	for (const struct step *earlier = from; earlier; earlier = earlier->before) {
		if (earlier->task == link->task)
			return link;
	}
	link_fill(chase, link);
	step.segments = link->segments;
	link->victim = step.victim;
	link->rivals = rivals_find(chase, &step);
	link->links = links_find(chase, &step);
	link->segments = segments_reduce(link->segments, link->periods);
	return link;
}

static GPtrArray *links_find(struct chase *chase, const struct step *step)
{
	g_autoptr(GArray) debts = debts_sum(step->segments, NULL);
	GPtrArray *links = NULL;

	for (guint i = 0; debts && i < debts->len && chase->nr_links < MAX_LINKS; i++) {
		const struct debt *debt = &g_array_index(debts, struct debt, i);

		if (debt_share(step, debt->ns) < TELLING_SHARE &&
		    (i || debt_share(step, kindred_ns(step, debt->to)) < 0.5))
			break;
		if (!links)
			links = g_ptr_array_new_with_free_func(link_free);
		g_ptr_array_add(links, link_follow(chase, step, debt));
	}
	return links;
}

GPtrArray *chain_follow(struct analysis *analysis, struct task *task, int64_t begin_ns,
			int64_t end_ns)
{
	g_autoptr(GArray) periods = NULL;
	g_autoptr(GArray) segments = NULL;
	struct step step = { .task = task };

	if (!analysis_has_waits(analysis) || begin_ns >= end_ns)
		return NULL;
	periods = g_array_new(false, false, sizeof(struct period));
	g_array_append_vals(periods, &(struct period){ begin_ns, end_ns }, 1);
	step.segments = segments = history_gather(&task->history, periods);
	step.share = (double)segments_ns(segments) / (double)(end_ns - begin_ns);
	return links_find(&(struct chase){ analysis, task->base.thread.process, 0 }, &step);
}
