// SPDX-License-Identifier: MIT
#include "daemon/base/cpus.h"

#include <ctype.h>
#include <sched.h>
#include <string.h>

#define SET_BYTES CPU_ALLOC_SIZE(WEFT_MAX_CPUS)

/*
 * The daemon cannot interrupt a restartable sequence on a CPU that it may not use. Such a sequence
 * takes microseconds, so it is assumed to be over after this long.
 */
#define UNREACHABLE_WAIT_S 1

static void cpus_add(struct cpus *cpus, unsigned long cpu)
{
	if (cpus->online[cpu])
		return;
	cpus->online[cpu] = true;
	cpus->nr_online++;
	if (cpu >= cpus->limit)
		cpus->limit = (unsigned int)cpu + 1;
}

bool cpus_parse(struct cpus *cpus, const char *list)
{
	memset(cpus, 0, sizeof(*cpus));
	for (char *at; isdigit((unsigned char)*list); list = at + 1) {
		unsigned long cpu = strtoul(list, &at, 10), last = cpu;

		if (*at == '-' && isdigit((unsigned char)at[1]))
			last = strtoul(at + 1, &at, 10);
		if (last < cpu)
			return false;
		for (; cpu <= last && cpu < WEFT_MAX_CPUS; cpu++)
			cpus_add(cpus, cpu);
		if (last >= WEFT_MAX_CPUS || *at != ',')
			return last < WEFT_MAX_CPUS && !*at;
	}
	return false;
}

/* With no /sys, the CPUs that we may run on stand in for the list. */
static void list_read(struct cpus *cpus, const char *path)
{
	FILE *file = fopen(path, "re");
	AUTO_FREE char *line = NULL;
	AUTO_FREE cpu_set_t *allowed = must(CPU_ALLOC(WEFT_MAX_CPUS));
	size_t capacity = 0;

	/* Ignore the result: the parse may stop at the newline, or at our limit on CPUs. */
	cpus_parse(cpus, file && getline(&line, &capacity, file) > 0 ? line : "");
	if (file)
		fclose(file);
	if (cpus->nr_online)
		return;
	if (sched_getaffinity(getpid(), SET_BYTES, allowed)) {
		cpus_add(cpus, 0);
		return;
	}
	for (unsigned int cpu = 0; cpu < WEFT_MAX_CPUS; cpu++) {
		if (CPU_ISSET_S(cpu, SET_BYTES, allowed))
			cpus_add(cpus, cpu);
	}
}

void cpus_read(struct cpus *cpus)
{
	list_read(cpus, "/sys/devices/system/cpu/online");
}

void cpus_read_present(struct cpus *cpus)
{
	list_read(cpus, "/sys/devices/system/cpu/present");
}

unsigned int cpus_possible(void)
{
	static unsigned int limit;
	struct cpus cpus;

	if (!READ_ONCE(limit)) {
		list_read(&cpus, "/sys/devices/system/cpu/possible");
		WRITE_ONCE(limit, cpus.limit);
	}
	return READ_ONCE(limit);
}

int cpus_stay_on(const struct cpus *cpus)
{
	AUTO_FREE cpu_set_t *set = must(CPU_ALLOC(WEFT_MAX_CPUS));

	CPU_ZERO_S(SET_BYTES, set);
	for (unsigned int cpu = 0; cpu < cpus->limit; cpu++) {
		if (cpus->online[cpu])
			CPU_SET_S(cpu, SET_BYTES, set);
	}
	return sched_setaffinity(0, SET_BYTES, set);
}

void cpus_visit_all(void)
{
	AUTO_FREE cpu_set_t *set = must(CPU_ALLOC(WEFT_MAX_CPUS));
	bool unreachable = false;
	struct cpus cpus;

	cpus_read(&cpus);
	for (unsigned int cpu = 0; cpu < cpus.limit; cpu++) {
		CPU_ZERO_S(SET_BYTES, set);
		CPU_SET_S(cpu, SET_BYTES, set);
		if (cpus.online[cpu] && sched_setaffinity(0, SET_BYTES, set))
			unreachable = true;
	}
	if (unreachable)
		sleep(UNREACHABLE_WAIT_S);
}
