/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The ring, for programs and the kernel alike. Documentation/internals/architecture.md has the
 * protocol.
 *
 * A ring is a power of two of blocks, at least two, each a power of two of bytes. Positions count
 * bytes modulo 2^32. A record never reaches the end of its block, so there is always room for an
 * end mark, and a head on a block boundary means that this block is entered and still empty.
 * Unless it overwrites, a writer enters the block at @next only if
 * next + block_bytes - tail_pos <= ring_bytes.
 */
#ifndef WEFT_UAPI_RING_H
#define WEFT_UAPI_RING_H

#include "event.h"

#define WEFT_RECORD_ALIGN 8
#define WEFT_PART_ALIGN 4
#define WEFT_MIN_BLOCK_BYTES (1U << 12)
#define WEFT_MAX_RING_BYTES (1U << 30)

#define WEFT_RECORD_ID_BITS 20
#define WEFT_RECORD_ID_MASK ((1U << WEFT_RECORD_ID_BITS) - 1)
#define WEFT_MAX_CPUS (1U << (32 - WEFT_RECORD_ID_BITS))

/*
 * After this header come
 *   - the channel's contexts, in the order of enum weft_context_group;
 *   - the event's scalar fields, packed, then padded to WEFT_RECORD_ALIGN;
 *   - for each other field a part: a __u32 count of bytes, those bytes (a string has no NUL), and
 *     padding to WEFT_PART_ALIGN;
 *   - padding to WEFT_RECORD_ALIGN.
 */
struct weft_record {
	__u32 size_bytes; /* all of the above; 0 is the end mark: go on at the next block */
	__u32 id_cpu; /* the event's id; above it, in a spare ring, the CPU */
	__aligned_u64 ticks; /* of the channel's clock source */
};
WEFT_ASSERT_SIZE(struct weft_record, 16);

/*
 * Bit numbers of a channel's context mask. New groups go at the end: a writer fills the room of
 * those that it does not know with 0xff.
 */
enum weft_context_group {
	WEFT_CONTEXT_VIDS, /* struct weft_context_ids, in the task's own pid namespace */
	WEFT_CONTEXT_PROCNAME, /* WEFT_PROCNAME_BYTES of text, padded with NULs */
	WEFT_CONTEXT_IDS, /* kernel only: struct weft_context_ids, in the first namespace */
	WEFT_CONTEXT_PTHREAD_ID, /* programs only, like the next two: a __u64 */
	WEFT_CONTEXT_IP, /* a __u64 */
	WEFT_CONTEXT_CREDENTIALS, /* struct weft_context_credentials */
	WEFT_CONTEXT_NAMESPACES, /* struct weft_context_namespaces */
	WEFT_CONTEXT_PRIORITY, /* kernel only: struct weft_context_priority */
	WEFT_CONTEXT_INTERRUPT, /* kernel only: a __u64, by enum weft_interrupt_level */
	WEFT_NR_CONTEXT_GROUPS,

	/* Each a __u64, and used from the first on: see counter.h. */
	WEFT_CONTEXT_COUNTERS = 16,
	WEFT_CONTEXT_COUNTERS_END = 30,

	/* In a persistent channel: struct weft_seal. It is the last group of a fixed size. */
	WEFT_CONTEXT_SEAL = 30,

	/* After all groups of a fixed size: a __u64 count, then that many __u64 addresses. */
	WEFT_CONTEXT_CALLSTACK = 31,
};

#define WEFT_PROCNAME_BYTES 16

struct weft_context_ids {
	__s32 pid;
	__s32 tid;
};
WEFT_ASSERT_SIZE(struct weft_context_ids, 8);

struct weft_context_credentials {
	__u32 uid, euid, suid, gid, egid, sgid;
};
WEFT_ASSERT_SIZE(struct weft_context_credentials, 24);

/* Inode numbers; 0 where one could not be read. */
struct weft_context_namespaces {
	__u32 cgroup, ipc, mnt, net, pid, time, user, uts;
};
WEFT_ASSERT_SIZE(struct weft_context_namespaces, 32);

