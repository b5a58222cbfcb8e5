// SPDX-License-Identifier: MIT
#include "own-stack.h"

#include <signal.h>
#include <sys/auxv.h>

/* What lies further down is taken for another stack, which costs events and no accuracy. */
#define MAX_STACK_BYTES (64UL << 20)

static bool can_read(uintptr_t address)
{
	int saved_errno = errno;
	bool readable = weft_touch((const void *)address);

	errno = saved_errno;
	return readable;
}

/* The first thread's stack ends with the program's name. Another's ends with its variables. */
COLD void own_stack_init(struct own_stack *stack)
{
	int saved_errno = errno;
	bool is_first = syscall(SYS_gettid) == getpid();
	uintptr_t top = is_first ? getauxval(AT_EXECFN) : (uintptr_t)stack;

	errno = saved_errno;
	stack->low = top & -MIN_PAGE_BYTES;
	stack->high = top;
}

/* A guard page or a gap lies between a thread's stack and any memory below it. */
bool own_stack_has(struct own_stack *stack, uintptr_t sp)
{
	uintptr_t page = sp & -MIN_PAGE_BYTES;

	if (sp >= stack->high || sp < stack->hole || stack->high - sp > MAX_STACK_BYTES)
		return false;
	for (uintptr_t at = page + MIN_PAGE_BYTES; at < stack->low; at += MIN_PAGE_BYTES) {
		if (!can_read(at)) {
			stack->hole = at;
			return false;
		}
	}
	if (page < stack->low)
		stack->low = page;
	return true;
}

bool on_alternate_stack(void)
{
	int saved_errno = errno;
	stack_t current;
	bool on_it = !sigaltstack(NULL, &current) && current.ss_flags & SS_ONSTACK;

	errno = saved_errno;
	return on_it;
}

/*
 * A function that calls alloca() has a frame pointer, and its return address lies just above where
 * that points. Returns the end of those two words, or 0 if @fp is no such pointer. The caller has
 * checked that @fp lies in the thread's own stack. 32-bit ARM has no agreed layout.
 */
__attribute__((no_sanitize("address"))) uintptr_t frame_end(uintptr_t sp, uintptr_t fp,
							    uint32_t return_address)
{
#if defined(__x86_64__) || defined(__i386__) || defined(__aarch64__)
	/* The low half is enough, and arm64 may sign the rest. */
	if (fp >= sp && !(fp % sizeof(fp)) &&
	    (uint32_t)((const uintptr_t *)fp)[1] == return_address)
		return fp + 2 * sizeof(fp);
#endif
	return 0;
}
