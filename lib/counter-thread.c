// SPDX-License-Identifier: MIT
#include "counter-thread.h"

#include <sys/mman.h>

#include "attach.h"
#include "counter-ask.h"
#include "identity.h"

#define MAX_OPEN_COUNTERS 32

/* A new thread asks the kernel about this many others, so that its cost does not grow with them. */
#define OWNERS_PER_SWEEP 64

#define NO_OWNER 0ULL

/* In weft_thread.counting, above the count of reads that are under way. */
#define CHANGING 0x80000000U

struct open_counter {
	struct weft_counter counter;
	struct weft_perf perf;
	uint32_t slots; /* a mask of the channels that use it; 0 if this item is free */
};

/*
 * The table of one thread's open counters. Other threads touch only its first two members. A table
 * is reused when its thread has died, and is never unmapped.
 */
struct weft_thread_counters {
	struct weft_thread_counters *next;
	uint64_t owner __attribute__((aligned(8))); /* the process's epoch, over the thread's id */
	uint32_t generations[WEFT_NR_SLOTS]; /* of the channels that it has attached to */
	struct open_counter items[MAX_OPEN_COUNTERS];
};

static struct weft_thread_counters *all_tables;
static uint32_t nr_tables, nr_sweeps;

/* Not the thread's copy, which another thread changes as it renames this one. */
static uint32_t own_epoch(void)
{
	return READ_ONCE(weft_process.unforked->epoch);
}

static uint64_t own_name(void)
{
	return (uint64_t)own_epoch() << 32 | (uint32_t)weft_thread.ids.tid;
}

static void table_empty(struct weft_thread_counters *table, bool inherited)
{
	for (struct open_counter *held = table->items; held < table->items + MAX_OPEN_COUNTERS;
	     held++) {
		weft_perf_release(&held->perf, inherited);
		held->slots = 0;
	}
	for (unsigned int slot = 0; slot < WEFT_NR_SLOTS; slot++)
		table->generations[slot] = 0;
}

/* One with our own name is a dead thread's, since we hold nothing yet. */
static bool is_abandoned(uint64_t owner, bool ask_kernel)
{
	if (owner == NO_OWNER || owner == own_name() || owner >> 32 != own_epoch())
		return true;
	return ask_kernel && syscall(SYS_tgkill, weft_thread.ids.pid, (int32_t)owner, 0) &&
	       errno == ESRCH;
}

/* Releases what the dead and the parent process held, and returns one of their records, or NULL. */
static struct weft_thread_counters *table_sweep(void)
{
	uint32_t count = READ_ONCE(nr_tables) + 1;
	uint32_t place = add_relaxed(&nr_sweeps, 1) * OWNERS_PER_SWEEP % count;
	struct weft_thread_counters *table = load_acquire(&all_tables), *kept = NULL;

	for (; table; table = table->next) {
		uint64_t owner = READ_ONCE(table->owner);

		if (!is_abandoned(owner, place++ % count < OWNERS_PER_SWEEP) ||
		    (owner == NO_OWNER && kept) ||
		    !compare_and_swap(&table->owner, &owner, own_name()))
			continue;
		table_empty(table, owner >> 32 != own_epoch());
		/* Pairs with the swap above: the next owner could otherwise release them again. */
		if (kept)
			store_release(&table->owner, NO_OWNER);
		else
			kept = table;
	}
	return kept;
}

static struct weft_thread_counters *table_take(void)
{
	struct weft_thread_counters *table = table_sweep();

	if (table)
		return table;
	table = mmap(NULL, sizeof(*table), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1,
		     0);
	if (table == MAP_FAILED)
		return NULL;
	table->owner = own_name();
	add_relaxed(&nr_tables, 1);
	/* Pairs with the acquire in table_sweep(), which could otherwise see no owner. */
	while (!compare_and_swap(&all_tables, &table->next, table))
		;
	return table;
}

static struct weft_thread_counters *own_table(void)
{
	struct weft_thread_counters *table = weft_thread.counters;

	return table && READ_ONCE(table->owner) == own_name() ? table : NULL;
}

static bool is_same(const struct weft_counter *a, const struct weft_counter *b)
{
	return a->config == b->config && a->type == b->type && a->config1 == b->config1 &&
	       a->flags == b->flags;
}

