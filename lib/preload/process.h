/* SPDX-License-Identifier: MIT */
#ifndef WEFT_PRELOAD_PROCESS_H
#define WEFT_PRELOAD_PROCESS_H

#include "helper.h"

/* Fires weft_process:exec, and returns true, unless the caller may share its parent's memory. */
HIDDEN bool process_exec_announce(void);

/* Says that the exec has failed. It leaves errno alone. */
HIDDEN void process_exec_retract(void);

#endif
