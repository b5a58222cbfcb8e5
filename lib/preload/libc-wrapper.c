// SPDX-License-Identifier: MIT
/* Records the calls to whichever allocator comes next in the search order. */
#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "heap.h"
#include "helper.h"

HELPER_EVENT(lttng_ust_libc, malloc, (u64, size), (ptr, ptr));
HELPER_EVENT(lttng_ust_libc, free, (ptr, ptr));
HELPER_EVENT(lttng_ust_libc, calloc, (u64, nmemb), (u64, size), (ptr, ptr));
HELPER_EVENT(lttng_ust_libc, realloc, (hex, in_ptr), (u64, size), (ptr, ptr));
HELPER_EVENT(lttng_ust_libc, memalign, (u64, alignment), (u64, size), (ptr, ptr));
HELPER_EVENT(lttng_ust_libc, posix_memalign, (ptr, out_ptr), (u64, alignment), (u64, size),
	     (i32, result));

#define EARLY_BYTES 4096
#define EARLY_ALIGN 16

static struct {
	void *(*malloc)(size_t size_bytes);
	void (*free)(void *block);
	void *(*calloc)(size_t count, size_t size_bytes);
	void *(*realloc)(void *block, size_t size_bytes);
	void *(*memalign)(size_t align, size_t size_bytes);
	void *(*aligned_alloc)(size_t align, size_t size_bytes);
	int (*posix_memalign)(void **block, size_t align, size_t size_bytes);
	void *(*valloc)(size_t size_bytes);
	void *(*pvalloc)(size_t size_bytes);
	bool found;
} next;

/*
 * Before glibc 2.34, a thread's first dlsym() allocates a few words. Those come from here, and are
 * never used again. If they do not fit, dlsym() falls back on a static buffer of its own.
 */
static struct {
	char bytes[EARLY_BYTES] __attribute__((aligned(EARLY_ALIGN)));
	size_t used_bytes;
} early;

THREAD_LOCAL bool finding;

/* Some allocators build one of these functions on another, and that is still one call. */
THREAD_LOCAL unsigned int depth;

/* The call of "new", or the like, that the thread is in. Its ip is NULL if there is none. */
THREAD_LOCAL struct heap_call claim;

/* The block that was recorded last, and the complement of one whose release is recorded already. */
THREAD_LOCAL const void *made;
THREAD_LOCAL uintptr_t not_released;

static void *early_take(size_t count, size_t size_bytes)
{
	size_t end;

	if (count > EARLY_BYTES || size_bytes > EARLY_BYTES)
		return NULL;
	size_bytes = ALIGN_UP(count * size_bytes + 1, EARLY_ALIGN);
	end = add_relaxed(&early.used_bytes, size_bytes);
	return end <= EARLY_BYTES ? early.bytes + end - size_bytes : NULL;
}

static bool is_early(const void *block)
{
	return (uintptr_t)block - (uintptr_t)early.bytes < EARLY_BYTES;
}

#define FIND(name) WRITE_ONCE(next.name, (__typeof__(next.name))dlsym(RTLD_NEXT, #name))

/* Threads that race here store the same values. */
static NOINLINE bool next_find(void)
{
	int saved_errno = errno;

	if (READ_ONCE(finding))
		return false;
	WRITE_ONCE(finding, true);
	FIND(malloc);
	FIND(free);
	FIND(calloc);
	FIND(realloc);
	FIND(memalign);
	FIND(aligned_alloc);
	FIND(posix_memalign);
	FIND(valloc);
#ifdef __GLIBC__
	FIND(pvalloc);
#endif
	WRITE_ONCE(finding, false);
	store_release(&next.found, true);
	errno = saved_errno;
	return true;
}

/* Returns false if the caller is our own dlsym(). Otherwise, leave() must follow. */
ALWAYS_INLINE bool enter(void)
{
	if (unlikely(!load_acquire(&next.found)) && !next_find())
		return false;
	/* Registering from inside the allocator would have it called again, with its locks held. */
	if (!depth)
		helper_start();
	WRITE_ONCE(depth, depth + 1);
	return true;
}

/* Returns whether the call was the program's. */
ALWAYS_INLINE bool leave(void)
{
	WRITE_ONCE(depth, depth - 1);
	return !depth;
}

/* Returns whether @block is the one that the claim is for. A smaller one may be an exception. */
static NOINLINE bool claim_settle(const void *block, size_t size_bytes, const void **ip)
{
	*ip = claim.ip;
	claim.ip = NULL;
	return block && size_bytes >= claim.size_bytes;
}

/* As leave(), after an allocation. Returns whether to record it, and may replace @ip. */
ALWAYS_INLINE bool leave_with(const void *block, size_t size_bytes, const void **ip)
{
	if (!leave() || (unlikely(claim.ip) && claim_settle(block, size_bytes, ip)))
		return false;
	made = block;
	return true;
}

