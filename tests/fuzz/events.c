// SPDX-License-Identifier: MIT
#include "events.h"

#include <inttypes.h>

#include "reader.h"

#define MAX_LABELS 4

/* Names that are keywords, or that meet once they are made identifiers or given a length. */
static char *name_choose(void)
{
	static const char *const names[] = {
		"a",	  "b",	     "_a",   "__a",   "a_2",	   "a_length", "_a_length",
		"a b",	  "a_b",     "enum", "align", "Bool",	   "_Bool",    "Complex",
		"Bool_2", "_",	     "0",    "id",    "uint32_t",  "stream",   "_Bool_length",
		"__",	  "_length", "v",    "magic", "timestamp",
	};
	AUTO_FREE char *text = one_in(4) ? choose_text(one_in(16) ? WEFT_MAX_NAME : 6) : NULL;

	return must(strdup(text && *text ? text : CHOOSE(names)));
}

static void labels_choose(struct field *field)
{
	field->labels = must(calloc(MAX_LABELS, sizeof(*field->labels)));
	field->nr_labels = choose(MAX_LABELS + 1);
	for (unsigned int i = 0; i < field->nr_labels; i++) {
		struct label *label = &field->labels[i];

		label->text = choose_text(5);
		label->first = label->last = i ? label[-1].last + 1 : 0;
		if (choose(2))
			label->first = label->last = choose_number();
		if (one_in(3))
			label->last = choose_number();
	}
}

static void field_choose(struct field *field, unsigned int index, bool scalar)
{
	bool enumerated;

	field->name = name_choose();
	field->shape = WEFT_SHAPE_SCALAR + (!scalar && choose(2) ? choose(4) : 0);
	field->type = WEFT_TYPE_UNSIGNED + choose(field->shape == WEFT_SHAPE_STRING ? 2 : 3);
	field->size_bytes = field->type == WEFT_TYPE_FLOAT ? 4U << choose(2) : 1U << choose(4);
	if (field->shape == WEFT_SHAPE_STRING)
		field->size_bytes = 1;
	field->flags = choose(2 * WEFT_FIELD_HIDDEN);
	field->flags &= ~(field->size_bytes > 1 ? WEFT_FIELD_TEXT : 0U);
	field->flags &= ~(one_in(4) ? 0U : WEFT_FIELD_HIDDEN);
	field->length = field->shape == WEFT_SHAPE_ARRAY ? choose(6) : 0;
	enumerated =
		field->shape == WEFT_SHAPE_SCALAR && field->type != WEFT_TYPE_FLOAT && one_in(4);
	field->enum_name = enumerated ? format_text("e%u", index) : must(strdup(""));
	if (enumerated)
		labels_choose(field);
}

static void text_write(FILE *out, const char *text)
{
	fwrite(text, 1, strlen(text) + 1, out);
}

/* Writes the head again, now that the size is known. */
static void desc_finish(FILE *out, long start, struct weft_desc desc)
{
	long end = ftell(out);

	desc.size_bytes = (uint32_t)(end - start);
	fseek(out, start, SEEK_SET);
	fwrite(&desc, sizeof(desc), 1, out);
	fseek(out, end, SEEK_SET);
}

static void enum_write(FILE *out, const struct field *field)
{
	struct weft_desc desc = { .magic = WEFT_DESC_ENUM, .nr_items = (uint16_t)field->nr_labels };
	long start = ftell(out);

	fwrite(&desc, sizeof(desc), 1, out);
	text_write(out, field->enum_name ?: "");
	for (unsigned int i = 0; i < field->nr_labels; i++) {
		const struct label *label = &field->labels[i];
		struct weft_label_desc item = { label->first, label->last, false };

		if (label->first == label->last && label->first == (i ? label[-1].last + 1 : 0))
			item = (struct weft_label_desc){ .automatic = true };
		fwrite(&item, sizeof(item), 1, out);
		text_write(out, label->text);
	}
	desc_finish(out, start, desc);
}

struct bytes description_bytes(const struct description *event)
{
	struct weft_desc desc = { .magic = WEFT_DESC_EVENT,
				  .nr_items = (uint16_t)event->nr_fields,
				  .level = event->raw->level };
	const struct field *end = event->fields + event->nr_fields;
	struct bytes bytes;
	FILE *out = must(open_memstream(&bytes.data, &bytes.size_bytes));

	fwrite(&desc, sizeof(desc), 1, out);
	text_write(out, event->name);
	for (const struct field *field = event->fields; field < end; field++) {
		struct weft_field_desc item = { field->type, field->shape,
						(uint8_t)field->size_bytes, (uint8_t)field->flags,
						field->length };

		fwrite(&item, sizeof(item), 1, out);
		text_write(out, field->name);
		text_write(out, field->enum_name ?: "");
	}
	desc_finish(out, 0, desc);
	for (const struct field *field = event->fields; field < end; field++) {
		if (field->labels)
			enum_write(out, field);
	}
	fclose(out);
	return bytes;
}

