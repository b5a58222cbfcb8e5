/* SPDX-License-Identifier: MIT */
#ifndef WEFT_STATUS_H
#define WEFT_STATUS_H

#include "daemon/base/wire.h"

/* Shows the session that control.h names: the domains and the channel that it names, or all. */
int status_show(void);

#endif
