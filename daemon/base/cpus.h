/* SPDX-License-Identifier: MIT */
/* The machine's CPUs. */
#ifndef WEFTD_BASE_CPUS_H
#define WEFTD_BASE_CPUS_H

#include <uapi/ring.h>

#include "daemon/base/util.h"

struct cpus {
	unsigned int nr_online;
	unsigned int limit; /* one more than the highest CPU that is online */
	bool online[WEFT_MAX_CPUS];
};

void cpus_read(struct cpus *cpus);

/* The same, but a CPU counts as online if it could be brought online. */
void cpus_read_present(struct cpus *cpus);

/* Reads a list such as "0-3,8", as far as it is valid. Returns whether the whole list was read. */
bool cpus_parse(struct cpus *cpus, const char *list);

/* Confines the calling thread to @cpus. On failure, returns -1 and sets errno. */
int cpus_stay_on(const struct cpus *cpus);

/* Returns how many CPUs there can ever be. The number is the same for the life of the daemon. */
unsigned int cpus_possible(void);

/*
 * Runs the calling thread on each CPU in turn, which restarts every sequence that was in flight. A
 * busy real-time task can hold the thread up for ever. The thread's affinity is left changed.
 */
void cpus_visit_all(void);

#endif
