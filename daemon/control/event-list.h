/* SPDX-License-Identifier: MIT */
/*
 * The events that programs or the kernel offer, as JSON texts in the order of those texts, each
 * once. The list has a pointer for each event, and makes the texts a page at a time. Arenas may
 * come and go between pages.
 */
#ifndef WEFTD_CONTROL_EVENT_LIST_H
#define WEFTD_CONTROL_EVENT_LIST_H

#include "daemon/base/domain.h"
#include "daemon/base/util.h"

struct event_list *event_list_create(enum domain domain, bool syscalls);
void event_list_destroy(struct event_list *list);

/*
 * It waits. Returns the next page, as objects with commas between them; or NULL after the last. The
 * caller frees it.
 */
char *event_list_next(struct event_list *list);

#endif
