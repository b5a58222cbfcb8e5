/* SPDX-License-Identifier: MIT */
/* For each event that a buffer has met: its id in the trace, and the steps that encode it. */
#ifndef WEFTD_CTF_EVENT_CLASS_H
#define WEFTD_CTF_EVENT_CLASS_H

#include "daemon/ctf/trace.h"

enum step_kind {
	STEP_COPY, /* @size_bytes, from @offset past the record's header */
	STEP_STACK, /* the call stack at @offset, which moves all that follows it */
	/* Each of the remaining steps takes the record's next part. */
	STEP_STRING,
	STEP_ARRAY, /* of @size_bytes in all */
	STEP_SEQUENCE, /* of elements of @size_bytes */
	STEP_VERBATIM, /* the part's bytes, with no length */
	STEP_SKIP,
};

struct step {
	enum step_kind kind;
	uint32_t offset;
	uint32_t size_bytes;
};

struct event_class {
	uint32_t ctf_id;
	uint32_t fixed_bytes; /* of a record, up to its parts */
	uint64_t array_bytes; /* how much longer NULL arrays can make the event than its record */
	uint32_t flat_bytes; /* if not 0, the event is just this many bytes after the header */
	unsigned int nr_steps;
	struct step steps[];
};

#define CLASSES_PER_PAGE 1024

typedef bool record_test_fn(void *source, const struct weft_record *record, uint32_t size_bytes,
			    uint32_t cpu);

struct event_classes {
	struct trace *trace;
	uint32_t stream_id;
	const struct contexts *contexts;
	/* Returns NULL for an id that stands for no event. The caller holds @lock. */
	const struct description *(*describe)(void *source, uint32_t id);
	record_test_fn *passes; /* the kernel's filters, or NULL; it may be set at any time */
	void *source;

	pthread_mutex_t lock;
	uint32_t count;
	struct event_class **pages[(WEFT_RECORD_ID_MASK + 1) / CLASSES_PER_PAGE];
};

/*
 * The caller has filled in the members that come before @lock. It sets @stream_id only if @resumed
 * is true.
 */
void event_classes_init(struct event_classes *classes, bool resumed);
void event_classes_free(struct event_classes *classes);

/* Declares the event in the trace, if that is still to do. Returns NULL for a bad id. */
const struct event_class *event_class_add(struct event_classes *classes, uint32_t id);

/* Returns NULL if the event is not declared yet. */
ALWAYS_INLINE const struct event_class *event_class_find(const struct event_classes *classes,
							 uint32_t id)
{
	/* These pair with the releases in event_class_add(): a class is declared before its use. */
	struct event_class **page = load_acquire(&classes->pages[id / CLASSES_PER_PAGE]);

	return likely(page) ? load_acquire(&page[id % CLASSES_PER_PAGE]) : NULL;
}

ALWAYS_INLINE const struct event_class *event_class_get(struct event_classes *classes, uint32_t id)
{
	const struct event_class *class = event_class_find(classes, id);

	return likely(class) ? class : event_class_add(classes, id);
}

#endif
