// SPDX-License-Identifier: MIT
#include "daemon/base/clock.h"

#include <pthread.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/param.h>

#include <uapi/device.h>

#include "lib/arch/arch.h"
#include "lib/shared/namespace.h"
#include "daemon/base/vdso.h"

#define CLOCKSOURCE_PATH "/sys/devices/system/clocksource/clocksource0/current_clocksource"

/*
 * Dropping a pair bends the conversion a little, and two events keep their order only if both get
 * the same conversion. So only pairs far older than any unread event are thinned.
 */
#define EXACT_AGE_NS (10 * NS_PER_S)
#define THINNING 64
#define MIN_CAPACITY 256

/* Pairs that are this far apart tell the counter's rate to a few parts in a million. */
#define RATE_SPAN_NS (100 * NS_PER_MS)

/* The pairs around a suspend are kept for this long. */
#define SUSPEND_AGE_NS (NS_PER_S * 24 * 3600)

/*
 * A frozen clock covers this long after its last pair, since programs may have written with no
 * daemon. The limit is a time that readers can still turn into a date.
 */
#define FROZEN_AHEAD_NS (NS_PER_S << 25)
#define FROZEN_LIMIT_NS (1ULL << 61)

static struct {
	pthread_mutex_t lock;
	struct weft_clock_pair *pairs; /* both members strictly increase */
	size_t nr_pairs;
	size_t capacity;
	double ns_per_tick; /* while the machine is awake; 0 until that is known */
	struct weft_clock_pair rate_pair; /* from which it is next measured */
	int64_t time_offset_ns;
	bool frozen;
	int module_fd;
	const struct weft_clock_page *module_page;
} timebase = { .lock = PTHREAD_MUTEX_INITIALIZER, .module_fd = -1 };

/* The same lock guards this. Apart, it takes no room in the program's file. */
static struct weft_clock_page own_page;

void clock_init(void)
{
	weft_read_time_offset(&timebase.time_offset_ns);
}

void clock_use_module(int fd)
{
	void *page = mmap(NULL, sizeof(struct weft_clock_page), PROT_READ, MAP_SHARED, fd,
			  WEFT_CLOCK_OFFSET);

	if (page == MAP_FAILED) {
		close(fd);
		return;
	}
	timebase.module_page = page;
	WRITE_ONCE(timebase.module_fd, fd);
}

static bool kernel_trusts(enum weft_clock_source counter)
{
	FILE *file = fopen(CLOCKSOURCE_PATH, "re");
	char name[32];
	bool trusted;

	if (!file)
		return false;
	trusted = fgets(name, sizeof(name), file) &&
		  (counter == WEFT_CLOCK_TSC ?
			   !strcmp(name, "tsc\n") :
			   !strcmp(name, "arch_sys_counter\n") && vdso_reads_clock());
	fclose(file);
	return trusted;
}

COLD enum weft_clock_source clock_best_source(void)
{
	struct weft_clock_sample sample = { .source = WEFT_ARCH_COUNTER };
	bool counter;

	/* The sample makes the module look at the kernel's clock source again. */
	if (timebase.module_page)
		counter = !ioctl(timebase.module_fd, WEFT_IOC_CLOCK_SAMPLE, &sample) &&
			  READ_ONCE(timebase.module_page->source) == WEFT_ARCH_COUNTER;
	else
		counter = kernel_trusts(WEFT_ARCH_COUNTER);
	return counter ? WEFT_ARCH_COUNTER : WEFT_CLOCK_MONOTONIC;
}

const char *clock_source_name(enum weft_clock_source source)
{
	if (source == WEFT_CLOCK_CNTVCT)
		return "cntvct";
	return source == WEFT_CLOCK_TSC ? "tsc" : "monotonic";
}

uint64_t clock_now_ns(void)
{
	return weft_now_ns() - (uint64_t)timebase.time_offset_ns;
}

