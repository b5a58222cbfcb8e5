// SPDX-License-Identifier: MIT
/*
 * Tells Perfetto what ran on each CPU.
 *
 * Perfetto believes that it has every switch, and has no way to leave a time blank. So wherever the
 * trace does not show what ran, this file switches the CPU to a stand-in thread, and gives the
 * threads whose state is not known a state that no real thread has. An event that cannot be passed
 * on as it is becomes a generic event.
 */
#include "tools/export/schedule.h"

/* Perfetto spells this prev_state, which is asleep and stopped, as "ST". */
#define STATE_UNKNOWN 0x5

/* These are the same in all kernels. */
#define STATE_RUNNABLE 0x0
#define STATE_SLEEPING 0x1
#define STATE_EXITED 0x10

static enum shown_state state_after(int64_t state)
{
	if (state == STATE_UNKNOWN)
		return SHOWN_UNKNOWN;
	if (state & STATE_DEAD)
		return SHOWN_DEAD;
	return state & STATE_ASLEEP ? SHOWN_BLOCKED : SHOWN_RUNNABLE;
}

/* Switches from the thread that the CPU shows, which is left in @state, to @next. */
static void switch_write(struct exporter *exporter, int number, int64_t time_ns, int64_t state,
			 struct actor *next)
{
	struct sched_cpu *cpu = &exporter->sched.cpus[number];
	struct party from = party_of(cpu->shown, number), to = party_of(next, number);

	ftrace_switch(&exporter->ftrace, &(struct origin){ number, time_ns, from.tid }, &from,
		      state, &to);
	state_set(&exporter->sched, cpu->shown, state_after(state), number);
	state_set(&exporter->sched, next, SHOWN_RUNNING, number);
	cpu->shown = next;
	cpu->seen_ns = time_ns;
	cpu->has_switch = true;
}

/* Shows the CPU's thread as running only until its last event there. */
static void cpu_vacate(struct exporter *exporter, int number)
{
	struct sched_cpu *cpu = &exporter->sched.cpus[number];

	if (cpu->shown)
		switch_write(exporter, number, cpu->seen_ns, STATE_UNKNOWN, NULL);
}

/* The thread has turned up on another CPU, so the switch that ended its earlier run is missing. */
static void actor_release(struct exporter *exporter, struct actor *actor)
{
	if (actor->state == SHOWN_RUNNING)
		cpu_vacate(exporter, actor->cpu);
}

/* Shows a thread as running from an event of its own, when the switch to it is missing. */
static void actor_arrive(struct exporter *exporter, struct actor *actor, const struct event *event)
{
	actor_release(exporter, actor);
	wake_forget(actor);
	switch_write(exporter, event->cpu, event->time_ns, STATE_UNKNOWN, actor);
}

/* Another thread has fired an event on the CPU, which shows that the trace leaves out switches. */
static void cpu_contradict(struct exporter *exporter, int number)
{
	exporter->sched.is_partial = true;
	exporter->sched.cpus[number].shown->is_tracked = false;
	cpu_vacate(exporter, number);
}

static void switch_take(struct exporter *exporter, const struct event *event, struct actor *prev)
{
	struct actor *next =
		(struct actor *)event->type->machine
			->running[(unsigned int)event->cpu / exporter->events.machines->len];
	struct sched *sched = &exporter->sched;
	struct sched_cpu *cpu = &sched->cpus[event->cpu];
	int64_t state = event_integer(event, PREV_STATE), now_ns = event->time_ns;
	bool shows_prev, shows_next;

	prev->is_scheduled = true;
	priority_take(prev, event, PREV_PRIORITY);
	priority_take(next, event, NEXT_PRIORITY);
	if (cpu->shown && cpu->shown != prev)
		cpu_contradict(exporter, event->cpu);
	/* The idle task is never tracked, so the other thread is why the switch was recorded. */
	prev->is_tracked |= !tid_of(next);
	next->is_tracked |= !tid_of(prev);
	shows_prev = is_followed(sched, prev, now_ns);
	shows_next = is_followed(sched, next, now_ns);

	if (!shows_prev) {
		cpu_vacate(exporter, event->cpu);
	} else if (!cpu->shown && cpu->has_switch) {
		actor_arrive(exporter, prev, event);
	} else if (!cpu->shown) {
		actor_release(exporter, prev);
		cpu->shown = prev;
	}
	if (shows_next && next != prev)
		actor_release(exporter, next);
	if (shows_prev || shows_next)
		switch_write(exporter, event->cpu, now_ns, shows_prev ? state : STATE_UNKNOWN,
			     shows_next ? next : NULL);
	if (!shows_prev || !shows_next)
		ftrace_generic(&exporter->ftrace,
			       &(struct origin){ event->cpu, now_ns, tid_of(prev) }, event);
	if (shows_next && next->wake_flow)
		wake_finish(exporter, next, now_ns);
	wake_forget(next);
	if (prev->state != SHOWN_BLOCKED)
		wake_forget(prev);
	cpu->left = prev;
	cpu->depth = 0;
}

