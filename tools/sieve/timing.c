// SPDX-License-Identifier: MIT
#include "tools/sieve/timing.h"

#include <errno.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <urcu/hlist.h>
#include <urcu/list.h>

#include <uapi/span.h>

#include "daemon/base/call-format.h"
#include "daemon/base/clock.h"
#include "tools/sieve/losses.h"

#define MAX_OPEN_SPANS 65536
#define TABLE_BITS 12

/* In each round, so many of the oldest spans are asked whether their threads still live. */
#define NR_ASKED 64

enum sort {
	SORT_PAIR, /* it is on its thread's stack, and ends by its place there */
	SORT_BLOCK, /* the same, but it ends by its identity */
	SORT_TASK, /* it is on no stack */
	SORT_PARKED, /* a block that its thread has left, by a jump or for another fiber */
};

struct span {
	struct cds_hlist_node by_key; /* the innermost first */
	struct cds_list_head by_age;
	uint64_t key;
	uint64_t identity;
	struct tally *tally;
	const struct held_trace *trace;
	uint64_t begin_ns;
	uint64_t inner_ns; /* of the spans of its name within it */
	uint64_t gone_ns; /* by then nothing was left that could end it; or 0 */
	pid_t pid, tid;
	uint32_t pid_ns;
	enum sort sort;
	bool is_cut;
};

/* The next event of one stream. */
struct feed {
	struct held_stream *stream;
	struct cursor after;
	struct held_event event;
};

static struct cds_hlist_head table[1 << TABLE_BITS];
static CDS_LIST_HEAD(awaited); /* the oldest first */
static CDS_LIST_HEAD(unawaited);
static CDS_LIST_HEAD(unused);
static unsigned int nr_allocated;
static uint64_t limit_ns;
static struct timing_hooks hooks;

void timing_init(uint64_t slower_than_ns, struct timing_hooks given)
{
	limit_ns = slower_than_ns;
	hooks = given;
}

static size_t place_of(uint64_t key)
{
	return (size_t)(key * 0x9e3779b97f4a7c15ULL >> (64 - TABLE_BITS));
}

static uint64_t thread_key(uint64_t pid_ns, uint32_t tid)
{
	return pid_ns << 32 | tid;
}

static uint64_t task_key(uint64_t pid_ns, uint64_t identity)
{
	return (identity & WEFT_SPAN_PAIR_MASK) ^ pid_ns << WEFT_SPAN_DEPTH_SHIFT;
}

static struct span *span_of(struct cds_hlist_node *node, uint64_t key)
{
	while (node && caa_container_of(node, struct span, by_key)->key != key)
		node = node->next;
	return node ? caa_container_of(node, struct span, by_key) : NULL;
}

static struct span *innermost(uint64_t key)
{
	return span_of(table[place_of(key)].next, key);
}

static struct span *outer_of(const struct span *span)
{
	return span_of(span->by_key.next, span->key);
}

static void key_set(struct span *span, uint64_t key)
{
	span->key = key;
	cds_hlist_add_head(&span->by_key, &table[place_of(key)]);
}

static void span_unawait(struct span *span)
{
	cds_list_del(&span->by_age);
	cds_list_add_tail(&span->by_age, &unawaited);
}

/* @counted_ns is what it and the spans within it have added to their total. */
static void span_remove(struct span *span, uint64_t counted_ns)
{
	struct span *outer = span->sort <= SORT_BLOCK && counted_ns ? outer_of(span) : NULL;

	while (outer && outer->tally != span->tally)
		outer = outer_of(outer);
	if (outer)
		outer->inner_ns += counted_ns;
	span->tally->nr_pairs_open -= span->sort == SORT_PAIR;
	cds_hlist_del(&span->by_key);
	cds_list_move(&span->by_age, &unused);
}

/* The span gets no time. */
static void span_discard(struct span *span)
{
	if (span->is_cut)
		hooks.withdraw(span->tally, span->begin_ns);
	span_remove(span, span->inner_ns);
}