static COLD int64_t offset_of(clockid_t clock)
{
	struct timespec now;

	clock_gettime(clock, &now);
	return (int64_t)now.tv_sec * (int64_t)NS_PER_S + now.tv_nsec - (int64_t)clock_now_ns();
}

int64_t clock_epoch_offset_ns(void)
{
	return offset_of(CLOCK_REALTIME);
}

uint64_t clock_thread_cpu_ns(void)
{
	struct timespec ran = { 0 };

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &ran);
	return (uint64_t)ran.tv_sec * NS_PER_S + (uint64_t)ran.tv_nsec;
}

int64_t clock_boot_offset_ns(void)
{
	/* The thread may be preempted between the two reads of one try. */
	int64_t first_ns = offset_of(CLOCK_BOOTTIME), second_ns = offset_of(CLOCK_BOOTTIME);

	return MAX(first_ns, second_ns);
}

static struct weft_clock_pair pair_take(void)
{
	struct weft_clock_sample sample = { .source = WEFT_ARCH_COUNTER };
	int module_fd = READ_ONCE(timebase.module_fd);
	uint64_t best_ticks = UINT64_MAX;

	if (module_fd >= 0 && !ioctl(module_fd, WEFT_IOC_CLOCK_SAMPLE, &sample))
		return sample.pair;

	/* An interrupt may fall between the reads, so keep the closest of a few. */
	for (int i = 0; i < 4; i++) {
		uint64_t before = weft_arch_ticks(true), ns = clock_now_ns();
		uint64_t elapsed = weft_arch_ticks(true) - before;

		if (elapsed < best_ticks) {
			best_ticks = elapsed;
			sample.pair = (struct weft_clock_pair){ before + elapsed / 2, ns };
		}
	}
	return sample.pair;
}

/* Some counters run on while the machine is suspended, and CLOCK_MONOTONIC does not. */
static bool spans_suspend(const struct weft_clock_pair *from, const struct weft_clock_pair *to)
{
	return (double)(to->ticks - from->ticks) * timebase.ns_per_tick >
	       2 * (double)(to->ns - from->ns) + NS_PER_MS;
}

static void rate_measure(struct weft_clock_pair pair)
{
	struct weft_clock_pair *from = &timebase.rate_pair;

	if (timebase.nr_pairs && pair.ns - from->ns < RATE_SPAN_NS)
		return;
	/* A suspend can only make the counter seem faster, and so can a short one that we miss. */
	if (timebase.nr_pairs)
		timebase.ns_per_tick =
			MAX(timebase.ns_per_tick * (1 - 1e-6),
			    (double)(pair.ns - from->ns) / (double)(pair.ticks - from->ticks));
	*from = pair;
}

/*
 * Thins the pairs. Old pairs end up spaced in proportion to their age, so the number of pairs grows
 * as the logarithm of the oldest age.
 */
static COLD void pairs_make_room(uint64_t now_ns)
{
	struct weft_clock_pair *pairs = timebase.pairs;
	size_t kept = 0;

	for (size_t i = 0; i < timebase.nr_pairs; i++) {
		uint64_t age_ns = now_ns - pairs[i].ns;

		if (!kept || i + 1 == timebase.nr_pairs || age_ns < EXACT_AGE_NS ||
		    pairs[i + 1].ns - pairs[kept - 1].ns > age_ns / THINNING ||
		    (age_ns < SUSPEND_AGE_NS && (spans_suspend(&pairs[kept - 1], &pairs[i]) ||
						 spans_suspend(&pairs[i], &pairs[i + 1]))))
			pairs[kept++] = pairs[i];
	}
	timebase.nr_pairs = kept;
	timebase.capacity = MIN_CAPACITY + 2 * kept;
	timebase.pairs = must(reallocarray(pairs, timebase.capacity, sizeof(*pairs)));
}

