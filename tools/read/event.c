// SPDX-License-Identifier: MIT
#include "tools/read/event.h"

#include <uapi/counter.h>

static const char *const context_names[NR_CONTEXT_SLOTS] = {
	"pid", "tid", "vpid", "vtid", "procname", "pid_ns", "ip", "callstack_user", "interrupt",
};

static void counters_find(struct event_type *type, const struct field_type *context)
{
	for (unsigned int i = 0; i < context->nr_members; i++) {
		const char *name = context->members[i].name;
		bool of_cpu = g_str_has_prefix(name, "perf_cpu_");
		g_autofree char *shown = NULL;

		if (!of_cpu && !g_str_has_prefix(name, "perf_thread_"))
			continue;
		type->has_more_counters = type->nr_counters == MAX_COUNTERS;
		if (type->has_more_counters)
			break;
		shown = g_strdelimit(g_strdup(strchr(name + strlen("perf_"), '_') + 1), "_", '-');
		type->counters[type->nr_counters++] =
			(struct counter_context){ g_intern_string(shown), of_cpu,
						  &context->members[i] };
	}
}

struct slot slot_of(const struct member *member)
{
	struct slot slot = { .member = member };
	const struct field_type *type;

	if (!member || !member->is_placed || member->offset > UINT32_MAX)
		return slot;
	type = member->type;
	slot.offset = (uint32_t)member->offset;
	slot.is_comm = type->kind == FIELD_TEXT && type->length == COMM_BYTES;
	if (type->kind <= FIELD_SIGNED && !type->is_big_endian)
		slot.mask = UINT64_MAX >> (64 - type->bits);
	if (type->kind == FIELD_SIGNED)
		slot.sign = 1ULL << (type->bits - 1);
	return slot;
}

int64_t member_integer(const struct member *member, const uint8_t *structure, int64_t otherwise)
{
	return field_integer(member_get(member, structure), otherwise);
}

static bool slot_is_id(const struct slot *slot, uint32_t offset)
{
	return slot->mask == UINT32_MAX && slot->offset == offset;
}

static bool has_usual_ids(const struct event_type *type)
{
	const struct slot *contexts = type->contexts;

	return !type->kernel && !type->machine->has_kernel && !contexts[CONTEXT_PID_NS].member &&
	       !meaning_is_dump(type->meaning) && !meaning_is_of_process(type->meaning) &&
	       type->meaning != MEANING_THREAD_EXIT && slot_is_id(&contexts[CONTEXT_VPID], 0) &&
	       slot_is_id(&contexts[CONTEXT_VTID], 4) && contexts[CONTEXT_PROCNAME].is_comm &&
	       contexts[CONTEXT_PROCNAME].offset == 8;
}

struct event_type *event_type_new(const struct event_layout *layout, struct machine *machine)
{
	struct event_type *type = g_new0(struct event_type, 1);
	uint64_t size_bytes = layout->context->size_bytes + layout->payload->size_bytes;
	const struct meaning_pattern *pattern;

	type->name = layout->name;
	type->layout = layout;
	type->machine = machine;
	type->kernel = layout->trace->kernel;
	type->is_fixed =
		layout->context->is_fixed && layout->payload->is_fixed && size_bytes <= UINT8_MAX;
	type->is_small = type->is_fixed && size_bytes <= SMALL_EVENT_BYTES;
	type->context_bytes = (uint8_t)layout->context->size_bytes;
	type->size_bytes = (uint8_t)size_bytes;
	pattern = meaning_find(type->name, type->kernel, &type->subject);
	type->meaning = pattern->meaning;
	for (int i = 0; i < MAX_SLOTS; i++) {
		const char *name = pattern->fields[i];

		if (!name)
			continue;
		type->slots[i] = slot_of(member_find(layout->payload, name + (*name == '?')));
		if (!type->slots[i].member && *name != '?')
			type->meaning = MEANING_NONE;
	}
	for (int i = 0; i < NR_CONTEXT_SLOTS; i++)
		type->contexts[i] = slot_of(member_find(layout->context, context_names[i]));
	if (!type->kernel)
		type->identity = slot_of(member_find(layout->payload, WEFT_SPAN_FIELD));
	type->is_numbered = type->identity.mask == UINT64_MAX && !type->meaning;
	type->is_beginning = g_str_has_suffix(type->name, "begin");
	type->has_usual_ids = has_usual_ids(type);
	counters_find(type, layout->context);
	return type;
}

void event_type_free(void *data)
{
	struct event_type *type = data;

	g_free(type->span_uses);
	g_free(type->printer);
	g_free(type->exporter);
	g_free(type);
}

const uint8_t *event_bytes_copy(const struct event *event)
{
	size_t size_bytes = (size_t)(field_end(event_payload(event)) - event->context);

	return memcpy(g_malloc(size_bytes + FIELD_SLACK_BYTES), event->context, size_bytes);
}

struct field_ref event_member(const struct event *event, const char *name)
{
	struct field_ref field = field_member(event_payload(event), name);

	return field.type ? field : field_member(event_contexts(event), name);
}

bool event_counter(const struct event *event, unsigned int counter, uint64_t *value)
{
	*value = (uint64_t)field_integer(
		member_get(event->type->counters[counter].member, event->context),
		(int64_t)WEFT_COUNTER_UNREAD);
	return *value != WEFT_COUNTER_UNREAD;
}
