// SPDX-License-Identifier: MIT
#include "daemon/drain/threads.h"

#include <signal.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/arena/arena.h"
#include "daemon/arena/registry.h"
#include "daemon/base/wake.h"
#include "daemon/drain/packets.h"
#include "daemon/drain/state-folder.h"
#include "daemon/event/realtime.h"

/*
 * Events that trickle in reach the sink within this time, and so do those whose wake-up was lost.
 */
#define IDLE_PERIOD_NS (2 * NS_PER_S)

/* The sleep of a thread that has nothing to do at any time. */
#define UNTIMED_NS (24 * 3600 * NS_PER_S)

/* This signal ends a thread's sleep. The doorbell would do, but a program can spoil that. */
#define STOP_SIGNAL SIGURG

struct drain_thread {
	struct buffer *buffer;
	unsigned int index;
	pthread_t thread;
};

struct drain_threads {
	bool stopping;
	unsigned int nr_started;
	struct drain_thread threads[WEFT_MAX_DOORBELLS];
};

static uint64_t timer_period_ns(uint64_t timer_us)
{
	return timer_us ? MIN(timer_us * NS_PER_US, IDLE_PERIOD_NS) : IDLE_PERIOD_NS;
}

/* The main thread makes the trace of a new user, but must leave writing it to another thread. */
static void trace_store(struct buffer *buffer)
{
	if (READ_ONCE(buffer->classes.trace->is_stored))
		return;
	/* The turnstile keeps a rotation from moving the trace's folder meanwhile. */
	pthread_mutex_lock(&buffer->turnstile);
	trace_commit(buffer->classes.trace);
	pthread_mutex_unlock(&buffer->turnstile);
}

/* The main thread learns of a new program from inotify, but that is not always to be had. */
static void programs_tell(const struct buffer *buffer, uint32_t *nr_told)
{
	uint32_t count = buffer->arena ? READ_ONCE(buffer->arena->view.state->nr_programs) : 0;

	if (count != *nr_told)
		wake_main_thread();
	*nr_told = count;
}

/* The kernel's rings of a snapshot session need only pairs, and only if they hold a counter's
 * ticks. */
static bool needs_timer(const struct drain_thread *thread)
{
	const struct buffer *buffer = thread->buffer;

	return buffer->consumer->serve || buffer->arena ||
	       (!thread->index && buffer->config->clock_source != WEFT_CLOCK_MONOTONIC);
}

static void *thread_run(void *arg)
{
	const struct drain_thread *self = arg;
	struct buffer *buffer = self->buffer;
	AUTO_FREE uint8_t *memory = packet_memory(buffer);
	const struct channel_settings *settings = &buffer->config->settings;
	uint64_t period_ns = MIN(timer_period_ns(settings->switch_timer_us),
				 timer_period_ns(buffer_sink(buffer)->live_us));
	uint64_t due_ns = weft_now_ns() + period_ns;
	uint32_t nr_programs = 0;

	realtime_thread_enter(settings);
	registry_thread_enter();
	trace_store(buffer);
	while (!READ_ONCE(buffer->threads->stopping)) {
		uint64_t now_ns = weft_now_ns(), sleep_ns = UINT64_MAX;
		struct round round = { self->index, now_ns >= due_ns, memory };

		/* In step, the threads wake an idle machine once. Live readers also wait for the
		 * last. */
		if (round.timer_expired)
			due_ns = now_ns + period_ns - now_ns % period_ns;
		/* Rings that are read much later still need pairs from the time of their events. */
		if (round.timer_expired && !self->index) {
			state_note_clock(buffer->config->clock_source);
			programs_tell(buffer, &nr_programs);
		}

		if (buffer->consumer->serve)
			sleep_ns = buffer->consumer->serve(buffer, &round);
		sleep_ns = MIN(sleep_ns, timer_period_ns(settings->read_timer_us));
		buffer->ops->sleep(buffer, self->index,
				   needs_timer(self) ? MIN(sleep_ns, due_ns - now_ns) : UNTIMED_NS);
	}
	registry_thread_leave();
	return NULL;
}

static void interrupt(int signal_number)
{
}

int drain_threads_start(struct buffer *buffer, struct error *error)
{
	struct drain_threads *all;

	if (!buffer->threads)
		buffer->threads = NEW(struct drain_threads);
	all = buffer->threads;
	sigaction(STOP_SIGNAL, &(struct sigaction){ .sa_handler = interrupt }, NULL);
	for (; all->nr_started < buffer->nr_threads; all->nr_started++) {
		struct drain_thread *thread = &all->threads[all->nr_started];
		int err;

		thread->buffer = buffer;
		thread->index = all->nr_started;
		err = pthread_create(&thread->thread, NULL, thread_run, thread);
		if (err)
			return fail(error, "cannot start a thread for channel \"%s\": %s.",
				    buffer->config->name, strerror(err));
		pthread_setname_np(thread->thread, "weftd-drain");
	}
	return 0;
}

void drain_threads_stop(struct buffer *buffer)
{
	struct drain_threads *all = buffer->threads;

	if (!all)
		return;
	WRITE_ONCE(all->stopping, true);
	for (unsigned int i = 0; i < all->nr_started; i++) {
		/* A signal that comes just before the sleep does not end it, so it is repeated. */
		for (unsigned int pause_us = 200;; pause_us = MIN(2 * pause_us, 10000)) {
			pthread_kill(all->threads[i].thread, STOP_SIGNAL);
			usleep(pause_us);
			if (!pthread_tryjoin_np(all->threads[i].thread, NULL))
				break;
		}
	}
	free(all);
	buffer->threads = NULL;
}
