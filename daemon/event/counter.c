// SPDX-License-Identifier: MIT
#include "daemon/event/counter.h"

#include <glob.h>
#include <sched.h>
#include <string.h>
#include <sys/ioctl.h>

#include <uapi/device.h>

#include "daemon/event/counter-names.h"
#include "daemon/base/kernel-limits.h"
#include "lib/shared/counter-cpu.h"
#include "lib/shared/counter-perf.h"
#include "daemon/base/module.h"

#define NAME_BYTES                                                       \
	"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789" \
	"_-.:="

/* Whether the machine has several kinds of CPU with counters of their own, as big.LITTLE does. */
static bool cpus_differ(void)
{
	glob_t found;
	bool differ;

	if (glob("/sys/bus/event_source/devices/*/cpus", GLOB_NOSORT, NULL, &found))
		return false;
	differ = found.gl_pathc > 1;
	globfree(&found);
	return differ;
}

static bool is_hardware(const struct weft_counter *counter)
{
	return counter->source == WEFT_COUNTER_PERF && counter->type != PERF_TYPE_SOFTWARE;
}

/*
 * Chooses how a thread reads the counter. A thread counts in user mode only, which needs the fewest
 * rights.
 */
static void thread_adapt(struct weft_counter *counter)
{
	static const uint8_t sources[PERF_COUNT_SW_MAX] = {
		[PERF_COUNT_SW_CPU_CLOCK] = WEFT_COUNTER_CPU_TIME,
		[PERF_COUNT_SW_TASK_CLOCK] = WEFT_COUNTER_CPU_TIME,
		[PERF_COUNT_SW_PAGE_FAULTS] = WEFT_COUNTER_FAULTS,
		[PERF_COUNT_SW_PAGE_FAULTS_MIN] = WEFT_COUNTER_MINOR_FAULTS,
		[PERF_COUNT_SW_PAGE_FAULTS_MAJ] = WEFT_COUNTER_MAJOR_FAULTS,
		[PERF_COUNT_SW_CONTEXT_SWITCHES] = WEFT_COUNTER_SWITCHES,
	};
	bool software = !is_hardware(counter);

	/* A migration happens in the kernel, so a count in user mode only would stay at 0. */
	if (software && counter->config < ARRAY_SIZE(sources) && sources[counter->config])
		*counter = (struct weft_counter){ .source = sources[counter->config] };
	else if (software && counter->config == PERF_COUNT_SW_CPU_MIGRATIONS)
		counter->flags = 0;
	else if (!counter->flags)
		counter->flags = WEFT_COUNTER_NO_KERNEL;
#ifdef WEFT_CPU_USER_ACCESS
	/* A thread that moved to another kind of CPU in the middle of a read would get SIGILL. */
	if (!software && !cpus_differ())
		counter->config1 |= WEFT_CPU_USER_ACCESS;
#endif
}

/* Opens a user counter for this thread, or a kernel counter for the CPU that the thread is on. */
static int trial_open(const struct weft_counter *counter, enum domain domain, int leader_fd)
{
	struct perf_event_attr attr;

	weft_perf_describe(counter, &attr);
	attr.disabled = leader_fd < 0;
	return domain == DOMAIN_USER ? weft_perf_open(&attr, 0, -1, leader_fd) :
				       weft_perf_open(&attr, -1, sched_getcpu(), leader_fd);
}

static bool has_hardware(enum domain domain)
{
	const struct weft_counter cycles = {
		WEFT_COUNTER_PERF,	  WEFT_COUNTER_NO_KERNEL,
		PERF_TYPE_HARDWARE,	  0,
		PERF_COUNT_HW_CPU_CYCLES, 0,
	};
	AUTO_CLOSE int fd = trial_open(&cycles, domain, -1);

	return fd >= 0 || fd == -EOPNOTSUPP;
}

static int refusal_explain(const char *name, const struct weft_counter *counter, enum domain domain,
			   int err, struct error *error)
{
	if (err == -ENOSYS && kernel_lacks_perf_events())
		return fail(
			error,
			"%s is absent: this kernel was built without CONFIG_PERF_EVENTS.\nBuild it with that option, or use perf:thread:task-clock, page-faults or context-switches.",
			name);
	if (domain == DOMAIN_KERNEL && geteuid() != 0)
		return fail_as(
			error, "no-kernel",
			"%s is for kernel events, which only root may record.\nUse sudo, or join the group \"tracing\" and start weftd as root.",
			name);
	if (err == -EACCES && geteuid() != 0)
		return fail(
			error,
			"%s is denied to this user by kernel.perf_event_paranoid.\nRecord as root, whose sessions get it for every user; or run \"sysctl kernel.perf_event_paranoid=%d\".",
			name, counter->flags & WEFT_COUNTER_NO_KERNEL ? 2 : 1);
	if (err == -EACCES || err == -EPERM || err == -ENOSYS)
		return fail(
			error,
			"%s is denied by this container or kernel: %s.\nAllow perf_event_open there, or use task-clock, page-faults or context-switches.",
			name, strerror(-err));
	if (err != -ENOENT && err != -EOPNOTSUPP && err != -EINVAL && err != -ENODEV)
		return fail(error, "cannot open %s: %s.", name, strerror(-err));
	if (is_hardware(counter) && !has_hardware(domain))
		return fail(
			error,
			"%s is absent: this machine offers no hardware counters.\nIn a virtual machine, enable its virtual PMU; or use task-clock, page-faults or context-switches.",
			name);
	return fail(
		error,
		"%s is absent: this CPU or kernel cannot count it.\n\"weft add-context --list\" shows those that it can.",
		name);
}

