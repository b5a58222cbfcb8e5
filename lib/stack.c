// SPDX-License-Identifier: MIT
#include "stack.h"

#include <pthread.h>
#include <sys/auxv.h>
#include <sys/param.h>
#include <sys/resource.h>

#include "identity.h"

/* The kernel leaves at least this much room for the first stack, whose limit may be raised. */
#define MIN_GAP_BYTES (128UL << 20)

static struct weft_stack_range first_stack;
static pthread_t first_thread; /* 0 if another thread loaded the library */

static bool runs_on_first_stack(void)
{
	return weft_stack_holds(&first_stack, (uintptr_t)__builtin_frame_address(0));
}

void weft_stack_init(void)
{
	uintptr_t top = getauxval(AT_EXECFN), size_bytes;
	struct rlimit limit = { 0 };

	getrlimit(RLIMIT_STACK, &limit);
	size_bytes = (uintptr_t)MIN(limit.rlim_cur, top / 8);
	/* An emulator leaves no such room, and has then put our own page in it. */
	if (top - (uintptr_t)weft_process.unforked > MIN_GAP_BYTES)
		size_bytes = MAX(size_bytes, MIN(MIN_GAP_BYTES, top));
	first_stack = (struct weft_stack_range){ top - size_bytes, size_bytes };
	if (runs_on_first_stack())
		first_thread = pthread_self();
}

#ifdef __GLIBC__

/* On every machine, glibc's struct pthread is longer than this, and has its stack within it. */
#define DESCRIPTOR_WORDS 216

/* Only the thread's variables lie above its descriptor. */
#define MAX_ABOVE_BYTES (64UL << 20)

/*
 * pthread_getattr_np() allocates and locks. A thread's descriptor lies at the top of the block that
 * holds its stack, and has that block's address and size side by side. Their offset differs between
 * releases, so look for the two words that end closest above the descriptor. The size of the guard
 * comes next. That rules out the thread's id, which lies between pointers into descriptors.
 */
__attribute__((no_sanitize("address", "thread"))) static struct weft_stack_range thread_stack(void)
{
	uintptr_t self = (uintptr_t)pthread_self(), least_bytes = MAX_ABOVE_BYTES, low = self;
	const uintptr_t *words = (const uintptr_t *)self;

	for (unsigned int i = 0; i < DESCRIPTOR_WORDS; i++) {
		uintptr_t above_bytes = words[i] + words[i + 1] - self;

		if (words[i] && words[i] < self && above_bytes < least_bytes &&
		    above_bytes >= DESCRIPTOR_WORDS * sizeof(*words) &&
		    !(words[i + 2] % MIN_PAGE_BYTES) && words[i + 1] < self) {
			least_bytes = above_bytes;
			low = words[i];
		}
	}
	return (struct weft_stack_range){ low, self - low };
}

#else

/* musl only copies from the descriptor, for any thread but the first. */
static struct weft_stack_range thread_stack(void)
{
	pthread_attr_t attributes;
	size_t size_bytes = 0;
	void *low = NULL;

	if (!pthread_getattr_np(pthread_self(), &attributes))
		pthread_attr_getstack(&attributes, &low, &size_bytes);
	return (struct weft_stack_range){ (uintptr_t)low, size_bytes };
}

#endif

struct weft_stack_range weft_stack_find(void)
{
	struct weft_stack_range stack = first_stack;

	if (first_thread ? pthread_self() != first_thread : !runs_on_first_stack())
		stack = thread_stack();
	return stack.size_bytes ? stack : first_stack;
}
