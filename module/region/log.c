// SPDX-License-Identifier: GPL-2.0
/* The live recording's log: its beats, its machine and clock, and its ending. */

#include <linux/sched.h>
#include <linux/utsname.h>

#include "../clock_page.h"
#include "log.h"
#include "memory.h"

/* How often the clock gets a pair. Storing the machine costs as much as a few idle write-backs. */
#define PAIR_SPACING_NS (4ULL * NSEC_PER_SEC)

static struct weft_region_log *stored;
static u64 seed;

static struct weft_region_beat beat;
static struct weft_region_machine machine;
static struct weft_region_ending ending;

/* Writes over the older copy, so that the other is whole whenever a reset comes. */
#define store_next(copies, sealed)                                                           \
	do {                                                                                 \
		(sealed).serial++;                                                           \
		weft_region_store(&(copies)[(sealed).serial & 1], &(sealed), sizeof(sealed), \
				  seed);                                                     \
	} while (0)

/* The name is read with no lock. If it is caught half changed, the next beat mends it. */
static bool hostname_has_changed(void)
{
	return strncmp(machine.hostname, init_uts_ns.name.nodename, __NEW_UTS_LEN);
}

static void store_machine(void)
{
	memcpy(machine.hostname, init_uts_ns.name.nodename, __NEW_UTS_LEN);
	weft_clock_page_add(&machine.clock, beat.pair);
	/* With a spacing that does not grow, the newest pairs stay dense and only old ones thin. */
	machine.clock.spacing_ns = 0;
	store_next(stored->machines, machine);
}

void weft_log_begin_beat(bool is_safe)
{
	beat.source = weft_clock_take_pair(&beat.pair);
	if (is_safe)
		beat.epoch_offset_ns = ktime_to_ns(ktime_mono_to_real(0));
}

void weft_log_end_beat(void)
{
	const struct weft_clock_page *clock = &machine.clock;

	store_next(stored->beats, beat);
	/* The first two come at once, so that both copies are whole and the clock has a rate. */
	if (clock->nr_pairs < 2 || hostname_has_changed() ||
	    beat.pair.ns - clock->pairs[clock->nr_pairs - 1].ns >= PAIR_SPACING_NS)
		store_machine();
}

void weft_log_open(struct weft_region_log *log, u64 recording, u32 interval_ms)
{
	stored = log;
	seed = recording;
	beat = (struct weft_region_beat){ .interval_ms = interval_ms };
	memset(&ending, 0, sizeof(ending));
	memset(&machine, 0, sizeof(machine));
	weft_log_begin_beat(true);
	machine.began_ns = beat.pair.ns;
	memcpy(machine.release, init_uts_ns.name.release, __NEW_UTS_LEN);
	machine.clock.version = WEFT_CLOCK_VERSION;
	machine.clock.source = beat.source;
	weft_log_end_beat();
}

void weft_log_ending(enum weft_ending_cause cause, const char *message)
{
	/* As a shutdown goes on, it may remove the module. */
	if (ending.cause && cause == WEFT_ENDING_LEFT)
		cause = ending.cause;
	ending.cause = cause;
	weft_clock_take_pair(&ending.pair);
	if (message) {
		ending.cpu = raw_smp_processor_id();
		ending.tid = current->pid;
		strscpy_pad(ending.comm, current->comm, sizeof(ending.comm));
		strscpy_pad(ending.message, message, sizeof(ending.message));
	}
	ending.serial = 2 * beat.serial - 1;
	/* Both, so that damage to one does not turn a panic into a reset. */
	store_next(stored->endings, ending);
	store_next(stored->endings, ending);
}

void weft_log_console(struct weft_region_console *console)
{
	console->serial++;
	weft_region_store(&stored->console, console, sizeof(*console), seed);
}
