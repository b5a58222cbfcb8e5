// SPDX-License-Identifier: MIT
#include "daemon/kernel/filter.h"

#include <string.h>

#include "daemon/event/filter.h"
#include "daemon/event/record-subject.h"

struct gate {
	struct gate *older; /* published gates are kept, since a reader may still run them */
	struct record_shape shape;
	size_t code_bytes;
	uint64_t code[]; /* bound filters, of which one must be true */
};

struct slot {
	struct gate *live; /* NULL lets every record through */
	struct gate *draft;
	struct slot *next_drafted;
	bool drafted;
	bool open; /* in the draft, a rule has no filter */
};

struct gates {
	struct gate *published;
	struct slot *drafted;
	struct slot slots[KERNEL_ID_LIMIT]; /* few of these pages are ever touched */
};

struct gates *gates_create(void)
{
	return NEW(struct gates);
}

COLD void gates_free(struct gates *gates)
{
	if (gates)
		gates_publish(gates);
	while (gates && gates->published) {
		struct gate *gate = gates->published;

		gates->published = gate->older;
		free(gate);
	}
	free(gates);
}

COLD bool gates_draft(struct gates *gates, uint32_t id, const struct filter *filter,
		      const struct description *event)
{
	size_t size_bytes = filter ? filter_code(filter)->size_bytes : 0;
	struct slot *slot = &gates->slots[id];
	AUTO_FREE void *code = NULL;
	struct gate *gate;

	if (filter) {
		code = memcpy(must(malloc(size_bytes)), filter_code(filter), size_bytes);
		if (!weft_filter_bind(code, size_bytes, description_locate, event))
			return false;
	}
	if (!slot->drafted) {
		slot->drafted = true;
		slot->next_drafted = gates->drafted;
		gates->drafted = slot;
	}
	slot->open |= !filter;
	if (!filter)
		return true;

	gate = slot->draft ? slot->draft : NEW(struct gate);
	slot->draft = gate = must(realloc(gate, sizeof(*gate) + gate->code_bytes + size_bytes));
	memcpy((char *)gate->code + gate->code_bytes, code, size_bytes);
	gate->code_bytes += size_bytes;
	gate->shape = record_shape_of(event);
	return true;
}

static bool slot_would_change(const struct slot *slot)
{
	if (slot->open || !slot->live)
		return slot->open == (slot->live != NULL);
	return slot->live->code_bytes != slot->draft->code_bytes ||
	       memcmp(slot->live->code, slot->draft->code, slot->live->code_bytes) != 0;
}

COLD bool gates_would_change(const struct gates *gates)
{
	for (const struct slot *slot = gates->drafted; slot; slot = slot->next_drafted) {
		if (slot_would_change(slot))
			return true;
	}
	return false;
}

COLD void gates_publish(struct gates *gates)
{
	for (struct slot *slot = gates->drafted; slot; slot = slot->next_drafted) {
		bool changes = slot_would_change(slot);

		/* Pairs with gates_pass(), which could otherwise run half of a gate. */
		if (changes)
			store_release(&slot->live, slot->open ? NULL : slot->draft);
		if (changes && !slot->open) {
			slot->draft->older = gates->published;
			gates->published = slot->draft;
		} else {
			free(slot->draft);
		}
		slot->draft = NULL;
		slot->drafted = slot->open = false;
	}
	gates->drafted = NULL;
}

bool gates_pass(const struct gates *gates, uint32_t context_mask, const struct weft_record *record,
		uint32_t size_bytes, uint32_t cpu)
{
	uint32_t id = record->id_cpu;
	const struct gate *gate =
		id < KERNEL_ID_LIMIT ? load_acquire(&gates->slots[id].live) : NULL;
	const struct weft_filter *filter;
	struct record_subject found;

	found.context_mask = context_mask;
	found.cpu = cpu;
	/* A damaged record passes, so that the encoder counts it. */
	if (!gate || !record_subject_find(&found, record, size_bytes, gate->shape))
		return true;
	for (size_t done = 0; done < gate->code_bytes; done += filter->size_bytes) {
		filter = (const void *)&gate->code[done / sizeof(*gate->code)];
		if (weft_filter_run(filter, filter->size_bytes, &found.subject))
			return true;
	}
	return false;
}

uint32_t filter_context_mask(const struct filter *filter)
{
	const struct weft_filter *code = filter ? filter_code(filter) : NULL;
	uint32_t mask = 0;

	for (unsigned int i = 0; code && i < code->nr_ops; i++) {
		const struct weft_op *op = (const struct weft_op *)(const void *)(code + 1) + i;

		if (op->code == WEFT_OP_FIELD && op->source == WEFT_SOURCE_CONTEXT)
			mask |= 1U << op->index;
	}
	return mask & ~(1U << WEFT_CONTEXT_CPU);
}
