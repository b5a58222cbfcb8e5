// SPDX-License-Identifier: MIT
/* Counters' names, which need no counter to be there. */
#include "unit.h"

#include <linux/perf_event.h>
#include <string.h>

#include "daemon/event/context.h"
#include "daemon/event/counter-names.h"

static struct weft_counter resolved(const char *name)
{
	struct weft_counter counter;
	struct error error;

	assert_int_equal(counter_name_resolve(name, &counter, &error), 0);
	return counter;
}

static void expect(const char *name, uint32_t type, uint64_t config, uint32_t flags)
{
	struct weft_counter counter = resolved(name);

	assert_int_equal(counter.type, type);
	assert_int_equal(counter.config, config);
	assert_int_equal(counter.flags, flags);
}

#define CACHE(cache, access, result)                                          \
	(PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##access << 8 | \
	 PERF_COUNT_HW_CACHE_RESULT_##result << 16)

static void names_give_the_kernels_numbers(void **state)
{
	expect("branches", PERF_TYPE_HARDWARE, PERF_COUNT_HW_BRANCH_INSTRUCTIONS, 0);
	expect("L1-dcache-loads", PERF_TYPE_HW_CACHE, CACHE(L1D, READ, ACCESS), 0);
	expect("L1-icache-prefetch-misses", PERF_TYPE_HW_CACHE, CACHE(L1I, PREFETCH, MISS), 0);
	expect("LLC-store-misses", PERF_TYPE_HW_CACHE, CACHE(LL, WRITE, MISS), 0);
	expect("dTLB-stores", PERF_TYPE_HW_CACHE, CACHE(DTLB, WRITE, ACCESS), 0);
	expect("iTLB-load-misses", PERF_TYPE_HW_CACHE, CACHE(ITLB, READ, MISS), 0);
	expect("branch-loads", PERF_TYPE_HW_CACHE, CACHE(BPU, READ, ACCESS), 0);
	expect("raw:rFfffffff0000003c:a:b", PERF_TYPE_RAW, 0xffffffff0000003c, 0);
}

static void name_find(const char *name, void *found)
{
	*(bool *)found |= !strcmp(name, "BR_MISP_RETIRED:ALL_BRANCHES");
}

/* libpfm4 is told that this is a Skylake, on which event 0xd1 with mask 0x20 is that miss. */
static void the_cpus_own_names_are_known(void **state)
{
	bool found = false;

#ifndef __x86_64__
	print_message("libpfm4 knows Intel's CPUs only on an x86\n");
	skip();
#endif
	assert_int_equal(resolved("MEM_LOAD_RETIRED:L3_MISS").type, PERF_TYPE_RAW);
	assert_int_equal(resolved("mem_load_retired.l3_miss").config & 0xffff, 0x20d1);
	assert_int_equal(resolved("MEM_LOAD_RETIRED:L3_MISS:k").flags, WEFT_COUNTER_NO_USER);
	assert_int_equal(resolved("MEM_LOAD_RETIRED:L3_MISS").flags, 0);
	counter_names_for_each(true, name_find, &found);
	assert_true(found);
}

static bool add(struct contexts *contexts, unsigned int number, unsigned int alias)
{
	char name[64];
	struct weft_counter counter;

	snprintf(name, sizeof(name), "raw:r%x:name-%u", number, alias);
	counter = resolved(name);
	return contexts_add_counter(contexts, name, &counter);
}

static void aliases_share_a_counter_up_to_the_limits(void **state)
{
	static struct contexts contexts;

	contexts_add(&contexts, context_find("callstack-user", DOMAIN_USER));
	for (unsigned int i = 0; i < WEFT_MAX_COUNTERS; i++)
		assert_true(add(&contexts, i, 0));
	assert_false(add(&contexts, WEFT_MAX_COUNTERS, 0));
	for (unsigned int i = 0; i <= MAX_COUNTER_NAMES - WEFT_MAX_COUNTERS; i++)
		assert_true(add(&contexts, 3, i));
	assert_false(add(&contexts, 3, MAX_COUNTER_NAMES));

	assert_int_equal(contexts.count, MAX_COUNTER_NAMES + 1);
	assert_int_equal(contexts_bytes(contexts_mask(&contexts)), 8 * WEFT_MAX_COUNTERS);
	assert_string_equal(contexts.items[WEFT_MAX_COUNTERS]->field.name, "raw_r3_name_1");
	assert_int_equal(contexts.items[WEFT_MAX_COUNTERS]->group, contexts.items[3]->group);
	assert_int_equal(contexts.items[MAX_COUNTER_NAMES]->group, WEFT_CONTEXT_CALLSTACK);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(names_give_the_kernels_numbers),
		cmocka_unit_test(the_cpus_own_names_are_known),
		cmocka_unit_test(aliases_share_a_counter_up_to_the_limits),
	};

	setenv("LIBPFM_FORCE_PMU", "skl", true);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