static bool is_near_loss(const struct span *span, uint64_t end_ns)
{
	return losses_touch(span->trace, (struct interval){ span->begin_ns, end_ns });
}

static void span_unpair(struct span *span, uint64_t end_ns)
{
	span->tally->nr_unpaired++;
	span->tally->nr_near_loss += is_near_loss(span, end_ns);
	span_discard(span);
}

/* No end can come after @end_ns. */
static void span_outlive(struct span *span, uint64_t end_ns)
{
	if (span->sort == SORT_PARKED || !span->tally->is_span || is_near_loss(span, end_ns)) {
		span_unpair(span, end_ns);
		return;
	}
	span->tally->nr_open++;
	if (end_ns - span->begin_ns <= limit_ns) {
		span_discard(span);
		return;
	}
	hooks.offer(span->tally, (struct interval){ span->begin_ns, end_ns }, true);
	span_remove(span, 0);
}

static void span_finish(struct span *span, const struct held_event *event)
{
	uint64_t ns = event->ns - MIN(span->begin_ns, event->ns);
	uint64_t how = event->values[SLOT_UNWOUND];
	struct tally *tally = span->tally;

	if (unlikely(how != WEFT_CALL_RETURNED) && span->sort != SORT_PAIR) {
		*(how == WEFT_CALL_UNWOUND ? &tally->nr_unwound : &tally->nr_unpaired) += 1;
		tally->nr_near_loss += how == WEFT_CALL_LOST;
		span_discard(span);
		return;
	}
	if (span->sort == SORT_PAIR && unlikely(is_near_loss(span, event->ns))) {
		span_unpair(span, event->ns);
		return;
	}
	if (unlikely(ns > limit_ns)) {
		tally->nr_slow++;
		hooks.offer(tally, (struct interval){ span->begin_ns, event->ns }, false);
	} else if (unlikely(span->is_cut)) {
		hooks.withdraw(tally, span->begin_ns);
	}
	tally_count(tally, span->begin_ns, ns, ns - MIN(ns, span->inner_ns));
	span_remove(span, ns);
}

static struct span *first_of(struct cds_list_head *list)
{
	return cds_list_empty(list) ? NULL : cds_list_first_entry(list, struct span, by_age);
}

static void span_open(const struct feed *feed, enum sort sort, uint64_t key)
{
	const struct held_event *event = &feed->event;
	struct span *span;

	if (unlikely(cds_list_empty(&unused))) {
		if (nr_allocated == MAX_OPEN_SPANS) {
			span_unpair(first_of(cds_list_empty(&unawaited) ? &awaited : &unawaited),
				    event->ns);
		} else {
			nr_allocated++;
			cds_list_add(&NEW(struct span)->by_age, &unused);
		}
	}
	span = first_of(&unused);
	cds_list_del(&span->by_age);
	*span = (struct span){ .identity = event->values[SLOT_IDENTITY],
			       .tally = event->shape->tally,
			       .trace = feed->stream->trace,
			       .begin_ns = event->ns,
			       .pid = (pid_t)event->values[SLOT_PID],
			       .tid = (pid_t)event->values[SLOT_TID],
			       .pid_ns = (uint32_t)event->values[SLOT_PID_NS],
			       .sort = sort };
	key_set(span, key);
	cds_list_add_tail(&span->by_age, likely(span->tally->is_span) ? &awaited : &unawaited);
	span->tally->nr_pairs_open += sort == SORT_PAIR;
}

/*
 * Notes an event of a pair, and returns whether the thread has had one of that name before. The
 * table forgets, so "no" may be wrong.
 */
static bool pair_see(const struct tally *tally, uint64_t key)
{
	static uint64_t seen[1 << TABLE_BITS];
	uint64_t mark = key * 31 + (uintptr_t)tally, *entry = &seen[place_of(mark)];
	bool was_seen = *entry == mark;

	*entry = mark;
	return was_seen;
}

