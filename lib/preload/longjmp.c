// SPDX-License-Identifier: MIT
/*
 * Tells the function helpers of each longjmp() before it happens. A wrapper's frame does no harm
 * here: it is one more of those that the jump leaves.
 */
#include <alloca.h>
#include <dlfcn.h>
#include <setjmp.h>

#include "functions.h"
#include "own-stack.h"

/* The word of a jmp_buf that has the stack pointer. glibc XORs it with a key, and may rotate it. */
#if defined(__x86_64__)
#define SP_WORD 6
#define GLIBC_ROTATION 17
#elif defined(__i386__)
#define SP_WORD 4
#define GLIBC_ROTATION 9
#elif defined(__aarch64__) || defined(__riscv)
#define SP_WORD 13
#elif defined(__arm__) && !defined(__GLIBC__)
#define SP_WORD 8
#else
#define SP_WORD 0
#endif

typedef void jump_fn(void *place, int value);

static uintptr_t sp_key;
static bool has_sp_key;

static uintptr_t sp_word(const void *place)
{
	uintptr_t word = ((const uintptr_t *)place)[SP_WORD];

#if defined(__GLIBC__) && defined(GLIBC_ROTATION)
	word = word >> GLIBC_ROTATION | word << (8 * sizeof(word) - GLIBC_ROTATION);
#endif
	return word;
}

static NOINLINE uintptr_t sp_read(void)
{
	__asm__ volatile("" : : : "memory");
	return CALLER_SP;
}

static NOINLINE uintptr_t key_measure(size_t depth_bytes)
{
	jmp_buf place;

	__asm__ volatile("" : : "r"(alloca(depth_bytes)) : "memory");
	if (_setjmp(place))
		return 0;
	return sp_word(place) ^ sp_read();
}

/* No libc promises this layout, so it is believed only if several depths give the same key. */
static __attribute__((constructor)) void key_find(void)
{
	sp_key = key_measure(16);
	/* Pairs with the acquire in jump(), which could otherwise read no key. */
	store_release(&has_sp_key, key_measure(176) == sp_key && key_measure(1008) == sp_key);
}

ALWAYS_INLINE void jump(jump_fn *next, void *place, int value)
{
	jump_announce(CALLER_SP, load_acquire(&has_sp_key) ? sp_word(place) ^ sp_key : 0,
		      CALL_SITE);
	next(place, value);
}

/*
 * The hidden function is found ahead of time, since dlsym() is not safe in a signal handler. The
 * wrapper has another name in C, where _FORTIFY_SOURCE renames these functions.
 */
#define JUMP_WRAPPER(id, name)                                            \
	static jump_fn *id##_next;                                        \
	static __attribute__((constructor)) void id##_find(void)          \
	{                                                                 \
		WRITE_ONCE(id##_next, (jump_fn *)dlsym(RTLD_NEXT, name)); \
	}                                                                 \
	WEFT_API jump_fn id##_wrapper __asm__(name);                      \
	void id##_wrapper(void *place, int value)                         \
	{                                                                 \
		if (!READ_ONCE(id##_next))                                \
			id##_find();                                      \
		jump(READ_ONCE(id##_next), place, value);                 \
	}

JUMP_WRAPPER(plain, "longjmp")
JUMP_WRAPPER(bare, "_longjmp")
JUMP_WRAPPER(masking, "siglongjmp")
#ifdef __GLIBC__
JUMP_WRAPPER(checked, "__longjmp_chk")
#endif
