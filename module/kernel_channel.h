/* SPDX-License-Identifier: GPL-2.0 */
#ifndef WEFT_KERNEL_CHANNEL_H
#define WEFT_KERNEL_CHANNEL_H

#include "arrivals.h"
#include "anchor.h"
#include "kernel_ring.h"
#include "role.h"
#include "tracepoints.h"
#include "tracked.h"

#define WEFT_NR_SYSCALL_IDS (WEFT_NR_SYSCALL_SETS * WEFT_MAX_SYSCALLS)
#define WEFT_SYSCALL_ARGS 6

/* The data argument of every direct probe. Each channel attaches its own. */
struct weft_kernel_channel {
	struct weft_rings rings;
	struct weft_tracked tracked;
	DECLARE_BITMAP(syscalls, WEFT_NR_SYSCALL_IDS);
	u8 strings[WEFT_NR_SYSCALL_IDS]; /* for each, a bit by argument */

	struct weft_role role;
	struct weft_channel_request request;
	struct mutex lock; /* for changes to what is selected and tracked */
	u64 attached_probes; /* as WEFT_IOC_PROBES has them */
	bool has_selected;
	struct list_head taps;
	struct weft_follower follower;

	/* Under kept_lock. It is freed once it is neither kept nor open. */
	struct list_head kept_link;
	u64 key;
	bool open;
	struct weft_anchor *anchor; /* or NULL */
	bool pauses;
	unsigned long closed_jiffies;
	u64 paused_ns; /* or 0 */
};

/* By enum weft_kernel_event. Each event is in one of them. */
extern const struct weft_probe weft_sched_probes[WEFT_NR_KERNEL_EVENTS];
extern const struct weft_probe weft_irq_probes[WEFT_NR_KERNEL_EVENTS];
extern const struct weft_probe weft_net_probes[WEFT_NR_KERNEL_EVENTS];
extern const struct weft_probe weft_init_probes[WEFT_NR_KERNEL_EVENTS];
extern const struct weft_probe weft_syscall_entry_probe, weft_syscall_exit_probe;

/* A channel with no descriptor, for the module's own use. */
struct weft_kernel_channel *weft_channel_create(struct weft_channel_request *request,
						const struct weft_early_hooks *early);
int weft_channel_select(struct weft_kernel_channel *channel,
			const struct weft_event_selection *selection);
void weft_channel_free(struct weft_kernel_channel *channel);

int weft_module_inits_init(void);
void weft_module_inits_exit(void);

void weft_syscall_from_tap(struct weft_kernel_channel *channel, bool exit, const long *words);

#endif
