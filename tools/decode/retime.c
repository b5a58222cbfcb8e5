// SPDX-License-Identifier: MIT
#include "tools/decode/retime.h"

/* A seek goes back this much further, which is more than any rounding of clock_to_own(). */
#define SEEK_MARGIN_NS 1000000

struct retimed {
	struct cursor cursor;
	struct cursor *inner;
	const struct clock_map *map;
	GArray *marks;
};

static void time_follow(struct retimed *retimed)
{
	int64_t ns = clock_to_common(retimed->map, retimed->inner->time_ns);

	retimed->cursor.time_ns = MAX(retimed->cursor.time_ns, ns);
}

/* To the inner cursor, it is as if the reader had taken all its events. */
static void run_take(struct retimed *retimed)
{
	struct event_run *from = &retimed->inner->run, *to = &retimed->cursor.run;
	guint count = (guint)(from->end - from->next);
	struct event_mark *marks = (void *)g_array_set_size(retimed->marks, count)->data;

	*to = *from;
	to->next = marks;
	to->end = marks + count;
	for (; from->next != from->end; marks++) {
		*marks = *from->next++;
		marks->time_ns = clock_to_common(retimed->map, marks->time_ns);
	}
	retimed->inner->time_ns = MAX(retimed->inner->time_ns, from->end[-1].time_ns);
}

static enum step retimed_step(struct cursor *cursor)
{
	struct retimed *retimed = (struct retimed *)cursor;
	struct cursor *inner = retimed->inner;
	int64_t begin_ns = cursor->reading->begin_ns;
	enum step step;

	if (begin_ns != INT64_MIN)
		cursor->reading->begin_ns = clock_to_own(retimed->map, begin_ns) - SEEK_MARGIN_NS;
	step = inner->ops->step(inner);
	cursor->reading->begin_ns = begin_ns;
	time_follow(retimed);
	if (inner->run.next != inner->run.end)
		run_take(retimed);
	return step;
}

static int64_t retimed_first_ns(struct cursor *cursor)
{
	struct retimed *retimed = (struct retimed *)cursor;
	int64_t ns = retimed->inner->ops->first_ns(retimed->inner);

	time_follow(retimed);
	return clock_to_common(retimed->map, ns);
}

static int64_t retimed_end_ns(struct cursor *cursor)
{
	struct retimed *retimed = (struct retimed *)cursor;

	return clock_to_common(retimed->map, retimed->inner->ops->end_ns(retimed->inner));
}

static void retimed_free(struct cursor *cursor)
{
	struct retimed *retimed = (struct retimed *)cursor;

	retimed->inner->ops->free(retimed->inner);
	g_array_unref(retimed->marks);
	free(retimed);
}

struct cursor *cursor_retime(struct cursor *inner, const struct clock_map *map)
{
	static const struct cursor_ops ops = { retimed_step, retimed_first_ns, retimed_end_ns,
					       retimed_free };
	struct retimed *retimed;

	if (!map || !map->knots->len)
		return inner;
	retimed = NEW(struct retimed);
	*retimed = (struct retimed){
		.cursor = { .time_ns = INT64_MIN,
			    .run.stream = inner->run.stream,
			    .ops = &ops,
			    .reading = inner->reading },
		.inner = inner,
		.map = map,
		.marks = g_array_new(false, false, sizeof(struct event_mark)),
	};
	time_follow(retimed);
	return &retimed->cursor;
}
