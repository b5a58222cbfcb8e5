/* SPDX-License-Identifier: MIT */
/* The ids of the processes, users or groups that a session records. At first it records all. */
#ifndef WEFTD_TRACKER_H
#define WEFTD_TRACKER_H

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
};

/* Makes it track everything, or nothing. Either way it then holds no memory. */
void tracker_reset(struct tracker *tracker, bool all);

/* The first id narrows it to that one. */
int tracker_add(struct tracker *tracker, uint32_t id, struct error *error);
int tracker_remove(struct tracker *tracker, uint32_t id, struct error *error);

bool tracker_has(const struct tracker *tracker, uint32_t id);
bool trackers_are_equal(const struct tracker *a, const struct tracker *b);
void tracker_copy(struct tracker *to, const struct tracker *from);

#endif
