// SPDX-License-Identifier: MIT
/* How long a thread is known to have lived, which bounds a span or a wait that never ended. */
#include <string.h>

#include "tools/read/threads.h"

const GPtrArray *lives_of_id(struct threads *threads, int64_t tid)
{
	const GArray *all = threads->events->lives.threads;

	if (!threads->lives_by_tid) {
		threads->lives_by_tid = g_hash_table_new(g_int64_hash, g_int64_equal);
		for (guint i = 0; all && i < all->len; i++) {
			struct thread_life *life = &g_array_index(all, struct thread_life, i);
			GPtrArray *lives = g_hash_table_lookup(threads->lives_by_tid, &life->tid);

			if (!lives) {
				lives = g_ptr_array_new();
				g_hash_table_insert(threads->lives_by_tid, &life->tid, lives);
			}
			g_ptr_array_add(lives, life);
		}
	}
	return g_hash_table_lookup(threads->lives_by_tid, &tid);
}

static bool life_may_be(const struct thread_life *life, const struct thread *thread)
{
	uint64_t pid_ns = thread->process->pid_ns;

	return life->host == thread->machine->host && life->boot_id == thread->machine->boot_id &&
	       (!thread->own_pid || life->pid == thread->own_pid) &&
	       (!pid_ns || !life->pid_ns || life->pid_ns == pid_ns) &&
	       life->first_ns - SIGHTING_SLACK_NS <= thread_own_last_ns(thread) &&
	       (!thread->gone_ns || life->last_ns <= thread->gone_ns) &&
	       life->last_ns >= (thread->namesake ? thread->first_ns : thread->process->first_ns);
}

/*
 * Returns the latest sighting of the thread, or NULL. If threads of two namespaces fit, it is that
 * of the one which ended first, and @is_sure is cleared.
 */
static const struct thread_life *life_seek(struct threads *threads, const struct thread *thread,
					   bool *is_sure)
{
	const GPtrArray *lives = thread->process ? lives_of_id(threads, thread->vtid) : NULL;
	const struct thread_life *found = NULL;

	for (guint i = 0; lives && i < lives->len; i++) {
		const struct thread_life *life = lives->pdata[i];

		if (!life_may_be(life, thread))
			continue;
		if (found && found->pid_ns != life->pid_ns &&
		    MIN(found->last_ns, life->last_ns) >= thread_own_last_ns(thread)) {
			*is_sure = false;
			found = life->last_ns < found->last_ns ? life : found;
		} else if (!found || (*is_sure && life->last_ns > found->last_ns)) {
			found = life;
		}
	}
	return found;
}

const struct thread_life *thread_life_find(struct threads *threads, const struct thread *thread)
{
	return life_seek(threads, thread, &(bool){ true });
}

static void process_review(struct threads *threads, struct process *process)
{
	if (process->reviewed_ns == threads->events->last_ns)
		return;
	process->reviewed_ns = threads->events->last_ns;
	for (guint i = 0; i < process->threads->len; i++) {
		const struct thread *thread = process->threads->pdata[i];
		const struct thread_life *life = thread_life_find(threads, thread);

		if (!thread_is_of(thread, process))
			continue;
		/* After an exec that a loss has hidden, the kernel's events are of another program.
		 */
		process->last_ns =
			MAX(process->last_ns,
			    thread->is_kernels && machine_was_blind(thread->machine, true,
								    thread->fired_ns) ?
				    thread->fired_ns :
				    thread->last_ns);
		if (life)
			process->last_seen_ns = MAX(process->last_seen_ns, life->last_ns);
	}
}

static int64_t alive_limit_ns(const struct threads *threads, const struct thread *thread)
{
	int64_t end_ns = MIN(threads->events->window.end_ns, machine_whole_ns(thread->machine));

	return MIN(thread->gone_ns ? thread->gone_ns : INT64_MAX, end_ns);
}

