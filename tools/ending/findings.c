// SPDX-License-Identifier: MIT
/* Says in sentences what had been stuck for long when the machine ended. */
#include "tools/ending/last-state.h"
#include "tools/present/layout.h"

/* No watchdog is quicker, and nothing that is in order keeps a CPU or a lock for this long. */
#define STUCK_NS ((int64_t)NS_PER_S)

#define MAX_NAMED_WAITERS 3

struct search {
	const struct ending *ending;
	GHashTable *told; /* the threads that a finding has named */
	json_t *rows;
};

static void finding_add(struct search *search, const char *kind, const json_t *party,
			const char *text)
{
	json_array_append_new(search->rows,
			      json_pack("{ss sO? ss}", "kind", kind, "thread",
					json_object_get(party, "thread"), "text", text));
}

static const json_t *wait_row(const struct last_thread *thread)
{
	return json_object_get(thread->row, "waits_for");
}

/* Returns the row of the thread's hold on @lock, or NULL. */
static const json_t *hold_row(const struct last_thread *thread, const struct last_lock *lock)
{
	guint index;

	if (!thread->locks || !g_ptr_array_find(thread->locks, lock, &index))
		return NULL;
	return json_array_get(json_object_get(thread->row, "locks"), index);
}

/* Returns the holder that the thread waits for, or NULL. Of several readers, it is the first. */
static struct last_thread *blocker_of(const struct last_thread *thread)
{
	const struct last_lock *lock = thread->wait.lock;
	struct last_thread *holder;

	if (!wait_row(thread) || !lock->holds->len || (thread->wait.shared && lock->shared))
		return NULL;
	holder = g_array_index(lock->holds, struct last_hold, 0).thread;
	return hold_row(holder, lock) ? holder : NULL;
}

static bool has_long_wait(const struct last_thread *thread)
{
	return number_of(wait_row(thread), "duration_ns") >= STUCK_NS;
}

/* The kernel's throttling takes a twentieth from it, so it may be off its CPU at the very end. */
static bool is_hog(const struct last_thread *thread)
{
	return (json_object_get(thread->row, "real_time") || json_flag(thread->row, "deadline")) &&
	       number_of(thread->row, "ran_ns") >= STUCK_NS;
}

static const char *taking_words(const json_t *hold)
{
	const char *site = words_of(hold, "taken_at", FORMAT_TEXT);

	if (!*site)
		return "";
	return words(json_flag(hold, "sure") &&
				     !json_is_integer(json_object_get(hold, "duration_ns")) ?
			     ", which it was last seen to take at %s" :
			     ", taken at %s",
		     site);
}

/* Returns whether the waits from @first on lead back to it. A wait with a time-out ends by itself.
 */
static bool is_in_cycle(const struct ending *ending, const struct last_thread *first)
{
	const struct last_thread *thread = first;

	for (guint left = ending->threads->len; thread && !thread->wait.is_timed && left; left--) {
		thread = blocker_of(thread);
		if (thread == first)
			return blocker_of(first) != first || has_long_wait(first);
	}
	return false;
}

static void deadlock_tell(struct search *search, const struct last_thread *first)
{
	g_autoptr(GString) text = g_string_new("");
	const struct last_thread *thread = first;
	bool is_sure = true;

	do {
		const struct last_thread *holder = blocker_of(thread);
		const json_t *hold = hold_row(holder, thread->wait.lock);

		is_sure &= json_flag(wait_row(thread), "sure") && json_flag(hold, "sure");
		g_string_append_printf(
			text, "%s%s waited for lock %s, held by %s%s", text->len ? "; " : "",
			party_words(thread->row), words_of(hold, "name", FORMAT_TEXT),
			words_of(holder->row, "thread", FORMAT_THREAD), taking_words(hold));
		g_hash_table_add(search->told, (void *)thread);
		thread = holder;
	} while (thread != first);
	finding_add(search, "deadlock", first->row,
		    words("%s: %s.",
			  is_sure ? "Deadlock" : "Deadlock, when its threads were last seen",
			  text->str));
}

static void span_tell(GString *text, const struct last_thread *thread)
{
	const json_t *spans = json_object_get(thread->row, "spans");
	const json_t *span = json_array_get(spans, json_array_size(spans) - 1);
	const char *fields = words_of(span, "fields", FORMAT_TEXT);

	if (json_flag(span, "on_stack"))
		g_string_append_printf(text, ", %sin %s%s%s%s",
				       json_flag(span, "sure") ? "" : "last seen ",
				       words_of(span, "name", FORMAT_TEXT), *fields ? " (" : "",
				       fields, *fields ? ")" : "");
}

