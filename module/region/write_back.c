// SPDX-License-Identifier: GPL-2.0
/*
 * A write-back goes through the live recording's channels, and then stores a beat. It is done in
 * steps, each of which has interrupts off, and any CPU may do the next one.
 */

#include <linux/delay.h>
#include <linux/rculist.h>
#include <linux/sched.h>
#include <linux/sizes.h>
#include <linux/spinlock.h>

#include "log.h"
#include "write_back.h"

#define STEP_BYTES SZ_16K
#define LAST_WAIT_US 20000

/* A panic does without it. So the list is changed as for RCU, and can be followed at any moment. */
static DEFINE_RAW_SPINLOCK(lock);
static LIST_HEAD(channels);

static bool is_open;
static bool has_panicked;
static struct list_head *cursor; /* the channel that is next, or NULL between write-backs */
static unsigned long nr_begun, nr_ended;

static bool step(long budget_bytes, bool is_safe)
{
	if (!cursor) {
		weft_log_begin_beat(is_safe);
		cursor = channels.next;
		nr_begun++;
	}
	for (; cursor != &channels; cursor = cursor->next) {
		if (budget_bytes <= 0 ||
		    !weft_progress_step(list_entry(cursor, struct weft_progress, link),
					&budget_bytes))
			return true;
	}
	weft_log_end_beat();
	cursor = NULL;
	nr_ended = nr_begun;
	return false;
}

static bool is_writable(void)
{
	return READ_ONCE(is_open) && !READ_ONCE(has_panicked);
}

bool weft_write_back_step(void)
{
	bool remains;

	/* Never wait: the CPU that has the lock may be the one that is stuck. */
	if (!raw_spin_trylock(&lock))
		return true;
	remains = is_writable() && step(STEP_BYTES, true);
	raw_spin_unlock(&lock);
	return remains;
}

void weft_write_back_all(enum weft_ending_cause cause)
{
	unsigned long before;

	raw_spin_lock_irq(&lock);
	/* A write-back that is under way has read some heads already, so it takes one more. */
	before = nr_begun;
	while (is_writable() && (long)(nr_ended - before) <= 0) {
		step(STEP_BYTES, true);
		raw_spin_unlock_irq(&lock);
		cond_resched();
		raw_spin_lock_irq(&lock);
	}
	if (is_writable() && cause)
		weft_log_ending(cause, NULL);
	raw_spin_unlock_irq(&lock);
}

static void start_over(void)
{
	struct weft_progress *progress;

	list_for_each_entry(progress, &channels, link)
		progress->is_begun = false;
	cursor = NULL;
}

static void write_last(enum weft_ending_cause cause, const char *message,
		       struct weft_region_console *console)
{
	/* Pairs with weft_write_back_open(), whose log a panic could otherwise miss. */
	if (!smp_load_acquire(&is_open))
		return;
	if (!has_panicked) {
		WRITE_ONCE(has_panicked, cause == WEFT_ENDING_PANIC);
		start_over();
		while (step(INT_MAX, false))
			;
		if (cause)
			weft_log_ending(cause, message);
	}
	if (console)
		weft_log_console(console);
}

void weft_write_back_last(enum weft_ending_cause cause, const char *message,
			  struct weft_region_console *console)
{
	unsigned long flags;
	int waited_us;

	local_irq_save(flags);
	/* The lock's holder may have been stopped, or be what this CPU has interrupted. */
	for (waited_us = 0; waited_us < LAST_WAIT_US; waited_us += 10) {
		if (raw_spin_trylock(&lock)) {
			write_last(cause, message, console);
			raw_spin_unlock(&lock);
			break;
		}
		udelay(10);
	}
	if (waited_us >= LAST_WAIT_US && cause == WEFT_ENDING_PANIC)
		write_last(cause, message, console);
	local_irq_restore(flags);
}

void weft_write_back_add(struct weft_progress *progress)
{
	raw_spin_lock_irq(&lock);
	list_add_tail_rcu(&progress->link, &channels);
	raw_spin_unlock_irq(&lock);
}

void weft_write_back_remove(struct weft_progress *progress)
{
	raw_spin_lock_irq(&lock);
	if (cursor == &progress->link)
		cursor = cursor->next;
	list_del_rcu(&progress->link);
	raw_spin_unlock_irq(&lock);
}

void weft_write_back_open(struct weft_region_log *log, u64 recording, u32 interval_ms)
{
	raw_spin_lock_irq(&lock);
	weft_log_open(log, recording, interval_ms);
	cursor = NULL;
	/* Pairs with write_last(), which a panic may call with no lock. */
	smp_store_release(&is_open, true);
	raw_spin_unlock_irq(&lock);
}

void weft_write_back_close(void)
{
	raw_spin_lock_irq(&lock);
	WRITE_ONCE(is_open, false);
	raw_spin_unlock_irq(&lock);
}
