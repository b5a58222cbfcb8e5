// SPDX-License-Identifier: MIT
/*
 * Part of the malloc helper: C++'s operators, and the other functions with which allocators make,
 * move and release the blocks of malloc(). A program may find one of these here although it has no
 * such allocator, so each then does its work with libc's functions.
 */
#include <malloc.h>
#include <stdlib.h>
#include <string.h>

#include "allocators.h"
#include "heap.h"
#include "helper.h"

/* jemalloc's flags. */
#define MALLOCX_ALIGN_MASK 0x3f
#define MALLOCX_ZERO 0x40

ALWAYS_INLINE struct allocator_route make_begin(enum allocator_function id, struct heap_call *call)
{
	struct allocator_route route = allocator_route(id, call->ip);

	if (route.is_recorded)
		heap_make_begin(call);
	return route;
}

ALWAYS_INLINE void *make_end(struct allocator_route route, const struct heap_call *call,
			     const void *ip, void *block)
{
	if (unlikely(route.has_rivals) && block)
		allocator_note_maker(block, ip);
	return route.is_recorded ? heap_make_end(call, block) : block;
}

static void *plain_make(size_t size_bytes, size_t align)
{
	return align ? memalign(align, size_bytes) : malloc(size_bytes);
}

typedef uintptr_t releaser(void *block, uintptr_t second, uintptr_t third, uintptr_t fourth);

/*
 * The releasing functions differ in what follows the block, and a library may use one of their
 * names for something else. Every ABI of Linux lets a wrapper pass on more words than were given.
 */
static uintptr_t release(void *block, uintptr_t second, uintptr_t third, uintptr_t fourth,
			 enum allocator_function id, const void *ip)
{
	struct allocator_route route = allocator_route_release(id, block, ip);
	uintptr_t result = 0;

	if (route.is_recorded)
		heap_release_begin(block, ip);
	if (route.function)
		result = ((releaser *)route.function)(block, second, third, fourth);
	else
		free(block);
	if (route.is_recorded)
		heap_release_end();
	return result;
}

static void *resize(enum allocator_function id, const void *ip, void *old, size_t first,
		    size_t second)
{
	struct allocator_route route = allocator_route(id, ip);
	uintptr_t old_address = (uintptr_t)old;
	size_t size_bytes;
	void *block;

	if (__builtin_mul_overflow(first, second, &size_bytes))
		size_bytes = SIZE_MAX;
	route.is_recorded = route.is_recorded && heap_resize_begin();
	block = route.function ?
			((void *(*)(void *, size_t, size_t))route.function)(old, first, second) :
			realloc(old, size_bytes);
	return route.is_recorded ? heap_resize_end(old_address, size_bytes, block, ip) : block;
}

/* clang-format off */
#define EXPORT(type, name, parameters) \
	WEFT_API type name parameters; \
	type name parameters

#define NEW(name, parameters, arguments, alignment) \
	EXPORT(void *, name, parameters) \
	{ \
		struct heap_call call = { CALL_SITE, size, alignment }; \
		struct allocator_route route = make_begin(ALLOCATOR_ID(name), &call); \
		void *(*make) parameters = (void *(*) parameters)route.function; \
		\
		return make_end(route, &call, CALL_SITE, \
				make ? make arguments : plain_make(size, alignment)); \
	}

