/* SPDX-License-Identifier: MIT */
/* Lays out fetched values as writer_put() takes them. */
#ifndef WEFT_PLANT_PAYLOAD_H
#define WEFT_PLANT_PAYLOAD_H

#include "daemon/event/arguments.h"
#include "tools/plant/sites.h"

struct payload {
	size_t size_bytes; /* the caller sets it to 0 first */
	char bytes[4 * KIB];
};

/* Copies the fields that are not hidden, for writer_declare(). Returns how many there are. */
unsigned int payload_fields(const struct arguments *arguments, struct field *fields);

/* Appends the text, or as many of the word's low bytes as the field has, or nothing if it is
 * hidden. */
void payload_add(struct payload *payload, const struct field *field, struct fetched value);

#endif
