// SPDX-License-Identifier: MIT
/*
 * Part of each helper: programs such as dash allocate between vfork() and exec(), so libweft must
 * hear of the call. The child would destroy a wrapper's frame, which is why this one only jumps.
 */
#include <dlfcn.h>

#include <weft/weft.h>

#include "lib/shared/sys.h"

/* clang-format off */
#if defined(__x86_64__)
#define JUMP "vfork: endbr64; push %rax; call vfork_announce; pop %rcx; jmp *%rax\n"
#elif defined(__i386__)
#define JUMP "vfork: sub $12, %esp; call vfork_announce; add $12, %esp; jmp *%eax\n"
#elif defined(__aarch64__)
/* The hint is "bti c". */
#define JUMP "vfork: hint 34; stp x29, x30, [sp, #-16]!; bl vfork_announce\n" \
	     "ldp x29, x30, [sp], #16; mov x16, x0; br x16\n"
#elif defined(__arm__) && __ARM_ARCH >= 7
#define JUMP "vfork: push {r4, lr}; bl vfork_announce; pop {r4, lr}; bx r0\n"
#endif
/* clang-format on */

#ifdef JUMP

static void *next;

/* Ahead of time, since dlsym() takes the loader's lock, and clears what dlerror() is to say. */
static __attribute__((constructor)) void next_find(void)
{
	WRITE_ONCE(next, dlsym(RTLD_NEXT, "vfork"));
}

HIDDEN void *vfork_announce(void);

/* Returns the function that ours hides. */
__attribute__((used)) void *vfork_announce(void)
{
	if (!READ_ONCE(next))
		next_find();
	weft_prepare_vfork();
	return READ_ONCE(next);
}

__asm__(".pushsection .text\n.balign 16\n.globl vfork\n.type vfork, %function\n" JUMP
	".size vfork, . - vfork\n.popsection");

#endif
