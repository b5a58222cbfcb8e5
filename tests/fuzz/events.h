/* SPDX-License-Identifier: MIT */
/* Random events, in the layouts of module/uapi/event.h and ring.h. */
#ifndef WEFT_TESTS_EVENTS_H
#define WEFT_TESTS_EVENTS_H

#include "daemon/event/context.h"
#include "fuzz.h"

/* Makes up an event, and checks that the parser finds just that in its bytes. */
struct description *description_choose(void);

/* The description's bytes, which the caller frees. */
struct bytes description_bytes(const struct description *event);

void contexts_choose(struct contexts *contexts);

/* A valid record, which the caller frees. */
struct bytes record_choose(const struct description *event, const struct contexts *contexts,
			   uint32_t id_cpu, uint64_t ticks);

/* Prints the values as trace_print() does. Returns false if the record is not of that event. */
bool record_print(FILE *out, const struct description *event, const struct contexts *contexts,
		  const uint8_t *record, size_t size_bytes);

/* The value of one number, as a 64-bit integer or as the bits of a double. */
uint64_t field_load(const struct field *field, const void *at);

#endif