static void pair_add(struct weft_clock_pair pair)
{
	if (timebase.nr_pairs) {
		struct weft_clock_pair last = timebase.pairs[timebase.nr_pairs - 1];

		/*
		 * The counter restarted, as it may after suspend, so the old pairs no longer apply.
		 */
		if (pair.ticks < last.ticks)
			timebase.nr_pairs = 0;
		else if (pair.ticks == last.ticks)
			return;
		if (pair.ns <= last.ns)
			pair.ns = last.ns + 1;
	}
	rate_measure(pair);
	if (timebase.nr_pairs == timebase.capacity)
		pairs_make_room(pair.ns);
	timebase.pairs[timebase.nr_pairs++] = pair;
	weft_clock_page_add(&own_page, pair);
}

void clock_cursor_init(struct clock_cursor *cursor, enum weft_clock_source source)
{
	*cursor = (struct clock_cursor){ .source = source };
	if (source == WEFT_CLOCK_MONOTONIC) {
		cursor->now_ns = timebase.frozen ? FROZEN_LIMIT_NS : clock_now_ns();
		return;
	}
	pthread_mutex_lock(&timebase.lock);
	if (!timebase.frozen)
		pair_add(pair_take());
	cursor->now_ns = timebase.pairs[timebase.nr_pairs - 1].ns;
	pthread_mutex_unlock(&timebase.lock);
}

uint64_t clock_ticks(enum weft_clock_source source)
{
	return source == WEFT_CLOCK_MONOTONIC ? clock_now_ns() : weft_arch_ticks(true);
}

uint64_t clock_ticks_at(enum weft_clock_source source, uint64_t ns)
{
	uint64_t ticks = UINT64_MAX;
	size_t i;

	if (source == WEFT_CLOCK_MONOTONIC)
		return ns;
	pthread_mutex_lock(&timebase.lock);
	for (i = timebase.nr_pairs - 1; i > 1 && timebase.pairs[i - 1].ns > ns;)
		i--;
	if (i && ns <= timebase.pairs[i].ns) {
		struct weft_clock_pair from = timebase.pairs[i - 1], to = timebase.pairs[i];

		ticks = to.ticks -
			(uint64_t)((double)(to.ns - ns) * (double)(to.ticks - from.ticks) /
				   (double)(to.ns - from.ns));
	}
	pthread_mutex_unlock(&timebase.lock);
	return ticks;
}

COLD void clock_import(const struct weft_clock_page *page)
{
	struct weft_clock_pair last = { 0 };

	timebase.frozen = false;
	timebase.ns_per_tick = 0;
	timebase.nr_pairs = own_page.nr_pairs = 0;
	for (uint32_t i = 0; i < page->nr_pairs && i < WEFT_CLOCK_PAIRS; i++) {
		struct weft_clock_pair pair = page->pairs[i];

		if (pair.ticks > last.ticks && pair.ns > last.ns && pair.ns < FROZEN_LIMIT_NS / 2)
			pair_add(last = pair);
	}
}

COLD void clock_reach_back(struct weft_clock_pair first)
{
	struct weft_clock_pair *pairs;
	size_t nr_pairs;

	pthread_mutex_lock(&timebase.lock);
	pairs = timebase.pairs;
	nr_pairs = timebase.nr_pairs;
	if (!nr_pairs || (first.ticks < pairs->ticks && first.ns < pairs->ns)) {
		timebase.pairs = NULL;
		timebase.nr_pairs = timebase.capacity = own_page.nr_pairs = 0;
		pair_add(first);
		for (size_t i = 0; i < nr_pairs; i++)
			pair_add(pairs[i]);
		free(pairs);
	}
	pthread_mutex_unlock(&timebase.lock);
}

