// SPDX-License-Identifier: MIT
/* Follows each thread through the scheduler's and the interrupts' events, into its history. */
#include <string.h>

#include "tools/report/analysis.h"

/*
 * No event marks the end of a page fault. The time between two faults that are closer than this
 * counts as faulting.
 */
#define FAULT_GAP_NS 200000

static void switch_out(struct analysis *analysis, const struct event *event, struct task *task)
{
	int64_t state = event_integer(event, PREV_STATE);

	if (task->was_runnable)
		task_place(task, TASK_RUNNING, event->cpu);
	if (!task_runs_on(task, event->cpu))
		task_doubt(task);
	task_change(analysis, task, state & STATE_ASLEEP ? TASK_BLOCKED : TASK_PREEMPTED,
		    event->cpu, event->time_ns);
	if (unlikely(task->stall.what))
		reclaim_take_switch(system_of(analysis, event->type->machine), event,
				    &task->base.thread, &task->stall);
	task->uninterruptible = state & STATE_UNINTERRUPTIBLE;
	task->priority = priority_of(event, PREV_PRIORITY);
}

void sched_take_death(struct analysis *analysis, struct task *task)
{
	lives_take(analysis, task);
	threads_retire(&analysis->threads, &task->base.thread);
	task_doubt(task);
	task->syscall = NULL;
	task->in_condition = false;
	retention_bury(analysis, task);
}

static void switch_in(struct analysis *analysis, const struct event *event, struct task *task)
{
	uint8_t priority = priority_of(event, NEXT_PRIORITY);

	if (task->state == TASK_RUNNING)
		task_doubt(task);
	/* A thread that was found asleep, and runs with no wake-up, had been woken already. */
	if (task->state == TASK_BLOCKED && task->found_ns == task->since_ns &&
	    event->type->machine->declared_meanings[MEANING_WAKING])
		task_doubt(task);
	if (task->state == TASK_WOKEN && task->has_woken_ns)
		histogram_add(&task->wake_latency, event->time_ns - task->woken_ns);
	task_advance(analysis, task, event->time_ns);
	if ((task->state == TASK_PREEMPTED || task->state == TASK_WOKEN) && task->cpu != event->cpu)
		history_forget_queue(&task->history, task->cpu);
	/* It may have inherited the priority of a thread that waits for it. */
	if (priority != task->priority)
		history_forget_priority(&task->history);
	task_change(analysis, task, TASK_RUNNING, event->cpu, event->time_ns);
	task->waker = (struct cause){ 0 };
	task->priority = priority;
}

static void switch_take(struct analysis *analysis, const struct event *event, struct task *previous)
{
	struct task *next = task_of(event->type->machine->running[event->cpu]);
	struct cpu *cpu = cpu_of(event->type->machine, event->cpu);

	if (cpu->current != previous && task_is_followed(cpu->current) &&
	    task_runs_on(cpu->current, event->cpu))
		task_doubt(cpu->current);
	cpu->earlier = cpu->current != previous ? (struct thread *)cpu->current : NULL;
	processors_of(event->type->machine)->lacks_switches |=
		cpu->earlier && event->type->layout->trace->is_wefts;
	processors_of(event->type->machine)->is_lttngs = !event->type->layout->trace->is_wefts;
	/* A task that has changed its priority while it ran counts with the higher one. */
	if (previous)
		previous->priority =
			cpu->current == previous ?
				MIN(previous->priority, priority_of(event, PREV_PRIORITY)) :
				0;
	cpu->current = previous;
	for (const GList *waiter = cpu->queue.head; waiter; waiter = waiter->next)
		task_advance(analysis, waiter->data, event->time_ns);
	cpu->earlier = NULL;
	if (task_is_followed(previous))
		switch_out(analysis, event, previous);
	if (task_is_followed(next))
		switch_in(analysis, event, next);
	cpu->current = next;
	cpu->depth = 0;
	load_take_switch(system_of(analysis, event->type->machine), event,
			 (struct thread *)previous, (struct thread *)next);
}

/*
 * Without the context "interrupt", only the events of all kinds of interrupt show that a CPU is in
 * none. A trace of Weft's may have those only for the threads that it tracks.
 */
static bool shows_interrupts(const struct event *event, const struct task *running)
{
	const bool *has = event->type->machine->declared_meanings;

	return (has[MEANING_TIMER_ENTRY] || has[MEANING_VECTOR_ENTRY]) &&
	       (has[MEANING_IRQ_ENTRY] || has[MEANING_SOFTIRQ_ENTRY]) && running &&
	       cpu_of(event->type->machine, event->cpu)->current == running &&
	       (!event->type->layout->trace->is_wefts || running->traced ||
		running->was_interrupted);
}

