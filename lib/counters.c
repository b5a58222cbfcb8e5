// SPDX-License-Identifier: MIT
#include "counters.h"

#include <sys/resource.h>

#include "attach.h"
#include "counter-thread.h"
#include "lib/shared/sys.h"

/* The kernel's struct rusage, whatever the width of libc's time_t. One call serves an event. */
struct usage {
	unsigned long times_and_sizes[8];
	unsigned long minor_faults, major_faults;
	unsigned long swaps_to_signals[6];
	unsigned long waits, preemptions;
	enum {
		USAGE_UNASKED,
		USAGE_KNOWN,
		USAGE_REFUSED
	} state;
};

static uint64_t usage_read(struct usage *usage, uint32_t source)
{
	if (usage->state == USAGE_UNASKED)
		usage->state =
			syscall(SYS_getrusage, RUSAGE_THREAD, usage) ? USAGE_REFUSED : USAGE_KNOWN;
	if (usage->state == USAGE_REFUSED)
		return WEFT_COUNTER_UNREAD;
	switch (source) {
	case WEFT_COUNTER_FAULTS:
		return (uint64_t)usage->minor_faults + usage->major_faults;
	case WEFT_COUNTER_MINOR_FAULTS:
		return usage->minor_faults;
	case WEFT_COUNTER_MAJOR_FAULTS:
		return usage->major_faults;
	case WEFT_COUNTER_SWITCHES:
		return (uint64_t)usage->waits + usage->preemptions;
	default:
		return WEFT_COUNTER_UNREAD;
	}
}

static uint64_t cpu_time_read(void)
{
	struct timespec used;

	if (clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used))
		return WEFT_COUNTER_UNREAD;
	return (uint64_t)used.tv_sec * NS_PER_S + (uint64_t)used.tv_nsec;
}

static COLD NOINLINE void trouble_tell(unsigned int slot, uint32_t generation, uint64_t bit)
{
	__u64 *word = &weft_view.state->channels[slot].lost[WEFT_COUNTER_TROUBLE_WORD];
	__u64 old = READ_ONCE(*word);

	while (!(old & bit) && old >> WEFT_LOSS_TAG_SHIFT == (uint16_t)generation &&
	       !compare_and_swap(word, &old, old | bit))
		;
}

void weft_counters_read(unsigned int slot, uint32_t generation, uint64_t *values,
			unsigned int count)
{
	const struct weft_counter *counters = weft_view_counters(&weft_view, slot)->counters;
	int saved_errno = errno;
	struct usage usage;

	usage.state = USAGE_UNASKED;
	for (unsigned int i = 0; i < count; i++) {
		enum weft_counter_trouble trouble = WEFT_COUNTER_UNREACHABLE;
		uint32_t source = READ_ONCE(counters[i].source);

		if (source == WEFT_COUNTER_PERF)
			values[i] =
				weft_thread_counter_read(slot, generation, &counters[i], &trouble);
		else if (source == WEFT_COUNTER_CPU_TIME)
			values[i] = cpu_time_read();
		else
			values[i] = usage_read(&usage, source);
		if (unlikely(values[i] == WEFT_COUNTER_UNREAD))
			trouble_tell(slot, generation, WEFT_COUNTER_TROUBLE_BIT(trouble, i));
	}
	errno = saved_errno;
}
