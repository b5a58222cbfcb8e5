/* SPDX-License-Identifier: MIT */
/* Explains why this process cannot have kernel events, and what to do about it. */
#ifndef WEFTD_BASE_TRACEFS_REFUSAL_H
#define WEFTD_BASE_TRACEFS_REFUSAL_H

#include "daemon/base/util.h"

/* Says why tracefs gave the negative errno @err. Returns -1. */
int tracefs_refuse(int err, struct error *error);

/* Fails, naming the config option, if a working tracefs has no uprobes, or no kprobes. */
int tracefs_probes_check(bool user, struct error *error);

#endif
