// SPDX-License-Identifier: MIT
#include "tools/plant/payload.h"

#include <string.h>

unsigned int payload_fields(const struct arguments *arguments, struct field *fields)
{
	unsigned int count = 0;

	for (unsigned int i = 0; i < arguments->count; i++) {
		if (!(arguments->fields[i].flags & WEFT_FIELD_HIDDEN))
			fields[count++] = arguments->fields[i];
	}
	return count;
}

/* A site's strings have less than half of a payload's room between them. */
void payload_add(struct payload *payload, const struct field *field, struct fetched value)
{
	bool is_text = field->shape == WEFT_SHAPE_STRING;
	size_t size_bytes = is_text ? strlen(value.text) + 1 : field->size_bytes;

	if (field->flags & WEFT_FIELD_HIDDEN)
		return;
	if (field->flags & WEFT_FIELD_BOOL)
		value.word = (uint8_t)value.word != 0;
	memcpy(payload->bytes + payload->size_bytes, is_text ? value.text : (char *)&value.word,
	       size_bytes);
	payload->size_bytes += size_bytes;
}
