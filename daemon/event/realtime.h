/* SPDX-License-Identifier: MIT */
/* What a channel's settings ask for on behalf of real-time programs. */
#ifndef WEFTD_REALTIME_H
#define WEFTD_REALTIME_H

#include "daemon/event/settings.h"

/* Fills in what the preset implies, and refuses what this daemon could not do. */
int realtime_settle(struct channel_settings *settings, struct error *error);

/* Gives the calling thread the CPUs and the priority that the settings name for drain threads. */
int realtime_thread_enter(const struct channel_settings *settings);

#endif
