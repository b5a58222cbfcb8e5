// SPDX-License-Identifier: GPL-2.0
/* Getting the region's bytes out of the caches, whose dirty lines a reset drops. */

#include <linux/libnvdimm.h>
#include <linux/sched.h>
#include <linux/sizes.h>

#include <asm/cacheflush.h>

#include "../uapi/region.h"
#include "memory.h"

#if defined(CONFIG_ARM64)
/* It invalidates too, since some Cortex-A53s lose data in a plain clean. */
static void clean_lines(const void *memory, size_t size_bytes)
{
	unsigned long line_bytes = 4UL << (read_cpuid_cachetype() >> 16 & 0xf);
	unsigned long line = (unsigned long)memory & -line_bytes;

	/* A task may move to a CPU with shorter lines, so the caller has preemption off. */
	for (; line < (unsigned long)memory + size_bytes; line += line_bytes)
		asm volatile("dc civac, %0" : : "r"(line) : "memory");
}
#elif defined(CONFIG_ARM)
static void clean_lines(const void *memory, size_t size_bytes)
{
	phys_addr_t address = weft_region.address + (memory - weft_region.base);

	__cpuc_flush_dcache_area((void *)memory, size_bytes);
	outer_clean_range(address, address + size_bytes);
}
#elif defined(CONFIG_X86_64)
/* This uses clwb where there is one, which leaves the line in the cache. */
#define clean_lines(memory, size_bytes) arch_wb_cache_pmem((void *)(memory), size_bytes)
#elif defined(CONFIG_X86)
#define clean_lines(memory, size_bytes) clflush_cache_range((void *)(memory), size_bytes)
#else
#define clean_lines(memory, size_bytes) ((void)0)
#endif

/* tests/vm/late/shadow puts a kprobe here, to learn what a reset would have kept. */
noinline void weft_write_back(const void *memory, size_t size_bytes)
{
	preempt_disable();
	/* The cleaning must come after this CPU's stores, and after its loads of heads. */
	mb();
	clean_lines(memory, size_bytes);
	/* Whatever is stored next may say that these bytes are safe. */
	mb();
	preempt_enable();
}

void weft_region_erase(void *memory, size_t size_bytes)
{
	while (size_bytes) {
		size_t step_bytes = min_t(size_t, size_bytes, SZ_32K);

		memset(memory, 0, step_bytes);
		weft_write_back(memory, step_bytes);
		memory += step_bytes;
		size_bytes -= step_bytes;
		cond_resched();
	}
}

void weft_region_store(void *to, void *sealed, size_t size_bytes, u64 seed)
{
	((u64 *)sealed)[1] = weft_region_sum(seed, sealed, size_bytes);
	memcpy(to, sealed, size_bytes);
	weft_write_back(to, size_bytes);
}
