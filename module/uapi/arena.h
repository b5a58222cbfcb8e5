/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The arena: all that a user's programs share with the daemons. It is a sparse tmpfs file, or the
 * same offsets of /dev/weft. Memory full of zeroes is a valid arena in which nothing is enabled.
 *
 * Two daemons may serve one arena, and each has a side of its own: tables, rules, channel slots,
 * half of each entry's word, and a zone for rings.
 */
#ifndef WEFT_UAPI_ARENA_H
#define WEFT_UAPI_ARENA_H

#include "clock.h"
#include "ring.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Weft's shared layouts are little-endian"
#endif

#define WEFT_ARENA_MAGIC 0x616e657241746657ULL /* "WftArena" */
#define WEFT_ARENA_VERSION 1

enum weft_side {
	WEFT_SIDE_OWNER, /* the daemon that runs as the arena's user */
	WEFT_SIDE_SYSTEM, /* root's daemon, in the arena of another user */
	WEFT_NR_SIDES
};

#define WEFT_SIDE_SLOTS 16
#define WEFT_NR_SLOTS (WEFT_NR_SIDES * WEFT_SIDE_SLOTS)
#define WEFT_MAX_SPARES 64

/* Every region starts on a multiple of the largest page size. */
#define WEFT_GRANULE 0x10000UL

/* Programs map these read-only. */
#define WEFT_HEADER_OFFSET 0UL /* struct weft_arena_header */
#define WEFT_RULES_OFFSET 0x10000UL /* two rule sets for each side */
#define WEFT_RULES_BYTES 0x20000UL
#define WEFT_CLOCK_OFFSET 0x90000UL /* struct weft_clock_page */

/* Programs write these. */
#define WEFT_STATE_OFFSET 0xa0000UL /* struct weft_arena_state */
#define WEFT_BUCKETS_OFFSET 0xb0000UL /* the registry's hash table: offsets of entries */
#define WEFT_NR_BUCKETS 16384
#define WEFT_REGISTRY_OFFSET 0xc0000UL
#define WEFT_CHUNK_BYTES 0x40000UL /* the registry is mapped by chunks; no entry spans two */
#define WEFT_NR_CHUNKS 64
#define WEFT_REGISTRY_BYTES (WEFT_NR_CHUNKS * WEFT_CHUNK_BYTES)
#define WEFT_SPENT_BYTES (WEFT_REGISTRY_BYTES / 2) /* past this, new programs make a new arena */
#define WEFT_BASE_BYTES (WEFT_REGISTRY_OFFSET + WEFT_REGISTRY_BYTES)

/* A zone holds one side's ring control words, which are never freed, and then its rings. */
#define WEFT_ZONE_BYTES (16ULL << 30)
#define WEFT_ZONE_OFFSET(side) (0x2000000ULL + (side)*WEFT_ZONE_BYTES)

/*
 * The module's window on the persistent region (region.h), which is laid out as a zone is. It can
 * be mapped only if the module has a region.
 */
#define WEFT_REGION_OFFSET WEFT_ZONE_OFFSET(WEFT_NR_SIDES)

enum weft_channel_flag {
	WEFT_CHANNEL_UNORDERED = 1 << 0, /* read the counter without a fence */
	WEFT_CHANNEL_NO_WAKE = 1 << 1, /* the daemon polls: ring no doorbell */
	WEFT_CHANNEL_PREFAULT = 1 << 2, /* programs map it, and fault it in, as they start */
	WEFT_CHANNEL_URGENT = 1 << 7, /* ring the doorbell after each record */
	/* Its offsets count from WEFT_REGION_OFFSET, and its records have WEFT_CONTEXT_SEAL. */
	WEFT_CHANNEL_PERSISTENT = 1 << 8,
};

/* No writer or reader touches the rings of a channel that has any other flag. */
#define WEFT_CHANNEL_KNOWN_FLAGS                                                 \
	(WEFT_CHANNEL_UNORDERED | WEFT_CHANNEL_NO_WAKE | WEFT_CHANNEL_PREFAULT | \
	 WEFT_CHANNEL_URGENT | WEFT_CHANNEL_PERSISTENT)

/*
 * Written by the side's daemon, only while the generation is even.
 *
 * At @control_offset lies a struct weft_ring_control for each CPU, then one for each spare ring.
 * At @data_offset lie the rings, in the same order. Offsets count from the start of the zone.
 */
struct weft_channel {
	__u32 generation; /* odd while the channel exists; only grows */
	__u32 checksum; /* of the rest and the odd generation: see lib/shared/hash.h */
	__aligned_u64 control_offset;
	__aligned_u64 data_offset;
	__u32 control_bytes;
	__u32 nr_cpus;
	__u32 nr_spares;
	__u32 ring_bytes;
	__u32 block_bytes;
	__u32 spare_bytes;
	__u32 spare_block_bytes;
	__u32 mode; /* enum weft_ring_mode */
	__u32 flags; /* enum weft_channel_flag */
	__u32 clock_source; /* enum weft_clock_source */
	__u32 context_mask; /* by enum weft_context_group */
	__u32 context_bytes;
	__u32 nr_doorbells; /* ring N rings doorbell N modulo this */
	__u32 timeout_us; /* the longest wait for room; 0 for no bound */

