// SPDX-License-Identifier: MIT
/*
 * Eight threads emit events that check themselves. Each moves its neighbour from CPU to CPU, and is
 * interrupted by a timer whose handler is a writer too.
 */
#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <sys/rseq.h>
#include <sys/syscall.h>
#include <time.h>

#include "sequence.h"

#define NR_THREADS 8
#define EVENTS_PER_SIGNAL 256
#define EVENTS_PER_MOVE 2048

static struct worker {
	pthread_t thread;
	pid_t tid;
	uint32_t index;
	volatile sig_atomic_t timer_armed;
	volatile uint64_t nr_handled;
} workers[NR_THREADS];

static pthread_barrier_t barrier;
static uint64_t events_per_thread;
static int cpus[CPU_SETSIZE];
static unsigned int nr_cpus;
static bool disarmed;

static void on_timer(int signal, siginfo_t *info, void *context)
{
	struct worker *worker = info->si_value.sival_ptr;

	sequence_emit(NR_THREADS + worker->index, worker->nr_handled++);
	worker->timer_armed = false;
}

/* The library goes on using the area, but the kernel restarts nothing. */
static void rseq_disarm(void)
{
	struct rseq *area = (void *)((char *)__builtin_thread_pointer() + __rseq_offset);
	/* glibc registers as many bytes as the kernel has fields for, and at least the first 32. */
	unsigned int size_bytes = __rseq_size > 32 ? __rseq_size : 32;

	CHECK(!syscall(SYS_rseq, area, size_bytes, RSEQ_FLAG_UNREGISTER, RSEQ_SIG));
	area->cpu_id = (uint32_t)cpus[0];
}

static void disturb(struct worker *worker, timer_t timer, uint64_t n)
{
	uint64_t random = sequence_sum(worker->index, n);
	struct itimerspec once = { .it_value.tv_nsec = (long)(5000 + random % 50000) };

	if (n % EVENTS_PER_MOVE == 0)
		pin(workers[(worker->index + 1) % NR_THREADS].tid, cpus[(random >> 32) % nr_cpus]);
	if (worker->timer_armed)
		return;
	worker->timer_armed = true;
	CHECK(!timer_settime(timer, 0, &once, NULL));
}

static void *work(void *arg)
{
	struct worker *worker = arg;
	struct sigevent event = {
		.sigev_notify = SIGEV_THREAD_ID,
		.sigev_signo = SIGUSR1,
		.sigev_value.sival_ptr = worker,
	};
	timer_t timer = NULL;

	worker->tid = event._sigev_un._tid = gettid();
	CHECK(!timer_create(CLOCK_MONOTONIC, &event, &timer));
	if (disarmed)
		rseq_disarm();

	pthread_barrier_wait(&barrier);
	for (uint64_t n = 0; n < events_per_thread; n++) {
		if (n % EVENTS_PER_SIGNAL == 0)
			disturb(worker, timer, n);
		sequence_emit(worker->index, n);
	}
	while (worker->timer_armed)
		usleep(100);
	/* Our neighbour may still move us. */
	pthread_barrier_wait(&barrier);
	return NULL;
}

static void run(char **args)
{
	struct sigaction action = { .sa_sigaction = on_timer, .sa_flags = SA_SIGINFO };

	events_per_thread = number(args[0]) / NR_THREADS;
	nr_cpus = cpus_allowed(cpus);
	CHECK(!sigaction(SIGUSR1, &action, NULL));
	CHECK(!pthread_barrier_init(&barrier, NULL, NR_THREADS));
	for (uint32_t i = 0; i < NR_THREADS; i++) {
		workers[i].index = i;
		CHECK(!pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	}
	for (uint32_t i = 0; i < NR_THREADS; i++) {
		CHECK(!pthread_join(workers[i].thread, NULL));
		sequence_list(getpid(), workers[i].tid, events_per_thread, events_per_thread);
	}
	for (const struct worker *worker = workers; worker < workers + NR_THREADS; worker++) {
		CHECK(worker->nr_handled);
		sequence_list(getpid(), worker->tid, worker->nr_handled, worker->nr_handled);
	}
}

static void run_disarmed(char **args)
{
	disarmed = true;
	run(args);
}

int main(int argc, char **argv)
{
	static const struct scenario scenarios[] = {
		{ "run", run, 1 },
		{ "disarmed", run_disarmed, 1 },
	};

	return scenario_run(scenarios, ARRAY_SIZE(scenarios), argc, argv);
}
