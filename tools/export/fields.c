// SPDX-License-Identifier: MIT
#include "tools/export/fields.h"

#include "tools/read/field.h"

/* clang-format off */
enum { EVENT_ANNOTATION = 4 };
enum { ANNOTATION_NAME = 1, ANNOTATION_UINT = 3, ANNOTATION_INT, ANNOTATION_DOUBLE,
       ANNOTATION_STRING, ANNOTATION_POINTER, ANNOTATION_STRING_ID = 17 };
enum { GENERIC_NAME = 1, GENERIC_FIELD };
enum { FIELD_NAME = 1, FIELD_STRING = 3, FIELD_INT, FIELD_UINT };
/* clang-format on */

#define DUMP_PREFIX "lttng_statedump_"

/* Room for a nested message of two numbers. */
#define MEMBER_ROOM (3 * PROTO_FIELD_BYTES)

void fields_init(struct fields *fields, struct perfetto *perfetto, const struct maps *maps)
{
	fields->perfetto = perfetto;
	fields->maps = maps;
	fields->text = g_string_new("");
	fields->labels = g_hash_table_new(g_str_hash, g_str_equal);
}

static enum dump_part dump_part_find(const struct event_type *type)
{
	if (!type->kernel || !g_str_has_prefix(type->name, DUMP_PREFIX))
		return DUMP_NONE;
	if (!strcmp(type->name, DUMP_PREFIX "start"))
		return DUMP_START;
	return !strcmp(type->name, DUMP_PREFIX "end") ? DUMP_END : DUMP_ITEM;
}

/* Returns a name as the first field of a message. Types share it, so nobody frees it. */
static struct proto label_get(struct fields *fields, const char *name)
{
	struct proto *label = g_hash_table_lookup(fields->labels, name);

	_Static_assert((int)GENERIC_NAME == FIELD_NAME, "one label serves both");
	if (!label) {
		label = g_new0(struct proto, 1);
		proto_append_text(label, FIELD_NAME, name);
		g_hash_table_insert(fields->labels, g_strdup(name), label);
	}
	return *label;
}

/* Perfetto's tools know the fields of these events by position, so a generic one is renamed. */
static struct proto generic_label(struct fields *fields, const struct event_type *type)
{
	bool is_known = type->meaning == MEANING_SWITCH || type->meaning == MEANING_WAKING ||
			type->meaning == MEANING_WAKEUP || type->meaning == MEANING_IRQ_ENTRY ||
			type->meaning == MEANING_IRQ_EXIT;
	g_autofree char *name = g_strconcat(is_known ? "recorded_" : "", type->name, NULL);

	return label_get(fields, name);
}

struct shape *shape_new(struct fields *fields, const struct event *event)
{
	const struct event_type *type = event->type;
	struct member_walk walk = member_walk_begin(event_payload(event));
	size_t max_members = (size_t)(walk.end - walk.next);
	struct shape *shape = g_malloc0(sizeof(*shape) + max_members * sizeof(*shape->members));

	shape->name = perfetto_name(fields->perfetto, INTERN_EVENT_NAME, type->name);
	if (meaning_is_call(type->meaning))
		shape->call = perfetto_name(fields->perfetto, INTERN_EVENT_NAME, type->subject);
	shape->label = generic_label(fields, type);
	shape->dump_part = dump_part_find(type);
	for (struct shape_member *member = shape->members; member_walk_next(&walk); member++) {
		member->name =
			perfetto_name(fields->perfetto, INTERN_FIELD_NAME, walk.member->name);
		member->label = label_get(fields, walk.member->name);
	}
	return shape;
}

/* The text lasts until the next call. */
static const char *value_text(struct fields *fields, struct field_ref field, size_t *size_bytes)
{
	if (field.type->kind == FIELD_TEXT)
		return field_characters(field, size_bytes);
	field_append_text(g_string_truncate(fields->text, 0), field);
	*size_bytes = fields->text->len;
	return fields->text->str;
}

/* Returns the id of an interned text such as "0x12<main (app.c:7)>". */
static size_t address_text_id(struct fields *fields, struct field_ref field,
			      const struct symbol *symbol)
{
	uint64_t address = field_bits(field);
	const struct memo_entry *known = memo_find(&fields->text_ids, address, (uintptr_t)symbol);
	GString *text = fields->text;

	if (known)
		return GPOINTER_TO_SIZE(known->answer);
	field_append_text(g_string_truncate(text, 0), field);
	g_string_append_c(g_string_append(g_string_append_c(text, '<'), symbol_place(symbol)), '>');
	perfetto_intern(fields->perfetto, INTERN_FIELD_TEXT, ++fields->last_text_id, text->str);
	memo_keep(&fields->text_ids, address, (uintptr_t)symbol,
		  GSIZE_TO_POINTER(fields->last_text_id));
	return fields->last_text_id;
}