/* A thread's first end may be that of a span from before the recording. */
static void unbegun_take(const struct feed *feed, uint64_t key, bool is_pair)
{
	struct tally *tally = feed->event.shape->tally;
	bool was_seen = pair_see(tally, key), has_lost = feed->stream->trace->lost_until_ns;

	if (!was_seen && !has_lost)
		return;
	tally->nr_unpaired++;
	tally->nr_near_loss += has_lost;
	tally->is_unsure |= is_pair && !has_lost && tally->nr_pairs_open;
}

static void pair_take(const struct feed *feed, uint64_t key)
{
	const struct shape *shape = feed->event.shape;
	struct span *span;

	if (shape->role == ROLE_BEGINS) {
		pair_see(shape->tally, key);
		span_open(feed, SORT_PAIR, key);
		return;
	}
	span = innermost(key);
	while (span && (span->sort != SORT_PAIR || span->tally != shape->tally))
		span = outer_of(span);
	if (span)
		span_finish(span, &feed->event);
	else
		unbegun_take(feed, key, true);
}

/* Parks the thread's blocks at the depth of @identity or deeper, as far as its own block. */
static void blocks_leave(uint64_t key, uint64_t identity)
{
	uint32_t depth = weft_span_depth(identity);

	for (struct span *span = innermost(key), *outer; span && depth != WEFT_SPAN_NO_DEPTH;
	     span = outer) {
		if (span->sort == SORT_BLOCK &&
		    (span->identity == identity || weft_span_depth(span->identity) < depth))
			return;
		outer = outer_of(span);
		if (span->sort != SORT_BLOCK)
			continue;
		span->sort = SORT_PARKED;
		cds_hlist_del(&span->by_key);
		key_set(span, task_key(span->pid_ns, span->identity));
		span_unawait(span);
	}
}

static struct span *identity_find(uint64_t key, uint64_t identity)
{
	struct span *span = innermost(key);

	while (span &&
	       (span->sort == SORT_PAIR || (span->identity ^ identity) & WEFT_SPAN_PAIR_MASK))
		span = outer_of(span);
	return span;
}

/* Finds a call that began in some other thread, as one on a fiber's stack may have. */
static struct span *moved_find(uint64_t identity)
{
	struct cds_list_head *lists[] = { &awaited, &unawaited };
	struct span *span;

	for (size_t i = 0; i < ARRAY_SIZE(lists); i++) {
		cds_list_for_each_entry(span, lists[i], by_age) {
			if (span->sort == SORT_BLOCK &&
			    !((span->identity ^ identity) & WEFT_SPAN_PAIR_MASK))
				return span;
		}
	}
	return NULL;
}

static void event_take(const struct feed *feed)
{
	const struct held_event *event = &feed->event;
	uint64_t identity = event->values[SLOT_IDENTITY], pid_ns = event->values[SLOT_PID_NS];
	/* The identity of a call of --call names no thread. */
	uint32_t tid = weft_span_tid(identity) ?: (uint32_t)event->values[SLOT_TID];
	uint64_t key = thread_key(pid_ns, tid);
	enum weft_span_mode mode = weft_span_mode(identity);
	struct span *span;

	if (unlikely(event->shape->role == ROLE_LEAVES)) {
		blocks_leave(key, identity & ~WEFT_SPAN_SERIAL_MASK);
		return;
	}
	if (mode == WEFT_SPAN_LOOSE) {
		pair_take(feed, thread_key(pid_ns, (uint32_t)event->values[SLOT_TID]));
		return;
	}
	if (mode == WEFT_SPAN_BLOCK)
		blocks_leave(key, identity);
	else if (mode != WEFT_SPAN_TASK && mode != WEFT_SPAN_MOVED)
		return;
	if (event->shape->role == ROLE_BEGINS) {
		if (mode == WEFT_SPAN_BLOCK)
			span_open(feed, SORT_BLOCK, key);
		else
			span_open(feed, SORT_TASK, task_key(pid_ns, identity));
		return;
	}
	span = identity_find(key, identity);
	if (!span)
		span = identity_find(task_key(pid_ns, identity), identity);
	if (!span && mode == WEFT_SPAN_MOVED && !weft_span_tid(identity))
		span = moved_find(identity);
	if (span)
		span_finish(span, event);
	else
		unbegun_take(feed, key, false);
}