/* Takes an event as proof that its thread is running. */
static void presence_take(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	enum meaning meaning = event->type->meaning;
	struct sched *sched = &exporter->sched;
	struct sched_cpu *cpu = &sched->cpus[event->cpu];

	/* The kernel records a switch a little before it makes it. */
	if (actor == cpu->left && !meaning_is_call(meaning))
		return;
	cpu->left = NULL;
	if (cpu->shown && cpu->shown != actor)
		cpu_contradict(exporter, event->cpu);
	/* Of an untracked thread, tracking keeps only switches, wake-ups and the hardware's events.
	 */
	if (meaning != MEANING_WAKING && meaning != MEANING_WAKEUP &&
	    !meaning_is_of_system(meaning)) {
		actor->is_tracked = true;
		sched->is_partial &= tid_of(actor) != 0;
	}
	if (!is_followed(sched, actor, event->time_ns))
		cpu_vacate(exporter, event->cpu);
	else if (!cpu->shown)
		actor_arrive(exporter, actor, event);
	cpu->seen_ns = event->time_ns;
}

/* Returns false if Perfetto is not to make a slice of the event, since its partner may be lost. */
static bool interrupt_take(struct sched *sched, const struct event *event, bool is_entry,
			   unsigned int *nr_open)
{
	struct sched_cpu *cpu = &sched->cpus[event->cpu];

	if (event->time_ns < sched->blind_until_ns)
		return false;
	if (is_entry)
		cpu->depth++;
	else if (cpu->depth)
		cpu->depth--;
	if (nr_open && is_entry)
		++*nr_open;
	else if (nr_open && *nr_open)
		--*nr_open;
	return true;
}

static struct actor *subject_of(struct exporter *exporter, const struct event *event)
{
	return (struct actor *)threads_get(&exporter->threads, event, event_integer(event, 0),
					   NULL);
}

static void dumped_thread_take(struct exporter *exporter, const struct event *event)
{
	subject_of(exporter, event)->is_tracked = true;
	exporter->sched.dump_has_threads = true;
	exporter->sched.dump_is_whole |= event_integer(event, 0) == KTHREADD_TID;
}

/* The state dump lists only the tracked threads exactly when only their switches are recorded. */
static void dump_take(struct exporter *exporter, const struct event *event, enum dump_part part)
{
	struct sched *sched = &exporter->sched;

	if (part == DUMP_START) {
		/* The session may have been stopped since the latest event. */
		if (sched->has_dump)
			schedule_forget(exporter, sched->last_ns, sched->last_ns);
		sched->has_dump = true;
		sched->dump_has_threads = sched->dump_is_whole = false;
		for (guint i = 0; i < exporter->threads.all->len; i++)
			((struct actor *)exporter->threads.all->pdata[i])->is_tracked = false;
	} else if (part == DUMP_END && sched->has_dump && sched->dump_has_threads) {
		sched->is_partial = !sched->dump_is_whole;
	} else if (event->type->meaning == MEANING_TASK_STATE) {
		dumped_thread_take(exporter, event);
	}
}

/* The start and the end of a state dump are not recalled, and nothing is shown during one. */
void schedule_recall(struct exporter *exporter, const struct event *event)
{
	if (event->type->meaning == MEANING_FORK) {
		subject_of(exporter, event)->is_tracked = true;
	} else if (event->type->meaning == MEANING_TASK_STATE) {
		dumped_thread_take(exporter, event);
		exporter->sched.is_partial = !exporter->sched.dump_is_whole;
	}
}

