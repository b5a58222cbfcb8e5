// SPDX-License-Identifier: MIT
#include "tools/ending/opening.h"

#include "tools/ending/last-state.h"
#include "tools/present/layout.h"
#include "tools/report/chain.h"
#include "tools/report/span-stats.h"

/* Of each thread, the innermost of those on its stack, and the latest of the others. */
#define MAX_SPANS 32

static json_int_t moment_of(const struct ending *ending, int64_t ns)
{
	return ns - events_origin_ns(&ending->analysis->events);
}

/* What is not sure to have lasted has the time at which it was last seen, and no duration. */
static json_t *time_describe(const struct ending *ending, int64_t since_ns, bool is_sure,
			     json_t *row)
{
	json_object_update_new(
		row, json_pack("{sI so? sb}", "at_ns", moment_of(ending, since_ns), "duration_ns",
			       is_sure ? json_integer(ending_lasted_ns(ending, since_ns)) : NULL,
			       "sure", is_sure));
	return row;
}

static json_t *party_of(const struct last_thread *thread)
{
	const struct thread *base = &thread->task->base.thread;

	return thread->priority && base->tid ? party_describe(base, thread->priority) :
					       json_pack("{so}", "thread", thread_describe(base));
}

/* Any thread may end a span that is on no stack. */
static bool span_is_sure(const struct ending *ending, const struct span *span)
{
	const struct last_thread *owner = g_hash_table_lookup(ending->threads_by_task, span->owner);

	return ending_covers(ending, span->begin.type->layout->trace, span->begin.time_ns) ||
	       (owner && span->place == PLACE_STACK && !span->begin.type->kernel &&
		last_thread_covers(ending, owner, span->begin.time_ns));
}

static void span_describe(const struct ending *ending, const struct span *span, json_t *rows)
{
	g_autoptr(GString) fields = g_string_new("");
	struct outlier kept = { 0 };

	if (span->is_unsure || span->is_doubted || span->kind->is_distrusted ||
	    (span->place == PLACE_PARKED && !span->is_suspended) ||
	    (!span->kind->has_ends && span->kind->was_left))
		return;
	outlier_keep_fields(ending->analysis, &kept, span, NULL);
	symbols_insert(fields, kept.fields->str, &kept.symbols);
	g_string_free(kept.fields, true);
	g_free(kept.symbols.items);
	json_array_insert_new(
		rows, 0,
		time_describe(ending, span->begin_ns, span_is_sure(ending, span),
			      json_pack("{so so sb}", "name", wire_text(span->label->name),
					"fields", wire_text(fields->str), "on_stack",
					span->place == PLACE_STACK)));
}

/* The outermost comes first, and the thread's innermost last. */
static json_t *spans_describe(const struct ending *ending, const struct span_thread *thread)
{
	const struct span *span = thread->top;
	const GList *link = thread->loose.tail;
	json_t *rows = json_array();

	for (int left = MAX_SPANS; span && left; span = span->below, left--)
		span_describe(ending, span, rows);
	for (int left = MAX_SPANS; link && left; link = link->prev, left--)
		span_describe(ending, link->data, rows);
	return rows;
}

static json_t *lock_words(const struct ending *ending, const struct last_lock *lock)
{
	return wire_text(lock_name(ending->analysis,
				   lock_get(ending->analysis, lock->process, lock->address)));
}

static json_t *site_words(const struct ending *ending, struct holder holder)
{
	const char *site = lock_site_name(ending->analysis, holder);

	return site ? wire_text(site) : json_null();
}

/* A lock may be sure to be held, by a waiter's word, and yet have been taken anew unseen. */
static json_t *hold_describe(const struct ending *ending, const struct last_lock *lock,
			     const struct last_hold *hold)
{
	const struct last_thread *witness = lock->owner_vtid > 0 ? lock->witness : hold->thread;
	/* A waiter's own events do not show that the holder has kept the lock. */
	bool is_sure = ending_covers(ending, witness->trace, hold->seen_ns) ||
		       (hold->since_ns && last_thread_covers(ending, hold->thread, hold->since_ns));
	json_t *waiters = json_array();
	json_t *row = json_pack("{so so sb so}", "name", lock_words(ending, lock), "taken_at",
				site_words(ending, hold->holder), "shared", lock->shared, "waiters",
				waiters);

	for (guint i = 0; lock->nr_waiters && i < ending->threads->len; i++) {
		const struct last_thread *thread = ending->threads->pdata[i];

		if (thread->wait.lock == lock && last_thread_lives(thread) &&
		    !(thread->wait.shared && lock->shared))
			json_array_append_new(waiters, thread_describe(&thread->task->base.thread));
	}
	time_describe(ending, hold->since_ns,
		      hold->since_ns && last_thread_covers(ending, hold->thread, hold->since_ns),
		      row);
	if (!hold->since_ns)
		json_object_set_new(row, "at_ns", json_null());
	json_object_set_new(row, "sure", json_boolean(is_sure));
	return row;
}

