// SPDX-License-Identifier: MIT
#include "daemon/ctf/event-class.h"

COLD void event_classes_init(struct event_classes *classes, bool resumed)
{
	pthread_mutex_init(&classes->lock, NULL);
	/* The last daemon's classes keep their ids, and we declare our events under new ones. */
	if (resumed)
		classes->count =
			trace_resume_stream(classes->trace, classes->stream_id, classes->contexts);
	else
		classes->stream_id = trace_declare_stream(classes->trace, classes->contexts);
	if (!classes->count)
		classes->count = metadata_first_event_id(classes->contexts);
}

COLD void event_classes_free(struct event_classes *classes)
{
	for (size_t i = 0; i < ARRAY_SIZE(classes->pages); i++) {
		for (size_t j = 0; classes->pages[i] && j < CLASSES_PER_PAGE; j++)
			free(classes->pages[i][j]);
		free(classes->pages[i]);
	}
	pthread_mutex_destroy(&classes->lock);
}

/* Adjacent copies merge into one step, which for most events is the only step. */
static void plan_copy(struct event_class *class, uint32_t offset, uint32_t size_bytes)
{
	struct step *last = class->nr_steps ? &class->steps[class->nr_steps - 1] : NULL;

	if (last && last->kind == STEP_COPY && last->offset + last->size_bytes == offset)
		last->size_bytes += size_bytes;
	else
		class->steps[class->nr_steps++] = (struct step){ STEP_COPY, offset, size_bytes };
}

static void plan_part(struct event_class *class, const struct field *field)
{
	struct step step = { STEP_SEQUENCE, 0, field->size_bytes };

	if (field->flags & WEFT_FIELD_HIDDEN) {
		step.kind = STEP_SKIP;
	} else if (field->flags & FIELD_HEADERS) {
		step.kind = STEP_VERBATIM;
	} else if (field->shape == WEFT_SHAPE_STRING) {
		step.kind = STEP_STRING;
	} else if (field->shape == WEFT_SHAPE_ARRAY) {
		step = (struct step){ STEP_ARRAY, 0, field->size_bytes * field->length };
		class->array_bytes += step.size_bytes;
	}
	class->steps[class->nr_steps++] = step;
}

static struct event_class *class_plan(const struct contexts *contexts,
				      const struct description *description)
{
	size_t most_steps = contexts->count + description->nr_fields;
	struct event_class *class = zeros_alloc(sizeof(*class) + most_steps * sizeof(struct step));
	uint32_t mask = contexts_mask(contexts), offset = contexts_bytes(mask);

	for (unsigned int i = 0; i < contexts->count; i++) {
		const struct context *context = contexts->items[i];

		if (context->group == WEFT_CONTEXT_CALLSTACK) {
			class->steps[class->nr_steps++] = (struct step){ STEP_STACK, offset, 0 };
			offset += sizeof(uint64_t);
			continue;
		}
		plan_copy(class, context_group_offset(mask, context->group) + context->offset,
			  field_scalar_bytes(&context->field));
	}
	for (unsigned int i = 0; i < description->nr_fields; i++) {
		const struct field *field = &description->fields[i];
		uint32_t size_bytes = field_scalar_bytes(field);

		if (!size_bytes)
			plan_part(class, field);
		else if (!(field->flags & WEFT_FIELD_HIDDEN))
			plan_copy(class, offset, size_bytes);
		offset += size_bytes;
	}
	class->fixed_bytes = sizeof(struct weft_record) + ALIGN_UP(offset, WEFT_RECORD_ALIGN);
	if (class->nr_steps == 1 && class->steps[0].kind == STEP_COPY && !class->steps[0].offset)
		class->flat_bytes = class->steps[0].size_bytes;
	return class;
}

COLD const struct event_class *event_class_add(struct event_classes *classes, uint32_t id)
{
	struct event_class ***page = &classes->pages[id / CLASSES_PER_PAGE];
	const struct description *description;
	struct event_class *class;

	pthread_mutex_lock(&classes->lock);
	class = *page ? (*page)[id % CLASSES_PER_PAGE] : NULL;
	description = class ? NULL : classes->describe(classes->source, id);
	if (description) {
		class = class_plan(classes->contexts, description);
		class->ctf_id = classes->count++;
		trace_declare_event(classes->trace, classes->stream_id, class->ctf_id, description);
		if (!*page)
			store_release(page,
				      must(calloc(CLASSES_PER_PAGE, sizeof(struct event_class *))));
		store_release(&(*page)[id % CLASSES_PER_PAGE], class);
	}
	pthread_mutex_unlock(&classes->lock);
	return class;
}
