/* SPDX-License-Identifier: MIT */
/* Writes kernel events, in the form in which Perfetto gets them from ftrace. */
#ifndef WEFT_EXPORT_FTRACE_H
#define WEFT_EXPORT_FTRACE_H

#include "tools/export/fields.h"

struct ftrace {
	struct perfetto *perfetto;
	struct fields *fields;
	struct proto bundles[MAX_CPUS]; /* each CPU's events that are not written yet */
};

/* Where and when an event fired, and which thread Perfetto is to name for it. */
struct origin {
	int cpu;
	int64_t time_ns;
	int64_t tid;
};

/* A thread, as a switch or a wake-up describes it. */
struct party {
	const char *name;
	int64_t tid;
	int64_t priority; /* the kernel's */
};

/* Perfetto's number for a CPU of the event's machine. Several machines take turns. */
static inline int64_t cpu_shown(const struct event *event, int64_t cpu)
{
	const struct machine *machine = event->type->machine;

	if (!machine->has_others || !clock_maps || cpu < 0 || cpu >= MAX_CPUS)
		return cpu;
	return (cpu * clock_maps->len + machine->index) % MAX_CPUS;
}

void ftrace_switch(struct ftrace *ftrace, const struct origin *origin, const struct party *from,
		   int64_t state, const struct party *to);

/* @meaning is MEANING_WAKING or MEANING_WAKEUP. Only the first changes a thread's state. */
void ftrace_wake(struct ftrace *ftrace, const struct origin *origin, enum meaning meaning,
		 const struct party *woken, int64_t target_cpu);

/* Ends the innermost interrupt or softirq. @meaning is that of the event that was lost. */
void ftrace_exit(struct ftrace *ftrace, const struct origin *origin, enum meaning meaning);

/* Writes an event from which Perfetto concludes nothing. */
void ftrace_generic(struct ftrace *ftrace, const struct origin *origin, const struct event *event);

/* Writes any event but a switch or a wake-up, in Perfetto's own form if it has one. */
void ftrace_event(struct ftrace *ftrace, const struct origin *origin, const struct event *event);

void ftrace_flush(struct ftrace *ftrace);

#endif
