// SPDX-License-Identifier: MIT
#include "daemon/user/label.h"

#include <string.h>

#include "daemon/arena/arena.h"
#include "daemon/base/clock.h"

_Static_assert(MAX_CONTEXTS <= WEFT_LABEL_CONTEXTS, "a label has room for them all");

#define TEXT_SET(member, text) snprintf(member, sizeof(member), "%s", text)

void label_refresh(struct weft_label *label)
{
	label->epoch_offset_ns = (uint64_t)clock_epoch_offset_ns();
	clock_publish(&label->clock);
}

void label_write(struct weft_label *label, const struct buffer *buffer, uint32_t generation)
{
	const struct channel_config *config = buffer->config;
	struct machine machine;

	machine_read(&machine);
	label->generation = generation;
	label->flags = config->internal ? WEFT_LABEL_INTERNAL : 0;
	label->created_s = (uint64_t)config->session_created;
	label->uid = buffer->arena->uid;
	label->nr_contexts = config->contexts.count;
	TEXT_SET(label->boot_id, machine.boot_id);
	TEXT_SET(label->hostname, machine.hostname);
	TEXT_SET(label->session, config->session_name);
	TEXT_SET(label->channel, config->name);
	for (unsigned int i = 0; i < config->contexts.count; i++) {
		const struct context *context = config->contexts.items[i];
		const struct field *field = &context->field;

		label->contexts[i] = (struct weft_label_context){
			{ field->type, field->shape, (uint8_t)field->size_bytes,
			  (uint8_t)field->flags, field->length },
			context->group,
			(uint8_t)context->offset,
			"",
		};
		TEXT_SET(label->contexts[i].name, field->name);
	}
	label_refresh(label);
	label->magic = WEFT_LABEL_MAGIC;
}
