// SPDX-License-Identifier: MIT
#include "daemon/event/record-subject.h"

#include <string.h>

#include "daemon/event/context.h"
#include "daemon/base/util.h"

struct record_shape record_shape_of(const struct description *event)
{
	struct record_shape shape = { 0 };

	for (unsigned int i = 0; i < event->nr_fields; i++) {
		shape.scalars_bytes += field_scalar_bytes(&event->fields[i]);
		shape.nr_parts += !field_scalar_bytes(&event->fields[i]);
	}
	return shape;
}

bool description_locate(const void *description, const char *name, struct weft_place *place)
{
	const struct description *event = description;
	uint32_t scalars_bytes = 0, nr_parts = 0;

	for (const struct field *field = event->fields; field < event->fields + event->nr_fields;
	     field++) {
		bool is_part = !field_scalar_bytes(field);

		if (!strcmp(field->name, name)) {
			*place = (struct weft_place){ { field->type, field->shape,
							(uint8_t)field->size_bytes,
							(uint8_t)field->flags, field->length },
						      is_part,
						      is_part ? nr_parts : scalars_bytes };
			return true;
		}
		scalars_bytes += field_scalar_bytes(field);
		nr_parts += is_part;
	}
	return false;
}

static const void *context_get(const struct weft_subject *subject, unsigned int group,
			       uint64_t *scratch)
{
	const struct record_subject *record = (const void *)subject;

	if (group == WEFT_CONTEXT_CPU)
		return &record->cpu;
	if (!(record->context_mask & 1U << group))
		return NULL;
	return record->contexts + context_group_offset(record->context_mask, group);
}

bool record_subject_find(struct record_subject *found, const struct weft_record *record,
			 size_t size_bytes, struct record_shape shape)
{
	size_t used = contexts_bytes(found->context_mask);
	uint64_t nr_frames;
	uint32_t part_bytes;

	found->contexts = (const void *)(record + 1);
	size_bytes -= sizeof(*record);
	if (found->context_mask & 1U << WEFT_CONTEXT_CALLSTACK) {
		if (used + sizeof(nr_frames) > size_bytes)
			return false;
		memcpy(&nr_frames, found->contexts + used, sizeof(nr_frames));
		used += (1 + (uint16_t)nr_frames) * sizeof(nr_frames);
	}
	found->subject = (struct weft_subject){ found->contexts + used, shape.scalars_bytes,
						found->parts, shape.nr_parts, context_get };
	used += ALIGN_UP(shape.scalars_bytes, WEFT_RECORD_ALIGN);
	for (uint32_t i = 0; i < shape.nr_parts; i++) {
		if (used + sizeof(part_bytes) > size_bytes)
			return false;
		memcpy(&part_bytes, found->contexts + used, sizeof(part_bytes));
		if (part_bytes > size_bytes)
			return false;
		found->parts[i] = (struct weft_part){ found->contexts + used + sizeof(part_bytes),
						      part_bytes };
		used += sizeof(part_bytes) + ALIGN_UP(part_bytes, WEFT_PART_ALIGN);
	}
	return used <= size_bytes;
}