/* The name in C is another, since libc's headers may declare the real one. */
#define RELEASE(name) RELEASE_(name)
#define RELEASE_(name) \
	WEFT_API releaser wrap_##name __asm__(#name); \
	uintptr_t wrap_##name(void *block, uintptr_t second, uintptr_t third, uintptr_t fourth) \
	{ \
		return release(block, second, third, fourth, ALLOCATOR_##name, CALL_SITE); \
	}

#define RESIZE(name, nr_factors) RESIZE_##nr_factors(name)
#define RESIZE_1(name) RESIZE_(name, (void *old, size_t first), 1)
#define RESIZE_2(name) RESIZE_(name, (void *old, size_t first, size_t second), second)
#define RESIZE_(name, parameters, second) \
	EXPORT(void *, name, parameters) \
	{ \
		return resize(ALLOCATOR_ID(name), CALL_SITE, old, first, second); \
	}

NEW_OPERATORS(NEW, w)
NEW_OPERATORS(NEW, a)
DELETE_OPERATORS(RELEASE, l)
DELETE_OPERATORS(RELEASE, a)
RELEASERS(RELEASE)
RESIZERS(RESIZE)
/* clang-format on */

/* Older headers define these as macros. AddressSanitizer's do not call malloc(). */
#undef strdup
#undef strndup

WEFT_API char *strdup(const char *text)
{
	struct heap_call call = { CALL_SITE, strlen(text) + 1, 0 };
	struct allocator_route route = make_begin(ALLOCATOR_strdup, &call);

	return make_end(route, &call, CALL_SITE, ((char *(*)(const char *))route.function)(text));
}

WEFT_API char *strndup(const char *text, size_t most_bytes)
{
	struct heap_call call = { CALL_SITE, strnlen(text, most_bytes) + 1, 0 };
	struct allocator_route route = make_begin(ALLOCATOR_strndup, &call);

	return make_end(route, &call, CALL_SITE,
			((char *(*)(const char *, size_t))route.function)(text, most_bytes));
}

static size_t flags_align(int flags)
{
	return flags & MALLOCX_ALIGN_MASK ? (size_t)1 << (flags & MALLOCX_ALIGN_MASK) : 0;
}

static void *plain_mallocx(size_t size_bytes, int flags)
{
	void *block = plain_make(size_bytes, flags_align(flags));

	return block && flags & MALLOCX_ZERO ? memset(block, 0, malloc_usable_size(block)) : block;
}

static void *plain_rallocx(void *old, size_t size_bytes, int flags)
{
	size_t old_bytes = malloc_usable_size(old);
	void *block = plain_mallocx(size_bytes, flags);

	if (block) {
		memcpy(block, old, old_bytes < size_bytes ? old_bytes : size_bytes);
		free(old);
	}
	return block;
}

EXPORT(void *, mallocx, (size_t size_bytes, int flags))
{
	struct heap_call call = { CALL_SITE, size_bytes, flags_align(flags) };
	struct allocator_route route = make_begin(ALLOCATOR_mallocx, &call);
	void *(*make)(size_t, int) = (void *(*)(size_t, int))route.function;

	return make_end(route, &call, CALL_SITE, (make ? make : plain_mallocx)(size_bytes, flags));
}

EXPORT(void *, rallocx, (void *old, size_t size_bytes, int flags))
{
	struct allocator_route route = allocator_route(ALLOCATOR_rallocx, CALL_SITE);
	void *(*move)(void *, size_t, int) = (void *(*)(void *, size_t, int))route.function;
	bool is_recorded = route.is_recorded && heap_resize_begin();
	uintptr_t old_address = (uintptr_t)old;
	void *block = (move ? move : plain_rallocx)(old, size_bytes, flags);

	if (unlikely(route.has_rivals) && block)
		allocator_note_maker(block, CALL_SITE);
	return is_recorded ? heap_resize_end(old_address, size_bytes, block, CALL_SITE) : block;
}

/* It resizes in place, and returns the size that the block has afterwards. */
EXPORT(size_t, xallocx, (void *block, size_t size_bytes, size_t extra_bytes, int flags))
{
	struct allocator_route route = allocator_route(ALLOCATOR_xallocx, CALL_SITE);
	size_t (*fit)(void *, size_t, size_t, int) =
		(size_t(*)(void *, size_t, size_t, int))route.function;
	size_t real_bytes =
		fit ? fit(block, size_bytes, extra_bytes, flags) : malloc_usable_size(block);

	if (real_bytes >= size_bytes && route.is_recorded && heap_resize_begin())
		heap_resize_end((uintptr_t)block,
				real_bytes - size_bytes < extra_bytes ? real_bytes :
									size_bytes + extra_bytes,
				block, CALL_SITE);
	return real_bytes;
}
