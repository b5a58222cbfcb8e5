/* SPDX-License-Identifier: MIT */
/*
 * Writes what a reader needs to know of the time before the rings' oldest events, as a snapshot
 * does: the kernel's state dump, the retained events, and the lives of threads.
 */
#ifndef WEFT_RECOVER_STATE_H
#define WEFT_RECOVER_STATE_H

#include "tools/recover/channel.h"

/* No event gets a time before @ns. */
void state_write(struct recovered_channel *channel, uint64_t ns);

/* Returns a negative errno. */
int state_write_lives(struct recording *recording);

#endif
