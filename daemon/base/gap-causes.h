/* SPDX-License-Identifier: MIT */
/* The causes of gaps, and what is said of each. */
#ifndef WEFTD_BASE_GAP_CAUSES_H
#define WEFTD_BASE_GAP_CAUSES_H

/* A trace has room for this much of a cause's token and detail together. */
#define GAP_CAUSE_BYTES 320

enum gap_cause {
	GAP_DAEMON_KILLED,
	GAP_QUEUE_LOST,
	GAP_FIRST_EVENTS,
	GAP_UNSERVED,
	GAP_ARENA_REFUSED,
	GAP_ARENA_UNREACHABLE,
	GAP_ARENA_DROPPED,
	GAP_RECORDER_KILLED,
	GAP_THREAD_MISSED,
	GAP_KERNEL_EMPTIED,
	GAP_CPU_UNPROBED,
	GAP_RETAINED_FULL,
	GAP_UNATTACHED,
	GAP_UNRECOVERED,
	GAP_LOCKDOWN,
	GAP_EVENT_REFUSED,
	GAP_EVENT_HIDDEN,
	GAP_MODULE_LOADED,
	GAP_RULES_UNAPPLIED,
	GAP_CPU_UNREAD,
	GAP_NOT_RESTORED,
	GAP_FILE_CHANGED,
	GAP_RING_DAMAGED,
	GAP_DUMP_HUNG,
	GAP_FOLDER_REMOVED,
	GAP_CHILDREN_FORGOTTEN,
	GAP_UNWATCHED,
	GAP_SEMAPHORE_LATE,
	GAP_TRACKED_LATE,
	GAP_THREADS_UNREAD,
	GAP_NOT_PERSISTENT, /* this one and the next are in no snapshot */
	GAP_REGION_FULL,
	GAP_NOT_WRITTEN_BACK,
	GAP_REGION_DAMAGED,
	NR_GAP_CAUSES
};

struct gap_cause_text {
	char token[24]; /* for programs; it never changes */
	const char *detail; /* for people: why events are missing, and any cure */
};

extern const struct gap_cause_text gap_causes[NR_GAP_CAUSES];

#endif