	/*
	 * These are 0 unless the channel is persistent. Libraries of the first release ignore
	 * flags, so in an arena its @ring_bytes is 0, which they refuse, and the real size goes
	 * here.
	 */
	__u32 persistent_ring_bytes;
	__u32 catalog_bytes; /* a power of two; the catalog (seal.h) follows the rings */
	__aligned_u64 seed; /* of its checksums; random, and never 0 */
	__u8 reserved[32];
};
WEFT_ASSERT_SIZE(struct weft_channel, 128);

static inline __u64 weft_channel_data_bytes(const struct weft_channel *channel)
{
	return (__u64)channel->nr_cpus * channel->ring_bytes +
	       (__u64)channel->nr_spares * channel->spare_bytes;
}

/* Written by the side's daemon. */
struct weft_side_table {
	/*
	 * The lowest bit picks the rule set; the daemon fills the other and then steps this.
	 * It is 0 until there is a set, and its low 16 bits are never 0 again.
	 */
	__u32 rules_generation;
	__u32 state_requests; /* steps when a session would like to have programs' state again */
	__u8 reserved[120];
	struct weft_channel channels[WEFT_SIDE_SLOTS];
};
WEFT_ASSERT_SIZE(struct weft_side_table, 2176);

struct weft_arena_header {
	__aligned_u64 magic; /* whoever creates the arena, like the version */
	__u32 version;
	/* A daemon, in a file that is not on a tmpfs. A later boot only reads the file. */
	char boot_id[40];
	__u8 reserved[76];
	struct weft_side_table sides[WEFT_NR_SIDES];
};
WEFT_ASSERT_SIZE(struct weft_arena_header, 4480);

/* A rule set: this header, then rules up to @size_bytes. */
struct weft_rule_set {
	__u32 size_bytes;
	__u32 first_rule_offset;
};
WEFT_ASSERT_SIZE(struct weft_rule_set, 8);

enum weft_rule_kind {
	WEFT_RULE_EVENTS,
	/* These have __u32 ids in place of globs: the slot takes only those processes' events. */
	WEFT_RULE_VPIDS,
	WEFT_RULE_VUIDS,
	WEFT_RULE_VGIDS,
};

/*
 * Followed by @patterns_bytes of globs, each with its NUL. An event must match the first and none
 * of the others. Rules start on multiples of 4.
 */
struct weft_rule {
	__u32 size_bytes; /* up to the next rule */
	__u16 patterns_bytes;
	__u8 slot; /* within the side */
	__u8 level_min;
	__u8 level_max;
	__u8 kind; /* enum weft_rule_kind */
	__u16 filter_bytes; /* of a filter (filter.h) after the globs, or 0 */
};
WEFT_ASSERT_SIZE(struct weft_rule, 12);

/*
 * A registry entry, followed by its description (event.h). An event's id is the entry's offset in
 * the registry, divided by WEFT_ENTRY_ALIGN. Once published, only @enabled and @binding change, by
 * compare-and-swap, and only to the current rule generation.
 */
#define WEFT_ENTRY_ALIGN 16

struct weft_entry {
	/*
	 * In 16-bit steps from the lowest: each side's mask of slots, then each side's generation.
	 * A disabled probe reads the low 32 bits and nothing else.
	 */
	__aligned_u64 enabled;
	/*
	 * What an enabled probe obeys: a side's mask, its generation, and its gate's offset or 0.
	 * It may also be a tally.
	 */
	__aligned_u64 binding[WEFT_NR_SIDES];
	__u32 next; /* the older entry of the same bucket, or 0 */
	__u32 hash;
	__u32 size_bytes; /* of the description */
	__u32 reserved;
};
WEFT_ASSERT_SIZE(struct weft_entry, 40);

/*
 * Until a side has rules, programs may make a binding a tally, to which each firing adds one by
 * compare-and-swap. The daemon that replaces it thus learns exactly how many firings it missed. A
 * tally has a mask but no generation, and an odd number in place of a gate.
 */
#define WEFT_TALLY_EMPTY (1ULL << 32 | 1)
#define WEFT_TALLY_ONE (1ULL << 33)
#define WEFT_TALLY_MAX 0x7fffffffU /* it stays at this count */

static inline int weft_binding_is_tally(__u64 binding)
{
	return binding % WEFT_TALLY_ONE == WEFT_TALLY_EMPTY;
}

/* The daemons that a new arena may wait for. Root's takes the owner's side of root's own arena. */
enum weft_adopter {
	WEFT_ADOPTER_ROOT,
	WEFT_ADOPTER_USER,
	WEFT_NR_ADOPTERS
};

enum weft_adoption {
	WEFT_ADOPTION_AWAITED,
	WEFT_ADOPTION_DONE, /* the daemon, once its sessions are published in the arena */
	WEFT_ADOPTION_SKIPPED, /* a program that goes on without that, and keeps no tallies */
};

struct weft_arena_state {
	__u32 registry_used; /* whoever adds an entry; bytes */
	__u32 nr_programs; /* each program, as it starts; only grows */
	__u32 adopted[WEFT_NR_ADOPTERS]; /* enum weft_adoption; futexes */
	__aligned_u64 retired; /* libraries of the first release write here */
	__aligned_u64 began_ns; /* the first program; by the kernel's CLOCK_MONOTONIC */
	__u32 tallying[WEFT_NR_SIDES]; /* a program that has waited for the side's daemon in vain */
	__u8 reserved1[24];

	/* Stands for every event that found no room. Each rule matches it, so its losses count. */
	struct weft_entry overflow;
	__u8 reserved2[24];

	struct weft_channel_state channels[WEFT_NR_SLOTS];
};
WEFT_ASSERT_SIZE(struct weft_arena_state, 4224);

#endif