static int counter_make(const char *name, enum domain domain, struct weft_counter *counter,
			struct error *error)
{
	AUTO_CLOSE int fd = -1;

	if (strlen(name) > WEFT_MAX_NAME || name[strspn(name, NAME_BYTES)])
		return fail(
			error,
			"a counter's name has up to %d letters, digits and _-.:= and \"%.300s\" does not.",
			WEFT_MAX_NAME, name);
	if (counter_name_resolve(name + strlen(counter_prefix(domain)), counter, error))
		return -1;
	if (domain == DOMAIN_USER)
		thread_adapt(counter);
	else if (access(WEFT_DEVICE_PATH, F_OK) && !kernel_lacks_perf_events())
		return fail(
			error,
			"%s is read by the weft module, which is not loaded.\n%s Or use perf:thread: counters on the program's events.",
			name, module_cure());
	if (counter->source != WEFT_COUNTER_PERF)
		return 0;

	fd = trial_open(counter, domain, -1);
	/* A Cortex-A8 or A9 cannot count user mode apart from kernel mode. */
	if (fd == -EOPNOTSUPP && counter->flags == WEFT_COUNTER_NO_KERNEL) {
		counter->flags = 0;
		fd = trial_open(counter, domain, -1);
	}
	return fd < 0 ? refusal_explain(name, counter, domain, fd, error) : 0;
}

int counters_add(struct contexts *contexts, const char *name, enum domain domain,
		 struct error *error)
{
	struct weft_counter counter;

	if (counter_make(name, domain, &counter, error))
		return -1;
	if (contexts_add_counter(contexts, name, &counter))
		return 0;
	return fail(
		error,
		"%s is too many: a channel has up to %d counters, under up to %d names.\nGive the rest to another channel.",
		name, WEFT_MAX_COUNTERS, MAX_COUNTER_NAMES);
}

/*
 * Whether the group of counters runs, which the kernel does for all of it or none. The test is
 * skipped where CPUs differ, since this thread may be on the wrong kind of CPU.
 */
static bool group_runs(int leader_fd)
{
	struct weft_perf_reading reading;

	return cpus_differ() || (!ioctl(leader_fd, PERF_EVENT_IOC_ENABLE, 0) &&
				 read(leader_fd, &reading, sizeof(reading)) == sizeof(reading) &&
				 reading.running_ns);
}

int counters_prove(const struct contexts *contexts, enum domain domain, struct error *error)
{
	const struct weft_counter_set *set = &contexts->counters;
	int fds[WEFT_MAX_COUNTERS] = { -1 };
	unsigned int count = 0;
	bool fit = true;

	for (unsigned int i = 0; fit && i < set->nr_counters; i++) {
		if (!is_hardware(&set->counters[i]))
			continue;
		fds[count] = trial_open(&set->counters[i], domain, fds[0]);
		fit = fds[count++] >= 0;
	}
	/*
	 * A kernel channel's group is not run here, because a channel that the module has kept may
	 * hold those counters already. The module reports a lack of room when the channel starts.
	 */
	fit = fit && (!count || domain == DOMAIN_KERNEL || group_runs(fds[0]));
	for (unsigned int i = 0; i < count; i++)
		close_at(&fds[i]);
	if (fit)
		return 0;
	return fail(
		error,
		"the CPU has no room for these %u hardware counters at once, and would take turns with them.\nChoose fewer, or end what else counts, such as perf or \"sysctl kernel.nmi_watchdog\".",
		count);
}

struct listing {
	enum domain domain;
	json_t *names;
};

static void name_consider(const char *own_name, void *arg)
{
	const struct listing *listing = arg;
	AUTO_FREE char *name = format_text("%s%s", counter_prefix(listing->domain), own_name);
	struct weft_counter counter;
	struct error ignored;

	if (!counter_make(name, listing->domain, &counter, &ignored))
		json_array_append_new(listing->names, json_string(name));
}

void counters_list(enum domain domain, json_t *names)
{
	counter_names_for_each(has_hardware(domain), name_consider,
			       &(struct listing){ domain, names });
}
