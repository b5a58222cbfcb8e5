// SPDX-License-Identifier: MIT
/* Runs a bound filter. It lies in memory that programs can write, so each op is read once. */
#include <string.h>

#include "lib/shared/filter.h"
#include "lib/shared/rules.h"
#include "lib/shared/sys.h"

/* A text is on the stack as the number of its op. */
union value {
	int64_t integer;
	uint64_t bits;
	double real;
};

struct run {
	const struct weft_filter *filter;
	size_t size_bytes;
	size_t nr_ops;
	const struct weft_subject *subject;
};

struct bytes {
	const char *data;
	size_t size_bytes;
};

ALWAYS_INLINE struct weft_op op_read(const struct run *run, size_t number)
{
	const uint64_t *words = __builtin_assume_aligned(run->filter + 1, 8);
	const volatile uint64_t *from = words + 2 * number;
	uint64_t copy[2] = { from[0], from[1] };
	struct weft_op op;

	memcpy(&op, copy, sizeof(op));
	return op;
}

/* All that follows the field's offset. A C string has the size WEFT_PART_STRING. */
ALWAYS_INLINE bool field_find(const struct weft_subject *subject, const struct weft_op *op,
			      uint64_t *scratch, struct bytes *found)
{
	if (likely(op->source == WEFT_SOURCE_SCALARS)) {
		*found = (struct bytes){ subject->scalars, subject->scalars_bytes };
	} else if (op->source == WEFT_SOURCE_PART && op->index < subject->nr_parts) {
		const struct weft_part *part = &subject->parts[op->index];

		*found = (struct bytes){ part->data, part->size_bytes };
		if (!part->data)
			*found = part->size_bytes == WEFT_PART_STRING ?
					 (struct bytes){ "(null)", WEFT_PART_STRING } :
					 (struct bytes){ "", 0 };
		return true;
	} else if (op->source == WEFT_SOURCE_CONTEXT && weft_context_bytes(op->index)) {
		found->data = subject->context(subject, op->index, scratch);
		found->size_bytes = weft_context_bytes(op->index);
	} else {
		return false;
	}
	if (unlikely(!found->data || op->offset > found->size_bytes))
		return false;
	found->data += op->offset;
	found->size_bytes -= op->offset;
	return true;
}

ALWAYS_INLINE bool number_load(const struct weft_subject *subject, const struct weft_op *op,
			       union value *value)
{
	unsigned int size_bytes = op->size_bytes;
	uint64_t offset = (uint64_t)op->element * size_bytes, scratch, bits;
	struct bytes found;

	if (unlikely(!field_find(subject, op, &scratch, &found)))
		return false;
	if (unlikely(offset + size_bytes > found.size_bytes ||
		     found.size_bytes == WEFT_PART_STRING)) {
		value->bits = 0;
		return op->flags & WEFT_OP_ARRAY && !found.size_bytes;
	}
	if (unlikely(!weft_integer_load(found.data + offset, size_bytes, op->flags, &bits)))
		return false;
	value->bits = bits;
	if (unlikely(op->type == WEFT_VALUE_FLOAT && size_bytes == sizeof(float)))
		value->real = WEFT_LOAD(float, &bits);
	return true;
}

struct text {
	struct bytes bytes;
	bool is_glob;
	uint64_t scratch;
};

static bool text_load(const struct run *run, uint64_t number, struct text *text)
{
	struct bytes *bytes = &text->bytes;
	struct weft_op op;

	if (number >= run->nr_ops)
		return false;
	op = op_read(run, (size_t)number);
	text->is_glob = op.code == WEFT_OP_GLOB;
	if (text->is_glob) {
		*bytes = (struct bytes){ (const char *)run->filter + op.offset, op.length };
		return (size_t)op.offset + op.length <= run->size_bytes;
	}
	if (!field_find(run->subject, &op, &text->scratch, bytes))
		return false;
	if (op.source != WEFT_SOURCE_PART && op.length < bytes->size_bytes)
		bytes->size_bytes = op.length;
	bytes->size_bytes = bytes->size_bytes == WEFT_PART_STRING ?
				    strlen(bytes->data) :
				    strnlen(bytes->data, bytes->size_bytes);
	return true;
}

/* Each comparison returns an outcome, or 0 if it cannot be made. */
static NOINLINE unsigned int texts_compare(const struct run *run, union value left,
					   union value right)
{
	const struct bytes *glob, *other;
	struct text a, b;
	bool equal;

