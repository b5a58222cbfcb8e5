/* SPDX-License-Identifier: MIT */
/* How daemons and commands hold and look for the beacons of lib/shared/beacon.h. */
#ifndef WEFTD_BASE_BEACON_H
#define WEFTD_BASE_BEACON_H

#include "daemon/base/util.h"
#include "lib/shared/beacon.h"

enum beacon_state {
	BEACON_ABSENT,
	BEACON_ANSWERED,
	BEACON_SILENT, /* its holder is alive, but stopped or busy */
};

/* Returns a listening socket, or -1 if the name is taken. */
int beacon_hold(const char *rundir, uint32_t holder);

/* Knocks on a beacon of @uid. A holder that serves another folder of this path is absent. */
enum beacon_state beacon_find(const char *rundir, uint32_t holder, uid_t uid, int timeout_ms);

/* Returns what a daemon that serves the folder answers to a knock. */
uint64_t beacon_folder_id(const char *rundir);

#endif
