/* SPDX-License-Identifier: GPL-2.0 */
/* The channel that records from the moment that the module is loaded. */
#ifndef WEFT_EARLY_H
#define WEFT_EARLY_H

#include "uapi/device.h"

struct weft_kernel_channel;

int weft_early_init(void);
void weft_early_exit(void);

/* As WEFT_IOC_EARLY and WEFT_IOC_SUCCEED. The caller holds the channel's lock. */
int weft_early_began(struct weft_kernel_channel *heir, struct weft_clock_pair *pair);
int weft_early_succeed(struct weft_kernel_channel *heir, const struct weft_succession *request);

#endif
