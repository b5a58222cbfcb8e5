/* SPDX-License-Identifier: MIT */
/*
 * Root's daemon opens a counter for a thread that the kernel denies, if a channel has that counter.
 * A thread of its own serves them, so that no command holds a program up. Its socket exists only
 * while there is something on offer.
 */
#ifndef WEFTD_COUNTER_BROKER_H
#define WEFTD_COUNTER_BROKER_H

#include <uapi/counter.h>

#include "daemon/base/util.h"

/* Both are for the main thread. @key names the offer; one that was never made can be withdrawn. */
int broker_offer(const void *key, const struct weft_counter_set *set, struct error *error);
void broker_withdraw(const void *key);

#endif
