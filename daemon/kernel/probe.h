/* SPDX-License-Identifier: MIT */
/*
 * Rules that plant a kprobe or a uprobe. Each is defined in tracefs, under a system whose name
 * follows from the rule, and is then an event like any other.
 */
#ifndef WEFTD_KERNEL_PROBE_H
#define WEFTD_KERNEL_PROBE_H

#include "daemon/kernel/events.h"
#include "daemon/base/rights.h"

#define PROBE_SYSTEM_PREFIX "weft_probe_"

/* Makes @rule plant a probe, and proves that it can. A binary is opened as @client. */
int kernel_probe_set(struct rule *rule, enum probe_kind kind, const char *place,
		     const struct rights *client, struct error *error);

/* Defines the rule's probe, unless tracefs has it. */
int kernel_probe_define(const struct rule *rule, struct error *error);

unsigned int kernel_probe_for_each(const struct rule *rule, kernel_event_fn *visit, void *arg);

/* Once this daemon has defined any, removes the definitions that nobody is using. */
void kernel_probes_sweep(void);

/* kernel-uprobe.c: finds @place, and sets the probe's descriptor and definitions. */
int uprobe_resolve(struct probe *probe, struct error *error);

#endif
