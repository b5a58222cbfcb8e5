// SPDX-License-Identifier: MIT
#include "daemon/event/realtime.h"

#include <inttypes.h>
#include <pthread.h>
#include <sched.h>
#include <string.h>

#include "daemon/base/cpus.h"

/* The default rings last this long in a burst of some ten million small events a second. */
#define DEFAULT_READ_TIMER_US 10000

int realtime_thread_enter(const struct channel_settings *settings)
{
	struct sched_param param = { .sched_priority = (int)settings->drain_priority };
	struct cpus cpus;

	if (cpus_parse(&cpus, settings->drain_cpus) && cpus_stay_on(&cpus))
		return -errno;
	return param.sched_priority ? -pthread_setschedparam(pthread_self(), SCHED_FIFO, &param) :
				      0;
}

static int cpus_check(const char *list, struct error *error)
{
	struct cpus chosen, online;

	if (!cpus_parse(&chosen, list))
		return fail(error,
			    "--drain-cpus is a list of CPUs, such as 0 or 0-1,4, not \"%s\".",
			    list);
	cpus_read(&online);
	for (unsigned int cpu = 0; cpu < chosen.limit; cpu++) {
		if (chosen.online[cpu] && !online.online[cpu])
			return fail(
				error,
				"--drain-cpus names CPU %u, which is not online.\nChoose from /sys/devices/system/cpu/online.",
				cpu);
	}
	return 0;
}

struct trial {
	const struct channel_settings *settings;
	int err;
};

static void *trial_run(void *arg)
{
	struct trial *trial = arg;

	trial->err = -realtime_thread_enter(trial->settings);
	return NULL;
}

int realtime_settle(struct channel_settings *settings, struct error *error)
{
	struct trial trial = { settings, 0 };
	pthread_t thread;
	int err;

	if (settings->realtime && settings->mode == WEFT_MODE_BLOCK)
		return fail(
			error,
			"a real-time channel never waits for room.\nLeave out --blocking-timeout, or --realtime.");
	if (settings->realtime && !settings->read_timer_us)
		settings->read_timer_us = DEFAULT_READ_TIMER_US;
	if (*settings->drain_cpus && cpus_check(settings->drain_cpus, error))
		return -1;
	if (!*settings->drain_cpus && !settings->drain_priority)
		return 0;

	err = pthread_create(&thread, NULL, trial_run, &trial);
	if (!err && !pthread_join(thread, NULL))
		err = trial.err;
	if (!err)
		return 0;
	if (err == EPERM)
		return fail(error,
			    "the daemon may not drain at SCHED_FIFO priority %" PRIu64
			    ".\nStart it as root, or after \"ulimit -r %" PRIu64 "\".",
			    settings->drain_priority, settings->drain_priority);
	if (err == EINVAL)
		return fail(
			error,
			"the daemon's cpuset has none of CPUs %s.\nChoose others with --drain-cpus.",
			settings->drain_cpus);
	return fail(error, "cannot start a thread: %s.", strerror(err));
}
