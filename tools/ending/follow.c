// SPDX-License-Identifier: MIT
#include "tools/ending/follow.h"

#include "tools/ending/last-state.h"

/* An idle kernel thread sleeps uninterruptibly too, and then has this bit of prev_state. */
#define STATE_NO_LOAD 0x400

#define TAIL_NS (250 * (int64_t)NS_PER_MS)

/* Returns the CPU of the stream that has the loss, or -1. */
static int loss_cpu(const struct trace_loss *loss)
{
	const char *suffix = loss->stream ? strrchr(loss->stream, '_') : NULL;
	guint64 cpu;

	return suffix && g_ascii_string_to_unsigned(suffix + 1, 10, 0, MAX_CPUS - 1, &cpu, NULL) ?
		       (int)cpu :
		       -1;
}

static void loss_take(struct ending *ending, const struct trace_loss *loss)
{
	int64_t end_ns = loss->has_times ? loss->end_ns : INT64_MAX;
	int64_t *until_ns = &ending->lost_until_ns[loss->kernel];

	/* A reset drops cache lines from the last records. That only makes the doubtful end longer.
	 */
	if (loss->has_times && ending->whole_ns != INT64_MAX &&
	    loss->begin_ns >= ending->machine->written_back_ns - TAIL_NS) {
		ending->whole_ns = MIN(ending->whole_ns, loss->begin_ns);
		return;
	}
	*until_ns = MAX(*until_ns, end_ns);
	if (!loss->kernel)
		return;
	until_ns = loss_cpu(loss) < 0 ? &ending->all_lost_until_ns :
					&last_cpu_get(ending, loss_cpu(loss))->lost_until_ns;
	*until_ns = MAX(*until_ns, end_ns);
}

void ending_take_loss(struct analysis *analysis, const struct trace_loss *loss)
{
	const GPtrArray *machines = analysis->events.machines;

	for (guint i = 0; i < machines->len; i++) {
		const struct machine *machine = machines->pdata[i];

		if (machine->ended && loss_blinds(loss) && loss_concerns(loss, machines, machine))
			loss_take(ending_get(analysis, machine), loss);
	}
}

static void state_change(struct ending *ending, struct last_thread *thread, enum task_state state,
			 int cpu, int64_t now_ns)
{
	bool was_awake = thread->state != TASK_UNKNOWN && thread->state != TASK_BLOCKED;

	thread->has_moved |= thread->ran_ns && thread->cpu != cpu;
	if (!was_awake || !last_cpu_covers(ending, thread->cpu, thread->since_ns)) {
		thread->awake_ns = now_ns;
		thread->ran_ns = 0;
		thread->has_moved = false;
	} else if (thread->state == TASK_RUNNING) {
		thread->ran_ns += now_ns - thread->since_ns;
	}
	/* It may have returned from its call on a CPU whose events are gone. */
	if (thread->state != TASK_RUNNING &&
	    !ending_covers(ending, ending->kernel_trace, thread->since_ns))
		thread->syscall = NULL;
	if (state == TASK_RUNNING && (!thread->home_ns || thread->home_cpu != cpu)) {
		thread->home_cpu = cpu;
		thread->home_ns = now_ns;
	}
	thread->state = state;
	thread->cpu = cpu;
	thread->since_ns = now_ns;
	thread->began_earlier = false;
}

/* The event shows that @thread, which may be NULL, has the CPU, whatever was known before. */
static void presence_take(struct ending *ending, struct last_cpu *cpu, const struct event *event,
			  struct last_thread *thread)
{
	struct last_thread *other = cpu->current;

	if (thread && other == thread && thread->state == TASK_RUNNING &&
	    thread->cpu == event->cpu && last_cpu_covers(ending, event->cpu, thread->since_ns))
		return;
	if (other && other->state == TASK_RUNNING && other->cpu == event->cpu) {
		other->state = TASK_UNKNOWN;
		other->syscall = NULL;
	}
	cpu->current = thread;
	cpu->depth = 0;
	if (!thread)
		return;
	thread->state = TASK_UNKNOWN;
	thread->syscall = NULL;
	state_change(ending, thread, TASK_RUNNING, event->cpu, event->time_ns);
	thread->began_earlier = true;
}

static void switch_take(struct ending *ending, struct last_cpu *cpu, const struct event *event,
			struct last_thread *previous)
{
	struct last_thread *next = last_thread_get(ending, ending->machine->running[event->cpu]);
	int64_t state = event_integer(event, PREV_STATE);

	presence_take(ending, cpu, event, previous);
	state_change(ending, previous, state & STATE_ASLEEP ? TASK_BLOCKED : TASK_PREEMPTED,
		     event->cpu, event->time_ns);
	previous->uninterruptible = state & STATE_UNINTERRUPTIBLE && !(state & STATE_NO_LOAD);
	previous->priority = priority_of(event, PREV_PRIORITY);
	/* Its leaving of another CPU is missing. */
	if (next->state == TASK_RUNNING)
		next->state = TASK_UNKNOWN;
	state_change(ending, next, TASK_RUNNING, event->cpu, event->time_ns);
	next->priority = priority_of(event, NEXT_PRIORITY);
	cpu->current = next;
	cpu->depth = 0;
}

