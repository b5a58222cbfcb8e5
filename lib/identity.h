/* SPDX-License-Identifier: MIT */
/* Who the running thread is, cached so that a probe needs no system call, and renewed by fork. */
#ifndef WEFT_IDENTITY_H
#define WEFT_IDENTITY_H

#include <stddef.h>

#include <uapi/arena.h>

#include "lib/shared/sys.h"

/* A page that every kind of fork gives to the child full of zeroes. */
struct weft_unforked {
	uint32_t epoch; /* differs from that of each ancestor; 0 until the child has looked */
	uint32_t mapping_slots; /* slots whose map some thread is replacing */
	uint32_t listing; /* some thread is renewing the list of binaries */
	uint32_t dumped; /* this process has dumped that list */
	struct weft_rseq_pool *rseq_pool; /* the newest */
	uint32_t prefaulted[WEFT_NR_SLOTS]; /* the generation whose pages this process has */
};

struct weft_process {
	struct weft_unforked *unforked;
	int32_t pid;
	uint32_t pid_namespace;
	uint32_t last_epoch;
	int64_t time_offset_ns;
};

/* What is known of a thread's own stack. */
struct weft_stack {
	uintptr_t low, high; /* all between can be read */
	uintptr_t hole; /* a page below it that cannot */
};

struct weft_thread {
	/* In the order of enum weft_context_group. */
	struct weft_context_ids ids __attribute__((aligned(8)));
	char procname[WEFT_PROCNAME_BYTES];
	uint32_t epoch; /* of the process in which the above were read */
	uint32_t spare; /* the spare ring to try first */
	struct weft_rseq *rseq; /* NULL until the identity has been fresh once */
	uint32_t untracked[WEFT_NR_SIDES]; /* a rule generation, over the slots that leave us out */
	uint32_t known_groups; /* which of the next two have been read */
	struct weft_context_credentials credentials;
	struct weft_context_namespaces namespaces;
	struct weft_stack stack;
	struct weft_thread_counters *counters; /* its perf counters */
	uint32_t counting; /* what it is doing with them, for a signal handler to see */
	struct weft_rseq *own_rseq; /* kept here once a child of vfork() has had to do without it */
};

/* No process has this epoch. A thread has it from a vfork() or a renaming to its own next event. */
#define WEFT_EPOCH_LENT (UINT32_MAX - 1)

extern HIDDEN struct weft_process weft_process;

/*
 * In glibc, any other model may call the loader, and malloc, on a thread's first access. musl never
 * does, and refuses to dlopen() a library with this one.
 */
#ifdef __GLIBC__
#define WEFT_TLS_MODEL __attribute__((tls_model("initial-exec")))
#else
#define WEFT_TLS_MODEL
#endif

extern __thread struct weft_thread weft_thread WEFT_TLS_MODEL;

HIDDEN COLD bool weft_identity_init(void);
HIDDEN void weft_identity_refresh(void);

ALWAYS_INLINE bool weft_identity_is_fresh(void)
{
	return weft_thread.epoch == READ_ONCE(weft_process.unforked->epoch);
}

/* CLOCK_MONOTONIC as the kernel's own probes read it. */
static inline uint64_t weft_kernel_now_ns(void)
{
	return weft_now_ns() - (uint64_t)weft_process.time_offset_ns;
}

#endif
