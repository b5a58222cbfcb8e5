/* SPDX-License-Identifier: MIT */
/* What the files that tell Perfetto of scheduling share. */
#ifndef WEFT_EXPORT_SCHEDULE_H
#define WEFT_EXPORT_SCHEDULE_H

#include "tools/export/exporter.h"

/* Each CPU has a stand-in of its own. The ids are above any that Linux gives. */
#define STAND_IN_TID(cpu) (4900000 + (cpu))
#define STAND_IN_NAME "(unknown)"

/* LTTng takes this from the kernel's priorities. */
#define PRIORITY_BASE 100
/* This is one more than any thread has. */
#define PRIORITY_UNKNOWN 140

static inline int64_t tid_of(const struct actor *actor)
{
	return id_shown(&actor->base.thread, actor->base.thread.tid);
}

/* A NULL @actor is the stand-in. */
static inline struct party party_of(const struct actor *actor, int cpu)
{
	if (!actor)
		return (struct party){ STAND_IN_NAME, STAND_IN_TID(cpu), PRIORITY_UNKNOWN };
	return (struct party){ tid_of(actor) ? actor->base.thread.name : "swapper", tid_of(actor),
			       actor->has_priority ? actor->priority : PRIORITY_UNKNOWN };
}

static inline void priority_take(struct actor *actor, const struct event *event, int slot)
{
	if (!event->type->slots[slot].member)
		return;
	actor->priority = (int64_t)((uint64_t)event_integer(event, slot) + PRIORITY_BASE);
	actor->has_priority = true;
}

/*
 * Whether the trace has every switch of the thread at this time. Without the module, a session that
 * tracks processes records a switch only if a tracked thread comes or goes. Any other thread,
 * and the idle task, may leave the CPU and come back unseen.
 */
static inline bool is_followed(const struct sched *sched, const struct actor *actor,
			       int64_t time_ns)
{
	return time_ns >= sched->blind_until_ns &&
	       (!sched->is_partial || (actor->is_tracked && tid_of(actor)));
}

static inline void state_set(struct sched *sched, struct actor *actor, enum shown_state state,
			     int cpu)
{
	/* All CPUs share one idle task here, and Perfetto keeps no state for it. */
	if (!actor || !tid_of(actor))
		return;
	actor->state = state;
	actor->cpu = cpu;
	actor->is_scheduled = true;
	if (!actor->is_listed)
		g_ptr_array_add(sched->stated, actor);
	actor->is_listed = true;
}

static inline void wake_forget(struct actor *actor)
{
	actor->waker = (struct waker){ 0 };
	actor->wake_flow = 0;
}

static inline bool names_its_thread(const struct event *event)
{
	return event->type->contexts[CONTEXT_TID].member != NULL;
}

/* actors.c. Returns the origin of an event that @actor fired, or the stand-in if that is NULL. */
struct origin origin_of(struct exporter *exporter, const struct event *event, struct actor *actor);

/* wakes.c. Takes any kind of wake-up. @actor fired it, and may be NULL. */
void wake_take(struct exporter *exporter, const struct event *event, struct actor *actor);

/* Ends the flow of the thread's wake-up, now that the thread runs. */
void wake_finish(struct exporter *exporter, struct actor *actor, int64_t time_ns);

#endif