static bool is_live(unsigned int slot, uint32_t generation)
{
	return load_acquire(&weft_view_channel(&weft_view, slot)->generation) == generation;
}

/* Gives the CPU's counters back first, since the new channel may need them. */
static void stale_release(struct weft_thread_counters *table)
{
	uint32_t live = 0;

	for (unsigned int slot = 0; slot < WEFT_NR_SLOTS; slot++)
		live |= (uint32_t)is_live(slot, table->generations[slot]) << slot;
	for (struct open_counter *held = table->items; held < table->items + MAX_OPEN_COUNTERS;
	     held++) {
		held->slots &= live;
		if (!held->slots || !weft_perf_is_sound(&held->perf))
			weft_perf_release(&held->perf, false);
	}
}

static void counter_attach(struct weft_thread_counters *table, unsigned int slot,
			   struct weft_counter counter, bool brokered)
{
	struct perf_event_attr attr;
	struct open_counter *spare = NULL;
	int fd;

	for (struct open_counter *held = table->items; held < table->items + MAX_OPEN_COUNTERS;
	     held++) {
		if (!held->slots && !spare)
			spare = held;
		if (held->slots && is_same(&held->counter, &counter) &&
		    weft_perf_is_sound(&held->perf)) {
			held->slots |= 1U << slot;
			return;
		}
	}
	if (!spare)
		return;
	weft_perf_describe(&counter, &attr);
	fd = weft_perf_open(&attr, 0, -1, -1);
	if ((fd == -EACCES || fd == -EPERM) && brokered)
		fd = weft_counter_ask(&counter);
	weft_perf_attach(&spare->perf, &counter, fd);
	spare->counter = counter;
	spare->slots = 1U << slot;
}

/* A child of vfork() has its parent's memory, and must leave the counters there as they are. */
static bool is_borrower(void)
{
	return syscall(SYS_gettid) != weft_thread.ids.tid;
}

static COLD NOINLINE struct weft_thread_counters *channel_attach(unsigned int slot,
								 uint32_t generation)
{
	const struct weft_counter_set *set = weft_view_counters(&weft_view, slot);
	struct weft_thread_counters *table = own_table();

	if (!is_live(slot, generation) || is_borrower())
		return NULL;
	if (!table)
		table = weft_thread.counters = table_take();
	if (!table)
		return NULL;
	stale_release(table);
	for (unsigned int i = 0; i < READ_ONCE(set->nr_counters) && i < WEFT_MAX_COUNTERS; i++) {
		if (READ_ONCE(set->counters[i].source) == WEFT_COUNTER_PERF)
			counter_attach(table, slot, set->counters[i], READ_ONCE(set->brokered));
	}
	table->generations[slot] = generation;
	return table;
}

/* A signal handler's probe may read while the thread reads, but changes nothing under it. */
static void counting_set(uint32_t value)
{
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
	WRITE_ONCE(weft_thread.counting, value);
	__atomic_signal_fence(__ATOMIC_SEQ_CST);
}

uint64_t weft_thread_counter_read(unsigned int slot, uint32_t generation,
				  const struct weft_counter *counter,
				  enum weft_counter_trouble *trouble)
{
	uint32_t outer = READ_ONCE(weft_thread.counting);
	uint64_t value = WEFT_COUNTER_UNREAD;
	struct weft_thread_counters *table;

	*trouble = WEFT_COUNTER_UNOPENED;
	if (unlikely(outer & CHANGING))
		return value;
	counting_set(outer + 1);
	table = own_table();
	if (unlikely(!table || table->generations[slot] != generation)) {
		counting_set(CHANGING);
		table = outer ? NULL : channel_attach(slot, generation);
		counting_set(outer + 1);
	}
	for (unsigned int i = 0; table && i < MAX_OPEN_COUNTERS; i++) {
		struct open_counter *held = &table->items[i];

		if (!(held->slots & 1U << slot) || !is_same(&held->counter, counter))
			continue;
		value = weft_perf_read(&held->perf, trouble);
		if (likely(weft_perf_is_sound(&held->perf)) || !(held->perf.page || held->perf.fd))
			break;
		/* One that is spoilt would keep taking turns with those that may still be right. */
		if (is_borrower())
			held->perf.trouble = WEFT_NR_COUNTER_TROUBLES;
		else if (!outer)
			weft_perf_release(&held->perf, false);
		break;
	}
	counting_set(outer);
	return value;
}
