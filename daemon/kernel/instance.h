/* SPDX-License-Identifier: MIT */
/*
 * The tracefs instances of a kernel channel without the module. The kernel counts the records
 * that it drops, but not by event. So the records that the daemon reads only for itself have an
 * instance of their own, and stay out of the channel's count of losses.
 *
 * While processes are tracked, those two have only what happens in the tracked threads. The events
 * of the hardware fire elsewhere, so they then get a third instance.
 */
#ifndef WEFTD_KERNEL_INSTANCE_H
#define WEFTD_KERNEL_INSTANCE_H

#include "daemon/base/tracefs.h"

/* An instance is called a lane. Of two records with the same time, the earlier lane's is first. */
enum lane {
	LANE_HELPERS,
	LANE_CHANNEL,
	NR_TRACKING_LANES,
	LANE_HARDWARE = NR_TRACKING_LANES, /* it is made only when it is needed */
	NR_LANES
};

struct instance {
	char *name; /* NULL until there is an instance */
	int claim_fd;
	int folder_fds[NR_LANES];
	int guard_fds[NR_LANES];
};

#define NO_INSTANCE ((struct instance){ NULL, -1, { -1, -1, -1 }, { -1, -1, -1 } })

#define LANE_SET(instance, lane, file, ...) \
	kernel_file_write((instance)->folder_fds[lane], file, __VA_ARGS__)

static inline bool instance_has(const struct instance *instance, enum lane lane)
{
	return instance->folder_fds[lane] >= 0;
}

/* All of these wait. Those that can fail return a negative errno. */

int instance_make(struct instance *instance);

/* Adds a lane that does not record yet. */
int instance_add(struct instance *instance, enum lane lane);

/* Takes over the instance that a killed daemon left under @name, or makes it anew. */
int instance_adopt(struct instance *instance, const char *name, bool *is_remade);

/* Has the kernel stop recording and free its buffers when the daemon ends, even by a kill. */
int instance_guard(struct instance *instance);

/* Also takes an instance that was not made, or only in part. */
void instance_remove(struct instance *instance);

/* Removes the instances that no living daemon has, and their files in our state folder. */
void instances_sweep(void);

#endif
