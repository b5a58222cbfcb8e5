/* SPDX-License-Identifier: MIT */
/*
 * The spans that have begun and not ended, by key. Spans with the same key nest. Only one thread
 * may use a table.
 */
#ifndef WEFTD_TRIGGER_OPEN_SPANS_H
#define WEFTD_TRIGGER_OPEN_SPANS_H

#include <urcu/list.h>

#include "daemon/base/util.h"

#define MAX_OPEN_SPANS 65536
#define SPAN_BUCKET_BITS 12

struct open_span {
	struct cds_list_head by_key; /* innermost first */
	struct cds_list_head by_age;
	uint64_t key;
	uint64_t identity; /* of its beginning (uapi/span.h), or 0 if only the key pairs it */
	uint64_t begin_ns;
	uint64_t firing; /* the firing's number, once the span has outlasted the limit */
	uint32_t ring;
	bool timed;
	bool doubtful; /* its end may have been missed */
};

struct open_spans {
	struct cds_list_head buckets[1 << SPAN_BUCKET_BITS];
	struct cds_list_head timed; /* oldest first */
	struct cds_list_head untimed; /* kept only so that their ends find a match */
	struct cds_list_head unused;
	unsigned int nr_allocated;
};

void open_spans_init(struct open_spans *spans);
void open_spans_free(struct open_spans *spans);

/*
 * If the table is full, returns the span to give up: the oldest untimed span, or else the oldest
 * timed span. Otherwise it returns NULL.
 */
struct open_span *open_spans_victim(struct open_spans *spans);

/* The table must not be full. */
struct open_span *open_span_add(struct open_spans *spans, uint64_t key, bool timed);

/* Returns the innermost span that has @key, or NULL. */
struct open_span *open_span_find(struct open_spans *spans, uint64_t key);

/* Returns the span that has @key, and the thread and serial number of @identity, or NULL. */
struct open_span *open_span_identify(struct open_spans *spans, uint64_t key, uint64_t identity);

/* Returns a block with @key that an event with @identity shows a jump to have left, or NULL. */
struct open_span *open_span_find_left(struct open_spans *spans, uint64_t key, uint64_t identity);

void open_span_untime(struct open_spans *spans, struct open_span *span);
void open_span_remove(struct open_spans *spans, struct open_span *span);

#endif
