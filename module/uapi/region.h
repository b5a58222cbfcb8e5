/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * The persistent region: reserved memory, which a reset does not clear.
 *
 * It starts with two copies of a directory, which no program can map. Each entry stands alone, and
 * names one extent. The extents of one persistent session make up a recording. A recording is live
 * while the module lets it grow, and afterwards it is left, until root discards it.
 *
 * Nothing here may be believed before its checksum (seal.h) is found right.
 */
#ifndef WEFT_UAPI_REGION_H
#define WEFT_UAPI_REGION_H

#include "device.h"
#include "seal.h"

#define WEFT_REGION_MAGIC 0x316e676552746657ULL /* "WftRegn1": the last byte is the version */
#define WEFT_REGION_ENTRIES 256
#define WEFT_REGION_COPIES 2
#define WEFT_REGION_MIN_BYTES (1UL << 20)

enum weft_extent_kind {
	WEFT_EXTENT_LOG = 1, /* struct weft_region_log; each recording has one */
	WEFT_EXTENT_KERNEL, /* a kernel channel */
	WEFT_EXTENT_USER, /* a channel in one arena */
	WEFT_EXTENT_NOTE, /* bytes that the daemon has stored */
};

enum weft_extent_flag {
	WEFT_EXTENT_EARLY = 1 << 0, /* the kernel channel that the module made as it was loaded */
};

/*
 * A channel's extent has two copies of a struct weft_region_progress, @progress_bytes apart, which
 * no program can map. At @controls_at lies a struct weft_ring_control for each ring. At @rings_at
 * lie the rings, as in an arena, and then a user channel's catalog. A kernel channel has no spare
 * rings.
 */
struct weft_region_entry {
	__aligned_u64 magic;
	__aligned_u64 sum; /* weft_region_sum(), from the entry's index */
	__aligned_u64 recording; /* random, and never 0 */
	__aligned_u64 serial; /* grows with each entry of the recording */
	__aligned_u64 offset; /* of the extent, in the region */
	__aligned_u64 size_bytes;
	__u32 kind; /* enum weft_extent_kind */
	__u32 flags; /* enum weft_extent_flag */

	__u32 uid; /* of a user channel's arena */
	__u32 progress_bytes;
	__u32 controls_at;
	__u32 rings_at;

	/* Of the notes with one topic and one seed, the whole one with the highest serial counts.
	 */
	__aligned_u64 note_seed; /* of the channel that it is about; or 0 */
	__aligned_u64 note_sum; /* weft_sum_part() of its bytes, from @recording */
	__u32 note_bytes;
	__u32 note_topic;
	__u8 reserved[32];

	struct weft_channel channel; /* with its real @ring_bytes, and its @seed */
};
WEFT_ASSERT_SIZE(struct weft_region_entry, 256);

#define WEFT_DIRECTORY_BYTES (WEFT_REGION_ENTRIES * sizeof(struct weft_region_entry))

/* For each structure here whose first two words are a magic or a serial, and its sum. */
static inline __u64 weft_region_sum(__u64 seed, const void *sealed, unsigned long size_bytes)
{
	const __u64 *words = (const __u64 *)sealed;

	return weft_sum_bytes(weft_sum_word(weft_sum_word(WEFT_REGION_MAGIC, seed), words[0]),
			      words + 2, size_bytes - 2 * sizeof(*words));
}

struct weft_ring_progress {
	__u32 head_pos;
	__u32 nr_records;
	__aligned_u64 lost_full; /* as in struct weft_ring_control, like the next */
	__aligned_u64 lost_skipped;
};
WEFT_ASSERT_SIZE(struct weft_ring_progress, 24);

/* How far a channel had come at a write-back. All of its records up to there had left the caches.
 */
struct weft_region_progress {
	__aligned_u64 serial; /* the whole copy with the higher one counts */
	__aligned_u64 sum; /* weft_region_sum() with all rings, from the channel's seed */
	__aligned_u64 ns; /* CLOCK_MONOTONIC, before the heads were read */
	__aligned_u64 lost[6]; /* as in struct weft_channel_state */
	struct weft_ring_progress rings[];
};
WEFT_ASSERT_SIZE(struct weft_region_progress, 72);

/* The latest write-back, which also shows that the kernel still took interrupts. */
struct weft_region_beat {
	__aligned_u64 serial;
	__aligned_u64 sum; /* weft_region_sum(), from the recording, like those below */
	struct weft_clock_pair pair; /* before it began */
	__aligned_u64 epoch_offset_ns; /* signed: the date less CLOCK_MONOTONIC */
	__u32 source; /* of the pair */
	__u32 interval_ms;
	__u8 reserved[16];
};
WEFT_ASSERT_SIZE(struct weft_region_beat, 64);

/* What changes seldom. */
struct weft_region_machine {
	__aligned_u64 serial;
	__aligned_u64 sum;
	__aligned_u64 began_ns; /* the recording; by CLOCK_MONOTONIC */
	__u8 reserved[24];
	char hostname[72];
	char release[72]; /* the kernel's */
	__u8 reserved2[64];
	struct weft_clock_page clock;
};
WEFT_ASSERT_SIZE(struct weft_region_machine, 4352);