int64_t thread_alive_ns(struct threads *threads, const struct thread *thread)
{
	const struct thread_life *life = thread_life_find(threads, thread);
	const struct machine *machine = thread->machine;
	struct process *process = thread->process;
	int64_t ns = thread_own_last_ns(thread);

	if (thread->is_dead)
		return ns;
	if (life)
		ns = MAX(ns, life->last_ns);
	/* The scheduler would have shown its death. */
	if (thread->switched_ns && !machine_was_blind(machine, true, thread->switched_ns))
		ns = MAX(ns, machine->kernel_last_ns);
	if (process && process->pid && !process->has_namesakes) {
		process_review(threads, process);
		/* A thread that was missing when its process was last seen had ended before. */
		if (process->last_seen_ns <= MAX(thread->last_ns, life ? life->last_ns : 0))
			ns = MAX(ns, process->last_ns);
	}
	return MIN(ns, alive_limit_ns(threads, thread));
}

int64_t process_alive_ns(struct threads *threads, const struct thread *thread)
{
	bool is_sure = true;
	const struct thread_life *life = life_seek(threads, thread, &is_sure);
	struct process *process = thread->process;
	int64_t ns = thread_alive_ns(threads, thread);
	int64_t pid = life ? life->pid : thread->own_pid;
	const GPtrArray *leaders =
		process && is_sure && !process->has_namesakes ? lives_of_id(threads, pid) : NULL;

	if (process && process->pid && !process->has_namesakes) {
		process_review(threads, process);
		ns = MAX(ns, MAX(process->last_ns, process->last_seen_ns));
	}
	/* The main thread may have fired no event. */
	for (guint i = 0; leaders && i < leaders->len; i++) {
		const struct thread_life *leader = leaders->pdata[i];

		if (leader->pid == pid && life_may_be(leader, thread) &&
		    (!life || leader->pid_ns == life->pid_ns))
			ns = MAX(ns, leader->last_ns);
	}
	return MIN(ns, alive_limit_ns(threads, thread));
}

bool thread_lives_alone(struct threads *threads, const struct thread *thread, int64_t now_ns)
{
	const struct thread_life *own = thread_life_find(threads, thread);
	const GPtrArray *lives = own ? lives_of_id(threads, thread->vtid) : NULL;

	for (guint i = 0; lives && i < lives->len; i++) {
		const struct thread_life *life = lives->pdata[i];

		if (life->pid_ns != own->pid_ns && life->host == own->host &&
		    life->first_ns - SIGHTING_SLACK_NS <= now_ns && life->last_ns >= now_ns)
			return false;
	}
	return own && own->last_ns >= now_ns;
}

int64_t thread_existing_ns(struct threads *threads, const struct thread *thread)
{
	const struct thread_life *life = thread_life_find(threads, thread);
	const struct events *events = threads->events;
	const struct process *process = thread->process;
	int64_t ns = process && process->pid ? process->first_ns : thread->first_ns;

	if (life && !thread->namesake)
		ns = MIN(ns, life->first_ns);
	/* Until then, a beginning may have gone unrecorded. */
	ns = MAX(ns, events->lives.widened_ns);
	if (events->window.is_placed)
		return MAX(ns, MAX(events->window.begin_ns, events->window.first_ns));
	return life && !events->has_chunk && !events->has_snapshot ? ns : MAX(ns, events->first_ns);
}

void thread_update_by_life(struct threads *threads, struct thread *thread)
{
	bool is_sure = true;
	const struct thread_life *life = life_seek(threads, thread, &is_sure);

	if (!life || !is_sure || thread->kernel_named)
		return;
	if (!thread->pid && thread->vtid == thread->tid)
		thread->pid = life->pid;
	if (*life->name && (!*thread->name || (life->last_ns >= thread_own_last_ns(thread) &&
					       thread->process->fate <= FATE_ENDED)))
		strncpy(thread->name, life->name, sizeof(thread->name) - 1);
}
