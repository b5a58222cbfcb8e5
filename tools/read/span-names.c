// SPDX-License-Identifier: MIT
/* The name of a span: its kind's, its function's, or either with the value that --by asks for. */
#include <inttypes.h>
#include <string.h>

#include "tools/read/field.h"
#include "tools/read/spans.h"

static struct span_label *label_get(struct spans *spans, const char *name)
{
	struct span_label *label = g_hash_table_lookup(spans->labels_by_name, name);

	if (label)
		return label;
	label = g_new0(struct span_label, 1);
	label->name = g_strdup(name);
	g_hash_table_insert(spans->labels_by_name, label->name, label);
	g_ptr_array_add(spans->labels, label);
	return label;
}

static NOINLINE struct span_label *address_label(struct spans *spans, uint64_t process,
						 uint64_t address)
{
	const struct symbol *symbol = maps_symbol(spans->maps, process, address);
	struct span_label *label;

	if (!symbol) {
		spans->lacked_map = true;
		return label_get(spans, maps_place(spans->maps, process, address));
	}
	label = g_hash_table_lookup(spans->labels_by_symbol, symbol);
	if (!label) {
		label = label_get(spans, symbol->name);
		g_hash_table_insert(spans->labels_by_symbol, (void *)symbol, label);
	}
	return label;
}

static struct span_label *function_label(struct spans *spans, const struct event *entry)
{
	uint64_t address = (uint64_t)event_integer(entry, 0), process = event_process(entry);
	struct memo *recent = &spans->recent_labels;
	const struct memo_entry *known;

	/* A label holds for as long as the symbol that it came from. */
	if (spans->maps->symbols)
		recent->era = spans->maps->symbols->era;
	known = memo_find(recent, address, process);
	return known ? known->answer :
		       memo_keep(recent, address, process, address_label(spans, process, address));
}

static NOINLINE struct span_label *python_label(struct spans *spans, const struct event *call)
{
	GString *name = g_string_assign(spans->scratch, event_text(call, 0));

	g_string_append(name, " (");
	g_string_append(name, basename(event_text(call, 1)));
	g_string_append_c(name, ':');
	field_append_key(name, event_slot(call, 2));
	return label_get(spans, g_string_append_c(name, ')')->str);
}

static struct span_label *whole_label(struct spans *spans, const struct span *span)
{
	struct span_kind *kind = span->kind;

	if (!kind->pair && span->begin.type->meaning == MEANING_FUNCTION_ENTRY)
		return function_label(spans, &span->begin);
	if (!kind->pair && span->begin.type->meaning == MEANING_PYTHON_CALL)
		return python_label(spans, &span->begin);
	if (!kind->label)
		kind->label = label_get(spans, kind->name);
	return kind->label;
}

/*
 * Returns a name such as "job:step[n=3]", or "job:step[name]" if @field is NULL. The text lasts
 * until the next call.
 */
static const char *split_name(struct spans *spans, const char *whole, const char *field,
			      const char *value)
{
	GString *name = g_string_append_c(g_string_assign(spans->scratch, whole), '[');

	if (field)
		g_string_append_c(g_string_append(name, field), '=');
	return g_string_append_c(g_string_append(name, value), ']')->str;
}

/* Builds a hash key from the process, spelled in letters, and the value. Process 0 means any. */
static const char *value_key(struct spans *spans, uint64_t process, struct field_ref value)
{
	GString *key = g_string_truncate(spans->scratch, 0);

	for (; process; process >>= 4)
		g_string_append_c(key, (char)('a' + (process & 15)));
	field_append_key(g_string_append_c(key, ':'), value);
	return key->str;
}

static const char *value_name(struct spans *spans, const struct event *event,
			      struct field_ref value)
{
	const char *name;

	if (!spans->choice->naming_event)
		return NULL;
	name = g_hash_table_lookup(spans->value_names,
				   value_key(spans, event_process(event), value));
	/* A child has its parent's pointers, and an id may be named by another process. */
	return name ? name : g_hash_table_lookup(spans->value_names, value_key(spans, 0, value));
}

static const char *value_text(struct spans *spans, struct field_ref value)
{
	field_append_text(g_string_truncate(spans->value, 0), value);
	return spans->value->str;
}

static NOINLINE struct span_label *split_label(struct spans *spans, struct span_label *whole,
					       const struct span *span, const struct event *end)
{
	struct span_label *label;
	struct field_ref value;
	const char *name;

	value = event_member(&span->begin, spans->choice->by);
	if (!value.type && end)
		value = event_member(end, spans->choice->by);
	if (!value.type)
		return whole;
	spans->found_by = true;
	name = value_name(spans, &span->begin, value);
	name = name ? split_name(spans, whole->name, NULL, name) :
		      split_name(spans, whole->name, spans->choice->by, value_text(spans, value));
	label = g_hash_table_lookup(spans->labels_by_name, name);
	if (label)
		return label;
	if (spans->nr_split_labels == MAX_SPLIT_LABELS)
		return label_get(spans, split_name(spans, whole->name, NULL, "other values"));
	spans->nr_split_labels++;
	return label_get(spans, name);
}

struct span_label *span_label(struct spans *spans, const struct span *span, const struct event *end)
{
	struct span_label *whole = whole_label(spans, span);

	return spans->choice->by ? split_label(spans, whole, span, end) : whole;
}

/* A program that was running before the session began may state its names after some spans. */
static void label_rename(struct spans *spans, const char *whole, const char *value,
			 const char *name)
{
	struct span_label *label = g_hash_table_lookup(
		spans->labels_by_name, split_name(spans, whole, spans->choice->by, value));

	if (!label ||
	    g_hash_table_contains(spans->labels_by_name, split_name(spans, whole, NULL, name)))
		return;
	g_hash_table_remove(spans->labels_by_name, label->name);
	g_free(label->name);
	label->name = g_strdup(spans->scratch->str);
	g_hash_table_insert(spans->labels_by_name, label->name, label);
}

void span_names_take(struct spans *spans, const struct event *event)
{
	struct field_ref name_field = event_member(event, spans->choice->naming_field);
	struct field_ref value = event_member(
		event, spans->choice->naming_key ? spans->choice->naming_key : spans->choice->by);
	g_autofree char *name = NULL;

	if (!name_field.type || !value.type)
		return;
	spans->found_naming = true;
	name = g_strdup(value_text(spans, name_field));
	g_hash_table_insert(spans->value_names, g_strdup(value_key(spans, 0, value)),
			    g_strdup(name));
	g_hash_table_insert(spans->value_names,
			    g_strdup(value_key(spans, event_process(event), value)),
			    g_strdup(name));
	for (guint i = 0; i < spans->kinds->len; i++)
		label_rename(spans, ((struct span_kind *)spans->kinds->pdata[i])->name,
			     value_text(spans, value), name);
}