static void move_take(struct ending *ending, const struct event *event)
{
	bool is_wake = event->type->meaning != MEANING_MIGRATE;
	struct last_thread *thread = last_thread_get(
		ending, threads_get(&ending->analysis->threads, event, event_integer(event, 0),
				    is_wake ? event_text(event, WOKEN_NAME) : NULL));
	int64_t cpu = event_integer(event, is_wake ? WOKEN_CPU : 1);

	if (cpu < 0 || cpu >= MAX_CPUS || thread->state == TASK_RUNNING)
		return;
	if (is_wake && (thread->state == TASK_BLOCKED || thread->state == TASK_UNKNOWN ||
			!ending_covers(ending, ending->kernel_trace, thread->since_ns))) {
		state_change(ending, thread, TASK_WOKEN, (int)cpu, event->time_ns);
		thread->priority = priority_of(event, WOKEN_PRIORITY);
	} else if (thread->state != TASK_BLOCKED) {
		thread->has_moved |= thread->ran_ns && thread->cpu != cpu;
		thread->cpu = (int)cpu;
	}
}

static void interrupt_enter(struct last_cpu *cpu, const struct event *event)
{
	if (!cpu->depth)
		cpu->interrupt_ns = event->time_ns;
	if (cpu->depth < MAX_NESTED_INTERRUPTS)
		cpu->interrupts[cpu->depth++] = interrupt_name(event);
}

static json_t *panic_text(const struct event *event, const char *name)
{
	const char *text = field_text(field_member(event_payload(event), name));

	return wire_text(text ? text : "");
}

static void panic_take(struct ending *ending, struct last_cpu *cpu, const struct event *event)
{
	int64_t tid = field_integer(field_member(event_payload(event), "tid"), -1);
	struct thread *thread = NULL;

	if (tid >= 0 && tid <= MAX_PID) {
		thread = threads_get(&ending->analysis->threads, event, tid,
				     field_text(field_member(event_payload(event), "comm")));
		if (!cpu->current || &cpu->current->task->base.thread != thread)
			presence_take(ending, cpu, event, last_thread_get(ending, thread));
	}
	json_decref(ending->panic);
	ending->panic = json_pack("{so so si so}", "message", panic_text(event, "message"),
				  "thread", thread_describe(thread), "cpu", event->cpu, "console",
				  panic_text(event, "console"));
}

/* With these contexts, a CPU's thread is known even if its last switch has been overwritten. */
static void contexts_take(struct ending *ending, struct last_cpu *cpu, const struct event *event,
			  struct last_thread *thread)
{
	const struct field_type *contexts = event->type->layout->context;
	struct field_ref priority = { 0 };

	if (!event_context_integer(event, CONTEXT_INTERRUPT, -1))
		cpu->depth = 0;
	if (!thread || !event->type->contexts[CONTEXT_TID].member)
		return;
	presence_take(ending, cpu, event, thread);
	if (contexts)
		priority = field_member(event_contexts(event), "prio");
	if (priority.type)
		thread->priority = priority_from(field_integer(priority, INT_MAX));
}

static void kernel_event_take(struct ending *ending, struct last_cpu *cpu,
			      const struct event *event, struct last_thread *thread)
{
	enum meaning meaning = event->type->meaning;

	ending->kernel_trace = event->type->layout->trace;
	if (!meaning && !strcmp(event->type->name, "weft_panic")) {
		panic_take(ending, cpu, event);
		return;
	}
	/* What a program's earlier events said of the CPU may have changed in the overwritten part.
	 */
	if (!cpu->has_kernel_event && cpu->current &&
	    !ending_covers(ending, ending->kernel_trace, cpu->current->since_ns))
		presence_take(ending, cpu, event, NULL);
	cpu->has_kernel_event = true;
	if (meaning == MEANING_SWITCH && thread) {
		switch_take(ending, cpu, event, thread);
		return;
	}
	contexts_take(ending, cpu, event, thread);
	if (meaning == MEANING_WAKING || meaning == MEANING_WAKEUP || meaning == MEANING_MIGRATE) {
		move_take(ending, event);
	} else if (meaning == MEANING_IRQ_ENTRY || meaning == MEANING_SOFTIRQ_ENTRY ||
		   meaning == MEANING_VECTOR_ENTRY || meaning == MEANING_TIMER_ENTRY) {
		interrupt_enter(cpu, event);
	} else if (meaning == MEANING_IRQ_EXIT || meaning == MEANING_SOFTIRQ_EXIT ||
		   meaning == MEANING_VECTOR_EXIT || meaning == MEANING_TIMER_EXIT) {
		cpu->depth -= cpu->depth > 0;
	} else if (cpu->current &&
		   (meaning == MEANING_SYSCALL_ENTRY || meaning == MEANING_SYSCALL_EXIT)) {
		cpu->current->syscall = meaning == MEANING_SYSCALL_ENTRY &&
							!strstr(event->type->subject, "sigreturn") ?
						event->type->subject :
						NULL;
		cpu->current->syscall_ns = event->time_ns;
	}
}

void ending_take(struct analysis *analysis, const struct event *event, struct thread *thread)
{
	struct ending *ending = ending_get(analysis, event->type->machine);
	struct last_thread *last = thread ? last_thread_get(ending, thread) : NULL;
	struct last_cpu *cpu;

	/* The daemon writes the kernel's state dump, on no CPU's behalf. */
	if (event->cpu < 0 || event_is_replayed(event) ||
	    event->type->meaning == MEANING_TASK_STATE || event->type->meaning == MEANING_TASK_IDS)
		return;
	cpu = last_cpu_get(ending, event->cpu);
	cpu->event_ns = event->time_ns;
	ending->last_ns = MAX(ending->last_ns, event->time_ns);
	if (event->type->kernel) {
		kernel_event_take(ending, cpu, event, last);
		return;
	}
	if (!last || thread->tid <= 0)
		return;
	last->trace = event->type->layout->trace;
	last_locks_take(ending, event, last);
	if (!ending->machine->declared_meanings[MEANING_SWITCH] || !thread_is_joined(thread))
		return;
	presence_take(ending, cpu, event, last);
	last->syscall = NULL;
	cpu->depth = 0;
}