	if (!text_load(run, left.bits, &a) || !text_load(run, right.bits, &b))
		return 0;
	glob = b.is_glob ? &b.bytes : &a.bytes;
	other = b.is_glob ? &a.bytes : &b.bytes;
	if (a.is_glob || b.is_glob)
		equal = weft_glob_matches(glob->data, glob->size_bytes, other->data,
					  other->size_bytes);
	else
		equal = glob->size_bytes == other->size_bytes &&
			!memcmp(glob->data, other->data, glob->size_bytes);
	return equal ? WEFT_EQUAL : WEFT_UNORDERED;
}

ALWAYS_INLINE unsigned int values_compare(const struct run *run, const struct weft_op *op,
					  union value left, union value right)
{
	double a, b;

	if (likely(op->type == WEFT_VALUE_INTEGER))
		return 1U << ((left.integer >= right.integer) + (left.integer > right.integer));
	if (op->type == WEFT_VALUE_TEXT)
		return texts_compare(run, left, right);
	a = op->flags & WEFT_OP_LEFT_FLOAT ? left.real : (double)left.integer;
	b = op->flags & WEFT_OP_RIGHT_FLOAT ? right.real : (double)right.integer;
	return a < b ? WEFT_LESS : a > b ? WEFT_GREATER : a == b ? WEFT_EQUAL : WEFT_UNORDERED;
}

ALWAYS_INLINE bool is_true(const struct weft_op *op, union value value)
{
	return op->type == WEFT_VALUE_FLOAT ? !(value.real > -1 && value.real < 1) : value.bits;
}

ALWAYS_INLINE void unary_apply(const struct weft_op *op, union value *top)
{
	bool real = op->type == WEFT_VALUE_FLOAT;

	if (op->code == WEFT_OP_TRUTH)
		top->bits = is_true(op, *top);
	else if (op->code == WEFT_OP_NOT)
		top->bits = real ? top->real == 0 : !top->bits;
	else if (op->code == WEFT_OP_INVERT)
		top->bits = ~top->bits;
	else if (op->code == WEFT_OP_NEGATE)
		top->bits = real ? top->bits ^ 1ULL << 63 : -top->bits;
}

ALWAYS_INLINE bool binary_apply(const struct run *run, const struct weft_op *op, union value left,
				union value *top)
{
	uint64_t right = top->bits;
	unsigned int outcome;

	if (likely(op->code == WEFT_OP_COMPARE)) {
		outcome = values_compare(run, op, left, *top);
		top->bits = (outcome & op->offset) != 0;
		return outcome;
	}
	if (op->code == WEFT_OP_AND)
		top->bits = left.bits & right;
	else if (op->code == WEFT_OP_XOR)
		top->bits = left.bits ^ right;
	else if (op->code == WEFT_OP_OR)
		top->bits = left.bits | right;
	else if (right > 63)
		return false;
	else
		top->bits =
			op->code == WEFT_OP_SHIFT_LEFT ? left.bits << right : left.bits >> right;
	return true;
}

bool weft_filter_run(const struct weft_filter *filter, size_t size_bytes,
		     const struct weft_subject *subject)
{
	const struct run run = { filter, size_bytes, READ_ONCE(filter->nr_ops), subject };
	union value below[WEFT_FILTER_MAX_DEPTH], top = { 0 };
	size_t depth = 0;

	if (unlikely(sizeof(*filter) + run.nr_ops * sizeof(struct weft_op) > size_bytes))
		return false;
	for (size_t next = 0; next < run.nr_ops;) {
		const struct weft_op op = op_read(&run, next++);

		if (op.code <= WEFT_OP_FIELD) {
			if (unlikely(depth == ARRAY_SIZE(below)))
				return false;
			below[depth++] = top;
			top.bits = op.type == WEFT_VALUE_TEXT ? next - 1 : op.value;
			if (op.code == WEFT_OP_FIELD && op.type != WEFT_VALUE_TEXT &&
			    unlikely(!number_load(subject, &op, &top)))
				return false;
		} else if (op.code <= WEFT_OP_TRUTH) {
			unary_apply(&op, &top);
		} else if (unlikely(!depth)) {
			return false;
		} else if (op.code > WEFT_OP_OR_ELSE) {
			if (unlikely(!binary_apply(&run, &op, below[--depth], &top)))
				return false;
		} else if (is_true(&op, top) == (op.code == WEFT_OP_OR_ELSE)) {
			top.bits = op.code == WEFT_OP_OR_ELSE;
			/* Only forwards, so that it ends. */
			next = op.offset > next ? op.offset : next;
		} else {
			top = below[--depth];
		}
	}
	return top.bits;
}
