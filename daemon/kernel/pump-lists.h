/* SPDX-License-Identifier: MIT */
/*
 * Each lane has the kernel's list of the threads to record, which follows forks and exits. That
 * list can shrink only by being emptied, and an empty list lets every process through. So an
 * untracked thread stays on it. The pump leaves out its records, and it goes on a second list, of
 * threads to skip, so that its records take no room.
 */
#ifndef WEFTD_KERNEL_PUMP_LISTS_H
#define WEFTD_KERNEL_PUMP_LISTS_H

#include "daemon/kernel/pump.h"

#define TRACKED_LIST "set_event_pid"
#define SKIPPED_LIST "set_event_notrace_pid"

struct tids {
	pid_t *values;
	size_t count;
};

static inline void tids_free(const struct tids *tids)
{
	free(tids->values);
}

#define AUTO_TIDS __attribute__((cleanup(tids_free))) struct tids

void tids_add(pid_t tid, void *tids);

/* The tids must be in order, as those of a kernel's list are. */
bool tids_have(const struct tids *tids, pid_t tid);

/* These three do not need the pump's lock. An append returns a negative errno. */
struct tids list_read(const struct pump *pump, enum lane lane, const char *list);
int list_append(const struct pump *pump, enum lane lane, const char *list, const struct tids *tids);
void list_clear(const struct pump *pump, enum lane lane, const char *list);

#endif
