// SPDX-License-Identifier: MIT
#include "daemon/control/event-list.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/arena/arenas.h"
#include "daemon/arena/registry.h"
#include "daemon/base/wire.h"
#include "daemon/kernel/events.h"

/* A page ends after this much, but only between two names. */
#define PAGE_BYTES (32 * KIB)

/* JSON takes up to six bytes for one of a name. */
#define QUOTED_BYTES (6 * WEFT_MAX_NAME + sizeof("\"\""))

#define GROWTH 1024

struct pointers {
	void **items;
	size_t count;
};

struct event_list {
	enum domain domain;
	/*
	 * Descriptions in registries, or our own copies of struct kernel_event, in the order of
	 * their names. Either begins with a pointer to the name.
	 */
	struct pointers index;
	size_t next;
	char last[QUOTED_BYTES]; /* the latest name that was listed */
	uint64_t newest_serial; /* of the arenas that the index points into */
	size_t nr_arenas;
};

_Static_assert(!offsetof(struct description, name) && !offsetof(struct kernel_event, name),
	       "the name comes first");

struct page {
	struct pointers texts;
	size_t size_bytes;
};

static void pointers_add(struct pointers *pointers, void *item)
{
	if (pointers->count % GROWTH == 0)
		pointers->items =
			must(reallocarray(pointers->items, pointers->count + GROWTH, sizeof(item)));
	pointers->items[pointers->count++] = item;
}

static void pointers_sort(struct pointers *pointers, int (*compare)(const void *, const void *))
{
	if (pointers->count)
		qsort(pointers->items, pointers->count, sizeof(void *), compare);
}

/* Writes the name of an item of the index as its text has it. That decides the order. */
static const char *name_quote(char quoted[QUOTED_BYTES], const void *item)
{
	const char *name = *(const char *const *)item;
	AUTO_JSON *escaped = NULL;
	size_t length = 0;

	for (*quoted = '"'; length < WEFT_MAX_NAME && name[length] >= ' ' && name[length] <= '~' &&
			    name[length] != '"' && name[length] != '\\';
	     length++)
		quoted[1 + length] = name[length];
	if (name[length]) {
		escaped = wire_text(name);
		length = json_dumpb(escaped, quoted, QUOTED_BYTES, JSON_ENCODE_ANY) - 2;
	}
	memcpy(quoted + 1 + length, "\"", 2);
	return quoted;
}

static int name_compare(const void *a, const void *b)
{
	char left[QUOTED_BYTES], right[QUOTED_BYTES];

	return strcmp(name_quote(left, *(void *const *)a), name_quote(right, *(void *const *)b));
}

static int text_compare(const void *a, const void *b)
{
	return strcmp(*(char *const *)a, *(char *const *)b);
}

static void user_event_index(struct weft_entry *entry, const struct description *event, void *arg)
{
	struct event_list *list = arg;
	char quoted[QUOTED_BYTES];

	if (strcmp(name_quote(quoted, event), list->last) > 0)
		pointers_add(&list->index, (void *)event);
}

/* Indexes the events that are still to be listed. */
static void arenas_index(struct event_list *list)
{
	struct arena *arena;

	list->index.count = list->next = list->nr_arenas = 0;
	cds_list_for_each_entry(arena, &arenas, link) {
		list->newest_serial = MAX(list->newest_serial, arena->serial);
		list->nr_arenas++;
		registry_for_each(arena->registry, user_event_index, list);
	}
	pointers_sort(&list->index, name_compare);
}

static bool an_arena_is_gone(const struct event_list *list)
{
	struct arena *arena;
	size_t count = 0;

	cds_list_for_each_entry(arena, &arenas, link)
		count += arena->serial <= list->newest_serial;
	return count != list->nr_arenas;
}

static void kernel_event_index(const struct kernel_event *event, void *arg)
{
	const char *origin = event->origin ? event->origin : "";
	size_t name_bytes = strlen(event->name) + 1, origin_bytes = strlen(origin) + 1;
	struct kernel_event *copy = must(malloc(sizeof(*copy) + name_bytes + origin_bytes));
	struct event_list *list = arg;
	char *texts = (char *)(copy + 1);

	copy->name = memcpy(texts, event->name, name_bytes);
	copy->origin = event->origin ? memcpy(texts + name_bytes, origin, origin_bytes) : NULL;
	copy->id = event->id;
	pointers_add(&list->index, copy);
}

struct event_list *event_list_create(enum domain domain, bool syscalls)
{
	struct event_list *list = NEW(struct event_list);

	list->domain = domain;
	if (domain == DOMAIN_USER) {
		arenas_index(list);
	} else {
		kernel_events_for_each(syscalls, kernel_event_index, list);
		pointers_sort(&list->index, name_compare);
	}
	return list;
}

void event_list_destroy(struct event_list *list)
{
	if (!list)
		return;
	for (size_t i = 0; list->domain == DOMAIN_KERNEL && i < list->index.count; i++)
		free(list->index.items[i]);
	free(list->index.items);
	free(list);
}

static void text_add(struct page *page, const struct description *event, const char *name,
		     const char *origin)
{
	char *text;
	json_t *fields = json_array();
	AUTO_JSON *object =
		json_pack("{so so? so}", "name", wire_text(name), "level",
			  event->raw ? json_integer(event->raw->level) : NULL, "fields", fields);

	for (const struct field *field = event->fields; field < event->fields + event->nr_fields;
	     field++) {
		char kind[2 * WEFT_MAX_NAME];

		if (!*field->name)
			continue;
		field_kind(field, kind, sizeof(kind));
		json_array_append_new(fields,
				      json_pack("{so so sb}", "name", wire_text(field->name),
						"kind", wire_text(kind), "hidden",
						field->flags & WEFT_FIELD_HIDDEN));
	}
	if (origin)
		json_object_set_new(object, "tracepoint", wire_text(origin));
	text = must(json_dumps(object, JSON_COMPACT));
	page->size_bytes += strlen(text) + 1;
	pointers_add(&page->texts, text);
}

static void described_add(const struct kernel_event *event, const struct description *description,
			  void *page)
{
	text_add(page, description, event->name, event->origin);
}

/* Frees the page, and returns its texts as one, or NULL. An event in two arenas is there once. */
static char *page_join(struct page *page)
{
	char *joined = page->size_bytes ? must(malloc(page->size_bytes)) : NULL, *end = joined;
	void **texts = page->texts.items;

	pointers_sort(&page->texts, text_compare);
	for (size_t i = 0; joined && i < page->texts.count; i++) {
		if (!i || strcmp(texts[i], texts[i - 1]) != 0)
			end = stpcpy(i ? stpcpy(end, ",") : end, texts[i]);
	}
	for (size_t i = 0; i < page->texts.count; i++)
		free(texts[i]);
	free(texts);
	return joined;
}

char *event_list_next(struct event_list *list)
{
	struct page page = { 0 };

	if (list->domain == DOMAIN_USER && an_arena_is_gone(list))
		arenas_index(list);
	for (; list->next < list->index.count; list->next++) {
		const void *item = list->index.items[list->next];
		const struct description *event = item;
		char quoted[QUOTED_BYTES];

		if (strcmp(name_quote(quoted, item), list->last) != 0 &&
		    page.size_bytes >= PAGE_BYTES)
			break;
		memcpy(list->last, quoted, sizeof(quoted));
		if (list->domain == DOMAIN_KERNEL)
			kernel_event_describe(item, described_add, &page);
		else
			text_add(&page, event, event->name, NULL);
	}
	return page_join(&page);
}