WEFT_API void *malloc(size_t size_bytes)
{
	const void *ip = CALL_SITE;
	void *block;

	if (!enter())
		return early_take(1, size_bytes);
	block = next.malloc(size_bytes);
	if (leave_with(block, size_bytes, &ip))
		malloc_fire(size_bytes, block, ip);
	return block;
}

/* The event comes first, or another thread could record the same block before it. */
WEFT_API void free(void *block)
{
	if (is_early(block) || !enter())
		return;
	if (depth == 1 && not_released != ~(uintptr_t)block)
		free_fire(block, CALL_SITE);
	next.free(block);
	leave();
}

WEFT_API void *calloc(size_t count, size_t size_bytes)
{
	const void *ip = CALL_SITE;
	void *block;

	if (!enter())
		return early_take(count, size_bytes);
	block = next.calloc(count, size_bytes);
	if (leave_with(block, count * size_bytes, &ip))
		calloc_fire(count, size_bytes, block, ip);
	return block;
}

/* An early block's size is not kept, but all that follows it can be read. */
static void *early_move(void *block, const char *old, size_t size_bytes)
{
	size_t most_bytes = (size_t)(early.bytes + EARLY_BYTES - old);

	return block ? memmove(block, old, size_bytes < most_bytes ? size_bytes : most_bytes) :
		       NULL;
}

WEFT_API void *realloc(void *old, size_t size_bytes)
{
	uintptr_t old_address = (uintptr_t)old;
	void *block;

	if (is_early(old))
		return early_move(malloc(size_bytes), old, size_bytes);
	if (!enter())
		return old ? NULL : early_take(1, size_bytes);
	block = next.realloc(old, size_bytes);
	return heap_resize_end(old_address, size_bytes, block, CALL_SITE);
}

WEFT_API int posix_memalign(void **block, size_t align, size_t size_bytes)
{
	const void *ip = CALL_SITE;
	int result;

	if (!enter())
		return ENOMEM;
	result = next.posix_memalign(block, align, size_bytes);
	if (leave_with(result ? NULL : *block, size_bytes, &ip))
		posix_memalign_fire(result ? NULL : *block, align, size_bytes, result, ip);
	return result;
}

ALWAYS_INLINE void *aligned_leave(void *block, size_t align, size_t size_bytes, const void *ip)
{
	if (leave_with(block, size_bytes, &ip))
		memalign_fire(align, size_bytes, block, ip);
	return block;
}

WEFT_API void *memalign(size_t align, size_t size_bytes)
{
	if (!enter())
		return NULL;
	return aligned_leave(next.memalign(align, size_bytes), align, size_bytes, CALL_SITE);
}

WEFT_API void *aligned_alloc(size_t align, size_t size_bytes)
{
	if (!enter())
		return NULL;
	return aligned_leave(next.aligned_alloc(align, size_bytes), align, size_bytes, CALL_SITE);
}

WEFT_API void *valloc(size_t size_bytes)
{
	if (!enter())
		return NULL;
	return aligned_leave(next.valloc(size_bytes), (size_t)getpagesize(), size_bytes, CALL_SITE);
}

#ifdef __GLIBC__
WEFT_API void *pvalloc(size_t size_bytes)
{
	if (!enter())
		return NULL;
	return aligned_leave(next.pvalloc(size_bytes), (size_t)getpagesize(), size_bytes,
			     CALL_SITE);
}
#endif

void heap_make_begin(struct heap_call *call)
{
	if (depth)
		return;
	helper_start();
	/* One operator may be built on another, as "new[]" is on "new". */
	if (claim.ip && claim.size_bytes == call->size_bytes)
		call->ip = claim.ip;
	claim = *call;
	made = NULL;
}

void *heap_make_end(const struct heap_call *call, void *block)
{
	/* A failure of what lies below has been recorded, and has used up the claim. */
	bool is_recorded = block ? block == made : !claim.ip;

	if (depth)
		return block;
	claim.ip = NULL;
	made = block;
	if (is_recorded)
		return block;
	if (call->align)
		memalign_fire(call->align, call->size_bytes, block, call->ip);
	else
		malloc_fire(call->size_bytes, block, call->ip);
	return block;
}

void heap_release_begin(void *block, const void *ip)
{
	if (depth || not_released == ~(uintptr_t)block)
		return;
	helper_start();
	free_fire(block, ip);
	not_released = ~(uintptr_t)block;
}

void heap_release_end(void)
{
	not_released = 0;
}

bool heap_resize_begin(void)
{
	return enter();
}

void *heap_resize_end(uintptr_t old, size_t size_bytes, void *block, const void *ip)
{
	if (!leave())
		return block;
	made = block;
	realloc_fire(old, size_bytes, block, ip);
	return block;
}
