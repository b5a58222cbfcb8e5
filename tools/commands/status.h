/* SPDX-License-Identifier: MIT */
#ifndef WEFT_STATUS_H
#define WEFT_STATUS_H

#include "daemon/base/wire.h"

/* Prints the status of the session that the flags name, or of just the domain and channel given. */
int status_show(void);

#endif
