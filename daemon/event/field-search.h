/* SPDX-License-Identifier: MIT */
/* Finds which of a filter's fields none of a rule's events has. */
#ifndef WEFTD_EVENT_FIELD_SEARCH_H
#define WEFTD_EVENT_FIELD_SEARCH_H

#include <jansson.h>

#include "daemon/event/description.h"
#include "daemon/event/filter.h"

struct field_search {
	const struct filter *filter; /* or NULL */
	json_t *missing; /* a set of names; NULL until the first event is added */
};

void field_search_free(struct field_search *search);
void field_search_add(struct field_search *search, const struct description *event);

/* Whether no further event could change the result. */
bool field_search_is_over(const struct field_search *search);

/* Returns a new array of the missing fields' names. It is empty if no event was added. */
json_t *field_search_result(const struct field_search *search);

#endif
