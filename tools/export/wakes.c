// SPDX-License-Identifier: MIT
/* Tells Perfetto who woke whom, and draws a flow from the waker to where the woken thread runs. */
#include "tools/export/schedule.h"

#define INTERRUPT_TID (STAND_IN_TID(0) - 1)

static void flow_write(struct exporter *exporter, struct actor *actor, int64_t time_ns,
		       struct flow_end end)
{
	const struct sched *sched = &exporter->sched;

	perfetto_slice(&exporter->perfetto,
		       &(struct slice){ .track = actor_track(exporter, actor),
					.edge = SLICE_INSTANT,
					.time_ns = time_ns,
					.name = end.is_head ? sched->woken_name : sched->wakes_name,
					.category = CATEGORY_WAKEUP,
					.flows = &end,
					.nr_flows = 1 });
}

/* Without the context "interrupt", only these events show that a CPU is in no interrupt. */
static bool declares_interrupts(const struct events *events)
{
	const bool *declared = events->declared_meanings;

	return declared[MEANING_IRQ_ENTRY] && declared[MEANING_SOFTIRQ_ENTRY] &&
	       (declared[MEANING_TIMER_ENTRY] || declared[MEANING_VECTOR_ENTRY]);
}

struct waker waker_find(const struct exporter *exporter, const struct event *event,
			struct actor *actor)
{
	int64_t level = event_context_integer(event, CONTEXT_INTERRUPT, -1);
	const struct sched_cpu *cpu = &exporter->sched.cpus[event->cpu];
	bool is_blind = event->time_ns < exporter->sched.blind_until_ns;

	if (!names_its_thread(event))
		actor = cpu->shown;
	if (level > 0 || (level < 0 && cpu->depth) || (actor && !tid_of(actor)))
		return (struct waker){ .is_interrupt = true };
	if (level < 0 && (is_blind || !declares_interrupts(&exporter->events)))
		return (struct waker){ 0 };
	return (struct waker){ .actor = actor };
}

/* Perfetto needs a thread for each wake-up, so interrupts get one that never runs. */
static struct origin waker_origin(struct exporter *exporter, const struct event *event,
				  struct waker waker)
{
	struct perfetto *perfetto = &exporter->perfetto;

	if (!waker.is_interrupt)
		return origin_of(exporter, event, waker.actor);
	if (!exporter->sched.has_interrupt_thread)
		perfetto_thread(perfetto, perfetto_new_track(perfetto), INTERRUPT_TID,
				INTERRUPT_TID, "(interrupt)");
	exporter->sched.has_interrupt_thread = true;
	return (struct origin){ event->cpu, event->time_ns, INTERRUPT_TID };
}

static void wake_write(struct exporter *exporter, const struct event *event, enum meaning meaning,
		       struct actor *woken, struct waker waker)
{
	struct origin origin = waker_origin(exporter, event, waker);
	struct party party = party_of(woken, event->cpu);

	ftrace_wake(&exporter->ftrace, &origin, meaning, &party,
		    cpu_shown(event, event_integer(event, WOKEN_CPU)));
	if (meaning == MEANING_WAKING && woken->state != SHOWN_RUNNING)
		state_set(&exporter->sched, woken, SHOWN_RUNNABLE, event->cpu);
}

/*
 * sched_waking names the waker, and may come just before the thread has left its CPU. Perfetto then
 * ignores it, so it is repeated at the sched_wakeup, which always comes after the switch.
 */
void wake_take(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	struct actor *woken = (struct actor *)threads_get(&exporter->threads, event,
							  event_integer(event, WOKEN_TID),
							  event_text(event, WOKEN_NAME));
	struct waker waker = waker_find(exporter, event, actor);

	priority_take(woken, event, WOKEN_PRIORITY);
	/* Perfetto would show the thread as runnable until a switch that the trace may lack. */
	if (!exporter->events.declared_meanings[MEANING_SWITCH] || !tid_of(woken) ||
	    !is_followed(&exporter->sched, woken, event->time_ns)) {
		struct origin origin = waker_origin(exporter, event, waker);

		ftrace_generic(&exporter->ftrace, &origin, event);
		return;
	}
	if (event->type->meaning == MEANING_WAKEUP) {
		if (woken->state == SHOWN_RUNNING)
			wake_forget(woken);
		else if (woken->state != SHOWN_RUNNABLE)
			wake_write(exporter, event, MEANING_WAKING, woken, woken->waker);
	} else if (woken->state != SHOWN_RUNNABLE) {
		wake_forget(woken);
		woken->waker = waker;
		if (waker.actor && waker.actor != woken) {
			woken->wake_flow = perfetto_new_flow(&exporter->perfetto);
			flow_write(exporter, waker.actor, event->time_ns,
				   (struct flow_end){ woken->wake_flow, false });
		}
	}
	wake_write(exporter, event, event->type->meaning, woken, waker);
}

void wake_finish(struct exporter *exporter, struct actor *actor, int64_t time_ns)
{
	flow_write(exporter, actor, time_ns, (struct flow_end){ actor->wake_flow, true });
}