static int hold_compare(const void *first, const void *second, void *thread)
{
	const struct last_hold *a = last_hold_find(*(void *const *)first, thread);
	const struct last_hold *b = last_hold_find(*(void *const *)second, thread);

	return (a->since_ns > b->since_ns) - (a->since_ns < b->since_ns);
}

static json_t *holds_describe(const struct ending *ending, struct last_thread *thread)
{
	json_t *rows = json_array();

	if (!thread->locks)
		return rows;
	g_ptr_array_sort_with_data(thread->locks, hold_compare, thread);
	for (guint i = 0; i < thread->locks->len; i++) {
		const struct last_lock *lock = thread->locks->pdata[i];

		json_array_append_new(rows,
				      hold_describe(ending, lock, last_hold_find(lock, thread)));
	}
	return rows;
}

static json_t *wait_describe(const struct ending *ending, const struct last_thread *thread)
{
	const struct last_wait *wait = &thread->wait;
	const struct holder waiter = { thread->task, thread->task->base.thread.process,
				       wait->site };
	json_t *holders = json_array();

	for (guint i = 0; i < wait->lock->holds->len && !(wait->shared && wait->lock->shared);
	     i++) {
		const struct last_hold *hold =
			&g_array_index(wait->lock->holds, struct last_hold, i);

		if (last_hold_find(wait->lock, hold->thread) == hold)
			json_array_append_new(holders,
					      thread_describe(&hold->thread->task->base.thread));
	}
	return time_describe(
		ending, wait->since_ns, last_thread_covers(ending, thread, wait->seen_ns),
		json_pack("{so so so sb}", "name", lock_words(ending, wait->lock), "asked_at",
			  site_words(ending, waiter), "holders", holders, "timed", wait->is_timed));
}

static struct last_cpu *last_cpu_of(const struct ending *ending, int cpu)
{
	return (guint)cpu < ending->cpus->len ? &g_array_index(ending->cpus, struct last_cpu, cpu) :
						NULL;
}

/* Only its own CPU's ring can tell that a thread has stopped running, and that has its end. */
static bool state_is_sure(const struct ending *ending, const struct last_thread *thread)
{
	if (thread->state == TASK_RUNNING)
		return last_cpu_covers(ending, thread->cpu, thread->since_ns);
	return ending_covers(ending, ending->kernel_trace, thread->since_ns);
}

/* Returns the thread that had the CPU at the end, or NULL. */
static const struct last_thread *current_of(const struct ending *ending, int number)
{
	const struct last_cpu *cpu = last_cpu_of(ending, number);

	return cpu && cpu->current && cpu->current->state == TASK_RUNNING &&
			       cpu->current->cpu == number ?
		       cpu->current :
		       NULL;
}

static json_t *state_describe(const struct ending *ending, const struct last_thread *thread)
{
	static const char *const names[] = { [TASK_RUNNING] = "running",
					     [TASK_PREEMPTED] = "ready",
					     [TASK_WOKEN] = "ready",
					     [TASK_BLOCKED] = "blocked" };
	const struct last_thread *rival = current_of(ending, thread->cpu);
	const char *call = thread->in_condition ? "pthread_cond_wait" : thread->syscall;
	bool is_sure = state_is_sure(ending, thread);
	json_t *row = party_of(thread);
	int64_t ran_ns = thread->ran_ns;

	json_object_update_new(
		row, json_pack("{ss? so*}", "state",
			       thread->task->base.thread.is_dead ? "ended" : names[thread->state],
			       "call", call ? wire_text(call) : NULL));
	if (thread->state == TASK_UNKNOWN)
		return row;
	time_describe(ending, thread->since_ns, is_sure, row);
	if (thread->state == TASK_BLOCKED) {
		json_object_set_new(row, "uninterruptible", json_boolean(thread->uninterruptible));
		return row;
	}
	json_object_set_new(row, "cpu", json_integer(thread->cpu));
	if (thread->state != TASK_RUNNING && is_sure && rival && rival->task->base.thread.tid &&
	    state_is_sure(ending, rival))
		json_object_set_new(row, "behind", party_of(rival));
	if (thread->state == TASK_RUNNING)
		ran_ns += ending_lasted_ns(ending, thread->since_ns);
	if (is_sure)
		json_object_update_new(
			row, json_pack("{sI sI}", "ran_ns", (json_int_t)ran_ns, "awake_ns",
				       (json_int_t)MAX(ending_lasted_ns(ending, thread->awake_ns),
						       ran_ns)));
	return row;
}

static bool has_waiters(const struct last_thread *thread)
{
	for (guint i = 0; thread->locks && i < thread->locks->len; i++) {
		if (((struct last_lock *)thread->locks->pdata[i])->nr_waiters)
			return true;
	}
	return false;
}

