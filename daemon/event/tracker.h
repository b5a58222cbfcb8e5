/* SPDX-License-Identifier: MIT */
/* The ids of the processes, users or groups that a session records. A new session records all. */
#ifndef WEFTD_EVENT_TRACKER_H
#define WEFTD_EVENT_TRACKER_H

#include "daemon/base/util.h"

#define MAX_TRACKED 1024

/* In the order of enum weft_rule_kind. */
enum {
	TRACK_VPID,
	TRACK_VUID,
	TRACK_VGID,
	NR_USER_TRACKERS
};

struct tracker {
	bool narrowed;
	bool alone; /* in the kernel: the processes' children are not tracked with them */
	uint32_t *values;
	size_t count;
	bool families; /* of programs: the values are keys, as in lib/shared/family.h */
};

/* Makes the tracker track every id, or no id. In both cases its memory is freed. */
void tracker_reset(struct tracker *tracker, bool all);

/* Adds @id. A tracker that tracked every id then tracks only @id. */
int tracker_add(struct tracker *tracker, uint32_t id, struct error *error);
int tracker_remove(struct tracker *tracker, uint32_t id, struct error *error);

bool tracker_has(const struct tracker *tracker, uint32_t id);
bool trackers_are_equal(const struct tracker *a, const struct tracker *b);
void tracker_copy(struct tracker *to, const struct tracker *from);

#endif
