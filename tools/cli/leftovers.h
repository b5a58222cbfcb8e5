/* SPDX-License-Identifier: MIT */
/* What a "weft record" that was killed with its daemon leaves in the run folder. */
#ifndef WEFT_LEFTOVERS_H
#define WEFT_LEFTOVERS_H

#include "daemon/base/wire.h"

/* Has a daemon finish the trace of each of this user's leftovers and free it, and says so. */
void leftovers_recover(void);

/* Returns the paths of the leftovers that this user can see: root sees those of all users. */
json_t *leftovers_list(void);

#endif