/*
 * Finds who woke a task. A wake-up from an interrupt is recorded under the task that happened to be
 * interrupted, which must not be named as the waker.
 */
static struct cause waker_find(struct analysis *analysis, const struct event *event,
			       const struct task *running)
{
	int64_t level = event_context_integer(event, CONTEXT_INTERRUPT, -1);
	const struct cpu *cpu = cpu_of(event->type->machine, event->cpu);

	if (cpu->depth && level)
		return (struct cause){ .detail = cpu->interrupts->pdata[cpu->depth - 1] };
	/* Without its id, the event may be from any task that the trace leaves out. */
	if (running && !event->type->contexts[CONTEXT_TID].member && task_may_hide_others(running))
		running = NULL;
	if (level > 0 || (running && !running->base.thread.tid))
		return (struct cause){ .detail = waker_interrupt };
	if (running && (!level || shows_interrupts(event, running)))
		return (struct cause){ .by = &running->base.thread };
	analysis->lacked_waker |= running != NULL;
	return (struct cause){ 0 };
}

/* Returns the block request whose end has woken the task, or NULL. */
static const char *request_find(struct analysis *analysis, const struct event *event,
				const struct task *task)
{
	const struct sleeper sleeper = { &task->base.thread, task->syscall, task->uninterruptible };

	if (task->state != TASK_BLOCKED ||
	    !event->type->machine->declared_meanings[MEANING_REQUEST_COMPLETE])
		return NULL;
	return requests_find_waker(system_of(analysis, event->type->machine), event, &sleeper);
}

static void waker_take(struct analysis *analysis, const struct event *event, struct task *task,
		       const struct task *running)
{
	const char *request = request_find(analysis, event, task);

	task->waker = request ? (struct cause){ .detail = request } :
				waker_find(analysis, event, running);
	analysis->lacked_request |=
		task->uninterruptible && task->traced && task->waker.detail &&
		task->state == TASK_BLOCKED &&
		!event->type->machine->declared_meanings[MEANING_REQUEST_COMPLETE];
}

/*
 * sched_waking names the waker, and may come just before the task has left its CPU. sched_wakeup
 * always comes after that, but perhaps on another CPU than the waker's.
 */
static void wake_take(struct analysis *analysis, const struct event *event, struct task *running)
{
	struct task *task =
		task_of(threads_get(&analysis->threads, event, event_integer(event, WOKEN_TID),
				    event_text(event, WOKEN_NAME)));
	int64_t cpu = event_integer(event, WOKEN_CPU);

	if (!task_is_followed(task) || cpu < 0 || cpu >= MAX_CPUS)
		return;
	if (event->type->meaning == MEANING_WAKING)
		waker_take(analysis, event, task, running);
	if (task->state == TASK_BLOCKED || task->state == TASK_UNKNOWN) {
		/* The latency counts from sched_waking, which a loss may have hidden. */
		task->has_woken_ns = task->state == TASK_BLOCKED ||
				     event->type->meaning == MEANING_WAKING ||
				     !events_declare(&analysis->events, "sched_waking");
		if (task->state == TASK_BLOCKED)
			sleeps_take_wake(analysis, task, event->time_ns);
		/* A thread that was found asleep has had no switch to tell its priority. */
		if (task->found_ns && !task->priority)
			task->priority = priority_of(event, WOKEN_PRIORITY);
		task_change(analysis, task, TASK_WOKEN, (int)cpu, event->time_ns);
		task->woken_ns = event->time_ns;
		task->priority = priority_of(event, WOKEN_PRIORITY);
	} else if (task->state == TASK_WOKEN && task->cpu != cpu) {
		task_change(analysis, task, TASK_WOKEN, (int)cpu, event->time_ns);
	} else if (event->type->meaning == MEANING_WAKEUP) {
		task->waker = (struct cause){ 0 };
	}
}

static void migrate_take(struct analysis *analysis, const struct event *event)
{
	struct task *task =
		task_of(threads_get(&analysis->threads, event, event_integer(event, 0), NULL));
	int64_t cpu = event_integer(event, 1);

	if ((task->state == TASK_PREEMPTED || task->state == TASK_WOKEN) && cpu >= 0 &&
	    cpu < MAX_CPUS)
		task_change(analysis, task, task->state, (int)cpu, event->time_ns);
}

