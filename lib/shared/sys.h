/* SPDX-License-Identifier: MIT */
/* Access to shared memory, and the system calls that libc does not wrap. */
#ifndef WEFT_SYS_H
#define WEFT_SYS_H

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define likely(x) __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)
#define ALWAYS_INLINE static inline __attribute__((always_inline))
/* On a declaration too, or arm64 reaches the symbol through the GOT, with a relocation. */
#define HIDDEN __attribute__((visibility("hidden")))
/* It runs once or seldom, so the compiler makes it, and what only it calls, small. */
#define COLD __attribute__((cold))
#define NOINLINE __attribute__((noinline))

#define ARRAY_SIZE(array) (sizeof(array) / sizeof((array)[0]))
#define ALIGN_UP(value, power) (((value) + (power)-1) & ~((__typeof__(value))(power)-1))
#define IS_POWER_OF_2(value) ((value) && !((value) & ((value)-1)))

#define READ_ONCE(x) __atomic_load_n(&(x), __ATOMIC_RELAXED)
#define WRITE_ONCE(x, value) __atomic_store_n(&(x), value, __ATOMIC_RELAXED)
#define load_acquire(p) __atomic_load_n(p, __ATOMIC_ACQUIRE)
#define store_release(p, value) __atomic_store_n(p, value, __ATOMIC_RELEASE)
#define exchange(p, value) __atomic_exchange_n(p, value, __ATOMIC_SEQ_CST)
#define add_relaxed(p, value) __atomic_add_fetch(p, value, __ATOMIC_RELAXED)
#define compare_and_swap(p, expected, value) \
	__atomic_compare_exchange_n(p, expected, value, false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST)
#define full_barrier() __atomic_thread_fence(__ATOMIC_SEQ_CST)
#define read_barrier() __atomic_thread_fence(__ATOMIC_ACQUIRE)
#define write_barrier() __atomic_thread_fence(__ATOMIC_RELEASE)

/* The smallest page of any machine. */
#define MIN_PAGE_BYTES 4096UL

#define NS_PER_US 1000ULL
#define NS_PER_MS 1000000ULL
#define NS_PER_S 1000000000ULL

/* CLOCK_MONOTONIC, as this time namespace sees it. */
static inline uint64_t weft_now_ns(void)
{
	struct timespec now = { 0 };

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (uint64_t)now.tv_sec * NS_PER_S + (uint64_t)now.tv_nsec;
}

static inline int weft_futex(const void *word, int op, uint32_t value, uint64_t timeout_ns)
{
	/* Not libc's timespec, which on 32 bits may be wider than the kernel's. */
	long timeout[2] = { (long)(timeout_ns / NS_PER_S), (long)(timeout_ns % NS_PER_S) };

	return syscall(SYS_futex, word, op, value, timeout, NULL, 0) < 0 ? -errno : 0;
}

static inline void weft_futex_wake(const uint32_t *word)
{
	weft_futex(word, FUTEX_WAKE, INT_MAX, 0);
}

/* Clears @word and wakes its waiters in one step, so a waker that dies cannot do only the first. */
static inline void weft_futex_clear_and_wake(uint32_t *word)
{
	syscall(SYS_futex, word, FUTEX_WAKE_OP, INT_MAX, 0UL, word,
		FUTEX_OP(FUTEX_OP_SET, 0, FUTEX_OP_CMP_EQ, 0));
}

/*
 * Whether the word at @address can be touched. The kernel reads it for us, so a hole in a full
 * tmpfs or a page past the end of a file is an error here instead of a SIGBUS later.
 */
static inline bool weft_touch(const void *address)
{
	int err = weft_futex(address, FUTEX_WAIT_PRIVATE, 0x74666557, 0);

	return !err || err == -EAGAIN || err == -ETIMEDOUT || err == -EINTR;
}

#endif