COLD void clock_freeze(void)
{
	struct weft_clock_pair first = { 0 }, last = { 0 };
	double ticks_per_ns = 1, ahead_ticks;

	if (timebase.nr_pairs)
		last = timebase.pairs[timebase.nr_pairs - 1];
	if (timebase.nr_pairs > 1)
		first = timebase.pairs[0];
	else if (!timebase.nr_pairs)
		pair_add(first);
	if (last.ns > first.ns)
		ticks_per_ns = (double)(last.ticks - first.ticks) / (double)(last.ns - first.ns);
	ahead_ticks = ticks_per_ns * FROZEN_AHEAD_NS;
	if (ahead_ticks < (double)INT64_MAX && last.ticks < INT64_MAX)
		pair_add((struct weft_clock_pair){ last.ticks + (uint64_t)ahead_ticks,
						   last.ns + FROZEN_AHEAD_NS });
	timebase.frozen = true;
}

/* Returns the newest pair that is not after @ticks, or the first pair if all are after it. */
static const struct weft_clock_pair *pair_before(uint64_t ticks)
{
	size_t low = 0, high = timebase.nr_pairs;

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (timebase.pairs[middle].ticks <= ticks)
			low = middle;
		else
			high = middle;
	}
	return &timebase.pairs[low];
}

/*
 * The machine was suspended at some time between the pairs. Ticks from before that are dated from
 * the first pair on, and ticks from after it back from the second.
 */
static void cursor_avoid_suspend(struct clock_cursor *cursor, uint64_t ticks, uint64_t span_ns)
{
	uint64_t awake_ticks = (uint64_t)((double)span_ns / timebase.ns_per_tick);
	uint64_t asleep_ticks = cursor->span_ticks - 2 * awake_ticks;

	cursor->ns_per_tick = timebase.ns_per_tick;
	cursor->span_ticks = awake_ticks;
	if (clock_covers(cursor, ticks))
		return;
	cursor->from_ticks += awake_ticks + asleep_ticks;
	if (clock_covers(cursor, ticks))
		return;
	/* No event has such a tick. */
	cursor->from_ticks = ticks;
	cursor->span_ticks = 1;
}

uint64_t clock_cursor_seek(struct clock_cursor *cursor, uint64_t ticks)
{
	const struct weft_clock_pair *pair;
	uint64_t ns;

	if (cursor->source == WEFT_CLOCK_MONOTONIC)
		return ticks < cursor->now_ns ? ticks : cursor->now_ns;

	pthread_mutex_lock(&timebase.lock);
	pair = pair_before(ticks);
	ns = pair->ns;
	/*
	 * Outside the pairs, a tick is damaged or from before a restart; it gets the nearest time.
	 */
	if (ticks >= pair->ticks && pair < &timebase.pairs[timebase.nr_pairs - 1] &&
	    ns < cursor->now_ns) {
		cursor->from_ticks = pair->ticks;
		cursor->from_ns = pair->ns;
		cursor->span_ticks = pair[1].ticks - pair->ticks;
		cursor->ns_per_tick = (double)(pair[1].ns - pair->ns) / (double)cursor->span_ticks;
		if (spans_suspend(pair, pair + 1))
			cursor_avoid_suspend(cursor, ticks, pair[1].ns - pair->ns);
		ns = clock_interpolate(cursor, ticks);
	}
	pthread_mutex_unlock(&timebase.lock);
	return ns < cursor->now_ns ? ns : cursor->now_ns;
}

COLD void clock_publish(struct weft_clock_page *page)
{
	pthread_mutex_lock(&timebase.lock);
	own_page.version = WEFT_CLOCK_VERSION;
	own_page.source = own_page.nr_pairs ? WEFT_ARCH_COUNTER : WEFT_CLOCK_MONOTONIC;
	WRITE_ONCE(page->sequence, ++own_page.sequence);
	/* Pairs with a reader's barrier before it looks at the sequence again. */
	write_barrier();
	*page = own_page;
	store_release(&page->sequence, ++own_page.sequence);
	pthread_mutex_unlock(&timebase.lock);
}
