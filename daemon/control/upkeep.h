/* SPDX-License-Identifier: MIT */
/*
 * Puts back what is removed from the run folder, as logind removes all of a user's files at a
 * logout. It runs on the main thread.
 */
#ifndef WEFTD_CONTROL_UPKEEP_H
#define WEFTD_CONTROL_UPKEEP_H

#include "daemon/base/util.h"

/* Makes the descriptor of arenas_poll_fd() readable at each removal that concerns the daemon. */
void upkeep_watch(void);

/*
 * Looks at the files, and repairs them. Returns false if the daemon is to end instead: it has
 * nothing to serve, or another daemon has taken its place. If @asked, someone is waiting.
 */
bool upkeep_run(bool asked);

/* Returns how soon upkeep_run() is due even if nothing is removed, or -1. */
int upkeep_timeout_ms(void);

#endif
