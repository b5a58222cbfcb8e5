// SPDX-License-Identifier: MIT
#include "tools/read/spans.h"

#include <string.h>

#include "tools/read/field.h"

/*
 * The spans that events of one type begin or end. Ends come first, so that one event can end a span
 * and begin the next.
 */
struct span_uses {
	bool names_values;
	bool is_plain; /* they do nothing but begin or end one span, which nests */
	unsigned int count;
	struct span_use {
		struct span_kind *kind;
		bool begins;
	} items[];
};

struct keyed_span {
	struct span span;
	GList link;
	char key[];
};

static struct span_kind *kind_add(struct spans *spans, const char *name)
{
	struct span_kind *kind = g_new0(struct span_kind, 1);

	kind->name = g_intern_string(name);
	g_ptr_array_add(spans->kinds, kind);
	return kind;
}

static struct span_kind *kind_get(struct spans *spans, const char *name)
{
	for (guint i = 0; i < spans->kinds->len; i++) {
		struct span_kind *kind = spans->kinds->pdata[i];

		if (!strcmp(kind->name, name))
			return kind;
	}
	return kind_add(spans, name);
}

void spans_init(struct spans *spans)
{
	spans->kinds = g_ptr_array_new();
	spans->labels = g_ptr_array_new();
	spans->labels_by_name = g_hash_table_new(g_str_hash, g_str_equal);
	spans->labels_by_symbol = g_hash_table_new(NULL, NULL);
	spans->value_names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free);
	spans->scratch = g_string_new("");
	spans->value = g_string_new("");
	for (guint i = 0; spans->choice->pairs && i < spans->choice->pairs->len; i++) {
		const struct span_pair *pair =
			&g_array_index(spans->choice->pairs, struct span_pair, i);
		g_autofree char *name = g_strconcat(pair->begin, " -> ", pair->end, NULL);
		struct span_kind *kind = kind_add(spans, name);

		kind->pair = pair;
		if (pair->begin_key)
			kind->keyed = g_hash_table_new(g_str_hash, g_str_equal);
		spans->has_keyed |= pair->begin_key != NULL;
	}
}

static bool is_paired_by_hand(const struct spans *spans, const char *begin, const char *end)
{
	for (guint i = 0; i < spans->kinds->len; i++) {
		const struct span_pair *pair = ((struct span_kind *)spans->kinds->pdata[i])->pair;

		if (pair && !strcmp(pair->begin, begin) && !strcmp(pair->end, end))
			return true;
	}
	return false;
}

/* A name such as "job:step_begin" or "job:start", with its partner, makes a span of the stem. */
static struct span_use use_by_name(struct spans *spans, const char *name)
{
	static const char *const words[][2] = {
		{ "begin", "end" },
		{ "start", "end" },
		{ "entry", "exit" },
	};
	size_t stem_bytes = strlen(name);
	g_autofree char *stem = NULL;

	while (stem_bytes && !strchr("_:", name[stem_bytes - 1]))
		stem_bytes--;
	if (stem_bytes < 2)
		return (struct span_use){ 0 };
	stem = g_strndup(name, stem_bytes);
	for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
		g_autofree char *begin = g_strconcat(stem, words[i][0], NULL);
		g_autofree char *end = g_strconcat(stem, words[i][1], NULL);
		bool begins = !strcmp(name, begin);
		/*
		 * A trace declares only the events that occurred, and a span may never have ended.
		 */
		bool has_partner =
			(begins && !i) || events_declare(spans->events, begins ? end : begin);

		if ((begins || !strcmp(name, end)) && has_partner &&
		    !is_paired_by_hand(spans, begin, end)) {
			stem[stem_bytes - 1] = '\0';
			return (struct span_use){ kind_get(spans, stem), begins };
		}
	}
	return (struct span_use){ 0 };
}

static struct span_use use_by_nature(struct spans *spans, const struct event_type *type)
{
	switch (type->meaning) {
	case MEANING_FUNCTION_ENTRY:
	case MEANING_FUNCTION_EXIT:
		return (struct span_use){ kind_get(spans, "function calls"),
					  type->meaning == MEANING_FUNCTION_ENTRY };
	case MEANING_PYTHON_CALL:
	case MEANING_PYTHON_RETURN:
		return (struct span_use){ kind_get(spans, "Python calls"),
					  type->meaning == MEANING_PYTHON_CALL };
	default:
		return type->meaning || type->kernel ? (struct span_use){ 0 } :
						       use_by_name(spans, type->name);
	}
}