static void fork_take(struct analysis *analysis, const struct event *event, struct task *parent)
{
	struct task *child =
		task_of(threads_get(&analysis->threads, event, event_integer(event, 0), NULL));
	bool is_sure = task_is_followed(parent) && parent != child &&
		       (event->type->contexts[CONTEXT_TID].member || task_is_watched(parent));

	if (!task_is_followed(child) || child->history.segments ||
	    event->time_ns <= analysis->events.first_ns)
		return;
	child->since_ns = analysis->events.first_ns;
	task_add_segment(analysis, child, event->time_ns,
			 (struct cause){ .kind = CAUSE_UNBORN,
					 .by = is_sure ? &parent->base.thread : NULL });
}

const char *interrupt_name(const struct event *event)
{
	static const char *const softirqs[] = {
		"softirq HI",	   "softirq TIMER",    "softirq NET_TX",  "softirq NET_RX",
		"softirq BLOCK",   "softirq IRQ_POLL", "softirq TASKLET", "softirq SCHED",
		"softirq HRTIMER", "softirq RCU",
	};
	uint64_t number = (uint64_t)event_integer(event, 0);
	char name[80];

	switch (event->type->meaning) {
	case MEANING_TIMER_ENTRY:
		return waker_timer;
	case MEANING_SOFTIRQ_ENTRY:
		return number < ARRAY_SIZE(softirqs) ? softirqs[number] : "a softirq";
	case MEANING_IRQ_ENTRY:
		g_strlcpy(stpcpy(name, "irq "), event_text(event, 1),
			  sizeof(name) - strlen("irq "));
		return g_intern_string(name);
	default:
		return strstr(event->type->subject, "timer") ? waker_timer : event->type->subject;
	}
}

static void interrupt_take(struct analysis *analysis, const struct event *event, struct task *task,
			   bool entry)
{
	struct system *system = system_of(analysis, event->type->machine);
	struct cpu *cpu = cpu_of(event->type->machine, event->cpu);
	const char *name;

	if (cpu->current && task_runs_on(cpu->current, event->cpu))
		task_advance(analysis, cpu->current, event->time_ns);
	if (task)
		task->was_interrupted = true;
	if (!entry) {
		cpu->depth -= cpu->depth > 0;
		cpu->taker = interrupts_take_exit(system, event);
		return;
	}
	if (!cpu->interrupts)
		cpu->interrupts = g_ptr_array_new();
	if (cpu->depth == cpu->interrupts->len)
		g_ptr_array_add(cpu->interrupts, NULL);
	name = interrupt_name(event);
	cpu->interrupts->pdata[cpu->depth++] = (void *)name;
	cpu->taker = interrupts_take_entry(system, event, (struct thread *)task, name);
}

static void speed_changed(const struct machine *machine, int number, struct speed speed, void *data)
{
	struct analysis *analysis = data;
	struct cpu *cpu = cpu_of(machine, number);

	if (!analysis->is_finishing && cpu->current && task_runs_on(cpu->current, number))
		task_advance(analysis, cpu->current, analysis->events.last_ns);
	cpu->speed = speed;
}

static bool is_always_watched(const struct thread *thread)
{
	const struct task *task = (const struct task *)thread;

	return task->traced || task->is_tracked;
}

struct system *sched_system_new(struct analysis *analysis, const struct machine *machine)
{
	const struct system_hooks hooks = { thread_describe, is_always_watched, speed_changed,
					    analysis };

	return processors_of(machine)->system = system_new(machine, &analysis->events, &hooks);
}

static NOINLINE void system_event_take(struct analysis *analysis, const struct event *event,
				       struct task *task, bool is_seen)
{
	struct system *system = system_of(analysis, event->type->machine);

	if (!meaning_is_of_reclaim(event->type->meaning)) {
		/* Without its id, the event may be from any task that the trace leaves out. */
		if (task && !event->type->contexts[CONTEXT_TID].member &&
		    task_may_hide_others(task))
			task = NULL;
		system_take(system, event, (struct thread *)task, is_seen);
	} else if (is_seen && task_is_followed(task)) {
		task_advance(analysis, task, event->time_ns);
		reclaim_take(system, event, &task->base.thread, &task->stall);
		task_note_known(task, true);
	}
}

