/* SPDX-License-Identifier: MIT */
/*
 * A group is one event in tracefs with many uprobes. It takes one descriptor in each thread and
 * CPU, and the kernel waits for its readers once. Documentation/internals/planting.md says why it
 * is safe to remove.
 */
#ifndef WEFT_PLANT_GROUP_H
#define WEFT_PLANT_GROUP_H

#include "daemon/base/util.h"

struct group {
	uint64_t id; /* of its tracepoint */
	unsigned int values_offset; /* of the first value, in its records */
};

/*
 * Removes the groups of recordings that have died, and starts the process that removes this one's
 * if it dies. It is best called early, since that process keeps a copy of the caller's memory.
 */
int groups_start(struct error *error);

/* Returns how many uprobes a group may have in this kernel. */
size_t group_max_probes(void);

/*
 * Each of @probes is "PATH:OFFSET VALUES", as uprobe_events takes it. All must have the same names
 * and types of values. The first value is named "n". Nothing is planted yet.
 */
int group_define(char *const *probes, size_t nr_probes, struct group *group, struct error *error);

/* Follows the closing of all taps. */
void groups_remove(void);

#endif