/* The least matters most. A thread that only sleeps does not matter, and has the rank -1. */
static int thread_rank(const struct ending *ending, const struct last_thread *thread)
{
	const struct span_thread *base = &thread->task->base;
	bool is_sure = thread->state != TASK_UNKNOWN && state_is_sure(ending, thread);

	if (has_waiters(thread))
		return 0;
	if (!last_thread_lives(thread))
		return -1;
	if (thread->wait.lock)
		return 1;
	if (thread->state == TASK_RUNNING)
		return 2;
	if (thread->locks)
		return 3;
	if (base->top || base->loose.length)
		return 4;
	if (is_sure && thread->state != TASK_BLOCKED)
		return 5;
	return thread->state == TASK_BLOCKED && thread->uninterruptible ? 6 : -1;
}

static int rank_compare(const void *first, const void *second, void *ending)
{
	const struct last_thread *a = *(void *const *)first, *b = *(void *const *)second;
	int order = thread_rank(ending, a) - thread_rank(ending, b);

	return order ? order : (a->since_ns > b->since_ns) - (a->since_ns < b->since_ns);
}

static json_t *threads_describe(struct ending *ending)
{
	g_autoptr(GPtrArray) chosen = g_ptr_array_new();
	json_t *rows = json_array();

	last_locks_finish(ending);
	for (guint i = 0; i < ending->threads->len; i++) {
		if (thread_rank(ending, ending->threads->pdata[i]) >= 0)
			g_ptr_array_add(chosen, ending->threads->pdata[i]);
	}
	g_ptr_array_sort_with_data(chosen, rank_compare, ending);
	for (guint i = 0; i < chosen->len; i++) {
		struct last_thread *thread = chosen->pdata[i];

		thread->row = state_describe(ending, thread);
		json_object_update_new(
			thread->row, json_pack("{so so so*}", "spans",
					       spans_describe(ending, &thread->task->base), "locks",
					       holds_describe(ending, thread), "waits_for",
					       thread->wait.lock && last_thread_lives(thread) ?
						       wait_describe(ending, thread) :
						       NULL));
		json_array_append_new(rows, thread->row);
	}
	return rows;
}

static json_t *cpus_describe(const struct ending *ending)
{
	json_t *rows = json_array();

	for (int number = 0; last_cpu_of(ending, number); number++) {
		const struct last_cpu *cpu = last_cpu_of(ending, number);
		const struct last_thread *current = current_of(ending, number);
		json_t *row, *interrupts = json_array();

		row = current ? party_of(current) : json_pack("{sn}", "thread");
		for (unsigned int i = 0; i < cpu->depth; i++)
			json_array_append_new(interrupts, wire_text(cpu->interrupts[i]));
		json_object_update_new(
			row,
			json_pack("{si so? so so*}", "cpu", number, "last_event_ns",
				  cpu->event_ns ? json_integer(moment_of(ending, cpu->event_ns)) :
						  NULL,
				  "interrupts", interrupts, "call",
				  current && current->syscall ? wire_text(current->syscall) :
								NULL));
		if (current)
			time_describe(ending, current->since_ns, state_is_sure(ending, current),
				      row);
		if (current && current->began_earlier)
			json_object_set_new(row, "began_earlier", json_true());
		if (cpu->depth)
			json_object_set_new(
				row, "interrupt",
				time_describe(ending, cpu->interrupt_ns,
					      last_cpu_covers(ending, number, cpu->interrupt_ns),
					      json_object()));
		json_array_append_new(rows, row);
	}
	return rows;
}

static json_t *ending_describe(struct ending *ending)
{
	const struct machine *machine = ending->machine;
	const bool *has = machine->declared_meanings;
	json_t *threads, *cpus;

	ending->whole_ns = MIN(ending->whole_ns, ending->last_ns);
	threads = threads_describe(ending);
	cpus = cpus_describe(ending);
	return json_pack(
		"{so so* so* sI sI so* so so so sb sb}", "how", wire_text(machine->ended),
		"stopped_ns",
		machine->stopped_ns == INT64_MAX ?
			NULL :
			json_integer(moment_of(ending, machine->stopped_ns)),
		"host", machine->has_others && machine->name ? wire_text(machine->name) : NULL,
		"alive_ns", moment_of(ending, ending->last_ns), "whole_ns",
		moment_of(ending, ending->whole_ns), "panic", ending->panic, "findings",
		findings_describe(ending, cpus), "cpus", cpus, "threads", threads, "has_scheduler",
		has[MEANING_SWITCH], "has_locks", has[MEANING_LOCK_REQUEST] || ending->locks);
}

/* A report that --end cuts short has not seen the end. */
json_t *endings_describe(struct analysis *analysis)
{
	const GPtrArray *machines = analysis->events.machines;
	json_t *rows = json_array();

	for (guint i = 0; i < machines->len && !analysis->events.is_over; i++) {
		const struct machine *machine = machines->pdata[i];

		if (machine->ended)
			json_array_append_new(rows, ending_describe(ending_get(analysis, machine)));
	}
	return rows;
}