enum weft_ending_cause {
	WEFT_ENDING_PANIC = 1,
	WEFT_ENDING_SHUTDOWN, /* the kernel was told to restart, halt or power off */
	WEFT_ENDING_LEFT, /* the daemon ended, or the module was removed */
};

/*
 * It is written after a last write-back. A reset with no warning leaves none. Half of its serial is
 * that of the last beat, which shows if old lines hide that write-back.
 */
struct weft_region_ending {
	__aligned_u64 serial;
	__aligned_u64 sum;
	struct weft_clock_pair pair;
	__u32 cause; /* enum weft_ending_cause */
	__u32 cpu; /* that panicked, like the next two */
	__s32 tid;
	char comm[WEFT_PROCNAME_BYTES];
	char message[452];
};
WEFT_ASSERT_SIZE(struct weft_region_ending, 512);

/* The last lines of the kernel's log, at a panic. */
struct weft_region_console {
	__aligned_u64 serial;
	__aligned_u64 sum;
	char text[6496];
};

/* Of two whole copies, the one with the higher serial counts. */
struct weft_region_log {
	struct weft_region_beat beats[2];
	struct weft_region_machine machines[2];
	struct weft_region_ending endings[2];
	struct weft_region_console console;
};

/*
 * The calls. Each is for root alone, and gives ENODEV if the module has no region.
 *
 * WEFT_IOC_REGION_STATUS works in any role.
 */
struct weft_region_status {
	__aligned_u64 size_bytes;
	__aligned_u64 free_bytes; /* the largest extent that the live recording could get */
	__aligned_u64 left_bytes; /* that recordings which are left take */
	__aligned_u64 recording; /* the live one, or 0 */
	__u32 interval_ms; /* between write-backs */
	__u32 flags; /* enum weft_region_flag */
};
WEFT_ASSERT_SIZE(struct weft_region_status, 40);
#define WEFT_IOC_REGION_STATUS _IOR(WEFT_IOC_TYPE, 0xd0, struct weft_region_status)

enum weft_region_flag {
	WEFT_REGION_HELD = 1 << 0, /* a descriptor holds the live recording */
	WEFT_REGION_ONLY_EARLY = 1 << 1, /* no daemon has held it yet */
};

/* The descriptor takes the reader's role: it maps the region from offset 0, read-only. */
#define WEFT_IOC_REGION_READ _IO(WEFT_IOC_TYPE, 0xd1)

/* In any role: erases a recording that is left, or with 0 all of them. The live one gives EBUSY. */
#define WEFT_IOC_REGION_DISCARD _IOW(WEFT_IOC_TYPE, 0xd2, __u64)

/*
 * The descriptor takes the recorder's role, and holds the live recording. That stays live when the
 * descriptor is closed, so that the next daemon can name it here, or else get ENOENT.
 *
 * With 0, the call begins a recording, or takes over that of the early channel, and returns its id.
 * It gives EBUSY if another descriptor holds one, and EEXIST if any is left. A live recording that
 * has been held and no longer is becomes left at that point.
 */
#define WEFT_IOC_REGION_HOLD _IOWR(WEFT_IOC_TYPE, 0xd3, __u64)

/* For the recorder: the recording becomes left. Nothing can write to it afterwards. */
#define WEFT_IOC_REGION_LEAVE _IO(WEFT_IOC_TYPE, 0xd4)

/*
 * For the recorder: stores a note, writes it back, and only then frees the one that it replaces.
 * With no bytes it only frees. It gives ENOSPC if there is no room, and then keeps the old one.
 */
struct weft_note_request {
	__aligned_u64 seed; /* of a channel, with which the note is freed; or 0 */
	__aligned_u64 address;
	__u32 size_bytes;
	__u32 topic;
};
WEFT_ASSERT_SIZE(struct weft_note_request, 24);
#define WEFT_IOC_REGION_NOTE _IOW(WEFT_IOC_TYPE, 0xd5, struct weft_note_request)

/*
 * For a descriptor of an arena: gives a channel an extent of zeroes in the live recording, and
 * fills in its @seed. The arena's window (WEFT_REGION_OFFSET) then shows the control words at
 * @control_offset, and the rings and the catalog at @data_offset. Where the window shows no extent,
 * it has memory that serves for nothing, so that a late writer gets no signal.
 *
 * A kernel channel gets its extent by WEFT_CHANNEL_PERSISTENT in its request.
 */
struct weft_extent_request {
	struct weft_channel channel; /* with its real @ring_bytes */
	__u32 slot; /* of all WEFT_NR_SLOTS: the one whose losses each write-back copies */
	__u32 reserved;
};
WEFT_ASSERT_SIZE(struct weft_extent_request, 136);
#define WEFT_IOC_REGION_ALLOCATE _IOWR(WEFT_IOC_TYPE, 0xd6, struct weft_extent_request)

/* In any role: frees the live recording's user channel with this seed, and its notes. */
#define WEFT_IOC_REGION_FREE _IOW(WEFT_IOC_TYPE, 0xd7, __u64)

/* For a persistent kernel channel: gives its seed. Its extent is freed with it, unless it is left.
 */
#define WEFT_IOC_REGION_SEED _IOR(WEFT_IOC_TYPE, 0xd8, __u64)

#endif
