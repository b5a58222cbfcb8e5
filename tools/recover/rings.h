/* SPDX-License-Identifier: MIT */
/* Writes the records of a channel's rings, each loss at its place among them. */
#ifndef WEFT_RECOVER_RINGS_H
#define WEFT_RECOVER_RINGS_H

#include "tools/recover/channel.h"

/*
 * Adds to the recording's counts and times. Of a channel that retains its events, it writes only
 * the writers' losses.
 */
void rings_write(struct recovered_channel *channel);

#endif
