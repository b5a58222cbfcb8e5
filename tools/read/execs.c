// SPDX-License-Identifier: MIT
/* Finds an exec after which the new program recorded nothing. */
#include <string.h>

#include "tools/read/threads.h"

/* The kernel's events about a thread go on through an exec. */
static int64_t fired_ns(const struct thread *thread)
{
	return thread->is_kernels ? thread->fired_ns : thread_own_last_ns(thread);
}

/* The threads of one program, as far as their events say which those are. */
struct group {
	struct process *process;
	struct thread **threads;
	guint count;
};

static struct thread *member_at(const struct group *group, guint index)
{
	return group->threads[index]->process == group->process ? group->threads[index] : NULL;
}

/*
 * A name may be that of a new program, unless the main thread's own events have it. If that fired
 * none, the other threads must have gone.
 */
static bool name_is_new(const struct group *group, const struct thread_life *note,
			const struct thread_life *life)
{
	for (guint i = 0; i < group->count; i++) {
		const struct thread *thread = member_at(group, i);

		if (thread && thread->vtid == note->pid && *thread->name && !thread->kernel_named)
			return strcmp(thread->name, note->name) != 0;
	}
	return life && life->last_ns < note->last_ns;
}

/* Returns the first note which says that the program had gone after its last event, or NULL. */
static const struct thread_life *note_find(struct threads *threads, const struct group *group)
{
	const struct process *process = group->process;
	const struct thread_life *life = NULL, *found = NULL;
	int64_t pid = process->pid, last_ns = INT64_MIN;
	uint64_t pid_ns = process->pid_ns;
	const GPtrArray *notes;

	for (guint i = 0; i < group->count; i++) {
		const struct thread *thread = member_at(group, i);

		if (!thread)
			continue;
		last_ns = MAX(last_ns, fired_ns(thread));
		life = life ? life : thread_life_find(threads, thread);
	}
	if (!pid)
		pid = life ? life->pid : group->threads[0]->vtid;
	if (!pid_ns && life)
		pid_ns = life->pid_ns;
	notes = lives_of_id(threads, NOTE_ID(pid));
	for (guint i = 0; notes && i < notes->len; i++) {
		const struct thread_life *note = notes->pdata[i];

		if (note->host != process->machine->host ||
		    note->boot_id != process->machine->boot_id ||
		    (pid_ns && note->pid_ns && pid_ns != note->pid_ns) ||
		    note->first_ns - SIGHTING_SLACK_NS > last_ns || note->last_ns < last_ns ||
		    note->last_ns > threads->events->window.end_ns ||
		    (note->name && !name_is_new(group, note, life)))
			continue;
		if (!found || note->last_ns < found->last_ns)
			found = note;
	}
	return found;
}

/* Returns whether any of the threads was in the midst of something. */
static bool group_leave(struct threads *threads, const struct group *group, int64_t gone_ns)
{
	bool was_busy = false;

	for (guint i = 0; i < group->count; i++) {
		struct thread *thread = member_at(group, i);

		if (!thread)
			continue;
		thread->has_execed = true;
		thread->gone_ns = MAX(gone_ns, fired_ns(thread));
		was_busy |= threads->is_busy && threads->is_busy(thread);
	}
	group->process->reviewed_ns = INT64_MIN;
	return was_busy;
}

/* Events with no process id leave each thread to itself. */
static void threads_judge(struct threads *threads, struct process *process)
{
	for (guint i = 0; i < process->threads->len; i++) {
		struct group group = { process, (struct thread **)&process->threads->pdata[i], 1 };
		const struct thread_life *note = note_find(threads, &group);

		if (note)
			group_leave(threads, &group, note->last_ns);
	}
}

enum fate process_fate_review(struct threads *threads, struct process *process, enum fate fate)
{
	struct group group = { process, (struct thread **)process->threads->pdata,
			       process->threads->len };
	const struct thread_life *note;

	if (process->has_exited)
		return fate;
	/* The event that says that the exec has failed may have been lost. */
	if (process->nr_execs > 0 &&
	    !machine_was_blind(process->machine, false, process->exec_ns)) {
		group_leave(threads, &group, process->exec_ns);
		return FATE_EXECED;
	}
	if (fate == FATE_EXECED || !threads->events->lives.has_execs)
		return fate;
	if (!process->pid || process->has_namesakes) {
		threads_judge(threads, process);
		return fate;
	}
	note = note_find(threads, &group);
	if (!note)
		return fate;
	if (!group_leave(threads, &group, note->last_ns) && note->name && !process->started)
		return fate;
	return note->name ? FATE_REPLACED : FATE_EXECED;
}
