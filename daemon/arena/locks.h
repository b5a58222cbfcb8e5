/* SPDX-License-Identifier: MIT */
/*
 * Finds arena files by the locks that programs keep on them. /proc/locks also has the locks of a
 * process whose mappings the daemon may not read, such as one that is not dumpable.
 */
#ifndef WEFTD_ARENA_LOCKS_H
#define WEFTD_ARENA_LOCKS_H

#include "daemon/base/arena-users.h"

/*
 * It waits. Adds a user with no pid for each arena file of the query's places that is in use, and
 * that no user of @survey maps.
 */
void arena_locks_add(struct survey *survey, const struct arena_query *query);

#endif
