/* SPDX-License-Identifier: GPL-2.0 */
/* The route by which page faults reach their taps. The caller holds taps_lock. */
#ifndef WEFT_TAP_FAULTS_H
#define WEFT_TAP_FAULTS_H

#include "tapped.h"

#ifdef CONFIG_PERF_EVENTS

/* When the route has been stopped, no handler is running. */
int weft_faults_start(struct weft_tapped *event);
void weft_faults_stop(void);

/* Gives a counter to each CPU that has come online. Returns a count that grows when one has. */
unsigned int weft_faults_renew(struct weft_tapped *event);

#else

#define weft_faults_start(event) (-ENOSYS)
#define weft_faults_stop() ((void)0)
#define weft_faults_renew(event) 0

#endif

#endif
