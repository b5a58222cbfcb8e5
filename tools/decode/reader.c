// SPDX-License-Identifier: MIT
#include "tools/decode/reader.h"

#include "tools/decode/direct.h"
#include "tools/decode/find.h"
#include "tools/decode/foreign.h"
#include "tools/decode/retime.h"

struct reader {
	struct reading reading;
	GPtrArray *cursors;
};

static void cursor_free(void *cursor)
{
	((struct cursor *)cursor)->ops->free(cursor);
}

static const struct clock_map *folder_map(const char *folder)
{
	g_autofree char *path = realpath(folder, NULL);

	for (guint i = 0; path && clock_maps && i < clock_maps->len; i++) {
		const struct clock_map *map = clock_maps->pdata[i];

		if (map->knots->len && g_hash_table_contains(map->folders, path))
			return map;
	}
	return NULL;
}

/* libbabeltrace2 merges by the dates, so each machine whose times are converted has its own. */
static bool foreign_add(struct reader *reader, GPtrArray *folders, bool needs_end)
{
	while (folders->len) {
		const struct clock_map *map = folder_map(folders->pdata[0]);
		g_autoptr(GPtrArray) own = g_ptr_array_new();
		struct cursor *cursor;

		for (guint i = 0; i < folders->len;) {
			if (!own->len || folder_map(folders->pdata[i]) == map)
				g_ptr_array_add(own, g_ptr_array_remove_index(folders, i));
			else
				i++;
		}
		cursor = foreign_open(&reader->reading, own, needs_end);
		if (!cursor)
			return false;
		g_ptr_array_add(reader->cursors, cursor_retime(cursor, map));
	}
	return true;
}

struct reader *reader_open(const char *root, const GPtrArray *folders,
			   const struct reader_hooks *hooks, bool needs_end, struct error *error)
{
	g_autoptr(GPtrArray) foreign = g_ptr_array_new();
	struct reader *reader = NEW(struct reader);

	reader->reading = (struct reading){
		.root = root, .hooks = hooks, .pool = pool_new(), .error = error
	};
	reader->cursors = g_ptr_array_new_with_free_func(cursor_free);
	if (!g_strcmp0(getenv("WEFT_READER"), "babeltrace")) {
		for (guint i = 0; i < folders->len; i++)
			g_ptr_array_add(foreign, ((struct trace_folder *)folders->pdata[i])->path);
	} else if (!direct_open(&reader->reading, folders, reader->cursors, foreign)) {
		(void)fail_as(
			error, READER_MOVED,
			"the trace's folders keep moving.\n      Stop its session, or name one chunk.");
		reader_close(reader);
		return NULL;
	}
	if (foreign_add(reader, foreign, needs_end))
		return reader;
	reader_close(reader);
	return NULL;
}

void reader_close(struct reader *reader)
{
	if (!reader)
		return;
	g_ptr_array_unref(reader->cursors);
	ahead_end(&reader->reading.ahead);
	g_ptr_array_unref(reader->reading.pool);
	free(reader);
}

static bool is_before(const struct cursor *a, const struct cursor *b)
{
	return a->time_ns < b->time_ns || (a->time_ns == b->time_ns && a->rank < b->rank);
}

static int cursor_compare(const void *a, const void *b)
{
	struct cursor *const *left = a, *const *right = b;

	return is_before(*right, *left) - is_before(*left, *right);
}

/* A sorted array is also a heap. The caller frees it. */
static struct cursor **cursors_sort(const struct reader *reader)
{
	guint count = reader->cursors->len;
	struct cursor **sorted = g_new(struct cursor *, count + 1);

	for (guint i = 0; i < count; i++) {
		sorted[i] = reader->cursors->pdata[i];
		sorted[i]->rank = i;
	}
	qsort(sorted, count, sizeof(struct cursor *), cursor_compare);
	return sorted;
}

int64_t reader_first_ns(struct reader *reader)
{
	g_autofree struct cursor **sorted = cursors_sort(reader);
	int64_t first_ns = INT64_MAX;

	for (guint i = 0; i < reader->cursors->len && sorted[i]->time_ns < first_ns; i++) {
		int64_t ns = sorted[i]->ops->first_ns(sorted[i]);

		first_ns = MIN(first_ns, ns);
	}
	return first_ns;
}

int64_t reader_end_ns(struct reader *reader)
{
	int64_t end_ns = INT64_MIN;

	for (guint i = 0; i < reader->cursors->len; i++) {
		struct cursor *cursor = reader->cursors->pdata[i];
		int64_t ns = cursor->ops->end_ns(cursor);

		end_ns = MAX(end_ns, ns);
	}
	return end_ns;
}

int64_t reader_machine_end_ns(struct reader *reader, const struct trace_facts *trace)
{
	int64_t end_ns = INT64_MIN;

	for (guint i = 0; i < reader->cursors->len; i++) {
		struct cursor *cursor = reader->cursors->pdata[i];
		const struct trace_facts *own =
			cursor->run.stream ? cursor->run.stream->channel->trace : NULL;
		int64_t ns = own && own->host == trace->host && own->boot_id == trace->boot_id ?
				     cursor->ops->end_ns(cursor) :
				     INT64_MIN;

		end_ns = MAX(end_ns, ns);
	}
	return end_ns;
}

/* Moves the heap's first cursor down to its place. */
ALWAYS_INLINE void heap_settle(struct cursor **heap, size_t count)
{
	struct cursor *moved = heap[0];
	size_t at = 0;

	for (size_t child = 1; child < count; child = 2 * at + 1) {
		child += child + 1 < count && is_before(heap[child + 1], heap[child]);
		if (is_before(moved, heap[child]))
			break;
		heap[at] = heap[child];
		at = child;
	}
	heap[at] = moved;
}

/* Returns a time up to which all events of the heap's first cursor come before any other's. */
ALWAYS_INLINE int64_t heap_turn_ns(struct cursor *const *heap, size_t count)
{
	int64_t ns = count > 1 ? heap[1]->time_ns : INT64_MAX;

	if (count > 2)
		ns = MIN(ns, heap[2]->time_ns);
	return MAX(ns, INT64_MIN + 1) - 1;
}

int reader_run(struct reader *reader, int64_t begin_ns)
{
	g_autofree struct cursor **heap = cursors_sort(reader);
	const struct reader_hooks hooks = *reader->reading.hooks;

	reader->reading.begin_ns = begin_ns;
	for (size_t count = reader->cursors->len; count; heap_settle(heap, count)) {
		struct cursor *cursor = heap[0];
		struct event_run *run = &cursor->run;
		enum step step;

		if (likely(run->next != run->end)) {
			if (unlikely(!hooks.events(run, heap_turn_ns(heap, count), hooks.data)))
				return 0;
			if (likely(run->next != run->end))
				cursor->time_ns = run->next->time_ns;
			else
				cursor->time_ns = MAX(cursor->time_ns, run->end[-1].time_ns);
			continue;
		}
		step = cursor->ops->step(cursor);
		if (step == STEP_END)
			heap[0] = heap[--count];
		else if (step != STEP_MORE)
			return step == STEP_FAILED ? -1 : 0;
	}
	return 0;
}
