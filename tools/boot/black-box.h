/* SPDX-License-Identifier: MIT */
/* The session that "weft boot" makes if none is saved. */
#ifndef WEFT_BOOT_BLACK_BOX_H
#define WEFT_BOOT_BLACK_BOX_H

#include <stdbool.h>

#define BLACK_BOX_NAME "black-box"

/* Its snapshots go to @output. A failure leaves no session, and its cause in control.error. */
int black_box_start(const char *output, bool persistent);

#endif