static void waiters_tell(struct search *search, GString *text, const struct last_lock *lock)
{
	const GPtrArray *threads = search->ending->threads;
	unsigned int count = 0;

	for (guint i = 0; i < threads->len; i++) {
		const struct last_thread *waiter = threads->pdata[i];

		if (waiter->wait.lock != lock || !blocker_of(waiter))
			continue;
		g_hash_table_add(search->told, (void *)waiter);
		if (count++ >= MAX_NAMED_WAITERS)
			continue;
		g_string_append_printf(text, "%s%s ", count == 1 ? ", while " : " and ",
				       words_of(waiter->row, "thread", FORMAT_THREAD));
		if (json_flag(wait_row(waiter), "sure"))
			g_string_append_printf(text, "waited %s for it",
					       lasted_words(wait_row(waiter)));
		else
			g_string_append(text, "was last seen waiting for it");
	}
	if (count > MAX_NAMED_WAITERS)
		g_string_append_printf(text, ", as did %u more", count - MAX_NAMED_WAITERS);
}

/* Of a hog's locks it names the latest too, and of any thread's those that others waited for. */
static void culprit_tell(struct search *search, const char *kind, const struct last_thread *thread)
{
	g_autoptr(GString) text = g_string_new(party_words(thread->row));
	guint nr_locks = thread->locks ? thread->locks->len : 0, nr_named = 0;

	g_hash_table_add(search->told, (void *)thread);
	if (is_hog(thread))
		g_string_append_printf(text, " kept %s busy for %s of the last %s",
				       thread->has_moved ? "one CPU or another" :
							   words("CPU %d", thread->cpu),
				       words_of(thread->row, "ran_ns", FORMAT_DURATION),
				       words_of(thread->row, "awake_ns", FORMAT_DURATION));
	else
		g_string_append_printf(text, " %s", state_words(thread->row));
	span_tell(text, thread);
	for (guint i = 0; i < nr_locks; i++) {
		const struct last_lock *lock = thread->locks->pdata[i];
		const json_t *hold = hold_row(thread, lock);

		if (!json_array_size(json_object_get(hold, "waiters")) &&
		    (nr_named || i + 1 < nr_locks))
			continue;
		g_string_append_printf(text, "%s %s lock %s%s", nr_named++ ? ". It" : ", and",
				       json_flag(hold, "sure") ? "held" : "was last seen holding",
				       words_of(hold, "name", FORMAT_TEXT), taking_words(hold));
		waiters_tell(search, text, lock);
	}
	finding_add(search, kind, thread->row, words("%s.", text->str));
}

/* Follows a long wait to the holder that waits for no lock itself. */
static void wait_tell(struct search *search, const struct last_thread *waiter)
{
	const struct last_thread *holder = waiter;

	for (guint left = search->ending->threads->len; left && blocker_of(holder); left--)
		holder = blocker_of(holder);
	if (holder == waiter)
		finding_add(search, "wait", waiter->row,
			    words("%s waited %s for lock %s, whose holder the trace does not show.",
				  party_words(waiter->row), lasted_words(wait_row(waiter)),
				  words_of(wait_row(waiter), "name", FORMAT_TEXT)));
	else if (!g_hash_table_contains(search->told, holder) && !blocker_of(holder))
		culprit_tell(search, "holder", holder);
}

static void cpu_tell(struct search *search, const json_t *cpu)
{
	const json_t *interrupt = json_object_get(cpu, "interrupt");

	if (number_of(interrupt, "duration_ns") >= STUCK_NS)
		finding_add(search, "interrupt", NULL,
			    words("CPU %lld had been in %s for %s.", number_of(cpu, "cpu"),
				  interrupts_words(cpu), lasted_words(interrupt)));
}

enum round {
	ROUND_DEADLOCKS,
	ROUND_HOGS,
	ROUND_WAITS,
	ROUND_SLEEPS,
	NR_ROUNDS
};

static void thread_search(struct search *search, enum round round, const struct last_thread *thread)
{
	if (!thread->row || g_hash_table_contains(search->told, thread))
		return;
	if (round == ROUND_DEADLOCKS && is_in_cycle(search->ending, thread))
		deadlock_tell(search, thread);
	else if (round == ROUND_HOGS && is_hog(thread))
		culprit_tell(search, "hog", thread);
	else if (round == ROUND_WAITS && has_long_wait(thread))
		wait_tell(search, thread);
	else if (round == ROUND_SLEEPS && json_flag(thread->row, "uninterruptible") &&
		 thread->task->traced && number_of(thread->row, "duration_ns") >= STUCK_NS)
		culprit_tell(search, "sleep", thread);
}

json_t *findings_describe(const struct ending *ending, const json_t *cpus)
{
	g_autoptr(GHashTable) told = g_hash_table_new(NULL, NULL);
	struct search search = { ending, told, json_array() };
	json_t *cpu;
	size_t i;

	json_array_foreach(cpus, i, cpu)
		cpu_tell(&search, cpu);
	for (enum round round = 0; round < NR_ROUNDS; round++) {
		for (i = 0; i < ending->threads->len; i++)
			thread_search(&search, round, ending->threads->pdata[i]);
	}
	return search.rows;
}