/* Frees @made. */
static void field_compare(const struct field *made, const struct field *found)
{
	REQUIRE(!strcmp(made->name, found->name) &&
			!strcmp(made->enum_name ?: "", found->enum_name) &&
			made->type == found->type && made->shape == found->shape &&
			made->size_bytes == found->size_bytes && made->flags == found->flags &&
			made->length == found->length && made->nr_labels == found->nr_labels,
		"the field \"%s\"", made->name);
	for (unsigned int i = 0; i < made->nr_labels; i++) {
		const struct label *a = &made->labels[i], *b = &found->labels[i];

		REQUIRE(!strcmp(a->text, b->text) && a->first == b->first && a->last == b->last,
			"the label \"%s\"", a->text);
		free((void *)a->text);
	}
	free(made->labels);
	free((void *)made->name);
	free((void *)made->enum_name);
}

struct description *description_choose(void)
{
	unsigned int nr_fields = one_in(64) ? WEFT_MAX_FIELDS : choose(8);
	AUTO_FREE struct description *made =
		must(calloc(1, sizeof(*made) + nr_fields * sizeof(struct field)));
	struct weft_desc desc = { .level = (uint8_t)choose(WEFT_LEVEL_MAX + 1) };
	AUTO_FREE char *name = name_choose();
	bool all_scalar = one_in(3);
	struct description *found;
	struct bytes bytes;

	made->name = name;
	made->raw = &desc;
	for (; made->nr_fields < nr_fields; made->nr_fields++)
		field_choose(&made->fields[made->nr_fields], made->nr_fields, all_scalar);
	bytes = description_bytes(made);
	found = description_parse(bytes.data, bytes.size_bytes);
	free(bytes.data);
	REQUIRE(found && !strcmp(found->name, name) && found->nr_fields == nr_fields &&
			found->raw->level == desc.level,
		"the event \"%s\"", name);
	for (unsigned int i = 0; i < nr_fields; i++)
		field_compare(&made->fields[i], &found->fields[i]);
	return found;
}

void contexts_choose(struct contexts *contexts)
{
	static const char *const names[] = { "vpid", "vtid",   "procname",	 "ip",
					     "vgid", "net_ns", "callstack-user", "pthread_id" };

	*contexts = (struct contexts){ 0 };
	for (uint32_t count = choose(4); count; count--)
		contexts_add(contexts, must((void *)context_find(CHOOSE(names), DOMAIN_USER)));
}

static void filler_write(FILE *out, size_t size_bytes)
{
	for (uint64_t state = choose(256); size_bytes; size_bytes--) {
		state = state * 6364136223846793005ULL + 1;
		fputc((int)(state >> 56), out);
	}
}

static void pad(FILE *out, long alignment)
{
	while (ftell(out) % alignment)
		fputc(0, out);
}

struct bytes record_choose(const struct description *event, const struct contexts *contexts,
			   uint32_t id_cpu, uint64_t ticks)
{
	const struct field *end = event->fields + event->nr_fields;
	struct weft_record header = { .id_cpu = id_cpu, .ticks = ticks };
	uint32_t mask = contexts_mask(contexts);
	struct bytes bytes;
	FILE *out = must(open_memstream(&bytes.data, &bytes.size_bytes));

	fwrite(&header, sizeof(header), 1, out);
	filler_write(out, contexts_bytes(mask));
	if (mask & 1U << WEFT_CONTEXT_CALLSTACK) {
		uint64_t count = choose(4);

		fwrite(&count, sizeof(count), 1, out);
		filler_write(out, count * sizeof(uint64_t));
	}
	for (const struct field *field = event->fields; field < end; field++) {
		if (field->shape == WEFT_SHAPE_SCALAR)
			fwrite(&(uint64_t){ choose_number() }, field->size_bytes, 1, out);
	}
	pad(out, WEFT_RECORD_ALIGN);
	for (const struct field *field = event->fields; field < end; field++) {
		uint32_t count, size_bytes;

		if (field->shape == WEFT_SHAPE_SCALAR)
			continue;
		count = choose(one_in(16) ? 200 : 9);
		if (field->shape == WEFT_SHAPE_ARRAY)
			count = count && field->length < 1000 ? field->length : 0;
		size_bytes = count * field->size_bytes;
		fwrite(&size_bytes, sizeof(size_bytes), 1, out);
		filler_write(out, size_bytes);
		pad(out, WEFT_PART_ALIGN);
	}
	pad(out, WEFT_RECORD_ALIGN);
	fclose(out);
	header.size_bytes = (uint32_t)bytes.size_bytes;
	memcpy(bytes.data, &header, sizeof(header));
	return bytes;
}

