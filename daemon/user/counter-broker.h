/* SPDX-License-Identifier: MIT */
/*
 * Root's daemon opens a counter for a thread that the kernel denies, if a channel has that counter.
 * Each user's requests are served by a thread of their own, so that neither a command nor another
 * user holds a program up. The broker's socket exists only while a counter is on offer.
 */
#ifndef WEFTD_USER_COUNTER_BROKER_H
#define WEFTD_USER_COUNTER_BROKER_H

#include <uapi/counter.h>

#include "daemon/base/util.h"

/* Hold the control lock. @key names the offer. Withdrawing an unknown key does nothing. */
int broker_offer(const void *key, const struct weft_counter_set *set, struct error *error);
void broker_withdraw(const void *key);

/* These tell whether the socket is still there, and make it again if it is not. */
bool broker_is_whole(void);
int broker_restore(struct error *error);

#endif
