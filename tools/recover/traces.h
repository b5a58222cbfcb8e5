/* SPDX-License-Identifier: MIT */
/* Writes all of a recording as traces. */
#ifndef WEFT_RECOVER_TRACES_H
#define WEFT_RECOVER_TRACES_H

#include "tools/recover/recording.h"

/* Writes the traces to the new folder @path, and syncs them. After a failure there is no folder. */
int traces_write(struct recording *recording, const char *path, struct error *error);

#endif