struct weft_context_priority {
	__s32 prio; /* the kernel's, less 100 */
	__s32 nice;
};
WEFT_ASSERT_SIZE(struct weft_context_priority, 8);

enum weft_interrupt_level {
	WEFT_IN_TASK,
	WEFT_IN_SOFTIRQ,
	WEFT_IN_HARDIRQ,
	WEFT_IN_NMI,
};

enum weft_ring_mode {
	WEFT_MODE_DISCARD,
	WEFT_MODE_OVERWRITE,
	WEFT_MODE_BLOCK,
};

/*
 * A loss count only grows. In an arena its top 16 bits are those of the channel's generation, so a
 * writer that was held up cannot charge its loss to the slot's next channel.
 */
#define WEFT_LOSS_TAG_SHIFT 48
#define WEFT_LOSS_COUNT_MASK ((1ULL << WEFT_LOSS_TAG_SHIFT) - 1)

/* Whether the daemon should be awake. In blocks, since a full ring may hold few unread bytes. */
static inline int weft_ring_at_watermark(__u32 head_pos, __u32 tail_pos, __u32 ring_bytes,
					 __u32 block_bytes)
{
	__u32 distance = (head_pos & -block_bytes) - (tail_pos & -block_bytes);

	return distance && distance >= ring_bytes / 4;
}

/* The head has a cache line to itself: it is the only word that every event touches. */
struct weft_ring_control {
	__u32 head_pos; /* writers; only grows, modulo 2^32 */
	__u32 nr_records; /* writers, in the same store; it tells how many were overwritten */
	__aligned_u64 lock; /* writers of a spare ring, and the daemon once the owner is dead */
	__u8 reserved1[48];

	__u32 tail_pos; /* the daemon, through the module for kernel rings; a futex */
	__u32 waiters; /* writers alone: how many wait on tail_pos, or were killed doing so */
	__u32 absent; /* whoever made the channel: this CPU was offline, and has no memory */
	__u32 nr_earlier; /* the module: counted records that the early channel had overwritten */
	__aligned_u64 lost_full; /* writers; a loss count */
	__aligned_u64 lost_skipped; /* the module: the kernel did not pass the events on */
	__u8 reserved3[32];
};
WEFT_ASSERT_SIZE(struct weft_ring_control, 128);

/*
 * A spare ring's lock: the owner's pid namespace (its inode number; 0 if unknown), its thread id
 * there (0 when the lock is free), and a count that tells one acquisition from the next.
 */
#define WEFT_LOCK_TID_MASK 0x3fffffULL
#define WEFT_LOCK_COUNT_ONE (1ULL << 22)
#define WEFT_LOCK_COUNT_MASK (0x3ffULL << 22)
#define WEFT_LOCK_NS_SHIFT 32

/* Losses that belong to no ring. */
enum weft_loss {
	WEFT_LOSS_TOO_LARGE, /* the record does not fit in a block */
	WEFT_LOSS_NO_RING, /* every spare ring was taken; in the kernel, the CPU has no ring */
	WEFT_LOSS_UNMAPPED, /* the program could not map the channel */
	WEFT_LOSS_UNREGISTERED, /* the event's description is not in the registry */
	WEFT_NR_LOSSES
};

/* This loss count follows those: the program had no buffers to write to. */
#define WEFT_NO_BUFFERS_WORD 4

#define WEFT_MAX_DOORBELLS 16

struct weft_channel_state {
	__aligned_u64 lost[6]; /* writers, and the daemon for tallies; loss counts */
	__aligned_u64 waited_ns; /* writers, summed over threads; only grows */
	__u32 stalled; /* a writer sets it after a time-out; the daemon clears it as it drains */
	__u32 spares_stalled; /* writers: one waited in vain for a spare; none came since */
	/* Futexes. A drain thread sets its own before it sleeps; whoever wakes it clears it. */
	__u32 doorbells[WEFT_MAX_DOORBELLS];
};
WEFT_ASSERT_SIZE(struct weft_channel_state, 128);

#endif
