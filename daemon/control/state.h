/* SPDX-License-Identifier: MIT */
/*
 * Keeps the state folder's account of the sessions up to date, for resume.c to read after a kill.
 */
#ifndef WEFTD_CONTROL_STATE_H
#define WEFTD_CONTROL_STATE_H

#include "daemon/base/wire.h"
#include "daemon/drain/counts.h"

/* This is the hook behind sessions_save(). It does nothing while sessions are being rebuilt. */
void state_save(void);

/* A daemon that ends removes its state, but for the bad news that a user has yet to hear. */
void state_leave(void);

void counts_parse(struct counts *counts, const json_t *array);

/* Between these two, the saved state has a trigger as the last daemon saved it. */
void state_keep_trigger(json_t *saved);
void state_drop_trigger(const json_t *saved);

#endif