static NOINLINE struct span_uses *uses_find(struct spans *spans, const struct event_type *type)
{
	guint nr_pairs = spans->choice->pairs ? spans->choice->pairs->len : 0;
	struct span_uses *uses =
		g_malloc0(sizeof(*uses) + (2 * nr_pairs + 1) * sizeof(*uses->items));
	struct span_use natural = use_by_nature(spans, type);

	uses->names_values = !g_strcmp0(type->name, spans->choice->naming_event);
	for (int begins = 0; begins < 2; begins++) {
		if (natural.kind && natural.begins == begins)
			uses->items[uses->count++] = natural;
		for (guint i = 0; i < nr_pairs; i++) {
			struct span_kind *kind = spans->kinds->pdata[i];

			if (!strcmp(type->name, begins ? kind->pair->begin : kind->pair->end))
				uses->items[uses->count++] = (struct span_use){ kind, begins };
		}
	}
	uses->is_plain = uses->count == 1 && !uses->items->kind->keyed && !uses->names_values;
	return uses;
}

ALWAYS_INLINE void span_open(struct spans *spans, struct span *span, const struct event *event)
{
	event_keep(&span->begin, event);
	span->mark = 0;
	if (spans->opened)
		spans->opened(span, spans->data);
}

ALWAYS_INLINE void span_close(struct spans *spans, struct span *span, const struct event *end,
			      struct thread *thread)
{
	span->kind->nr_finished += end != NULL;
	span->kind->nr_unfinished += !end;
	spans->closed(span, end, thread, spans->data);
	event_release(&span->begin);
}

static void keyed_close(struct spans *spans, struct keyed_span *keyed, const struct event *end,
			struct thread *thread)
{
	g_hash_table_remove(keyed->span.kind->keyed, keyed->key);
	g_queue_unlink(&keyed->span.kind->keyed_by_age, &keyed->link);
	span_close(spans, &keyed->span, end, thread);
	g_free(keyed);
}

static NOINLINE void keyed_take(struct spans *spans, struct span_use use, const struct event *event,
				struct thread *thread)
{
	struct span_kind *kind = use.kind;
	struct field_ref field =
		event_member(event, use.begins ? kind->pair->begin_key : kind->pair->end_key);
	GString *key = g_string_truncate(spans->value, 0);
	struct keyed_span *keyed;

	if (!field.type)
		return;
	field_append_key(key, field);
	keyed = g_hash_table_lookup(kind->keyed, key->str);
	if (!use.begins) {
		kind->nr_unbegun += !keyed;
		if (keyed)
			keyed_close(spans, keyed, event, thread);
		return;
	}
	if (!keyed && kind->keyed_by_age.length == MAX_KEYED_SPANS)
		keyed = g_queue_peek_head(&kind->keyed_by_age);
	struct keyed_span *added = g_malloc0(sizeof(*added) + key->len + 1);

	memcpy(added->key, key->str, key->len);
	if (keyed)
		keyed_close(spans, keyed, NULL, NULL);
	added->span = (struct span){ .kind = kind, .thread = thread };
	added->link.data = added;
	g_hash_table_insert(kind->keyed, added->key, added);
	g_queue_push_tail_link(&kind->keyed_by_age, &added->link);
	span_open(spans, &added->span, event);
}

/* Closes the span at @index. The span is still in @open while the closed() hook runs. */
static void nested_close(struct spans *spans, struct open_spans *open, unsigned int index,
			 const struct event *end, struct thread *thread)
{
	span_close(spans, &open->items[index], end, thread);
	open->count--;
	memmove(&open->items[index], &open->items[index + 1],
		(open->count - index) * sizeof(*open->items));
}

static NOINLINE void room_make(struct spans *spans, struct open_spans *open)
{
	if (open->room < MAX_OPEN_SPANS) {
		open->room = MAX(2 * open->room, 4);
		open->items = g_renew(struct span, open->items, open->room);
		return;
	}
	/*
	 * Give up half of the spans at once. Otherwise each further begin would move the whole
	 * array.
	 */
	for (unsigned int i = 0; i < MAX_OPEN_SPANS / 2; i++)
		span_close(spans, &open->items[i], NULL, NULL);
	open->count = MAX_OPEN_SPANS / 2;
	memcpy(open->items, open->items + open->count, open->count * sizeof(*open->items));
}

