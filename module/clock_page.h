/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEFT_CLOCK_PAGE_H
#define WEFT_CLOCK_PAGE_H

#include <linux/mm_types.h>
#include <linux/timekeeping.h>

#include "uapi/device.h"

/* The counter that user space can read too, or WEFT_CLOCK_MONOTONIC where there is none. */
#ifdef CONFIG_X86_64
#include <asm/tsc.h>

#define WEFT_CLOCK_COUNTER WEFT_CLOCK_TSC
#define weft_counter_read() rdtsc_ordered()
#define weft_counter_read_unordered() rdtsc()
#elif defined(CONFIG_ARM_ARCH_TIMER) && (defined(CONFIG_ARM64) || __LINUX_ARM_ARCH__ >= 7)
#include <clocksource/arm_arch_timer.h>

#include <asm/arch_timer.h>
#include <asm/cputype.h>

#define WEFT_CLOCK_COUNTER WEFT_CLOCK_CNTVCT
#define WEFT_COUNTER_IS_ARMS

/* With no work-around, as programs read it. A counter that needs one is not used. */
static __always_inline u64 weft_counter_read_unordered(void)
{
	u64 ticks;

#ifdef CONFIG_ARM64
	asm volatile("mrs %0, cntvct_el0" : "=r"(ticks));
#else
	asm volatile("mrrc p15, 1, %Q0, %R0, c14" : "=r"(ticks));
#endif
	return ticks;
}

/* As in lib/arch/: by itself, isb() waits only for the loads that a branch depends on. */
static __always_inline u64 weft_counter_read(void)
{
#ifdef CONFIG_ARM64
	dsb(ishld);
#else
	dsb(ish);
#endif
	isb();
	return weft_counter_read_unordered();
}
#else
#define WEFT_CLOCK_COUNTER WEFT_CLOCK_MONOTONIC
#define weft_counter_read() ktime_get_mono_fast_ns()
#define weft_counter_read_unordered() ktime_get_mono_fast_ns()
#endif

int weft_clock_init(void);
void weft_clock_exit(void);
enum weft_clock_source weft_clock_refresh(void);
enum weft_clock_source weft_clock_take_pair(struct weft_clock_pair *pair);
int weft_clock_sample(struct weft_clock_sample *sample);
int weft_clock_mmap(struct vm_area_struct *vma);

#endif
