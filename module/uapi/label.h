/* SPDX-License-Identifier: GPL-2.0 OR MIT */
/*
 * A channel's label: what it takes, beside the registry, to read its rings with no daemon and on
 * any machine. It fills the granule after the rings. A daemon writes it, and only "weft recover"
 * reads it.
 */
#ifndef WEFT_UAPI_LABEL_H
#define WEFT_UAPI_LABEL_H

#include "arena.h"

#define WEFT_LABEL_MAGIC 0x316c624c74666557ULL /* "WeftLbl1": the last byte is the version */
#define WEFT_LABEL_CONTEXTS 128
#define WEFT_LABEL_GAPS 64
#define WEFT_LABEL_RINGS 640

enum weft_label_flag {
	WEFT_LABEL_INTERNAL = 1 << 0, /* a trigger's channel, which is no part of a recording */
	WEFT_LABEL_HAS_RINGS = 1 << 1, /* the rings of struct weft_label_history are kept */
};

struct weft_label_context {
	struct weft_field_desc field;
	__u8 group;
	__u8 offset; /* within the group */
	char name[118];
};
WEFT_ASSERT_SIZE(struct weft_label_context, 128);

struct weft_label {
	__aligned_u64 magic;
	__u32 generation; /* the channel's */
	__u32 flags;
	__aligned_u64 epoch_offset_ns; /* signed, like the next */
	__aligned_u64 created_s;
	__u32 uid;
	__u32 nr_contexts;
	char boot_id[40];
	char hostname[72];
	char session[208];
	char channel[208];
	__u32 nr_gaps; /* in struct weft_label_history */
	__u8 reserved[3524];
	struct weft_clock_page clock;
	struct weft_label_context contexts[WEFT_LABEL_CONTEXTS]; /* in the trace's order */
};
WEFT_ASSERT_SIZE(struct weft_label, 24576);

/* A place in a ring, with its count of records in the upper half, as in the ring's head. */
struct weft_label_mark {
	__aligned_u64 head;
	__aligned_u64 nr_losses; /* signed; the writers' total less this is the loss since then */
};

struct weft_label_ring {
	struct weft_label_mark start; /* the channel's start, or the latest "weft clear" */
	struct weft_label_mark written; /* how far the session's trace has the events and losses */
};
WEFT_ASSERT_SIZE(struct weft_label_ring, 32);

struct weft_label_gap {
	__aligned_u64 begin_ns; /* on the clock of the label's pairs */
	__aligned_u64 end_ns; /* all ones if the gap is open */
	char cause[48]; /* its token */
	char subject[256];
};
WEFT_ASSERT_SIZE(struct weft_label_gap, 320);

/* It follows the label, and fills the granule. Further rings have no marks. */
struct weft_label_history {
	struct weft_label_ring rings[WEFT_LABEL_RINGS];
	struct weft_label_gap gaps[WEFT_LABEL_GAPS]; /* of the session, for the arena's user */
};
WEFT_ASSERT_SIZE(struct weft_label_history, WEFT_GRANULE - sizeof(struct weft_label));

/* From the start of the channel's rings. */
static inline __u64 weft_label_offset(const struct weft_channel *channel)
{
	return (weft_channel_data_bytes(channel) + WEFT_GRANULE - 1) & -(__u64)WEFT_GRANULE;
}

#endif
