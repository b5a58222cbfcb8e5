// SPDX-License-Identifier: MIT
#include "tools/report/history.h"

#define NR_SLICES 64
#define AGE_PER_SLICE 24
#define SUM_PLACES 128
#define MAX_WINDOW_SEGMENTS 400
#define MAX_GATHERED_SEGMENTS 200

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))
#define SEGMENT(array, index) (&g_array_index(array, struct segment, index))

static GArray *segments_new(void)
{
	return g_array_new(false, false, sizeof(struct segment));
}

int cause_compare(const struct cause *a, const struct cause *b)
{
	if (a->kind != b->kind)
		return ORDER(a->kind, b->kind);
	if (a->what != b->what)
		return ORDER((uintptr_t)a->what, (uintptr_t)b->what);
	if (a->by != b->by)
		return ORDER((uintptr_t)a->by, (uintptr_t)b->by);
	if (a->has_others != b->has_others)
		return ORDER(a->has_others, b->has_others);
	if (a->lacks_wake != b->lacks_wake)
		return ORDER(a->lacks_wake, b->lacks_wake);
	return ORDER((uintptr_t)a->detail, (uintptr_t)b->detail);
}

static int segment_compare(const void *first, const void *second)
{
	const struct segment *a = first, *b = second;

	if (a->awaited != b->awaited)
		return ORDER((uintptr_t)a->awaited, (uintptr_t)b->awaited);
	if (a->priority != b->priority)
		return ORDER(a->priority, b->priority);
	if (a->rival_priority != b->rival_priority)
		return ORDER(a->rival_priority, b->rival_priority);
	return a->cpu != b->cpu ? ORDER(a->cpu, b->cpu) : cause_compare(&a->cause, &b->cause);
}

ALWAYS_INLINE bool segments_match(const struct segment *a, const struct segment *b)
{
	return a->cause.what == b->cause.what && a->cause.kind == b->cause.kind &&
	       a->cpu == b->cpu && a->cause.by == b->cause.by &&
	       a->cause.has_others == b->cause.has_others && a->cause.detail == b->cause.detail &&
	       a->cause.lacks_wake == b->cause.lacks_wake && a->priority == b->priority &&
	       a->rival_priority == b->rival_priority && a->awaited == b->awaited;
}

bool history_add(struct history *history, const struct segment *segment)
{
	GArray *segments = history->segments;

	if (!segments)
		segments = history->segments = segments_new();
	if (segments->len && segments_match(SEGMENT(segments, segments->len - 1), segment))
		SEGMENT(segments, segments->len - 1)->end_ns = segment->end_ns;
	else
		g_array_append_vals(segments, segment, 1);
	return segments->len > history->room;
}

void history_forget_queue(struct history *history, int cpu)
{
	for (guint i = history->segments ? history->segments->len : 0; i--;) {
		struct segment *segment = SEGMENT(history->segments, i);

		if (!cause_is_queued(&segment->cause) || segment->cpu != cpu || segment->blended)
			return;
		segment->cause = (struct cause){ .kind = segment->cause.kind };
		segment->cpu = -1;
		segment->rival_priority = 0;
	}
}

void history_forget_priority(struct history *history)
{
	for (guint i = history->segments ? history->segments->len : 0;
	     i-- && cause_is_queued(&SEGMENT(history->segments, i)->cause);)
		SEGMENT(history->segments, i)->priority = 0;
}

void history_name_call(struct history *history, int64_t begin_ns, const char *call)
{
	for (guint i = history->segments ? history->segments->len : 0; i--;) {
		struct segment *segment = SEGMENT(history->segments, i);

		if (segment->begin_ns < begin_ns || segment->blended)
			return;
		if (segment->cause.kind == CAUSE_BLOCKED && !segment->cause.what)
			segment->cause.what = call;
	}
}

