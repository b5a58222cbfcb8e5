/* SPDX-License-Identifier: MIT */
/* Turns the packets that a finished trace has lost into a gap, for "weft recover". */
#ifndef WEFT_COMMANDS_SHORTFALL_H
#define WEFT_COMMANDS_SHORTFALL_H

#include "daemon/ctf/trim.h"

/*
 * Stores a gap in the recording that holds the trace, unless that tells of the loss already. It
 * prints what it did. Returns false if the gap could not be stored.
 */
bool shortfall_store(const struct shortfall *shortfall);

#endif
