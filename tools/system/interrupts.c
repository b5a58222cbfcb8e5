// SPDX-License-Identifier: MIT
/* Times each interrupt and softirq, without the others that broke into it. */
#include <uapi/ring.h>

#include "tools/system/parts.h"

enum softirq {
	SOFTIRQ_TIMER = 1,
	SOFTIRQ_BLOCK = 4,
	SOFTIRQ_IRQ_POLL = 5,
	SOFTIRQ_HRTIMER = 8,
};

struct interrupt {
	const char *name;
	enum use use;
	struct tally tally;
	int max_cpu;
	const struct thread *max_thread;
};

static const char *taker_of(const struct core *core)
{
	return core->depth ? core->frames[core->depth - 1].name : NULL;
}

/*
 * A timer's function is called by a hard interrupt, whose own events a trace may lack, or by one of
 * two softirqs.
 */
static void timer_place(struct interrupt_frame *frame, const struct interrupt_frame *outer,
			const struct event *event)
{
	int64_t level = event_context_integer(event, CONTEXT_INTERRUPT, -1);

	frame->has_one_job = true;
	if (outer && outer->use == USE_SOFTIRQ)
		frame->is_part = level < 0 ? outer->runs_timers : level < WEFT_IN_HARDIRQ;
	else
		frame->is_part = outer != NULL;
	if (frame->is_part) {
		frame->name = outer->name;
		frame->use = outer->use;
	} else if (level == WEFT_IN_SOFTIRQ) {
		frame->use = USE_SOFTIRQ;
	}
}

const char *interrupts_take_entry(struct system *system, const struct event *event,
				  const struct thread *thread, const char *name)
{
	struct core *core = core_get(system, event->cpu);
	enum meaning meaning = event->type->meaning;
	struct interrupt_frame *frame;

	/* The meaning of each exit follows that of its entry. */
	if (!system->machine->declared_meanings[meaning + 1])
		return taker_of(core);
	core_advance(core, event->time_ns);
	/* A thread that keeps its CPU has no switch, but the interrupts that land on it name it. */
	if (unlikely(!core->load.current) && event->type->contexts[CONTEXT_TID].member &&
	    system->machine->declared_meanings[MEANING_SWITCH])
		load_begin(core, thread);
	/* No softirq begins inside an interrupt, so the exits of those were not recorded. */
	if (meaning == MEANING_SOFTIRQ_ENTRY || core->depth == MAX_NESTING) {
		core->depth = 0;
		core->completion.disk = NULL;
	}
	frame = &core->frames[core->depth++];
	*frame = (struct interrupt_frame){ .name = name,
					   .meaning = meaning,
					   .use = USE_IRQ,
					   .has_one_job = meaning == MEANING_IRQ_ENTRY,
					   .begin_ns = event->time_ns };
	if (meaning == MEANING_SOFTIRQ_ENTRY) {
		int64_t vector = event_integer(event, 0);

		frame->use = USE_SOFTIRQ;
		frame->runs_timers = vector == SOFTIRQ_TIMER || vector == SOFTIRQ_HRTIMER;
		frame->has_one_job = vector == SOFTIRQ_BLOCK || vector == SOFTIRQ_IRQ_POLL;
	} else if (meaning == MEANING_TIMER_ENTRY) {
		timer_place(frame, core->depth > 1 ? frame - 1 : NULL, event);
	}
	return frame->name;
}

static void interrupt_count(struct system *system, const struct core *core,
			    const struct interrupt_frame *frame)
{
	struct interrupt *interrupt = system->last_interrupt;

	if (!interrupt || interrupt->name != frame->name)
		interrupt = g_hash_table_lookup(system->interrupts, frame->name);
	if (!interrupt) {
		interrupt = g_new0(struct interrupt, 1);
		interrupt->name = frame->name;
		interrupt->use = frame->use;
		g_hash_table_insert(system->interrupts, (void *)frame->name, interrupt);
	}
	system->last_interrupt = interrupt;
	if (tally_add(&interrupt->tally, frame->begin_ns, frame->own_ns)) {
		interrupt->max_cpu = core->number;
		interrupt->max_thread = system->machine->running[core->number];
	}
}

const char *interrupts_take_exit(struct system *system, const struct event *event)
{
	struct core *core = core_get(system, event->cpu);
	unsigned int depth = core->depth;
	struct interrupt_frame *frame;

	while (depth && core->frames[depth - 1].meaning + 1 != event->type->meaning)
		depth--;
	if (depth <= core->completion.depth)
		core->completion.disk = NULL;
	if (!depth)
		return taker_of(core);
	core_advance(core, event->time_ns);
	frame = &core->frames[depth - 1];
	/* If an exit is missing above the frame, nothing says which of the two had that time. */
	if (frame->is_part)
		frame[-1].own_ns += frame->own_ns;
	else if (depth == core->depth)
		interrupt_count(system, core, frame);
	core->depth = depth - 1;
	return taker_of(core);
}

void interrupts_report(struct system *system, json_t *report)
{
	GHashTableIter all;
	void *value;

	g_hash_table_iter_init(&all, system->interrupts);
	while (g_hash_table_iter_next(&all, NULL, &value)) {
		const struct interrupt *interrupt = value;
		json_t *row = json_pack("{so ss si so}", "name", row_name(system, interrupt->name),
					"kind", interrupt->use == USE_IRQ ? "irq" : "softirq",
					"max_cpu", interrupt->max_cpu, "max_thread",
					system->hooks.describe(interrupt->max_thread));

		row_add(report, "interrupts", tally_describe(system, &interrupt->tally, row));
	}
}
