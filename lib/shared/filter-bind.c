// SPDX-License-Identifier: MIT
/* Finds a filter's fields in an event, and gives each operator the types of its operands. */
#include <string.h>

#include "lib/shared/filter.h"

bool weft_desc_locate(const void *event, const char *name, struct weft_place *place)
{
	const struct weft_desc *desc = event;
	const char *at = (const char *)(desc + 1);
	uint32_t scalars_bytes = 0, nr_parts = 0;

	at += strlen(at) + 1;
	for (unsigned int i = 0; i < desc->nr_items; i++) {
		memcpy(&place->field, at, sizeof(place->field));
		at += sizeof(place->field);
		place->is_part = place->field.shape != WEFT_SHAPE_SCALAR;
		place->offset = place->is_part ? nr_parts++ : scalars_bytes;
		if (!strcmp(at, name))
			return true;
		scalars_bytes += place->is_part ? 0 : place->field.size_bytes;
		at += strlen(at) + 1;
		at += strlen(at) + 1;
	}
	return false;
}

static bool field_bind(struct weft_op *op, const struct weft_place *place)
{
	const struct weft_field_desc *field = &place->field;
	bool array = field->shape == WEFT_SHAPE_ARRAY;

	op->source = place->is_part ? WEFT_SOURCE_PART : WEFT_SOURCE_SCALARS;
	op->index = place->is_part ? (uint8_t)place->offset : 0;
	op->offset = place->is_part ? 0 : (uint16_t)place->offset;
	op->size_bytes = field->size_bytes;
	op->length = (uint16_t)field->length;
	op->type = field->type == WEFT_TYPE_FLOAT ? WEFT_VALUE_FLOAT : WEFT_VALUE_INTEGER;
	op->flags |= (field->type == WEFT_TYPE_SIGNED ? WEFT_OP_SIGNED : 0) |
		     (field->flags & WEFT_FIELD_BIG_ENDIAN ? WEFT_OP_BIG_ENDIAN : 0) |
		     (array ? WEFT_OP_ARRAY : 0);

	if (op->flags & WEFT_OP_INDEXED)
		return array ? op->element < field->length : field->shape == WEFT_SHAPE_SEQUENCE;
	if (field->shape == WEFT_SHAPE_SCALAR)
		return true;
	op->type = WEFT_VALUE_TEXT;
	return field->shape == WEFT_SHAPE_STRING || field->flags & WEFT_FIELD_TEXT;
}

static bool comparison_bind(struct weft_op *op, uint8_t left, uint8_t right)
{
	op->type = left > right ? left : right;
	op->flags = (left == WEFT_VALUE_FLOAT ? WEFT_OP_LEFT_FLOAT : 0) |
		    (right == WEFT_VALUE_FLOAT ? WEFT_OP_RIGHT_FLOAT : 0);
	/* Texts are equal or not, and have no order. */
	return op->type != WEFT_VALUE_TEXT ||
	       (left == right && !(op->offset & WEFT_LESS) == !(op->offset & WEFT_GREATER));
}

/* @top is the type on top of the stack. Returns the new top, or NULL. */
static uint8_t *operator_bind(struct weft_op *op, uint8_t *top, size_t depth)
{
	if (depth < (op->code >= WEFT_OP_SHIFT_LEFT ? 2U : 1U))
		return NULL;
	op->type = *top;
	switch (op->code) {
	case WEFT_OP_NOT:
	case WEFT_OP_TRUTH:
		*top = WEFT_VALUE_INTEGER;
		__attribute__((fallthrough));
	case WEFT_OP_NEGATE:
	case WEFT_OP_PLUS:
		return op->type == WEFT_VALUE_TEXT ? NULL : top;
	case WEFT_OP_INVERT:
		return op->type == WEFT_VALUE_INTEGER ? top : NULL;
	case WEFT_OP_AND_THEN:
	case WEFT_OP_OR_ELSE:
		return op->type == WEFT_VALUE_TEXT ? NULL : top - 1;
	case WEFT_OP_COMPARE:
		if (!comparison_bind(op, top[-1], *top))
			return NULL;
		top[-1] = WEFT_VALUE_INTEGER;
		return top - 1;
	default:
		return top[-1] == WEFT_VALUE_INTEGER && *top == WEFT_VALUE_INTEGER ? top - 1 : NULL;
	}
}

bool weft_filter_bind(struct weft_filter *filter, size_t size_bytes, weft_locate_fn *locate,
		      const void *event)
{
	struct weft_op *ops = __builtin_assume_aligned(filter + 1, 8);
	uint8_t types[WEFT_FILTER_MAX_DEPTH + 1] = { 0 }, *top = types;
	const char *texts = (const char *)filter;
	struct weft_place place;

	if (size_bytes < sizeof(*filter) || filter->size_bytes != size_bytes ||
	    filter->nr_ops > (size_bytes - sizeof(*filter)) / sizeof(*ops))
		return false;
	for (struct weft_op *op = ops; top && op < ops + filter->nr_ops; op++) {
		if (op->code > WEFT_OP_FIELD) {
			top = operator_bind(op, top, (size_t)(top - types));
			continue;
		}
		if (op->code == WEFT_OP_FIELD && op->source == WEFT_SOURCE_UNBOUND &&
		    (op->name_offset >= size_bytes ||
		     strnlen(texts + op->name_offset, size_bytes - op->name_offset) ==
			     size_bytes - op->name_offset ||
		     !locate(event, texts + op->name_offset, &place) || !field_bind(op, &place)))
			return false;
		if (top == types + WEFT_FILTER_MAX_DEPTH)
			return false;
		*++top = op->type;
	}
	return top == types + 1 && *top == WEFT_VALUE_INTEGER;
}
