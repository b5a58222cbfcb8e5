// SPDX-License-Identifier: MIT
/* The name of a span: its kind's, its function's, or either with the value that --by asks for. */
#include <inttypes.h>
#include <string.h>

#include "tools/read/field.h"
#include "tools/spans/pairing.h"

/* What may tell two functions of one name apart, from the plainest on. */
enum qualifier {
	QUALIFY_BY_FILE,
	QUALIFY_BY_LINE,
	QUALIFY_BY_BINARY,
	QUALIFY_BY_PATH,
	QUALIFY_BY_OFFSET,
	QUALIFY_BY_NUMBER,
};

void span_names_init(struct spans *spans)
{
	spans->labels = g_ptr_array_new();
	spans->labels_by_key = g_hash_table_new(g_str_hash, g_str_equal);
	spans->labels_by_symbol = g_hash_table_new(NULL, NULL);
	spans->value_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	spans->scratch = g_string_new("");
	spans->value = g_string_new("");
}

const void *label_token(const struct span_label *label)
{
	label = label->whole ? label->whole : label;
	return label->symbol ? (const void *)label->symbol : g_intern_string(label->name);
}

/* Takes over @name. */
static struct span_label *label_new(struct spans *spans, char *name)
{
	struct span_label *label = g_new0(struct span_label, 1);

	label->name = name;
	label->bit = 1ULL << spans->labels->len % 64;
	g_ptr_array_add(spans->labels, label);
	return label;
}

/* A function with no symbol is known only by its address, which means nothing in another process.
 */
struct span_label *function_label_seek(struct spans *spans, uint64_t process, uint64_t address)
{
	const struct symbol *symbol = maps_symbol(spans->maps, process, address);
	g_autofree char *key =
		symbol ? NULL : g_strdup_printf("%" PRIx64 " %" PRIx64, process, address);
	struct span_label *label = symbol ? g_hash_table_lookup(spans->labels_by_symbol, symbol) :
					    g_hash_table_lookup(spans->labels_by_key, key);

	if (label)
		return label;
	label = label_new(spans,
			  symbol ? g_strdup(symbol->name) : g_strdup_printf("0x%" PRIx64, address));
	label->symbol = symbol;
	label->is_function = true;
	label->is_distrusted = g_hash_table_contains(spans->distrusted, label_token(label));
	spans->lacked_map |= !symbol;
	if (symbol)
		g_hash_table_insert(spans->labels_by_symbol, (void *)symbol, label);
	else
		g_hash_table_insert(spans->labels_by_key, g_steal_pointer(&key), label);
	return label;
}

/* Only a call's first entry has the line at which the function starts. */
static struct span_label *python_label(struct spans *spans, const struct event *event)
{
	const char *function = event_text(event, 0), *path = event_text(event, 1);
	GString *key = g_string_assign(spans->scratch, function);
	struct span_label *label;
	size_t line_at;

	g_string_append(g_string_append_c(key, '\n'), path);
	line_at = key->len;
	if (event->type->meaning == MEANING_PYTHON_CALL &&
	    weft_span_mode(event_identity(event)) != WEFT_SPAN_RESUMED)
		field_append_key(g_string_append_c(key, ':'), event_slot(event, 2));
	label = g_hash_table_lookup(spans->labels_by_key, key->str);
	if (label)
		return label;
	label = label_new(
		spans, g_strdup_printf("%s (%s%s)", function, basename(path), key->str + line_at));
	label->long_name = g_strdup_printf("%s (%s%s)", function, path, key->str + line_at);
	g_hash_table_insert(spans->labels_by_key, g_strdup(key->str), label);
	return label;
}

void python_exit_note(struct spans *spans, struct span_label *label, const struct event *event)
{
	int64_t line = event_integer(event, 2);
	g_autofree char *start = NULL;
	char *key;

	if (label->exit_line == line || !label->long_name)
		return;
	label->exit_line = line;
	start = g_strdup_printf("%s (%s:", event_text(event, 0), event_text(event, 1));
	key = g_strdup_printf("%s\n%s:%" PRId64, event_text(event, 0), event_text(event, 1), line);
	if (g_str_has_prefix(label->long_name, start) && *start != '<' &&
	    !g_hash_table_contains(spans->labels_by_key, key))
		g_hash_table_insert(spans->labels_by_key, key, label);
	else
		g_free(key);
}

struct span_label *span_label_seek(struct spans *spans, struct span_kind *kind,
				   const struct event *event)
{
	enum meaning meaning = kind->pair ? MEANING_NONE : event->type->meaning;

	if (meaning == MEANING_PYTHON_CALL || meaning == MEANING_PYTHON_RETURN)
		return python_label(spans, event);
	if (!kind->label)
		kind->label = label_new(spans, g_strdup(kind->name));
	return kind->label;
}