/* Takes an event that is no switch and no wake-up. Returns whether Perfetto may interpret it. */
static bool other_take(struct exporter *exporter, const struct event *event)
{
	enum meaning meaning = event->type->meaning;
	struct sched *sched = &exporter->sched;
	struct sched_cpu *cpu = &sched->cpus[event->cpu];

	switch (meaning) {
	case MEANING_FORK:
		subject_of(exporter, event)->is_tracked = true;
		return true;
	case MEANING_IRQ_ENTRY:
	case MEANING_IRQ_EXIT:
		return interrupt_take(sched, event, meaning == MEANING_IRQ_ENTRY, &cpu->nr_irqs);
	case MEANING_SOFTIRQ_ENTRY:
	case MEANING_SOFTIRQ_EXIT:
		return interrupt_take(sched, event, meaning == MEANING_SOFTIRQ_ENTRY,
				      &cpu->nr_softirqs);
	case MEANING_VECTOR_ENTRY:
	case MEANING_TIMER_ENTRY:
		return interrupt_take(sched, event, true, NULL);
	case MEANING_VECTOR_EXIT:
	case MEANING_TIMER_EXIT:
		return interrupt_take(sched, event, false, NULL);
	default:
		return true;
	}
}

/* Goes on to the snapshot that covers @time_ns, or else to the next one. */
static void coverage_advance(struct exporter *exporter, int64_t time_ns)
{
	const GPtrArray *snapshots = exporter->events.kernel_snapshots;
	const struct trace_facts *next = NULL;
	struct sched *sched = &exporter->sched;

	for (guint i = 0; i < snapshots->len; i++) {
		const struct trace_facts *snapshot = snapshots->pdata[i];

		if (snapshot->covered_end_ns >= time_ns &&
		    (!next || snapshot->covered_begin_ns < next->covered_begin_ns))
			next = snapshot;
	}
	if (next && next->covered_begin_ns > sched->covered_until_ns)
		schedule_forget(exporter, sched->last_ns, next->covered_begin_ns);
	sched->covered_until_ns = next ? next->covered_end_ns : INT64_MAX;
}

void schedule_take(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	const struct trace_facts *trace = event->type->layout->trace;
	enum dump_part part = fields_shape(&exporter->fields, event)->dump_part;
	enum meaning meaning = event->type->meaning;
	struct sched *sched = &exporter->sched;

	/* Nothing was kept of the time between two snapshots, unless they overlap. */
	if (trace->has_coverage && event->time_ns > sched->covered_until_ns)
		coverage_advance(exporter, event->time_ns);
	else if (unlikely(trace != sched->trace) && trace->is_snapshot && !trace->has_coverage)
		schedule_forget(exporter, sched->last_ns, sched->last_ns);
	sched->trace = trace;
	sched->nr_cpus = MAX(sched->nr_cpus, event->cpu + 1);
	if (part)
		dump_take(exporter, event, part);
	else if (meaning == MEANING_SWITCH)
		switch_take(exporter, event, actor);
	else if (actor && names_its_thread(event) &&
		 exporter->events.declared_meanings[MEANING_SWITCH])
		presence_take(exporter, event, actor);
	sched->last_ns = event->time_ns;
	sched->has_events = true;

	if (meaning == MEANING_WAKING || meaning == MEANING_WAKEUP) {
		wake_take(exporter, event, actor);
	} else if (meaning != MEANING_SWITCH && !(actor && meaning_is_call(meaning))) {
		struct origin origin = origin_of(exporter, event, actor);

		if (other_take(exporter, event))
			ftrace_event(&exporter->ftrace, &origin, event);
		else
			ftrace_generic(&exporter->ftrace, &origin, event);
	}
}

/* Only a switch away from a thread can set its state, so it first gets a run of no length. */
static void sleeper_show(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	struct actor *shown = exporter->sched.cpus[event->cpu].shown;

	switch_write(exporter, event->cpu, event->time_ns, shown ? STATE_RUNNABLE : STATE_UNKNOWN,
		     actor);
	switch_write(exporter, event->cpu, event->time_ns, STATE_SLEEPING, shown);
}

/* The observer does not see what runs between the threads that it watches. */
static void observed_take(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	struct sched_cpu *cpu = &exporter->sched.cpus[event->cpu];
	enum meaning meaning = event->type->meaning;

	/* After an exec, the thread is another actor. */
	if (cpu->shown && cpu->shown != actor && !cpu->shown->base.thread.user_key &&
	    tid_of(cpu->shown) == tid_of(actor)) {
		cpu->shown->state = SHOWN_UNKNOWN;
		cpu->shown = actor;
		actor->is_tracked = true;
		state_set(&exporter->sched, actor, SHOWN_RUNNING, event->cpu);
	}
	if (!actor->is_tracked)
		return;
	if (cpu->shown != actor || meaning == MEANING_THREAD_ON) {
		cpu_vacate(exporter, event->cpu);
		actor_arrive(exporter, actor, event);
	}
	cpu->seen_ns = event->time_ns;
	if (meaning == MEANING_THREAD_EXIT)
		switch_write(exporter, event->cpu, event->time_ns, STATE_EXITED, NULL);
	else if (meaning == MEANING_THREAD_OFF)
		switch_write(exporter, event->cpu, event->time_ns,
			     event_integer(event, 0) ? STATE_RUNNABLE : STATE_SLEEPING, NULL);
}

