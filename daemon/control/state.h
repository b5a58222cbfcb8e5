/* SPDX-License-Identifier: MIT */
/*
 * Keeps the state folder's account of the sessions up to date, for resume.c to read after a kill.
 */
#ifndef WEFTD_STATE_H
#define WEFTD_STATE_H

#include <uapi/clock.h>

#include "daemon/session/channel.h"

/* Takes the predecessor's pairs, if @inherit, and from then on keeps ours in the state folder. */
void state_clock_open(bool inherit);

/* Takes a pair, so that rings which are read much later can be dated. For any thread. */
void state_note_clock(enum weft_clock_source source);

/*
 * Call it after a change, and before programs or the file system can see one that a successor must
 * know of. It does nothing while the sessions are being resumed.
 */
void state_save(void);

void counts_parse(struct counts *counts, const json_t *array);

#endif
