/* SPDX-License-Identifier: MIT */
/* What a channel's settings ask for on behalf of real-time programs. */
#ifndef WEFTD_EVENT_REALTIME_H
#define WEFTD_EVENT_REALTIME_H

#include "daemon/event/settings.h"

/*
 * Fills in the settings that the real-time preset implies, and refuses settings that this daemon
 * cannot honour.
 */
int realtime_settle(struct channel_settings *settings, struct error *error);

/* Gives the calling thread the CPUs and the priority that the settings name for drain threads. */
int realtime_thread_enter(const struct channel_settings *settings);

#endif