void schedule_observe(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	bool is_observed = machine_is_observed(event->type->machine);
	enum meaning meaning = event->type->meaning;
	struct sched *sched = &exporter->sched;

	if (event->cpu < 0 || tid_of(actor) <= 0 ||
	    !(is_observed ||
	      (sched->has_events && exporter->events.declared_meanings[MEANING_SWITCH])))
		return;
	actor->is_tracked |= meaning_is_of_thread(meaning);
	if (event->time_ns < sched->blind_until_ns)
		return;
	sched->nr_cpus = MAX(sched->nr_cpus, event->cpu + 1);
	if (meaning == MEANING_THREAD_FOUND && !event_integer(event, 0) &&
	    actor->state == SHOWN_UNKNOWN)
		sleeper_show(exporter, event, actor);
	else if (is_observed && (!event_is_replayed(event) || meaning == MEANING_STACK_RUNNING))
		observed_take(exporter, event, actor);
	sched->last_ns = event->time_ns;
}

/* The trace of one machine may end long before that of another. */
static int64_t recorded_until_ns(const struct machine *machine, int64_t time_ns)
{
	return machine->has_others && machine->has_kernel && !machine->nr_kernel_streams ?
		       MIN(machine->kernel_last_ns, time_ns) :
		       time_ns;
}

static void cpu_forget(struct exporter *exporter, int number, int64_t time_ns)
{
	struct sched_cpu *cpu = &exporter->sched.cpus[number];
	struct origin origin = { number, time_ns, party_of(cpu->shown, number).tid };

	for (; cpu->nr_irqs; cpu->nr_irqs--)
		ftrace_exit(&exporter->ftrace, &origin, MEANING_IRQ_EXIT);
	for (; cpu->nr_softirqs; cpu->nr_softirqs--)
		ftrace_exit(&exporter->ftrace, &origin, MEANING_SOFTIRQ_EXIT);
	if (cpu->shown && is_followed(&exporter->sched, cpu->shown, time_ns))
		cpu->seen_ns = MAX(cpu->seen_ns,
				   recorded_until_ns(cpu->shown->base.thread.machine, time_ns));
	cpu_vacate(exporter, number);
	cpu->left = NULL;
	cpu->depth = 0;
}

/*
 * A thread may have run on the CPU whose events are missing, so all threads' states end. Only a
 * switch away from a thread can set its state, so a thread that is not running first gets a run of
 * no length.
 */
void schedule_forget(struct exporter *exporter, int64_t begin_ns, int64_t end_ns)
{
	struct sched *sched = &exporter->sched;

	begin_ns = MAX(begin_ns, sched->last_ns);
	for (int number = 0; number < sched->nr_cpus; number++)
		cpu_forget(exporter, number, begin_ns);
	for (guint i = 0; i < sched->stated->len; i++) {
		struct actor *actor = sched->stated->pdata[i];

		if (actor->state == SHOWN_RUNNABLE || actor->state == SHOWN_BLOCKED) {
			switch_write(exporter, actor->cpu, begin_ns, STATE_UNKNOWN, actor);
			cpu_vacate(exporter, actor->cpu);
		}
		wake_forget(actor);
		actor->is_listed = false;
	}
	g_ptr_array_set_size(sched->stated, 0);
	sched->blind_until_ns = MAX(sched->blind_until_ns, MAX(begin_ns, end_ns));
	sched->has_events = false;
}

void schedule_init(struct exporter *exporter)
{
	struct sched *sched = &exporter->sched;

	sched->stated = g_ptr_array_new();
	sched->last_ns = sched->blind_until_ns = sched->covered_until_ns = INT64_MIN;
	sched->wakes_name = perfetto_name(&exporter->perfetto, INTERN_EVENT_NAME, "wakes");
	sched->woken_name = perfetto_name(&exporter->perfetto, INTERN_EVENT_NAME, "woken");
}
