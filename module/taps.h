/* SPDX-License-Identifier: GPL-2.0 */
/* A channel's taps. The caller holds the channel's lock, or is its last user. */
#ifndef WEFT_TAPS_H
#define WEFT_TAPS_H

#include "kernel_channel.h"

#ifdef CONFIG_EVENT_TRACING

/* Makes a tap ready for the next weft_taps_commit(). */
int weft_tap_stage(struct weft_kernel_channel *channel, const struct weft_tap_request *request);
void weft_taps_unstage(struct weft_kernel_channel *channel);

/* When this returns, the staged taps record, and no other is still writing. */
void weft_taps_commit(struct weft_kernel_channel *channel);

/* As WEFT_IOC_REVIEW. */
int weft_tap_review(struct weft_kernel_channel *channel, struct weft_review_request *request);

/* Ends all channels' taps on a kernel module that is going. Returns whether there were any. */
bool weft_taps_leave_module(const struct module *module);

void weft_taps_free(struct weft_kernel_channel *channel);

#else

#define weft_tap_stage(channel, request) (-ENOENT)
#define weft_taps_unstage(channel) ((void)0)
#define weft_taps_commit(channel) ((void)0)
#define weft_tap_review(channel, request) (-ENOENT)
#define weft_taps_free(channel) ((void)0)

#endif

#endif
