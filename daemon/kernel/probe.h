/* SPDX-License-Identifier: MIT */
/*
 * Rules that plant a kprobe or a uprobe. Each probe is defined in tracefs, under a system whose
 * name follows from the rule, and is then an event like any other. The rule holds a claim on that
 * name, and the definition goes with the last claim.
 */
#ifndef WEFTD_KERNEL_PROBE_H
#define WEFTD_KERNEL_PROBE_H

#include "daemon/base/rights.h"
#include "daemon/kernel/events.h"

/*
 * Makes @rule plant a probe, and checks that the probe can be planted. It waits. A binary is opened
 * as @client.
 */
int kernel_probe_set(struct rule *rule, enum probe_kind kind, const char *place,
		     const struct rights *client, struct error *error);

/* Defines the rule's probe, unless tracefs has it. It waits. */
int kernel_probe_define(const struct rule *rule, struct error *error);

/* Removes the definitions that no living daemon's rule has. It waits. */
void kernel_probes_sweep(void);

/* uprobe.c: finds @place, and sets the probe's descriptor and definitions. */
int uprobe_resolve(struct probe *probe, struct error *error);

/*
 * Starts to raise the semaphores that the kernel would get wrong, if the probe has any, in every
 * process. Both wait.
 */
int uprobe_semaphores_start(struct probe *probe, struct error *error);
void uprobe_semaphores_stop(const struct probe *probe);

/*
 * Reads the bytes that the probe changes. It waits. The kernel reads them
 * while it holds up tracefs and every fork(), so a file system that hangs must hang here instead.
 */
int uprobe_load_pages(const struct probe *probe, struct error *error);

#endif
