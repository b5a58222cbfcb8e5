/* SPDX-License-Identifier: MIT */
/*
 * Switches events on and off in a channel's lanes. The pump goes on meanwhile, so a change of some
 * events, or of the tracked processes, costs no other events.
 */
#ifndef WEFTD_KERNEL_FTRACE_EVENTS_H
#define WEFTD_KERNEL_FTRACE_EVENTS_H

#include "daemon/kernel/pump.h"

struct switches {
	bool selected; /* at least one event is selected */
	unsigned int helpers; /* a bit for each helper that is needed */
	uint8_t enabled[UINT16_MAX + 1]; /* by the kernel's id, with a bit for each lane */
};

/* It waits. */
void helpers_load(struct pump *pump);

/* The callers of these hold no lock. */

/* Reads what a killed daemon had enabled, and has the pump convert that. */
void switches_read(struct switches *switches, struct pump *pump);

/* Records @selection and the wanted formats. Fails if the kernel cannot record system calls. */
int switches_select(struct switches *switches, struct pump *pump,
		    const struct weft_event_selection *selection);

/* Returns a negative errno. */
int switches_track(struct switches *switches, struct pump *pump, const struct tracker *pids);

#endif
