/* SPDX-License-Identifier: MIT */
/* Contexts: fields that a channel adds to each of its events. */
#ifndef WEFTD_EVENT_CONTEXT_H
#define WEFTD_EVENT_CONTEXT_H

#include <uapi/counter.h>

#include "daemon/base/domain.h"
#include "daemon/event/description.h"

#define MAX_COUNTER_NAMES 24
#define MAX_CONTEXTS (48 + MAX_COUNTER_NAMES)

struct context {
	struct field field;
	enum weft_context_group group;
	unsigned int offset; /* within the group */
	unsigned int domains; /* a bit for each enum domain that has the context */
	const char *name; /* the name that users know, or NULL if that is the field's name */
};

struct counter_context {
	struct context context;
	char name[WEFT_MAX_NAME + 1];
	char field_name[WEFT_MAX_NAME + 1];
};

/*
 * A channel's contexts, in the order in which they were added, which is their order in the trace.
 * Do not copy this structure: @items may point into it.
 */
struct contexts {
	const struct context *items[MAX_CONTEXTS];
	unsigned int count;
	uint32_t unshown_mask; /* groups that the kernel's records have only for filters */
	struct counter_context counter_names[MAX_COUNTER_NAMES]; /* storage for counter items */
	unsigned int nr_counter_names;
	struct weft_counter_set counters; /* names for the same counter share one entry */
};

/* Every context except the counters. An entry with no name ends the array. */
extern const struct context known_contexts[];

const struct context *context_find(const char *name, enum domain domain);

static inline const char *context_name(const struct context *context)
{
	return context->name ? context->name : context->field.name;
}

/* Adds @context, unless the list has it already. A call stack stays last in the list. */
void contexts_add(struct contexts *contexts, const struct context *context);

static inline const char *counter_prefix(enum domain domain)
{
	return domain == DOMAIN_USER ? "perf:thread:" : "perf:cpu:";
}

/*
 * The first function tells whether @name has the form of one of the domain's counters. The second
 * also accepts the domain's other contexts.
 */
bool context_is_counter(const char *name, enum domain domain);
bool context_may_exist(const char *name, enum domain domain);

/* As contexts_add(), for a name of up to WEFT_MAX_NAME bytes. Returns false if there is no room. */
bool contexts_add_counter(struct contexts *contexts, const char *name,
			  const struct weft_counter *counter);

/* Adds all of @more. Returns false if there is no room for its counters. */
bool contexts_merge(struct contexts *contexts, const struct contexts *more);

uint32_t contexts_mask(const struct contexts *contexts);

/* Returns how many bytes of a record are taken by the groups of @mask that come before @group. */
uint32_t context_group_offset(uint32_t mask, enum weft_context_group group);

static inline uint32_t contexts_bytes(uint32_t mask)
{
	return context_group_offset(mask, WEFT_CONTEXT_CALLSTACK);
}

#endif