/* Finds the stream's next event that bears on a span. Returns false unless its time has passed. */
static bool feed_fill(struct feed *feed)
{
	do {
		feed->stream->untimed = feed->after;
		if (!cursor_read(&feed->after, feed->stream, &feed->event)) {
			feed->stream->untimed = feed->after;
			return false;
		}
	} while (!feed->event.shape->role);
	return feed->event.ns < backlog.passed_ns;
}

static void heap_sift(struct feed **heap, size_t count, size_t at)
{
	struct feed *feed = heap[at];

	for (size_t child; (child = 2 * at + 1) < count; at = child) {
		child += child + 1 < count && heap[child + 1]->event.ns < heap[child]->event.ns;
		if (feed->event.ns <= heap[child]->event.ns)
			break;
		heap[at] = heap[child];
	}
	heap[at] = feed;
}

/* A span may begin and end on different CPUs. */
static void streams_merge(void)
{
	AUTO_FREE struct feed *feeds = NULL;
	AUTO_FREE struct feed **heap = NULL;
	struct held_stream *stream;
	size_t most = 1, count = 0;

	for (stream = backlog.streams; stream; stream = stream->next)
		most++;
	feeds = must(calloc(most, sizeof(*feeds)));
	heap = must(calloc(most, sizeof(void *)));
	for (stream = backlog.streams; stream; stream = stream->next) {
		feeds[count] = (struct feed){ .stream = stream, .after = stream->untimed };
		heap[count] = &feeds[count];
		count += stream->has_spans && feed_fill(&feeds[count]);
	}
	for (size_t i = count; i--;)
		heap_sift(heap, count, i);
	while (count) {
		event_take(heap[0]);
		if (!feed_fill(heap[0]))
			heap[0] = heap[--count];
		heap_sift(heap, count, 0);
	}
}

/* Signal 0 only asks. The ids of another namespace mean nothing here. */
static bool has_gone(const struct span *span)
{
	static struct stat own;

	if (!own.st_ino && stat("/proc/self/ns/pid", &own))
		return false;
	return span->pid_ns == own.st_ino &&
	       (span->sort == SORT_TASK ? kill(span->pid, 0) :
					  syscall(SYS_tgkill, span->pid, span->tid, 0)) &&
	       errno == ESRCH;
}

/* Gives up the oldest spans if their ends cannot come, or may have been lost. */
static void oldest_review(void)
{
	struct span *span, *next;
	unsigned int count = 0;

	cds_list_for_each_entry_safe(span, next, &awaited, by_age) {
		if (count++ == NR_ASKED || backlog.passed_ns - span->begin_ns < limit_ns / 2)
			break;
		if (span->gone_ns && span->gone_ns < backlog.passed_ns)
			span_outlive(span, span->gone_ns);
		else if (span->sort == SORT_PAIR && is_near_loss(span, backlog.passed_ns))
			span_unawait(span);
		else if (!span->gone_ns && has_gone(span))
			span->gone_ns = clock_now_ns();
	}
}

void timing_advance(void)
{
	streams_merge();
	oldest_review();
}

struct tally *timing_oldest(uint64_t *begin_ns)
{
	const struct span *span = first_of(&awaited);

	if (span)
		*begin_ns = span->begin_ns;
	return span ? span->tally : NULL;
}

void timing_cut_oldest(void)
{
	first_of(&awaited)->is_cut = true;
	span_unawait(first_of(&awaited));
}

void timing_finish(void)
{
	cds_list_splice(&unawaited, &awaited);
	CDS_INIT_LIST_HEAD(&unawaited);
	for (struct span *span; (span = first_of(&awaited));)
		span_outlive(span, MIN(span->gone_ns - 1, backlog.passed_ns - 1));
}
