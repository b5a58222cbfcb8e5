/* SPDX-License-Identifier: MIT */
/*
 * The folder, beside the arenas, in which a daemon keeps what the next daemon needs. Only the
 * daemon's user can enter it, so unlike an arena it is trusted. A private daemon has none.
 */
#ifndef WEFTD_DRAIN_STATE_FOLDER_H
#define WEFTD_DRAIN_STATE_FOLDER_H

#include "daemon/base/clock.h"
#include "daemon/base/output.h"
#include "lib/shared/instance.h"

/* NULL if there is none. */
extern struct output *state_folder;

/* If this fails, the daemon has no state folder, and state_folder_trouble() says why. */
void state_folder_open(const char *rundir);
const char *state_folder_trouble(void);
void state_folder_remove(void);

/* Maps a file, which it makes full of zeroes unless @keep. Returns NULL if it cannot. */
void *state_file_map(const char *name, size_t size_bytes, bool keep);
void state_file_remove(const char *name);

/* Takes over the last daemon's clock pairs if @inherit, and from then on keeps ours in a file. */
void state_clock_open(bool inherit);

/* Takes a clock pair, so that rings which are read much later can be dated. For any thread. */
void state_note_clock(enum weft_clock_source source);

#endif
