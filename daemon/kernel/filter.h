/* SPDX-License-Identifier: MIT */
/*
 * Kernel filters, which the daemon runs as it encodes. An event has a gate if all of the rules that
 * select it have filters. Only a thread that has the turn of the buffer's session changes gates.
 * Any thread may run them.
 */
#ifndef WEFTD_KERNEL_FILTER_H
#define WEFTD_KERNEL_FILTER_H

#include <uapi/ring.h>

#include "daemon/event/rule.h"

/* Every kernel record's id is below this. */
#define KERNEL_ID_LIMIT 0x30000

struct gates;

struct gates *gates_create(void);
void gates_free(struct gates *gates);

/*
 * Adds one rule to the draft of an event's gate. @event is needed only with a filter. Returns false
 * if the filter can never be true for this event.
 */
bool gates_draft(struct gates *gates, uint32_t id, const struct filter *filter,
		 const struct description *event);

/* Whether publishing the drafts would change which records pass. */
bool gates_would_change(const struct gates *gates);

/* An event with no draft keeps its gate, for the records that are still in the rings. */
void gates_publish(struct gates *gates);

bool gates_pass(const struct gates *gates, uint32_t context_mask, const struct weft_record *record,
		uint32_t size_bytes, uint32_t cpu);

/* Returns the groups of contexts that a filter reads from a record. */
uint32_t filter_context_mask(const struct filter *filter);

#endif