/* Returns the index of the first segment that ends after @ns, or their count. */
static guint segment_search(const GArray *segments, int64_t ns)
{
	guint low = 0, high = segments->len;

	while (low < high) {
		guint middle = (low + high) / 2;

		if (SEGMENT(segments, middle)->end_ns <= ns)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

/* Returns @ns, or if that lies inside a blended slice, the end or the beginning of the slice. */
static int64_t slice_edge(const GArray *segments, int64_t ns, bool later)
{
	guint at = segment_search(segments, ns);

	if (at == segments->len || !SEGMENT(segments, at)->blended ||
	    (SEGMENT(segments, at)->begin_ns >= ns && !SEGMENT(segments, at)->continues))
		return ns;
	while (later && at + 1 < segments->len && SEGMENT(segments, at + 1)->continues)
		at++;
	while (!later && at && SEGMENT(segments, at)->continues)
		at--;
	return later ? SEGMENT(segments, at)->end_ns : SEGMENT(segments, at)->begin_ns;
}

void history_name_awaited(struct history *history, int64_t begin_ns, const struct thread *thread)
{
	GArray *segments = history->segments;

	if (!segments)
		return;
	begin_ns = slice_edge(segments, begin_ns, true);
	for (guint i = segments->len; i-- && SEGMENT(segments, i)->begin_ns >= begin_ns;) {
		if (SEGMENT(segments, i)->cause.kind == CAUSE_BLOCKED)
			SEGMENT(segments, i)->awaited = thread;
	}
}

bool history_is_idle(const struct history *history, int64_t begin_ns, int64_t most_ns)
{
	for (guint i = history->segments ? history->segments->len : 0; i-- && most_ns >= 0;) {
		const struct segment *segment = SEGMENT(history->segments, i);

		if (segment->end_ns <= begin_ns)
			return true;
		if (segment->cause.kind == CAUSE_UNKNOWN || segment->cause.kind == CAUSE_CALL)
			return false;
		if (!cause_is_queued(&segment->cause) && segment->cause.kind != CAUSE_INTERRUPTED)
			most_ns -= segment_ns(segment);
	}
	return false;
}

struct segment *history_find(struct history *history, int64_t end_ns)
{
	GArray *segments = history->segments;
	guint after = segments ? segment_search(segments, end_ns) : 0;
	struct segment *segment = after ? SEGMENT(segments, after - 1) : NULL;

	return segment && segment->end_ns == end_ns && !segment->blended ? segment : NULL;
}

/* Appends the part of @from that lies between the two times. */
static void segments_clip(GArray *to, const GArray *from, int64_t begin_ns, int64_t end_ns)
{
	guint low = segment_search(from, begin_ns), high = low, first = to->len;

	while (begin_ns < end_ns && high < from->len && SEGMENT(from, high)->begin_ns < end_ns)
		high++;
	if (high == low)
		return;
	g_array_append_vals(to, SEGMENT(from, low), high - low);
	SEGMENT(to, first)->begin_ns = MAX(SEGMENT(to, first)->begin_ns, begin_ns);
	SEGMENT(to, to->len - 1)->end_ns = MIN(SEGMENT(to, to->len - 1)->end_ns, end_ns);
}

static guint segment_hash(const struct segment *segment)
{
	const struct cause *cause = &segment->cause;
	uint64_t sum = (uintptr_t)cause->what + 3 * (uintptr_t)cause->by + cause->kind +
		       ((uint64_t)segment->cpu << 8);

	return (guint)(sum * 0x9e3779b97f4a7c15ULL >> 32);
}

/*
 * Adds up the segments from @first on that match, and leaves each sum in the place of its first.
 * That is quicker than sorting them. Returns false if there were too many causes to add them all.
 */
static bool tail_thin(GArray *segments, guint first)
{
	struct segment *sums[SUM_PLACES] = { NULL };
	guint next = first;

	for (guint i = first; i < segments->len; i++) {
		const struct segment *part = SEGMENT(segments, i);
		guint place = segment_hash(part) % SUM_PLACES;

		while (sums[place] && !segments_match(sums[place], part))
			place = (place + 1) % SUM_PLACES;
		if (sums[place]) {
			sums[place]->end_ns += segment_ns(part);
			continue;
		}
		if (next - first < SUM_PLACES / 2)
			sums[place] = SEGMENT(segments, next);
		*SEGMENT(segments, next++) = *part;
	}
	g_array_set_size(segments, next);
	return next - first <= SUM_PLACES / 2;
}

/* Blends the segments from @first on, which then follow each other from @begin_ns. */
static void tail_blend(GArray *segments, guint first, int64_t begin_ns)
{
	guint next = first;

	if (segments->len - first < 2)
		return;
	if (!tail_thin(segments, first))
		qsort(SEGMENT(segments, first), segments->len - first, sizeof(struct segment),
		      segment_compare);
	for (guint i = first; i < segments->len; i++) {
		struct segment part = *SEGMENT(segments, i);

		if (next == first || !segments_match(SEGMENT(segments, next - 1), &part)) {
			*SEGMENT(segments, next) = part;
			SEGMENT(segments, next)->begin_ns = begin_ns;
			SEGMENT(segments, next)->continues = next != first;
			SEGMENT(segments, next++)->blended = true;
		}
		begin_ns += segment_ns(&part);
		SEGMENT(segments, next - 1)->end_ns = begin_ns;
	}
	g_array_set_size(segments, next);
}

static int64_t edge_ns(const GArray *edges, guint index)
{
	return edges && index < edges->len ? g_array_index(edges, int64_t, index) : INT64_MAX;
}

/*
 * Returns where the slice that begins at @at_ns ends, which is at about @until_ns. A new slice
 * takes in older ones whole. A segment that is longer than the slice is left as it is.
 */
static int64_t slice_end(const GArray *from, int64_t at_ns, int64_t until_ns, int64_t slice_ns)
{
	guint at = segment_search(from, until_ns - 1);
	const struct segment *last = at < from->len ? SEGMENT(from, at) : NULL;

	if (!last || last->blended || segment_ns(last) <= slice_ns)
		return slice_edge(from, until_ns, true);
	return last->begin_ns > at_ns ? last->begin_ns : last->end_ns;
}

static bool is_one_slice(const GArray *segments, guint first)
{
	for (guint i = first + 1; i < segments->len; i++) {
		if (!SEGMENT(segments, i)->continues)
			return false;
	}
	return true;
}

/*
 * Appends that time of @from, in slices of about @most_ns. They are shorter as they come near to
 * @now_ns.
 */
static void segments_blend(GArray *to, const GArray *from, struct period period, int64_t most_ns,
			   int64_t now_ns, const GArray *edges)
{
	guint next_edge = 0;

	for (int64_t at_ns = period.begin_ns, until_ns; at_ns < period.end_ns; at_ns = until_ns) {
		int64_t slice_ns =
			(edges ? MIN(most_ns, (now_ns - at_ns) / AGE_PER_SLICE) : most_ns) + 1;
		guint first = to->len;

		while (edge_ns(edges, next_edge) <= at_ns)
			next_edge++;
		until_ns = MIN(at_ns + MIN(slice_ns, period.end_ns - at_ns),
			       edge_ns(edges, next_edge));
		until_ns = MIN(slice_end(from, at_ns, until_ns, slice_ns), period.end_ns);
		segments_clip(to, from, at_ns, until_ns);
		/* Most old slices stay as they are. */
		if (!is_one_slice(to, first))
			tail_blend(to, first, at_ns);
	}
}

void history_shrink(struct history *history, guint nr_exact, const GArray *edges, int64_t from_ns)
{
	GArray *old = history->segments;
	struct period past;

	if (old->len > nr_exact) {
		past.end_ns = slice_edge(old, SEGMENT(old, old->len - nr_exact)->begin_ns, false);
		past.begin_ns = slice_edge(
			old, CLAMP(from_ns, SEGMENT(old, 0)->begin_ns, past.end_ns), false);
		history->segments =
			g_array_sized_new(false, false, sizeof(struct segment), old->len);
		segments_blend(history->segments, old, past,
			       (past.end_ns - past.begin_ns) / NR_SLICES,
			       SEGMENT(old, old->len - 1)->end_ns, edges);
		segments_clip(history->segments, old, past.end_ns, INT64_MAX);
		g_array_unref(old);
	}
	/* Each shrinking blends the old segments again, so it must not come often. */
	history->room = 2 * (history->segments->len + nr_exact) + edges->len;
}

GArray *history_gather(const struct history *history, GArray *periods)
{
	const GArray *from = history->segments;
	GArray *to = segments_new();
	guint count = 0;

	for (guint i = 0; from && from->len && i < periods->len; i++) {
		struct period period = g_array_index(periods, struct period, i);

		period.begin_ns =
			MAX(slice_edge(from, period.begin_ns, true), SEGMENT(from, 0)->begin_ns);
		period.end_ns = MIN(slice_edge(from, period.end_ns, false),
				    SEGMENT(from, from->len - 1)->end_ns);
		if (period.begin_ns >= period.end_ns)
			continue;
		segments_clip(to, from, period.begin_ns, period.end_ns);
		g_array_index(periods, struct period, count++) = period;
	}
	g_array_set_size(periods, count);
	return to;
}

int64_t segments_ns(const GArray *segments)
{
	int64_t ns = 0;

	for (guint i = 0; i < segments->len; i++)
		ns += segment_ns(SEGMENT(segments, i));
	return ns;
}

GArray *segments_reduce(GArray *segments, const GArray *periods)
{
	int64_t slice_ns = segments_ns(segments) / NR_SLICES;
	GArray *to;

	if (segments->len <= MAX_GATHERED_SEGMENTS)
		return segments;
	to = segments_new();
	for (guint i = 0; i < periods->len; i++)
		segments_blend(to, segments, g_array_index(periods, struct period, i), slice_ns, 0,
			       NULL);
	g_array_unref(segments);
	return to;
}

static void unknown_add(GArray *window, guint index, int64_t begin_ns, int64_t end_ns)
{
	const struct segment unknown = { .begin_ns = begin_ns, .end_ns = end_ns, .cpu = -1 };

	if (end_ns > begin_ns)
		g_array_insert_val(window, index, unknown);
}

GArray *history_window(const struct history *history, int64_t begin_ns, int64_t end_ns)
{
	g_autoptr(GArray) window = segments_new();
	GArray *blended;

	if (history->segments)
		segments_clip(window, history->segments,
			      slice_edge(history->segments, begin_ns, true),
			      slice_edge(history->segments, end_ns, false));
	unknown_add(window, 0, begin_ns, window->len ? SEGMENT(window, 0)->begin_ns : end_ns);
	if (window->len)
		unknown_add(window, window->len, SEGMENT(window, window->len - 1)->end_ns, end_ns);
	if (window->len <= MAX_WINDOW_SEGMENTS)
		return g_steal_pointer(&window);
	blended = segments_new();
	segments_blend(blended, window, (struct period){ begin_ns, end_ns },
		       (end_ns - begin_ns) / NR_SLICES, 0, NULL);
	return blended;
}

static int length_compare(const void *a, const void *b)
{
	return ORDER(segment_ns(b), segment_ns(a));
}

GArray *segments_sum(const GArray *segments)
{
	GArray *sums = g_array_append_vals(segments_new(), segments->data, segments->len);

	for (guint i = 0; i < sums->len; i++) {
		SEGMENT(sums, i)->cpu = -1;
		SEGMENT(sums, i)->awaited = NULL;
		SEGMENT(sums, i)->priority = SEGMENT(sums, i)->rival_priority = 0;
	}
	tail_blend(sums, 0, 0);
	g_array_sort(sums, length_compare);
	return sums;
}
