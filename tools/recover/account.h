/* SPDX-License-Identifier: MIT */
/* Tells a person what a recovery has found. */
#ifndef WEFT_RECOVER_ACCOUNT_H
#define WEFT_RECOVER_ACCOUNT_H

#include "tools/recover/recording.h"

/* Prints how the recording ended, and what the traces at @path hold and lack. */
void account_print(struct recording *recording, const char *path);

#endif
