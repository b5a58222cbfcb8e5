// SPDX-License-Identifier: GPL-2.0
/* The clock page. No timer keeps it fresh: whoever maps it or asks for a sample does. */

#include <linux/cpu.h>
#include <linux/spinlock.h>
#include <linux/vmalloc.h>

#include "clock_page.h"
#include "compat/compat.h"
#include "pages.h"

#define PAIR_ATTEMPTS 4

static struct weft_clock_page *clock_page;

/* Held while a pair is taken too, so that pairs are added in the order of their times. */
static DEFINE_SPINLOCK(clock_lock);

/* Set for good by the first CPU whose counter programs cannot use. */
static bool counter_closed;

#ifdef WEFT_COUNTER_IS_ARMS
static int hotplug_state;

/* A Cortex-A9 has none, and a kernel for many boards runs on it too. */
static bool counter_exists(void)
{
#ifdef CONFIG_ARM
	return cpuid_feature_extract(CPUID_EXT_PFR1, 16) > 0;
#else
	return true;
#endif
}

/*
 * Runs on each CPU, since big and little cores differ. The kernel closes a counter to programs if
 * it has an erratum. It may also keep time by the physical counter, from which firmware may have
 * left the virtual one at another distance on each CPU.
 */
static int counter_inspect(unsigned int cpu)
{
	u64 before = weft_counter_read(), kernels = arch_timer_read_counter();

	if (!(arch_timer_get_cntkctl() & ARCH_TIMER_USR_VCT_ACCESS_EN) || kernels < before ||
	    kernels > weft_counter_read())
		WRITE_ONCE(counter_closed, true);
	return 0;
}

static int counter_watch(void)
{
	counter_closed = !counter_exists();
	if (!counter_closed)
		hotplug_state = cpuhp_setup_state(CPUHP_AP_ONLINE_DYN, "weft/clock:online",
						  counter_inspect, NULL);
	return min(hotplug_state, 0);
}

static void counter_unwatch(void)
{
	if (hotplug_state)
		cpuhp_remove_state_nocalls(hotplug_state);
}
#else
#define counter_exists() true
#define counter_watch() 0
#define counter_unwatch() ((void)0)
#endif

/*
 * The kernel keeps time by the counter only while it trusts it to be steady and equal on all CPUs.
 * It exports no way to name its clock source, but a reading of any other source is not going to
 * fall between two readings of the counter.
 */
static enum weft_clock_source trusted_source(void)
{
	struct system_time_snapshot snapshot;
	u64 before, after;

	if (READ_ONCE(counter_closed))
		return WEFT_CLOCK_MONOTONIC;
	preempt_disable();
	before = weft_counter_read();
	ktime_get_snapshot_id(CLOCK_MONOTONIC, &snapshot);
	after = weft_counter_read();
	preempt_enable();

	if (before <= snapshot.cycles && snapshot.cycles <= after)
		return WEFT_CLOCK_COUNTER;
	return WEFT_CLOCK_MONOTONIC;
}

/* An interrupt or a hypervisor can part the two readings, so the tightest attempt is kept. */
static struct weft_clock_pair take_counter_pair(u64 (*read_ns)(void))
{
	struct weft_clock_pair pair = {};
	u64 least_width = U64_MAX;
	int i;

	for (i = 0; i < PAIR_ATTEMPTS; i++) {
		u64 before = weft_counter_read();
		u64 ns = read_ns();
		u64 width = weft_counter_read() - before;

		if (width <= least_width) {
			least_width = width;
			pair.ticks = before + width / 2;
			pair.ns = ns;
		}
	}
	return pair;
}

static struct weft_clock_pair take_pair(enum weft_clock_source source)
{
	u64 ns;

	if (source != WEFT_CLOCK_MONOTONIC)
		return take_counter_pair(ktime_get_ns);
	ns = ktime_get_ns();
	return (struct weft_clock_pair){ .ticks = ns, .ns = ns };
}

/* Works in any context. It reads the counter if there is one, since any channel may be using it. */
enum weft_clock_source weft_clock_take_pair(struct weft_clock_pair *pair)
{
	if (WEFT_CLOCK_COUNTER != WEFT_CLOCK_MONOTONIC && counter_exists()) {
		*pair = take_counter_pair(ktime_get_mono_fast_ns);
		return WEFT_CLOCK_COUNTER;
	}
	pair->ticks = pair->ns = ktime_get_mono_fast_ns();
	return WEFT_CLOCK_MONOTONIC;
}

static void publish(enum weft_clock_source source, struct weft_clock_pair pair)
{
	/* Readers retry while the sequence is odd: do not leave it so for a time slice. */
	preempt_disable();
	WRITE_ONCE(clock_page->sequence, clock_page->sequence + 1);
	/* Pairs with a reader's barrier before its second look at the sequence. */
	smp_wmb();
	if (clock_page->source != source) {
		clock_page->source = source;
		clock_page->nr_pairs = 0;
	}
	weft_clock_page_add(clock_page, pair);
	/* Pairs with a reader's first look, which could otherwise be followed by older pairs. */
	smp_store_release(&clock_page->sequence, clock_page->sequence + 1);
	preempt_enable();
}

/* Brings the page up to date, and returns its source. */
enum weft_clock_source weft_clock_refresh(void)
{
	enum weft_clock_source source;

	spin_lock(&clock_lock);
	source = trusted_source();
	publish(source, take_pair(source));
	spin_unlock(&clock_lock);
	return source;
}

int weft_clock_sample(struct weft_clock_sample *sample)
{
	enum weft_clock_source source;

	/* A channel keeps its counter after the kernel has given it up, and still needs pairs. */
	if (sample->source != WEFT_CLOCK_MONOTONIC &&
	    (sample->source != WEFT_CLOCK_COUNTER || !counter_exists()))
		return -EINVAL;
	if (sample->reserved)
		return -EINVAL;

	spin_lock(&clock_lock);
	source = trusted_source();
	sample->pair = take_pair(sample->source);
	if (source == sample->source)
		publish(source, sample->pair);
	else if (source != clock_page->source)
		publish(source, take_pair(source));
	spin_unlock(&clock_lock);
	return 0;
}

int weft_clock_mmap(struct vm_area_struct *vma)
{
	if (weft_vma_offset(vma) != WEFT_CLOCK_OFFSET)
		return -EINVAL;
	weft_clock_refresh();
	return weft_pages_map_readonly(vma, clock_page, sizeof(*clock_page));
}

int __init weft_clock_init(void)
{
	int err = counter_watch();

	if (err)
		return err;
	clock_page = vmalloc_user(sizeof(*clock_page));
	if (!clock_page) {
		counter_unwatch();
		return -ENOMEM;
	}
	clock_page->version = WEFT_CLOCK_VERSION;
	weft_clock_refresh();
	return 0;
}

void weft_clock_exit(void)
{
	counter_unwatch();
	vfree(clock_page);
}
