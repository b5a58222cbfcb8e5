// SPDX-License-Identifier: MIT
/*
 * Threads have the same ids if one came after the other, or if they are in namespaces that their
 * events do not name. But each counts its spans from a start of its own, and so does a new program.
 */
#include "tools/read/threads.h"

/* A thread's serial numbers are taken to skip fewer than this, as they do under a filter. */
#define SERIAL_SLACK (1U << 20)

/* Widens the thread's range to take in a serial number that is no further than @most_gap past it.
 */
static bool serial_admit(struct thread *thread, uint64_t identity, uint32_t most_gap)
{
	uint32_t offset = serial_offset(thread, identity);

	if (offset >= thread->serial_reach + most_gap)
		return false;
	if (offset >= thread->serial_reach)
		thread->serial_reach = MIN(offset + SERIAL_SLACK, WEFT_SPAN_SERIAL_MASK);
	return true;
}

static struct thread *namesake_add(struct threads *threads, struct thread *thread, int64_t now_ns)
{
	struct thread *added = thread_new(threads, thread->machine, thread->tid);

	thread->has_execed = thread_lives_alone(threads, thread, now_ns);
	added->namesake = thread->namesake ? thread->namesake : thread;
	thread->namesake = added;
	thread->process->has_namesakes |= thread->vtid == thread->own_pid;
	return added;
}

struct thread *namesake_find(struct threads *threads, const struct event *event,
			     struct thread *thread)
{
	uint64_t identity = event_identity(event);
	enum weft_span_mode mode = weft_span_mode(identity);
	struct thread *found = thread;
	bool was_blind = machine_was_blind(thread->machine, false, thread->numbered_ns);

	if ((mode != WEFT_SPAN_BLOCK && mode != WEFT_SPAN_TASK) || thread->tid <= 0 ||
	    !weft_span_tid(identity) || thread->is_placed ||
	    (thread->process && thread->own_pid != event_context_integer(event, CONTEXT_VPID, 0)))
		return thread;
	while (found && (!found->serial_reach || !found->user_key ||
			 !serial_admit(found, identity, SERIAL_SLACK)))
		found = found->namesake == thread ? NULL : found->namesake;
	if (!found && !event->type->is_beginning)
		return thread;
	if (!found) {
		/* Any number of spans may have been lost, and the kernel's events tell threads
		 * apart. */
		found = thread->serial_reach && thread->process && !thread->is_kernels &&
					!was_blind ?
				namesake_add(threads, thread, event->time_ns) :
				thread;
		found->serial_base = (uint32_t)identity - SERIAL_SLACK;
		found->serial_reach = 2 * SERIAL_SLACK;
	} else if (found != thread) {
		/* They run at the same time, so nothing says whose their other events are. */
		found->has_execed = false;
		found->process->is_confused = threads->has_confusion = true;
	}
	if (found != thread)
		user_key_give(threads, found, thread->user_key, thread->vtid);
	found->numbered_ns = event->time_ns;
	return found;
}