static uint8_t *number_put(struct fields *fields, uint8_t *at, const struct event *event,
			   struct field_ref field)
{
	const struct symbol *symbol = NULL;

	if (field.type->kind == FIELD_REAL)
		return proto_put_double(at, ANNOTATION_DOUBLE, field_real(field));
	if (field.type->base != 16 && field.type->kind == FIELD_SIGNED)
		return proto_put_integer(at, ANNOTATION_INT, (uint64_t)field_integer(field, 0));
	if (field.type->base != 16)
		return proto_put_integer(at, ANNOTATION_UINT, field_bits(field));
	if (!event->type->kernel)
		symbol = maps_symbol(fields->maps, event_process(event), field_bits(field));
	if (symbol)
		return proto_put_integer(at, ANNOTATION_STRING_ID,
					 address_text_id(fields, field, symbol));
	return proto_put_integer(at, ANNOTATION_POINTER, field_bits(field));
}

static void annotation_append(struct fields *fields, const struct event *event,
			      struct field_ref field, uint32_t name)
{
	bool is_number = field.type->kind <= FIELD_REAL && !field.type->is_enum;
	size_t text_bytes = 0;
	const char *text = is_number ? NULL : value_text(fields, field, &text_bytes);
	uint8_t *at = proto_reserve(&fields->encoded, MEMBER_ROOM + proto_text_room(text_bytes));
	uint8_t *annotation = proto_open(at, EVENT_ANNOTATION);

	at = proto_put_integer(annotation, ANNOTATION_NAME, name);
	at = is_number ? number_put(fields, at, event, field) :
			 proto_put_text(at, ANNOTATION_STRING, text, text_bytes);
	fields->encoded.at = proto_close(annotation, at);
}

const struct proto *fields_annotate(struct fields *fields, const struct event *event)
{
	const struct shape_member *member = fields_shape(fields, event)->members;
	struct member_walk walk = member_walk_begin(event_payload(event));

	fields->encoded.at = fields->encoded.start;
	for (; member_walk_next(&walk); member++) {
		if (walk.member != event->type->identity.member)
			annotation_append(fields, event, walk.field, member->name);
	}
	return &fields->encoded;
}

void fields_add_number(struct fields *fields, const char *name, int64_t number)
{
	uint32_t id = perfetto_name(fields->perfetto, INTERN_FIELD_NAME, name);
	uint8_t *annotation =
		proto_open(proto_reserve(&fields->encoded, MEMBER_ROOM), EVENT_ANNOTATION);
	uint8_t *at = proto_put_integer(annotation, ANNOTATION_NAME, id);

	fields->encoded.at =
		proto_close(annotation, proto_put_integer(at, ANNOTATION_INT, (uint64_t)number));
}

/* A generic event has no form for a real number, and gives an enum as its number. */
static void generic_field_append(struct fields *fields, struct field_ref field,
				 const struct proto *label)
{
	bool is_number = field_is_integer(field);
	size_t text_bytes = 0;
	const char *text = is_number ? NULL : value_text(fields, field, &text_bytes);
	uint8_t *at = proto_reserve(&fields->encoded,
				    MEMBER_ROOM + proto_bytes(label) + proto_text_room(text_bytes));
	uint8_t *item = proto_open(at, GENERIC_FIELD);

	at = proto_put_encoded(item, label);
	if (is_number)
		at = proto_put_integer(at, field_is(field, FIELD_SIGNED) ? FIELD_INT : FIELD_UINT,
				       (uint64_t)field_integer(field, 0));
	else
		at = proto_put_text(at, FIELD_STRING, text, text_bytes);
	fields->encoded.at = proto_close(item, at);
}

const struct proto *fields_generic(struct fields *fields, const struct event *event)
{
	const struct shape *shape = fields_shape(fields, event);
	struct member_walk walk = member_walk_begin(event_payload(event));
	struct proto *encoded = &fields->encoded;

	encoded->at = encoded->start;
	encoded->at = proto_put_encoded(proto_reserve(encoded, proto_bytes(&shape->label)),
					&shape->label);
	for (const struct shape_member *member = shape->members; member_walk_next(&walk); member++)
		generic_field_append(fields, walk.field, &member->label);
	return encoded;
}
