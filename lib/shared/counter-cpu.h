/* SPDX-License-Identifier: MIT */
/*
 * Reading a hardware counter with no system call. The index is that of the kernel's perf page, and
 * at most WEFT_CPU_COUNTERS, which is 0 where only a system call can read one.
 */
#ifndef WEFT_COUNTER_CPU_H
#define WEFT_COUNTER_CPU_H

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__) || defined(__i386__)

/* The high bits select the fixed counters. */
#define WEFT_CPU_COUNTERS INT32_MAX

static inline uint64_t weft_cpu_counter_read(uint32_t index)
{
	uint32_t low, high;

	__asm__ __volatile__("rdpmc" : "=a"(low), "=d"(high) : "c"(index - 1) : "memory");
	return (uint64_t)high << 32 | low;
}

#elif defined(__aarch64__)

#define WEFT_CPU_COUNTERS 32

/* The bit of config1 that asks for it. */
#define WEFT_CPU_USER_ACCESS 2

/* clang-format off */
#define READ_CASE(index, name) \
	case index: \
		__asm__ __volatile__("mrs %0, " name : "=r"(value) : : "memory"); \
		break;
#define EVENT(n) READ_CASE(n + 1, "pmevcntr" #n "_el0")

static inline uint64_t weft_cpu_counter_read(uint32_t index)
{
	uint64_t value = 0;

	switch (index) {
	EVENT(0) EVENT(1) EVENT(2) EVENT(3) EVENT(4) EVENT(5) EVENT(6) EVENT(7)
	EVENT(8) EVENT(9) EVENT(10) EVENT(11) EVENT(12) EVENT(13) EVENT(14) EVENT(15)
	EVENT(16) EVENT(17) EVENT(18) EVENT(19) EVENT(20) EVENT(21) EVENT(22) EVENT(23)
	EVENT(24) EVENT(25) EVENT(26) EVENT(27) EVENT(28) EVENT(29) EVENT(30)
	READ_CASE(32, "pmccntr_el0")
	}
	return value;
}
/* clang-format on */

#undef EVENT
#undef READ_CASE

#else

#define WEFT_CPU_COUNTERS 0

static inline uint64_t weft_cpu_counter_read(uint32_t index)
{
	return 0;
}

#endif

/*
 * The page may name a counter that would give SIGILL: it is the parent's, in a child of vfork(), or
 * user access was just turned off. The register that tells can always be read.
 */
static inline bool weft_cpu_counters_are_open(void)
{
#ifdef __aarch64__
	const uint64_t cycles_and_events = 0xc;
	uint64_t rights;

	__asm__ __volatile__("mrs %0, pmuserenr_el0" : "=r"(rights) : : "memory");
	return (rights & cycles_and_events) == cycles_and_events;
#else
	return true;
#endif
}

#endif
