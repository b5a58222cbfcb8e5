/* SPDX-License-Identifier: MIT */
/* Compiles LTTng's filter language for the engine in lib/shared/filter.h. */
#ifndef WEFTD_EVENT_FILTER_H
#define WEFTD_EVENT_FILTER_H

#include <uapi/filter.h>

#include "daemon/event/context.h"
#include "daemon/base/util.h"

struct filter;

/* On failure, the error shows the expression and points at the wrong column. */
struct filter *filter_compile(const char *text, enum domain domain, struct error *error);
void filter_free(struct filter *filter);

const char *filter_text(const struct filter *filter);
const struct weft_filter *filter_code(const struct filter *filter);

/* These two list the fields that the filter needs an event to have. Each field is listed once. */
unsigned int filter_nr_fields(const struct filter *filter);
const char *filter_field(const struct filter *filter, unsigned int index);

#endif