static void fault_take(struct analysis *analysis, const struct event *event, struct task *task)
{
	static const struct cause faulting = { .kind = CAUSE_FAULTING };
	const struct cause running = {
		.kind = CAUSE_RUNNING,
		.detail = cpu_of(event->type->machine, task->cpu)->speed.words
	};

	if (task->nr_faults++ && event->time_ns - task->fault_ns < FAULT_GAP_NS &&
	    task_runs_on(task, event->cpu) && task->history.segments &&
	    event->time_ns > task->since_ns) {
		task_add_segment(analysis, task, event->time_ns, faulting);
		/* A sample's own interrupt has ended the time before it, with no fault in sight. */
		stacks_rename(task, task->fault_ns, &running, &faulting);
	}
	task_advance(analysis, task, event->time_ns);
	task->fault_ns = event->time_ns;
}

/* A thread that fires an event of its own is running, whatever the trace said before. */
static void presence_take(struct analysis *analysis, const struct event *event, struct task *task)
{
	struct cpu *cpu = cpu_of(event->type->machine, event->cpu);

	if (!cpu->covered || !thread_is_joined(&task->base.thread)) {
		if (task->state != TASK_UNKNOWN && !event_is_replayed(event))
			task_doubt(task);
		return;
	}
	if ((task_runs_on(task, event->cpu) && !cpu->depth) || event_is_replayed(event))
		return;
	task_place(task, task->was_runnable ? TASK_RUNNING : TASK_UNKNOWN, event->cpu);
	task_change(analysis, task, TASK_RUNNING, event->cpu, event->time_ns);
	cpu->current = task;
	cpu->depth = 0;
}

static void trace_begin(struct analysis *analysis, const struct event *event, struct task *task)
{
	retention_admit(analysis, task);
	task->traced_ns = event->time_ns;
	task_advance(analysis, task, event->time_ns);
}

void sched_forget(struct analysis *analysis, const struct machine *machine, int64_t now_ns)
{
	struct processors *processors = processors_of(machine);

	for (struct task *task; (task = known_task_take(machine, true));) {
		task->found_ns = 0;
		task->is_live &= !task->is_observed;
		if (!task->state && !task->syscall && !task->was_runnable && !task->stall.what)
			continue;
		task_advance(analysis, task, now_ns);
		if (task->stall.what)
			reclaim_cut(processors->system, &task->base.thread, &task->stall, now_ns);
		task_doubt(task);
		task->syscall = NULL;
		task->waker = (struct cause){ 0 };
	}
	for (struct cpu *cpu = processors->cpus; cpu < processors->cpus + processors->count;
	     cpu++) {
		cpu->current = NULL;
		cpu->depth = 0;
	}
	if (processors->system)
		system_forget(processors->system, now_ns);
}

/* Returns whether the kernel's events say what the machine's threads do at the time of @event. */
static bool kernel_is_seen(struct analysis *analysis, const struct event *event)
{
	const struct machine *machine = event->type->machine;
	struct processors *processors = processors_of(machine);

	/* The kernel's streams end at their last events, and it is recorded while the observer
	 * runs. */
	if (unlikely(!machine->nr_kernel_streams && machine->has_kernel && !event->type->kernel &&
		     !processors->has_ended) &&
	    (!meaning_is_of_thread(event->type->meaning) || analysis->events.has_snapshot ||
	     analysis->events.has_chunk)) {
		processors->has_ended = true;
		sched_forget(analysis, machine, machine->kernel_last_ns);
	}
	processors->count = MAX(processors->count, event->cpu + 1);
	return !processors->has_ended && !machine_was_blind(machine, true, event->time_ns);
}

static void state_take(struct analysis *analysis, const struct event *event, struct task *task)
{
	switch (event->type->meaning) {
	case MEANING_SWITCH:
		switch_take(analysis, event, task);
		break;
	case MEANING_WAKING:
	case MEANING_WAKEUP:
		wake_take(analysis, event, task);
		break;
	case MEANING_FORK:
		fork_take(analysis, event, task);
		break;
	case MEANING_MIGRATE:
		migrate_take(analysis, event);
		break;
	case MEANING_IRQ_ENTRY:
	case MEANING_SOFTIRQ_ENTRY:
	case MEANING_VECTOR_ENTRY:
	case MEANING_TIMER_ENTRY:
		interrupt_take(analysis, event, task, true);
		break;
	case MEANING_IRQ_EXIT:
	case MEANING_SOFTIRQ_EXIT:
	case MEANING_VECTOR_EXIT:
	case MEANING_TIMER_EXIT:
		interrupt_take(analysis, event, task, false);
		break;
	default:
		break;
	}
}

