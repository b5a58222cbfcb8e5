// SPDX-License-Identifier: MIT
#include "daemon/event/counter-names.h"

#include <linux/perf_event.h>
#include <string.h>

#include "daemon/event/counter-pfm.h"
#include "daemon/base/nearest.h"

#define HARDWARE(name, id)                                   \
	{                                                    \
		name, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id \
	}
#define SOFTWARE(name, id)                                   \
	{                                                    \
		name, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id \
	}

/* These are LTTng's names, with the addition of perf's "page-faults". */
static const struct {
	char name[24];
	uint8_t type, config;
} named[] = {
	HARDWARE("cpu-cycles", CPU_CYCLES),
	HARDWARE("cycles", CPU_CYCLES),
	HARDWARE("stalled-cycles-frontend", STALLED_CYCLES_FRONTEND),
	HARDWARE("idle-cycles-frontend", STALLED_CYCLES_FRONTEND),
	HARDWARE("stalled-cycles-backend", STALLED_CYCLES_BACKEND),
	HARDWARE("idle-cycles-backend", STALLED_CYCLES_BACKEND),
	HARDWARE("instructions", INSTRUCTIONS),
	HARDWARE("cache-references", CACHE_REFERENCES),
	HARDWARE("cache-misses", CACHE_MISSES),
	HARDWARE("branch-instructions", BRANCH_INSTRUCTIONS),
	HARDWARE("branches", BRANCH_INSTRUCTIONS),
	HARDWARE("branch-misses", BRANCH_MISSES),
	HARDWARE("bus-cycles", BUS_CYCLES),
	HARDWARE("ref-cycles", REF_CPU_CYCLES),
	SOFTWARE("cpu-clock", CPU_CLOCK),
	SOFTWARE("task-clock", TASK_CLOCK),
	SOFTWARE("page-faults", PAGE_FAULTS),
	SOFTWARE("page-fault", PAGE_FAULTS),
	SOFTWARE("faults", PAGE_FAULTS),
	SOFTWARE("major-faults", PAGE_FAULTS_MAJ),
	SOFTWARE("minor-faults", PAGE_FAULTS_MIN),
	SOFTWARE("context-switches", CONTEXT_SWITCHES),
	SOFTWARE("cs", CONTEXT_SWITCHES),
	SOFTWARE("cpu-migrations", CPU_MIGRATIONS),
	SOFTWARE("migrations", CPU_MIGRATIONS),
	SOFTWARE("alignment-faults", ALIGNMENT_FAULTS),
	SOFTWARE("emulation-faults", EMULATION_FAULTS),
};

/*
 * A cache counter's name joins a cache and an access. Both lists are in the order of the kernel's
 * numbers.
 */
static const char caches[][10] = { "L1-dcache", "L1-icache", "LLC", "dTLB", "iTLB", "branch" };
static const char accesses[][16] = {
	"loads", "load-misses", "stores", "store-misses", "prefetches", "prefetch-misses",
};

#define NR_NAMES (ARRAY_SIZE(named) + ARRAY_SIZE(caches) * ARRAY_SIZE(accesses))

static void name_get(unsigned int index, char name[32], struct weft_counter *counter)
{
	unsigned int cache, access;

	*counter = (struct weft_counter){ .source = WEFT_COUNTER_PERF };
	if (index < ARRAY_SIZE(named)) {
		stpcpy(name, named[index].name);
		counter->type = named[index].type;
		counter->config = named[index].config;
		return;
	}
	cache = (index - ARRAY_SIZE(named)) / ARRAY_SIZE(accesses);
	access = (index - ARRAY_SIZE(named)) % ARRAY_SIZE(accesses);
	stpcpy(stpcpy(stpcpy(name, caches[cache]), "-"), accesses[access]);
	counter->type = PERF_TYPE_HW_CACHE;
	counter->config = cache | access / 2 << 8 | access % 2 << 16;
}

void counter_names_for_each(bool native, void (*visit)(const char *name, void *arg), void *arg)
{
	struct weft_counter counter;
	char name[32];

	for (unsigned int i = 0; i < NR_NAMES; i++) {
		name_get(i, name, &counter);
		visit(name, arg);
	}
	if (native)
		pfm_names_for_each(visit, arg);
}

static int raw_resolve(const char *text, struct weft_counter *counter, struct error *error)
{
	size_t nr_digits = *text == 'r' ? strspn(text + 1, "0123456789abcdefABCDEF") : 0;

	if (!nr_digits || nr_digits > 16 || text[1 + nr_digits] != ':' || !text[2 + nr_digits])
		return fail(
			error,
			"a raw counter is raw:rHEX:NAME, with up to 16 digits, as in raw:r003c:unhalted; not \"raw:%s\".",
			text);
	*counter = (struct weft_counter){
		.source = WEFT_COUNTER_PERF,
		.type = PERF_TYPE_RAW,
		.config = strtoull(text + 1, NULL, 16),
	};
	return 0;
}

int counter_name_resolve(const char *name, struct weft_counter *counter, struct error *error)
{
	struct nearest nearest = { .wanted = name };
	const char *cause;
	char known[32];

	if (!strncmp(name, "raw:", strlen("raw:")))
		return raw_resolve(name + strlen("raw:"), counter, error);
	for (unsigned int i = 0; i < NR_NAMES; i++) {
		name_get(i, known, counter);
		if (!strcmp(known, name))
			return 0;
		nearest_consider(known, &nearest);
	}
	cause = pfm_name_resolve(name, counter);
	if (!cause)
		return 0;
	return fail(
		error,
		"there is no counter \"%s\" (%s)%s%s.\n\"weft add-context --list\" shows this machine's; raw:rHEX:NAME gives one by number.",
		name, cause, nearest.count ? "; the nearest is " : "",
		nearest.count ? nearest.names[0] : "");
}