static NOINLINE void nested_open(struct spans *spans, struct span_kind *kind,
				 const struct event *event, struct span_thread *owner)
{
	struct open_spans *open = &owner->open;

	if (unlikely(open->count == open->room))
		room_make(spans, open);
	open->items[open->count].kind = kind;
	open->items[open->count].thread = &owner->thread;
	span_open(spans, &open->items[open->count], event);
	open->count++;
}

/* The exit of a function ends only a call of that function, if it says which that is. */
ALWAYS_INLINE bool span_is_ended(const struct span *span, const struct span_kind *kind,
				 const struct event *event)
{
	int64_t address = event->type->meaning == MEANING_FUNCTION_EXIT && !kind->pair ?
				  event_integer(event, 0) :
				  0;

	return span->kind == kind && (!address || event_integer(&span->begin, 0) == address);
}

static NOINLINE void nested_seek_end(struct spans *spans, struct span_kind *kind,
				     const struct event *event, struct span_thread *owner)
{
	struct open_spans *open = &owner->open;

	for (unsigned int i = open->count; i--;) {
		if (!span_is_ended(&open->items[i], kind, event))
			continue;
		/* Calls that were left by longjmp() never return. */
		for (unsigned int inner = open->count - 1; inner > i; inner--) {
			if (open->items[inner].kind == kind)
				nested_close(spans, open, inner, NULL, NULL);
		}
		nested_close(spans, open, i, event, &owner->thread);
		return;
	}
	kind->nr_unbegun++;
}

static NOINLINE void nested_end(struct spans *spans, struct span_kind *kind,
				const struct event *event, struct span_thread *owner)
{
	struct open_spans *open = &owner->open;

	if (unlikely(!open->count || !span_is_ended(&open->items[open->count - 1], kind, event))) {
		nested_seek_end(spans, kind, event, owner);
		return;
	}
	span_close(spans, &open->items[open->count - 1], event, &owner->thread);
	open->count--;
}

static NOINLINE void uses_take(struct spans *spans, const struct event *event,
			       struct thread *thread)
{
	struct span_uses *uses = event->type->span_uses;

	if (!uses)
		uses = event->type->span_uses = uses_find(spans, event->type);
	if (uses->names_values)
		span_names_take(spans, event);
	for (unsigned int i = 0; thread && i < uses->count; i++) {
		struct span_use use = uses->items[i];

		if (use.kind->keyed)
			keyed_take(spans, use, event, thread);
		else if (use.begins)
			nested_open(spans, use.kind, event, (struct span_thread *)thread);
		else
			nested_end(spans, use.kind, event, (struct span_thread *)thread);
	}
}

void spans_take(struct spans *spans, const struct event *event, struct thread *thread)
{
	const struct span_uses *uses = event->type->span_uses;

	if (!uses || !uses->is_plain || !thread)
		uses_take(spans, event, thread);
	else if (uses->items->begins)
		nested_open(spans, uses->items->kind, event, (struct span_thread *)thread);
	else
		nested_end(spans, uses->items->kind, event, (struct span_thread *)thread);
}

void spans_recall(struct spans *spans, const struct event *event)
{
	if (!g_strcmp0(event->type->name, spans->choice->naming_event))
		span_names_take(spans, event);
}

void spans_abandon_thread(struct spans *spans, struct thread *thread)
{
	struct span_thread *owner = (struct span_thread *)thread;

	while (owner->open.count)
		nested_close(spans, &owner->open, owner->open.count - 1, NULL, NULL);
	g_free(owner->open.items);
	owner->open = (struct open_spans){ 0 };
}

void spans_abandon_all(struct spans *spans, const struct threads *threads)
{
	for (guint i = 0; i < threads->all->len; i++)
		spans_abandon_thread(spans, threads->all->pdata[i]);
	for (guint i = 0; i < spans->kinds->len; i++) {
		struct span_kind *kind = spans->kinds->pdata[i];

		while (kind->keyed_by_age.length)
			keyed_close(spans, g_queue_peek_head(&kind->keyed_by_age), NULL, NULL);
	}
}
