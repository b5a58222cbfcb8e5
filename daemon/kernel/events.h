/* SPDX-License-Identifier: MIT */
/*
 * All the events that the kernel offers, under LTTng's names and the kernel's own. Callers hold the
 * control lock.
 */
#ifndef WEFTD_KERNEL_EVENTS_H
#define WEFTD_KERNEL_EVENTS_H

#include "daemon/event/rule.h"
#include "daemon/kernel/fixed.h"

#define GENERIC_EVENT UINT32_MAX

struct kernel_event {
	const char *name;
	const char *origin; /* "system:event" in tracefs, or NULL */
	uint32_t id; /* as in fixed.h, or GENERIC_EVENT */
};

typedef void kernel_event_fn(const struct kernel_event *event, void *arg);

/*
 * Reads again what tracefs has, which changes as modules come and go. It waits. Returns a negative
 * errno.
 */
int kernel_events_refresh(void);

/* Whether the latest refresh found tracefs closed by lockdown, or absent from the kernel. */
bool kernel_events_are_restricted(void);

/* Visits what @rule matches, and returns how many events that is. A visitor may wait. */
unsigned int kernel_rule_for_each(const struct rule *rule, kernel_event_fn *visit, void *arg);

unsigned int kernel_rule_count(const struct rule *rule);

/*
 * Looks for the fields of the rule's filter in the events that the rule matches. It waits. The rule
 * keeps the result, so that a status need not read tracefs.
 */
void kernel_rule_find_fields(struct rule *rule);

/* How many of a rule's events this kernel lets anyone record. */
enum rule_reach {
	REACH_WHOLE,
	REACH_PART,
	REACH_NONE,
};

/* Unless the result is REACH_WHOLE, @cause says why. */
enum rule_reach kernel_rule_reach(const struct rule *rule, struct error *cause);

/* Whether the rule names, as "system:event", a system that a module may yet bring. */
bool kernel_rule_awaits_module(const struct rule *rule);

/* Visits each event, or the entry of each native system call, under the name that selects it. */
void kernel_events_for_each(bool syscalls, kernel_event_fn *visit, void *arg);

/* A visitor that passes each event's name to the struct nearest in its argument. */
kernel_event_fn kernel_event_consider;

/* Passes the event's description to @take, unless tracefs no longer has the event. It waits. */
void kernel_event_describe(const struct kernel_event *event,
			   void (*take)(const struct kernel_event *event,
					const struct description *description, void *arg),
			   void *arg);

/* A probe has an event in tracefs for each site, or for a function's entry and its return. */
unsigned int kernel_probe_nr_events(const struct probe *probe);

/* Returns the name of one of those events within the probe's system. The caller frees it. */
char *kernel_probe_event(const struct probe *probe, unsigned int index);

#endif
