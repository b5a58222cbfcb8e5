// SPDX-License-Identifier: MIT
/* The time that each thread spends on reclaiming memory and on compacting it. */
#include "tools/system/parts.h"

enum stall_kind {
	STALL_DIRECT,
	STALL_CGROUP,
	STALL_NODE,
	STALL_COMPACTION,
	STALL_KSWAPD,
	NR_STALL_KINDS
};

static const struct {
	const char *what, *begin, *end;
} kinds[NR_STALL_KINDS] = {
	[STALL_DIRECT] = { "direct reclaim", "mm_vmscan_direct_reclaim_begin",
			   "mm_vmscan_direct_reclaim_end" },
	[STALL_CGROUP] = { "memory cgroup reclaim", "mm_vmscan_memcg_reclaim_begin",
			   "mm_vmscan_memcg_reclaim_end" },
	[STALL_NODE] = { "node reclaim", "mm_vmscan_node_reclaim_begin",
			 "mm_vmscan_node_reclaim_end" },
	[STALL_COMPACTION] = { "compaction", "compaction_begin", "compaction_end" },
	[STALL_KSWAPD] = { "background reclaim", "mm_vmscan_kswapd_wake",
			   "mm_vmscan_kswapd_sleep" },
};

/* Those of one thread. */
struct stalls {
	struct stall_sum {
		struct tally tally;
		uint64_t nr_pages;
		bool has_pages, has_cut;
	} sums[NR_STALL_KINDS];
};

static struct stall_sum *stall_end(struct system *system, const struct thread *thread,
				   struct stall *stall, int64_t now_ns)
{
	struct stalls *stalls = g_hash_table_lookup(system->stalls, thread);
	enum stall_kind kind = 0;

	if (!stalls) {
		stalls = g_new0(struct stalls, 1);
		g_hash_table_insert(system->stalls, (void *)thread, stalls);
	}
	while (kinds[kind].what != stall->what)
		kind++;
	tally_add(&stalls->sums[kind].tally, stall->begin_ns, MAX(now_ns - stall->begin_ns, 0));
	stall->what = NULL;
	return &stalls->sums[kind];
}

void reclaim_take(struct system *system, const struct event *event, const struct thread *thread,
		  struct stall *stall)
{
	bool begins = event->type->meaning == MEANING_RECLAIM_BEGIN;
	enum stall_kind kind = 0;
	struct stall_sum *sum;

	while (kind < NR_STALL_KINDS &&
	       strcmp(begins ? kinds[kind].begin : kinds[kind].end, event->type->name) != 0)
		kind++;
	/* A stall within another is a part of that. */
	if (kind == NR_STALL_KINDS || (stall->what && stall->what != kinds[kind].what))
		return;
	/* kswapd tells of each pass, and not just of the first. */
	if (begins && !(stall->what && kind == STALL_KSWAPD) &&
	    events_declare(system->events, kinds[kind].end))
		*stall = (struct stall){ kinds[kind].what, event->time_ns };
	if (begins || !stall->what)
		return;
	sum = stall_end(system, thread, stall, event->time_ns);
	sum->has_pages = event->type->slots[0].member != NULL;
	sum->nr_pages += (uint64_t)event_integer(event, 0);
}

/*
 * kswapd naps for 100 ms before it says that it sleeps. That nap is interruptible, and its waits
 * amid reclaim are not.
 */
void reclaim_take_switch(struct system *system, const struct event *event,
			 const struct thread *thread, struct stall *stall)
{
	int64_t state = event_integer(event, PREV_STATE);

	if (state & STATE_DEAD)
		reclaim_cut(system, thread, stall, stall->begin_ns);
	else if (stall->what == kinds[STALL_KSWAPD].what && state & STATE_ASLEEP &&
		 !(state & STATE_UNINTERRUPTIBLE))
		stall_end(system, thread, stall, event->time_ns);
}

void reclaim_cut(struct system *system, const struct thread *thread, struct stall *stall,
		 int64_t now_ns)
{
	stall_end(system, thread, stall, now_ns)->has_cut = true;
}

static json_t *sum_describe(const struct system *system, const struct thread *thread,
			    const char *what, const struct stall_sum *sum)
{
	json_t *row = json_pack(
		"{so ss so? so*}", "thread", system->hooks.describe(thread), "what", what, "pages",
		sum->has_pages ? json_integer((json_int_t)sum->nr_pages) : NULL, "at_least",
		sum->has_cut ? json_pack("[sss]", "max", "mean", "total") : NULL);

	return tally_describe(system, &sum->tally, row);
}

void reclaim_report(struct system *system, json_t *report)
{
	GHashTableIter all;
	void *thread, *value;

	g_hash_table_iter_init(&all, system->stalls);
	while (g_hash_table_iter_next(&all, &thread, &value)) {
		const struct stalls *stalls = value;

		for (enum stall_kind kind = 0; kind < NR_STALL_KINDS; kind++) {
			if (stalls->sums[kind].tally.count)
				row_add(report, "reclaim",
					sum_describe(system, thread, kinds[kind].what,
						     &stalls->sums[kind]));
		}
	}
}