/* A state dump lists only the tracked threads exactly when only their switches are recorded. */
void sched_note_tracked(struct analysis *analysis, const struct event *event)
{
	struct processors *processors = processors_of(event->type->machine);
	int64_t tid = event_integer(event, 0);

	task_of(threads_get(&analysis->threads, event, tid, NULL))->is_tracked = true;
	if (event->type->meaning != MEANING_TASK_STATE)
		return;
	processors->has_dump = true;
	processors->dump_is_whole |= tid == KTHREADD_TID;
}

void sched_take(struct analysis *analysis, const struct event *event, struct task *task)
{
	enum meaning meaning = event->type->meaning;
	bool own = !event->type->kernel || meaning == MEANING_SYSCALL_ENTRY ||
		   meaning == MEANING_SYSCALL_EXIT;
	bool is_seen = kernel_is_seen(analysis, event);

	/* Amid a loss, a call that names no thread may not be that of the last one on its CPU. */
	if (task && own && !task->traced &&
	    (is_seen || !event->type->kernel || event->type->contexts[CONTEXT_TID].member))
		trace_begin(analysis, event, task);
	if (meaning == MEANING_FORK || meaning == MEANING_TASK_STATE)
		sched_note_tracked(analysis, event);
	if (meaning == MEANING_PAGE_FAULT && task)
		fault_take(analysis, event, task);
	else if (meaning == MEANING_PAGE_FAULT)
		processors_of(event->type->machine)->stray_fault_ns = event->time_ns;
	else if (unlikely(meaning_is_of_system(meaning)))
		system_event_take(analysis, event, task, is_seen);
	if (event->cpu < 0)
		return;
	if (!event->type->machine->declared_meanings[MEANING_SWITCH]) {
		/* The meanings of interrupts come in pairs, each entry before its exit. */
		if (is_seen && meaning >= MEANING_IRQ_ENTRY && meaning <= MEANING_TIMER_EXIT)
			interrupt_take(analysis, event, task,
				       (meaning - MEANING_IRQ_ENTRY) % 2 == 0);
		return;
	}
	cpu_of(event->type->machine, event->cpu)->covered |= event->type->kernel;
	if (unlikely(meaning_is_of_thread(meaning))) {
		if (meaning == MEANING_THREAD_FOUND && is_seen && task_is_followed(task) &&
		    event->type->machine->kernel_last_ns && thread_is_joined(&task->base.thread))
			task_take_found(analysis, task, event);
		return;
	}
	if (is_seen && own && task_is_followed(task))
		presence_take(analysis, event, task);
	if (is_seen && event->type->kernel)
		state_take(analysis, event, task);
	if (meaning == MEANING_SWITCH && task && task->base.thread.is_dead)
		sched_take_death(analysis, task);
}

static void systems_report(struct analysis *analysis)
{
	for (guint i = 0; i < analysis->threads.all->len; i++) {
		struct task *task = task_of(analysis->threads.all->pdata[i]);
		const struct machine *machine = task->base.thread.machine;

		if (task->stall.what)
			reclaim_cut(system_of(analysis, machine), &task->base.thread, &task->stall,
				    machine->kernel_last_ns);
	}
	for (guint i = 0; i < analysis->events.machines->len; i++) {
		const struct processors *processors =
			processors_of(analysis->events.machines->pdata[i]);

		if (processors->system)
			system_report(processors->system,
				      processors->has_dump && !processors->dump_is_whole &&
					      !processors->is_lttngs,
				      analysis->report);
	}
	system_report_finish(analysis->report);
}

/* The scheduler's events cover the whole machine. If any thread was traced, list only those. */
void sched_report(struct analysis *analysis)
{
	const GPtrArray *all = analysis->threads.all;
	json_t *rows = json_array();
	bool any_traced = false;

	for (guint i = 0; i < all->len; i++)
		any_traced |= task_of(all->pdata[i])->traced;
	for (guint i = 0; i < all->len; i++) {
		struct task *task = task_of(all->pdata[i]);

		/* A trace that lacks some switches may lack those that ran an untracked task. */
		if (!task->traced && !task->is_tracked &&
		    processors_of(task->base.thread.machine)->lacks_switches)
			continue;
		if (task->wake_latency.count &&
		    (analysis->options.pids ? task_is_chosen(analysis, task) :
					      task->traced == any_traced))
			json_array_append_new(
				rows,
				histogram_describe(&task->wake_latency,
						   json_pack("{so}", "thread",
							     thread_describe(all->pdata[i]))));
	}
	report_add_rows(analysis, "wakeups", rows, "max_ns");
	systems_report(analysis);
}
