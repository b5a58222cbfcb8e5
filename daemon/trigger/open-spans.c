// SPDX-License-Identifier: MIT
#include "daemon/trigger/open-spans.h"

#include <uapi/span.h>

/* Threads with one id, in two namespaces, are told apart by serial numbers that differ by more. */
#define SERIAL_REACH (1U << 22)

void open_spans_init(struct open_spans *spans)
{
	for (size_t i = 0; i < ARRAY_SIZE(spans->buckets); i++)
		CDS_INIT_LIST_HEAD(&spans->buckets[i]);
	CDS_INIT_LIST_HEAD(&spans->timed);
	CDS_INIT_LIST_HEAD(&spans->untimed);
	CDS_INIT_LIST_HEAD(&spans->unused);
}

COLD void open_spans_free(struct open_spans *spans)
{
	struct open_span *span, *next;

	cds_list_splice(&spans->timed, &spans->unused);
	cds_list_splice(&spans->untimed, &spans->unused);
	cds_list_for_each_entry_safe(span, next, &spans->unused, by_age)
		free(span);
}

static struct cds_list_head *bucket_of(struct open_spans *spans, uint64_t key)
{
	return &spans->buckets[key * 0x9e3779b97f4a7c15ULL >> (64 - SPAN_BUCKET_BITS)];
}

static struct open_span *oldest_of(struct cds_list_head *list)
{
	return cds_list_first_entry(list, struct open_span, by_age);
}

struct open_span *open_spans_victim(struct open_spans *spans)
{
	if (!cds_list_empty(&spans->unused) || spans->nr_allocated < MAX_OPEN_SPANS)
		return NULL;
	return oldest_of(cds_list_empty(&spans->untimed) ? &spans->timed : &spans->untimed);
}

struct open_span *open_span_add(struct open_spans *spans, uint64_t key, bool timed)
{
	struct open_span *span;

	if (cds_list_empty(&spans->unused)) {
		spans->nr_allocated++;
		cds_list_add(&NEW(struct open_span)->by_age, &spans->unused);
	}
	span = oldest_of(&spans->unused);
	cds_list_del(&span->by_age);
	*span = (struct open_span){ .key = key, .timed = timed };
	cds_list_add(&span->by_key, bucket_of(spans, key));
	cds_list_add_tail(&span->by_age, timed ? &spans->timed : &spans->untimed);
	return span;
}

struct open_span *open_span_find(struct open_spans *spans, uint64_t key)
{
	struct cds_list_head *bucket = bucket_of(spans, key);
	struct open_span *span;

	cds_list_for_each_entry(span, bucket, by_key) {
		if (span->key == key)
			return span;
	}
	return NULL;
}

struct open_span *open_span_identify(struct open_spans *spans, uint64_t key, uint64_t identity)
{
	struct cds_list_head *bucket = bucket_of(spans, key);
	struct open_span *span;

	cds_list_for_each_entry(span, bucket, by_key) {
		if (span->key == key && !((span->identity ^ identity) & WEFT_SPAN_PAIR_MASK))
			return span;
	}
	return NULL;
}

struct open_span *open_span_find_left(struct open_spans *spans, uint64_t key, uint64_t identity)
{
	struct cds_list_head *bucket = bucket_of(spans, key);
	struct open_span *span;

	cds_list_for_each_entry(span, bucket, by_key) {
		uint64_t distance =
			(identity - span->identity + SERIAL_REACH) & WEFT_SPAN_SERIAL_MASK;

		if (span->key != key ||
		    (identity & WEFT_SPAN_SERIAL_MASK && distance >= 2ULL * SERIAL_REACH))
			continue;
		/* It is the thread's innermost block, so the others are less deep. */
		if (span->identity == identity ||
		    weft_span_depth(span->identity) < weft_span_depth(identity))
			break;
		return span;
	}
	return NULL;
}

void open_span_untime(struct open_spans *spans, struct open_span *span)
{
	span->timed = false;
	cds_list_del(&span->by_age);
	cds_list_add_tail(&span->by_age, &spans->untimed);
}

void open_span_remove(struct open_spans *spans, struct open_span *span)
{
	cds_list_del(&span->by_key);
	cds_list_move(&span->by_age, &spans->unused);
}
