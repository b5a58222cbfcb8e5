/* SPDX-License-Identifier: MIT */
/* An arena as the daemon holds it, from the module or from a file. Its contents are untrusted. */
#ifndef WEFTD_ARENA_ARENA_H
#define WEFTD_ARENA_ARENA_H

#include <limits.h>
#include <pthread.h>
#include <sys/types.h>
#include <urcu/list.h>

#include "lib/shared/view.h"
#include "daemon/base/util.h"

enum slot_use {
	SLOT_FREE,
	SLOT_RESERVED, /* holds a channel of the last daemon, which is to be inherited */
	SLOT_TAKEN,
	SLOT_RETIRING,
};

/* What the daemon knows of a channel slot, whatever the arena says. */
struct slot {
	struct arena *arena;
	unsigned int index; /* within our side */
	/*
	 * The control lock guards this, except that a retiring thread stores SLOT_FREE without it.
	 */
	enum slot_use use;
	uint32_t generation;
	struct weft_ring_control *controls; /* mapped at first use, and then kept */
	uint64_t data_offset;
	uint64_t data_bytes;
};

/* Where an arena was found. struct arena explains the members. */
struct arena_origin {
	int fd;
	int zone_fd;
	bool module;
	bool shared; /* it belongs to a shared folder */
	uid_t uid;
	uint64_t instance;
	dev_t device;
	uint64_t inode;
};

struct arena {
	struct cds_list_head link;
	int fd;
	/* If the module's arena was opened through /proc, our zone, and @fd is the base. Else -1.
	 */
	int zone_fd;
	bool module;
	bool own; /* it is this user's and no container's, so a failure in it is the daemon's own */
	uid_t uid;
	uint64_t serial; /* an arena that is opened later has a higher one */
	uint64_t instance; /* of its folder */
	dev_t device; /* of a file's folder, since each tmpfs numbers its inodes from 1 */
	uint64_t inode; /* of the file, or of the base */
	char name[NAME_MAX + 1]; /* of the file */
	bool name_is_lost; /* inotify has told of the end of that name */

	bool removed; /* no new program can find it */
	uint64_t used_ns; /* when a removed arena was last known to be used, by weft_now_ns() */
	pid_t witness_pid; /* a process that maps a removed arena without holding it, or 0 */

	enum weft_side side;
	uint8_t *base;
	struct weft_view view;
	struct weft_side_table *table;
	struct registry *registry;
	bool half_adopted; /* see adoption_was_cut_short() */
	bool deserted; /* no program is left, so no lock has an owner; updated atomically */
	uint32_t rules_generation;
	bool lacks_rules; /* the last attempt to publish them failed */
	bool admitted; /* its programs no longer wait for this daemon */
	struct slot slots[WEFT_SIDE_SLOTS];
};

/* Makes a missing page of any arena read as zeroes, instead of killing the daemon. */
void arena_guard_install(void);

/* How many missing pages have been replaced by zeroes while this thread touched them. */
extern __thread unsigned int arena_nr_faults;

/* @base is a mapping of all of WEFT_BASE_BYTES. */
void arena_view_init(struct weft_view *view, uint8_t *base);

static inline enum weft_side arena_side_for(uid_t uid)
{
	return uid == geteuid() ? WEFT_SIDE_OWNER : WEFT_SIDE_SYSTEM;
}

/* Whether the arena's descriptor is one of /dev/weft. */
static inline bool arena_is_on_device(const struct arena *arena)
{
	return arena->module && arena->zone_fd < 0;
}

/* Takes over the descriptors, even on failure. Returns NULL with errno set. */
struct arena *arena_open(const struct arena_origin *origin, struct error *error);

/* Returns the module's enum weft_arena_status_flag, or 0 if it says nothing of the arena. */
uint32_t arena_module_flags(const struct arena *arena);

/* Whether the module, or the lock that programs take on a file, shows a removed arena as used. */
bool arena_is_held(const struct arena *arena);

/* The arena's slots must have been given up, with slots_give_up(). */
void arena_close(struct arena *arena);

/* @offset counts from the start of the arena. The first two functions return a negative errno. */
int arena_allocate(struct arena *arena, uint64_t offset, uint64_t size_bytes);
int arena_free(struct arena *arena, uint64_t offset, uint64_t size_bytes);
void *arena_map(struct arena *arena, uint64_t offset, uint64_t size_bytes);

/* Returns the free space of a file arena's file system, or UINT64_MAX if there is no limit. */
uint64_t arena_room_bytes(const struct arena *arena);

#endif
