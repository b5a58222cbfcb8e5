/* SPDX-License-Identifier: MIT */
/* Converts libbabeltrace2's fields to the layout of field.h, and their classes to pipe.h's types.
 */
#ifndef WEFT_DECODE_BABELTRACE_FIELDS_H
#define WEFT_DECODE_BABELTRACE_FIELDS_H

#include <babeltrace2/babeltrace.h>

#include "tools/decode/pipe.h"

/* NULL stands for a structure with no member. */
void babeltrace_class_put(FILE *out, const bt_field_class *class);
void babeltrace_field_append(GString *bytes, const bt_field *field);

#endif
