// SPDX-License-Identifier: MIT
/* The list of all threads, and which of them has the ids of a program's events now. */
#include "tools/read/threads.h"

void threads_init(struct threads *threads, const struct events *events, size_t thread_bytes)
{
	threads->events = events;
	threads->thread_bytes = thread_bytes;
	threads->all = g_ptr_array_new();
	threads->processes = g_ptr_array_new();
	threads->by_user_key = g_hash_table_new(g_int64_hash, g_int64_equal);
	threads->processes_by_key = g_hash_table_new(g_int64_hash, g_int64_equal);
}

struct thread *thread_new(struct threads *threads, struct machine *machine, int64_t tid)
{
	struct thread *thread = g_malloc0(threads->thread_bytes);

	thread->machine = machine;
	thread->tid = tid;
	g_ptr_array_add(threads->all, thread);
	return thread;
}

void threads_forget_recent(struct threads *threads)
{
	memo_forget(&threads->recent);
	memset(threads->latest, 0, sizeof(threads->latest));
}

void user_key_drop(struct threads *threads, struct thread *thread)
{
	if (g_hash_table_lookup(threads->by_user_key, &thread->user_key) == thread)
		g_hash_table_remove(threads->by_user_key, &thread->user_key);
	thread->user_key = 0;
	memo_forget(&threads->recent);
}

void user_key_give(struct threads *threads, struct thread *thread, uint64_t key, int64_t vtid)
{
	if (thread->user_key || g_hash_table_contains(threads->by_user_key, &key))
		user_key_drop(threads, thread);
	thread->user_key = key;
	thread->vtid = vtid;
	g_hash_table_replace(threads->by_user_key, &thread->user_key, thread);
}

void threads_retire(struct threads *threads, struct thread *thread)
{
	if (threads->thread_ended)
		threads->thread_ended(thread, threads->data);
	thread_update_by_life(threads, thread);
	user_key_drop(threads, thread);
	/* After an exec it is found by its CPU again. */
	thread->is_placed = false;
}
