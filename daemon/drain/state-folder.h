/* SPDX-License-Identifier: MIT */
/*
 * The folder, beside the arenas, in which a daemon keeps what its successor needs. Only the
 * daemon's user can enter it, so unlike an arena it is trusted. A private daemon has none.
 */
#ifndef WEFTD_STATE_FOLDER_H
#define WEFTD_STATE_FOLDER_H

#include "daemon/base/output.h"

/* Of the run folder and a uid. The 1 is the version of all that it holds. */
#define STATE_FOLDER_FORMAT "%s/weft-1-%u.state"
#define STATE_SESSIONS "sessions"

/* NULL if there is none. */
extern struct output *state_folder;

/* If it fails, there is none, and state_folder_trouble() says why. */
void state_folder_open(const char *rundir);
const char *state_folder_trouble(void);
void state_folder_remove(void);

/* Maps a file, which it makes full of zeroes unless @keep. Returns NULL if it cannot. */
void *state_file_map(const char *name, size_t size_bytes, bool keep);
void state_file_remove(const char *name);

#endif
