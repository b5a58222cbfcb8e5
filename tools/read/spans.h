/* SPDX-License-Identifier: MIT */
/* Pairs events into spans, and names them. */
#ifndef WEFT_READ_SPANS_H
#define WEFT_READ_SPANS_H

#include "tools/read/maps.h"
#include "tools/read/threads.h"

/* Past these, the oldest open spans count as unfinished, and new values share one name. */
#define MAX_OPEN_SPANS 4096 /* of one thread */
#define MAX_KEYED_SPANS 65536 /* of one --span */
#define MAX_SPLIT_LABELS 10000

struct span_pair {
	const char *begin, *end;
	const char *begin_key, *end_key; /* or NULL */
};

/* The values of --span, --by and --names. */
struct span_choice {
	GArray *pairs; /* of struct span_pair; or NULL */
	const char *by; /* or NULL */
	const char *naming_event, *naming_field, *naming_key; /* or NULL */
};

struct span_kind {
	const char *name;
	const struct span_pair *pair; /* NULL unless --span asked for it */
	uint64_t nr_finished, nr_unfinished, nr_unbegun;
	struct span_label *label; /* for the spans that --by does not split */
	GHashTable *keyed; /* the open ones, by key */
	GQueue keyed_by_age;
};

/* Spans of the same name share a label. It is renamed if the trace gives a better name. */
struct span_label {
	char *name;
	void *data; /* the caller's */
};

struct span {
	struct span_kind *kind;
	struct event begin;
	struct thread *thread; /* that began it */
	uint64_t mark; /* the caller's */
};

/* Spans that nest, the oldest first. */
struct open_spans {
	struct span *items;
	unsigned int count, room;
};

/* The caller's structure for a thread must start with this one. */
struct span_thread {
	struct thread thread;
	struct open_spans open;
};

struct spans {
	/* Set by the caller. @end and its thread are NULL for a span that is given up. */
	void (*opened)(struct span *span, void *data);
	void (*closed)(struct span *span, const struct event *end, struct thread *end_thread,
		       void *data);
	void *data;
	const struct span_choice *choice;
	const struct events *events;
	const struct maps *maps;

	GPtrArray *kinds;
	GPtrArray *labels;
	GHashTable *labels_by_name, *labels_by_symbol, *value_names;
	struct memo recent_labels; /* of functions, by address and process */
	GString *scratch, *value;
	unsigned int nr_split_labels;
	bool has_keyed, found_by, found_naming, lacked_map;
};

void spans_init(struct spans *spans);
void spans_take(struct spans *spans, const struct event *event, struct thread *thread);

/* Takes an event that struct events recalls. */
void spans_recall(struct spans *spans, const struct event *event);

/* Gives up the spans that are still open: those of one thread, or all. */
void spans_abandon_thread(struct spans *spans, struct thread *thread);
void spans_abandon_all(struct spans *spans, const struct threads *threads);

/* @end may be NULL. */
struct span_label *span_label(struct spans *spans, const struct span *span,
			      const struct event *end);

/* Takes an event of the type that --names gives. */
void span_names_take(struct spans *spans, const struct event *event);

#endif