uint64_t field_load(const struct field *field, const void *at)
{
	unsigned int last = field->size_bytes - 1;
	const uint8_t *bytes = at;
	uint64_t bits = 0;
	double real;
	float single;

	for (unsigned int i = 0; i <= last; i++)
		bits = bits << 8 | bytes[field->flags & WEFT_FIELD_BIG_ENDIAN ? i : last - i];
	if (field->type == WEFT_TYPE_SIGNED && bits >> (8 * last + 7))
		bits |= UINT64_MAX << (8 * last + 7);
	if (field->type == WEFT_TYPE_FLOAT && field->size_bytes == sizeof(single)) {
		memcpy(&single, &bits, sizeof(single));
		real = single;
		memcpy(&bits, &real, sizeof(real));
	}
	return bits;
}

static void field_print(FILE *out, const struct field *field, const uint8_t *at, size_t count)
{
	if (field->flags & WEFT_FIELD_HIDDEN)
		return;
	if (field->shape == WEFT_SHAPE_SEQUENCE)
		integer_print(out, count);
	if (field->shape == WEFT_SHAPE_STRING ||
	    (field->shape != WEFT_SHAPE_SCALAR && field->flags & WEFT_FIELD_TEXT)) {
		string_print(out, (const char *)at, strnlen((const char *)at, count));
		return;
	}
	for (; count; count--, at += field->size_bytes) {
		uint64_t bits = field_load(field, at);
		double real;

		memcpy(&real, &bits, sizeof(real));
		if (field->type == WEFT_TYPE_FLOAT)
			real_print(out, real);
		else
			integer_print(out, bits);
	}
}

struct cursor {
	const uint8_t *record;
	size_t size_bytes;
	size_t used;
};

static const uint8_t *take(struct cursor *cursor, uint64_t count, size_t item_bytes, size_t align)
{
	size_t start = ALIGN_UP(cursor->used, align);

	if (start > cursor->size_bytes || count > (cursor->size_bytes - start) / item_bytes)
		return NULL;
	cursor->used = start + count * item_bytes;
	return cursor->record + start;
}

static bool contexts_print(FILE *out, const struct contexts *contexts, struct cursor *cursor)
{
	uint32_t mask = contexts_mask(contexts);
	const uint8_t *fixed = take(cursor, contexts_bytes(mask), 1, 1), *at;

	for (unsigned int i = 0; fixed && i < contexts->count; i++) {
		const struct context *context = contexts->items[i];
		uint64_t count = context->field.length ? context->field.length : 1;

		if (context->group != WEFT_CONTEXT_CALLSTACK) {
			at = fixed + context_group_offset(mask, context->group) + context->offset;
		} else if ((at = take(cursor, 1, sizeof(count), 1))) {
			memcpy(&count, at, sizeof(count));
			at = take(cursor, count, sizeof(uint64_t), 1);
		}
		if (!at)
			return false;
		field_print(out, &context->field, at, count);
	}
	return fixed;
}

static bool part_print(FILE *out, const struct field *field, struct cursor *cursor)
{
	const uint8_t *at = take(cursor, 1, sizeof(uint32_t), WEFT_PART_ALIGN);
	AUTO_FREE uint8_t *zeroes = NULL;
	uint32_t size_bytes;

	if (!at)
		return false;
	memcpy(&size_bytes, at, sizeof(size_bytes));
	at = take(cursor, size_bytes, 1, 1);
	if (!at || field->flags & WEFT_FIELD_HIDDEN)
		return at;
	if (field->shape == WEFT_SHAPE_ARRAY && !size_bytes) {
		size_bytes = field->length * field->size_bytes;
		at = zeroes = must(calloc(1, size_bytes + 1));
	}
	field_print(out, field, at, size_bytes / field->size_bytes);
	return field->shape == WEFT_SHAPE_ARRAY ? size_bytes == field->length * field->size_bytes :
						  size_bytes % field->size_bytes == 0;
}

bool record_print(FILE *out, const struct description *event, const struct contexts *contexts,
		  const uint8_t *record, size_t size_bytes)
{
	const struct field *end = event->fields + event->nr_fields;
	struct cursor cursor = { record, size_bytes, sizeof(struct weft_record) };
	size_t scalars_bytes = 0;
	const uint8_t *scalars;

	string_print(out, event->name, strlen(event->name));
	if (!contexts_print(out, contexts, &cursor))
		return false;
	for (const struct field *field = event->fields; field < end; field++)
		scalars_bytes += field->shape == WEFT_SHAPE_SCALAR ? field->size_bytes : 0;
	scalars = take(&cursor, ALIGN_UP(scalars_bytes, WEFT_RECORD_ALIGN), 1, 1);
	for (const struct field *field = event->fields; scalars && field < end; field++) {
		if (field->shape == WEFT_SHAPE_SCALAR) {
			field_print(out, field, scalars, 1);
			scalars += field->size_bytes;
		} else if (!part_print(out, field, &cursor)) {
			return false;
		}
	}
	fputc('\n', out);
	return scalars && ALIGN_UP(cursor.used, WEFT_RECORD_ALIGN) == size_bytes;
}
