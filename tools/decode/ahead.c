// SPDX-License-Identifier: MIT
#include "tools/decode/ahead.h"

#include <sched.h>

static void *jobs_run(void *jobs)
{
	/* The queue itself stands for the end. */
	for (struct ahead_job *job; (job = g_async_queue_pop(jobs)) != jobs;) {
		job->run(job->data);
		sem_post(&job->done);
	}
	return NULL;
}

/* The scheduler would put the thread on the CPU that wakes it, where the two could only take turns.
 */
static bool thread_start(struct ahead *ahead)
{
	pthread_attr_t attributes;
	cpu_set_t others;
	bool has_started;

	if (sched_getaffinity(0, sizeof(others), &others) || CPU_COUNT(&others) < 2)
		return false;
	CPU_CLR((unsigned int)sched_getcpu(), &others);
	pthread_attr_init(&attributes);
	pthread_attr_setaffinity_np(&attributes, sizeof(others), &others);
	has_started = !pthread_create(&ahead->thread, &attributes, jobs_run, ahead->jobs);
	pthread_attr_destroy(&attributes);
	return has_started;
}

void ahead_start(struct ahead *ahead, struct ahead_job *job)
{
	if (!ahead->jobs) {
		ahead->jobs = g_async_queue_new();
		ahead->has_thread = thread_start(ahead);
	}
	if (!ahead->has_thread)
		return;
	sem_init(&job->done, 0, 0);
	job->is_started = true;
	g_async_queue_push(ahead->jobs, job);
}

bool ahead_await(struct ahead_job *job)
{
	if (!job->is_started)
		return false;
	while (sem_wait(&job->done))
		continue;
	sem_destroy(&job->done);
	job->is_started = false;
	return true;
}

void ahead_end(struct ahead *ahead)
{
	if (ahead->has_thread) {
		g_async_queue_push(ahead->jobs, ahead->jobs);
		pthread_join(ahead->thread, NULL);
	}
	if (ahead->jobs)
		g_async_queue_unref(ahead->jobs);
}