/* Returns a text such as "[n=3]", or "[name]" if @field is NULL. It lasts until the next call. */
static const char *suffix_make(struct spans *spans, const char *field, const char *value)
{
	GString *suffix = g_string_assign(spans->scratch, "[");

	if (field)
		g_string_append_c(g_string_append(suffix, field), '=');
	return g_string_append_c(g_string_append(suffix, value), ']')->str;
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

static void part_name(struct span_label *part)
{
	g_free(part->name);
	part->name = g_strconcat(part->whole->name, part->suffix, NULL);
}

static struct span_label *part_new(struct spans *spans, struct span_label *whole,
				   const char *suffix)
{
	struct span_label *part = label_new(spans, NULL);

	part->whole = whole;
	part->suffix = g_strdup(suffix);
	part->is_distrusted = whole->is_distrusted;
	part_name(part);
	g_hash_table_insert(whole->parts, part->suffix, part);
	return part;
}

struct span_label *split_label(struct spans *spans, struct span_label *whole,
			       const struct event *event)
{
	struct field_ref value = event_member(event, spans->choice->by);
	const char *name, *suffix;
	struct span_label *part;

	if (!value.type)
		return NULL;
	spans->found_by = true;
	name = value_name(spans, event, value);
	suffix = name ? suffix_make(spans, NULL, name) :
			suffix_make(spans, spans->choice->by, value_text(spans, value));
	if (!whole->parts)
		whole->parts = g_hash_table_new(g_str_hash, g_str_equal);
	part = g_hash_table_lookup(whole->parts, suffix);
	if (part)
		return part;
	if (spans->nr_split_labels < MAX_SPLIT_LABELS) {
		spans->nr_split_labels++;
		return part_new(spans, whole, suffix);
	}
	suffix = suffix_make(spans, NULL, "other values");
	part = g_hash_table_lookup(whole->parts, suffix);
	return part ? part : part_new(spans, whole, suffix);
}

/* A program that was running before the session began may state its names after some spans. */
static void part_rename(struct spans *spans, const struct span_label *whole, const char *value,
			const char *name)
{
	struct span_label *part;

	if (!whole || !whole->parts)
		return;
	part = g_hash_table_lookup(whole->parts, suffix_make(spans, spans->choice->by, value));
	if (!part || g_hash_table_contains(whole->parts, suffix_make(spans, NULL, name)))
		return;
	g_hash_table_remove(whole->parts, part->suffix);
	g_free(part->suffix);
	part->suffix = g_strdup(spans->scratch->str);
	part_name(part);
	g_hash_table_insert(whole->parts, part->suffix, part);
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
		part_rename(spans, ((struct span_kind *)spans->kinds->pdata[i])->label,
			    value_text(spans, value), name);
}

static char *name_qualify(const struct span_label *label, enum qualifier qualifier, guint index)
{
	const struct symbol *symbol = label->symbol;
	const char *place = symbol ? symbol_place(symbol) : NULL;
	const char *line = place && strlen(place) > strlen(label->name) ?
				   strstr(place + strlen(label->name), " (") :
				   NULL;

	if (qualifier == QUALIFY_BY_NUMBER)
		return g_strdup_printf("%s #%u", label->name, index + 1);
	if (!symbol)
		return g_strdup(label->long_name ? label->long_name : label->name);
	if (qualifier == QUALIFY_BY_FILE && line && strchr(line, ':'))
		return g_strdup_printf("%s%.*s)", label->name, (int)(strrchr(line, ':') - line),
				       line);
	if (qualifier <= QUALIFY_BY_LINE && line)
		return g_strconcat(label->name, line, NULL);
	if (qualifier == QUALIFY_BY_OFFSET)
		return g_strdup_printf("%s (%s+0x%" PRIx64 ")", label->name,
				       basename(symbol_binary(symbol)), symbol_offset(symbol));
	return g_strdup_printf("%s (%s)", label->name,
			       qualifier == QUALIFY_BY_PATH ? symbol_binary(symbol) :
							      basename(symbol_binary(symbol)));
}

/* Renames the labels, which have one name, if @qualifier tells them all apart. */
static bool namesakes_part(const GPtrArray *labels, enum qualifier qualifier)
{
	g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (guint i = 0; i < labels->len; i++) {
		if (!g_hash_table_add(names, name_qualify(labels->pdata[i], qualifier, i)))
			return false;
	}
	for (guint i = 0; i < labels->len; i++) {
		struct span_label *label = labels->pdata[i];
		char *name = name_qualify(label, qualifier, i);

		g_free(label->name);
		label->name = name;
	}
	return true;
}

void span_names_settle(struct spans *spans)
{
	g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
							      (GDestroyNotify)g_ptr_array_unref);
	GHashTableIter walk;
	void *namesakes;

	for (guint i = 0; i < spans->labels->len; i++) {
		struct span_label *label = spans->labels->pdata[i];

		if (label->whole)
			continue;
		/* A better file may have been found since. */
		if (label->symbol && strcmp(label->name, label->symbol->name) != 0) {
			g_free(label->name);
			label->name = g_strdup(label->symbol->name);
		}
		if (!g_hash_table_contains(by_name, label->name))
			g_hash_table_insert(by_name, g_strdup(label->name), g_ptr_array_new());
		g_ptr_array_add(g_hash_table_lookup(by_name, label->name), label);
	}
	g_hash_table_iter_init(&walk, by_name);
	while (g_hash_table_iter_next(&walk, NULL, &namesakes)) {
		enum qualifier qualifier = QUALIFY_BY_FILE;

		while (((GPtrArray *)namesakes)->len > 1 && !namesakes_part(namesakes, qualifier))
			qualifier++;
	}
	for (guint i = 0; i < spans->labels->len; i++) {
		if (((struct span_label *)spans->labels->pdata[i])->whole)
			part_name(spans->labels->pdata[i]);
	}
}
