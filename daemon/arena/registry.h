/* SPDX-License-Identifier: MIT */
/* The daemon's own, checked copy of an arena's event descriptions. Any thread may use it. */
#ifndef WEFTD_ARENA_REGISTRY_H
#define WEFTD_ARENA_REGISTRY_H

#include "daemon/event/description.h"
#include "lib/shared/view.h"

struct registry;

/* A thread calls these before and after it uses any registry. */
void registry_thread_enter(void);
void registry_thread_leave(void);

struct registry *registry_create(struct weft_view *view);
void registry_destroy(struct registry *registry);

/*
 * Returns the description of an event, or NULL if its entry is damaged. The description lasts as
 * long as the registry.
 */
const struct description *registry_find(struct registry *registry, uint32_t id);

/* Visits each published event that has a sound description. */
typedef void registry_visit_fn(struct weft_entry *entry, const struct description *description,
			       void *arg);
void registry_for_each(struct registry *registry, registry_visit_fn *visit, void *arg);

#endif
