/* SPDX-License-Identifier: MIT */
/* What the daemon of a "weft record" does beyond serving it, so that either may be killed. */
#ifndef WEFTD_CONTROL_RECORDING_H
#define WEFTD_CONTROL_RECORDING_H

#include "daemon/arena/arenas.h"
#include "daemon/base/wire.h"

/* Makes and locks a private folder in @parent, and its state folder. */
int recording_begin(const char *parent, struct error *error);

/*
 * Locks the private folder of a daemon that was killed, and reads what that left. Sets @backend as
 * that daemon had it. The folder of an @orphan has no "weft record" either.
 */
int recording_inherit(const char *path, bool orphan, enum backend *backend, struct error *error);

/* This is the hook behind sessions_save(). It saves nothing until the recording has started. */
void recording_save(void);

/* It waits. Returns whether the folder of a saved session is still this recording's. */
bool recording_is_wanted(const json_t *saved);

/*
 * It waits. Ends the recording, unless "weft record" has. Returns the replies to its last requests,
 * as one object, in which "trace" names the trace or the snapshot.
 */
json_t *recording_end(void);

#endif
