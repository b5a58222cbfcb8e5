/* SPDX-License-Identifier: MIT */
/* The functions of allocators that a process may lack, or get only with a library that it opens. */
#ifndef WEFT_ALLOCATORS_H
#define WEFT_ALLOCATORS_H

#include "lib/shared/sys.h"

/* How C++ mangles size_t. */
#if __SIZEOF_SIZE_T__ == 8 || defined(__s390__)
#define MANGLE(before, after) before##m##after
#else
#define MANGLE(before, after) before##j##after
#endif

/* clang-format off */

/* X(name, parameters, arguments, alignment), for "new" if @kind is w, and "new[]" if it is a. */
#define NEW_OPERATORS(X, kind) \
	X(MANGLE(_Zn##kind, ), (size_t size), (size), 0) \
	X(MANGLE(_Zn##kind, RKSt9nothrow_t), (size_t size, void *tag), (size, tag), 0) \
	X(MANGLE(_Zn##kind, St11align_val_t), (size_t size, size_t align), (size, align), align) \
	X(MANGLE(_Zn##kind, St11align_val_tRKSt9nothrow_t), \
	  (size_t size, size_t align, void *tag), (size, align, tag), align)

/* X(name), for "delete" if @kind is l, and "delete[]" if it is a. */
#define DELETE_OPERATORS(X, kind) \
	X(_Zd##kind##Pv) X(_Zd##kind##PvRKSt9nothrow_t) \
	X(_Zd##kind##PvSt11align_val_t) X(_Zd##kind##PvSt11align_val_tRKSt9nothrow_t) \
	X(MANGLE(_Zd##kind##Pv, )) X(MANGLE(_Zd##kind##Pv, St11align_val_t))

/* X(name), for the other functions that can release what malloc() or "new" made. */
#define RELEASERS(X) \
	X(free_sized) X(free_aligned_sized) X(dallocx) X(sdallocx) \
	X(tc_free) X(tc_cfree) X(tc_free_sized) \
	TCMALLOC_DELETES(X, tc_delete) TCMALLOC_DELETES(X, tc_deletearray) \
	X(mi_free) X(mi_cfree) X(mi_free_size) X(mi_free_aligned) X(mi_free_size_aligned)
#define TCMALLOC_DELETES(X, name) \
	X(name) X(name##_nothrow) X(name##_sized) X(name##_aligned) X(name##_aligned_nothrow) \
	X(name##_sized_aligned)

/* X(name, number of factors of the size), for those that are like realloc(). */
#define RESIZERS(X) \
	X(reallocarray, 2) X(tc_realloc, 1) X(mi_realloc, 1) X(mi_reallocn, 2) X(mi_reallocarray, 2)

/* Each of these has a wrapper that is written out. */
#define OTHERS(X) X(strdup) X(strndup) X(mallocx) X(rallocx) X(xallocx)

/* C++'s operators come before free(), which is here only to learn whether the program has its own. */
#define ALLOCATOR_FUNCTIONS(X) \
	NEW_OPERATORS(X, w) NEW_OPERATORS(X, a) DELETE_OPERATORS(X, l) DELETE_OPERATORS(X, a) \
	X(free) RELEASERS(X) RESIZERS(X) OTHERS(X)

#define ALLOCATOR_ID(name) ALLOCATOR_ID_(name)
#define ALLOCATOR_ID_(name) ALLOCATOR_##name
#define ALLOCATOR_ENUMERATOR(name, ...) ALLOCATOR_ID(name),

enum allocator_function {
	ALLOCATOR_FUNCTIONS(ALLOCATOR_ENUMERATOR)
	NR_ALLOCATOR_FUNCTIONS
};

/* clang-format on */

struct allocator_route {
	void *function; /* that the call is for, or NULL if no binary has one */
	bool is_recorded; /* false if the program has its own counterpart, which no helper sees */
	bool has_rivals; /* other callers may get another function */
};

/* Where a call from @ip would go without the helper. Leaves errno alone. */
HIDDEN struct allocator_route allocator_route(enum allocator_function id, const void *ip);

/*
 * A function that ends by releasing a block may jump to the wrapper, which then sees the caller's
 * caller. So where there are rivals, a block is released as if by the code that made it.
 */
HIDDEN void allocator_note_maker(const void *block, const void *ip);
HIDDEN struct allocator_route allocator_route_release(enum allocator_function id, const void *block,
						      const void *ip);

#endif
