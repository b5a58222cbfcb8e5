// SPDX-License-Identifier: MIT
#include "daemon/base/worker.h"

#include <pthread.h>
#include <urcu/urcu-memb.h>

#include "daemon/base/control-lock.h"

/* Enough for the deepest JSON, and small enough for some hundred threads on a 32-bit machine. */
#define STACK_BYTES MIB

struct worker {
	void (*job)(void *arg);
	void *arg;
	uint32_t has_job; /* a futex */
};

/* One worker stays after its job, so that commands still run once no new thread is allowed. */
static struct worker *idle;
static unsigned int nr_jobs;

static void job_await(struct worker *worker)
{
	MAY_WAIT;

	while (!READ_ONCE(worker->has_job))
		weft_futex(&worker->has_job, FUTEX_WAIT, 0, 3600 * NS_PER_S);
}

static void *worker_run(void *arg)
{
	struct worker *worker = arg;

	pthread_setname_np(pthread_self(), "weftd-worker");
	/* Jobs read the registries of arenas. */
	urcu_memb_register_thread();
	control_lock();
	while (worker->job) {
		worker->job(worker->arg);
		worker->job = NULL;
		if (!--nr_jobs)
			control_notify();
		if (idle)
			break;
		idle = worker;
		WRITE_ONCE(worker->has_job, 0);
		job_await(worker);
	}
	urcu_memb_unregister_thread();
	free(worker);
	control_unlock();
	return NULL;
}

static int thread_start(struct worker *worker)
{
	pthread_attr_t attributes;
	pthread_t thread;
	int err;

	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, STACK_BYTES);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	err = pthread_create(&thread, &attributes, worker_run, worker);
	pthread_attr_destroy(&attributes);
	return err;
}

int worker_start(void (*job)(void *arg), void *arg)
{
	struct worker *worker = idle ? idle : NEW(struct worker);
	int err = idle ? 0 : thread_start(worker);

	ASSERT_CONTROL_HELD();
	if (err) {
		free(worker);
		return err;
	}
	idle = NULL;
	nr_jobs++;
	worker->job = job;
	worker->arg = arg;
	WRITE_ONCE(worker->has_job, 1);
	weft_futex_wake(&worker->has_job);
	return 0;
}

void workers_await(void)
{
	CONTROL_AWAIT(!nr_jobs);
}
