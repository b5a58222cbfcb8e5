// SPDX-License-Identifier: MIT
/* Turns spans and system calls into slices, and a program's other events into instants. */
#include <inttypes.h>

#include "tools/export/exporter.h"

/* Perfetto pairs the wrong ends past 255 levels on a track, and an instant takes one of those. */
#define TRACK_LEVELS 254

/* What a span's label was called when it was interned. --names may rename a label. */
struct label_name {
	uint32_t id;
	char text[];
};

static void begin_write(struct exporter *exporter, uint32_t track, struct open_slice slice,
			const struct event *event)
{
	perfetto_slice(&exporter->perfetto,
		       &(struct slice){
			       .track = track,
			       .edge = SLICE_BEGIN,
			       .time_ns = exporter->events.last_ns,
			       .name = slice.name,
			       .category = slice.mark ? CATEGORY_SPAN : CATEGORY_SYSCALL,
			       .fields = event ? fields_annotate(&exporter->fields, event) : NULL,
		       });
}

static void end_write(struct exporter *exporter, uint32_t track, const struct event *event)
{
	perfetto_slice(&exporter->perfetto,
		       &(struct slice){
			       .track = track,
			       .edge = SLICE_END,
			       .time_ns = exporter->events.last_ns,
			       .fields = event ? fields_annotate(&exporter->fields, event) : NULL,
		       });
}

/* The instant has the ends of the flows that the event began or ended. */
static void instant_write(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	struct slices *slices = &exporter->slices;

	if (!actor && !slices->kernel_track)
		slices->kernel_track =
			perfetto_named_track(&exporter->perfetto, 0, "kernel", false);
	perfetto_slice(&exporter->perfetto,
		       &(struct slice){
			       .track = actor ? actor_track(exporter, actor) : slices->kernel_track,
			       .edge = SLICE_INSTANT,
			       .time_ns = event->time_ns,
			       .name = fields_shape(&exporter->fields, event)->name,
			       .category = CATEGORY_EVENT,
			       .fields = fields_annotate(&exporter->fields, event),
			       .flows = (const void *)slices->flows->data,
			       .nr_flows = slices->flows->len,
		       });
	if (slices->flows->len)
		g_array_set_size(slices->flows, 0);
}

static uint32_t deep_track(struct exporter *exporter, struct actor *actor, uint64_t level)
{
	uint64_t index = level / TRACK_LEVELS - 1;

	if (!actor->deep_tracks)
		actor->deep_tracks = g_array_new(false, false, sizeof(uint32_t));
	if (index == actor->deep_tracks->len) {
		g_autofree char *name = g_strdup_printf("from depth %" PRIu64, level);
		uint32_t track =
			perfetto_named_track(&exporter->perfetto, actor->track, name, false);

		g_array_append_val(actor->deep_tracks, track);
	}
	return g_array_index(actor->deep_tracks, uint32_t, index);
}

/* Returns the track of the actor's open slice at @index. */
static inline uint32_t track_at(struct exporter *exporter, struct actor *actor, unsigned int index)
{
	uint64_t level = actor->nr_abandoned + index;

	return level < TRACK_LEVELS ? actor_track(exporter, actor) :
				      deep_track(exporter, actor, level);
}

static void slice_push(struct exporter *exporter, struct actor *actor, struct open_slice slice,
		       const struct event *event)
{
	if (actor->nr_slices == actor->max_slices) {
		actor->max_slices = 2 * actor->max_slices + 4;
		actor->slices = g_renew(struct open_slice, actor->slices, actor->max_slices);
	}
	begin_write(exporter, track_at(exporter, actor, actor->nr_slices), slice, event);
	actor->slices[actor->nr_slices++] = slice;
}

/*
 * Ends the slice with @mark. Perfetto's slices must nest, so a slice that began inside this one and
 * is still open is cut in two.
 */
static void slice_pop(struct exporter *exporter, struct actor *actor, uint64_t mark,
		      const struct event *event)
{
	unsigned int depth = actor->nr_slices;

	while (depth && actor->slices[depth - 1].mark != mark)
		depth--;
	if (!depth)
		return;
	for (unsigned int i = depth; i < actor->nr_slices; i++)
		end_write(exporter, track_at(exporter, actor, i), NULL);
	end_write(exporter, track_at(exporter, actor, depth - 1), event);
	for (unsigned int i = depth; i < actor->nr_slices; i++) {
		actor->slices[i - 1] = actor->slices[i];
		begin_write(exporter, track_at(exporter, actor, i - 1), actor->slices[i], NULL);
	}
	actor->nr_slices--;
}

/*
 * Ends the slice of an unfinished span. The outermost of several slices stays open, because ending
 * it would cut all the others in two.
 */
static void slice_abandon(struct exporter *exporter, struct actor *actor, uint64_t mark)
{
	if (actor->nr_slices == 1 || actor->slices[0].mark != mark) {
		slice_pop(exporter, actor, mark, NULL);
		return;
	}
	actor->nr_slices--;
	actor->nr_abandoned++;
	memmove(actor->slices, actor->slices + 1, actor->nr_slices * sizeof(*actor->slices));
}

static uint32_t span_name(struct exporter *exporter, const struct span *span)
{
	struct span_label *label = span->label;
	struct label_name *name = label->data;

	if (name && (!exporter->spans.found_naming || !strcmp(name->text, label->name)))
		return name->id;
	name = label->data = g_realloc(name, sizeof(*name) + strlen(label->name) + 1);
	memcpy(name->text, label->name, strlen(label->name) + 1);
	name->id = perfetto_name(&exporter->perfetto, INTERN_EVENT_NAME, label->name);
	return name->id;
}

static GArray *free_tracks_of(struct exporter *exporter, const struct span_kind *kind)
{
	GArray *tracks = g_hash_table_lookup(exporter->slices.free_tracks, kind);

	if (!tracks) {
		tracks = g_array_new(false, false, sizeof(uint32_t));
		g_hash_table_insert(exporter->slices.free_tracks, (void *)kind, tracks);
	}
	return tracks;
}

/*
 * Tasks and spans that cross threads overlap freely, so each has a track to itself while it lasts.
 * Its mark is the id of its flow, with the track in the low half.
 */
static void keyed_open(struct exporter *exporter, struct span *span)
{
	GArray *tracks = free_tracks_of(exporter, span->kind);
	struct flow_end tail;
	uint32_t track;

	if (tracks->len) {
		track = g_array_index(tracks, uint32_t, tracks->len - 1);
		g_array_set_size(tracks, tracks->len - 1);
	} else {
		track = perfetto_named_track(&exporter->perfetto, 0, span->kind->name, false);
	}
	span->mark = perfetto_new_flow(&exporter->perfetto) | track;
	tail = (struct flow_end){ span->mark, false };
	g_array_append_val(exporter->slices.flows, tail);
	begin_write(exporter, track, (struct open_slice){ span->mark, span_name(exporter, span) },
		    &span->begin);
}

/* Perfetto draws one length, so the slice has the limits of the true one beside its fields. */
static void crossing_end_write(struct exporter *exporter, uint32_t track, const struct span *span,
			       const struct event *end)
{
	struct range range = range_round(span_range(span, end));

	fields_annotate(&exporter->fields, end);
	fields_add_number(&exporter->fields, "weft_least_ns", range.least_ns);
	fields_add_number(&exporter->fields, "weft_most_ns", range.most_ns);
	perfetto_slice(&exporter->perfetto, &(struct slice){ .track = track,
							     .edge = SLICE_END,
							     .time_ns = exporter->events.last_ns,
							     .fields = &exporter->fields.encoded });
}

static void keyed_close(struct exporter *exporter, const struct span *span, const struct event *end)
{
	struct flow_end head = { span->mark, true };
	uint32_t track = (uint32_t)span->mark;

	if (end && end->type->machine != span->thread->machine)
		crossing_end_write(exporter, track, span, end);
	else
		end_write(exporter, track, end);
	g_array_append_val(free_tracks_of(exporter, span->kind), track);
	if (end)
		g_array_append_val(exporter->slices.flows, head);
}

static void span_stack(struct exporter *exporter, struct span *span, const struct event *event)
{
	span->mark = ++exporter->slices.last_mark;
	slice_push(exporter, (struct actor *)span->owner,
		   (struct open_slice){ span->mark, span_name(exporter, span) }, event);
}

static void span_opened(struct span *span, void *data)
{
	struct exporter *exporter = data;

	if (span->is_unaligned)
		return;
	exporter->slices.in_span = true;
	if (span->sort >= SORT_TASK)
		keyed_open(exporter, span);
	else
		span_stack(exporter, span, &span->begin);
}

/* A coroutine or a fiber has a slice for each time that it runs. */
static void span_moved(struct span *span, void *data)
{
	struct exporter *exporter = data;

	exporter->slices.in_span |= span->is_task;
	if (span->place == PLACE_STACK)
		span_stack(exporter, span, NULL);
	else
		slice_pop(exporter, (struct actor *)span->owner, span->mark, NULL);
}

static void span_closed(struct span *span, const struct event *end, struct thread *thread,
			void *data)
{
	struct exporter *exporter = data;

	if (span->lacks_beginning || span->is_unaligned)
		return;
	exporter->slices.in_span |= end != NULL;
	if (span->sort >= SORT_TASK) {
		keyed_close(exporter, span, end);
	} else if (span->place == PLACE_STACK && end) {
		/* The end of a call only repeats the fields of its start. */
		slice_pop(exporter, (struct actor *)span->owner, span->mark,
			  span->kind->pair || !end->type->meaning ? end : NULL);
	} else if (span->place == PLACE_STACK) {
		slice_abandon(exporter, (struct actor *)span->owner, span->mark);
	}
}

void slices_init(struct exporter *exporter)
{
	exporter->slices.free_tracks = g_hash_table_new(NULL, NULL);
	exporter->slices.flows = g_array_new(false, false, sizeof(struct flow_end));
	exporter->spans.opened = span_opened;
	exporter->spans.closed = span_closed;
	exporter->spans.moved = span_moved;
	exporter->spans.data = exporter;
	spans_init(&exporter->spans);
}

/* Returns the interned name of the system call that the thread is in, or 0. */
static uint32_t open_call(const struct actor *actor)
{
	const struct open_slice *top =
		actor->nr_slices ? &actor->slices[actor->nr_slices - 1] : NULL;

	return top && !top->mark ? top->name : 0;
}

/* System calls are slices like spans: Perfetto's own form of them needs numbers, not names. */
static void call_take(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	uint32_t call = fields_shape(&exporter->fields, event)->call;
	bool is_entry = event->type->meaning == MEANING_SYSCALL_ENTRY;
	bool is_paired = !is_entry && open_call(actor) == call;

	/* Some calls never return, and the exit of another may be lost. */
	if (open_call(actor))
		slice_pop(exporter, actor, 0, is_paired ? event : NULL);
	spans_take(&exporter->spans, event, &actor->base.thread);
	if (exporter->slices.flows->len || (!is_entry && !is_paired))
		instant_write(exporter, event, actor);
	if (is_entry)
		slice_push(exporter, actor, (struct open_slice){ 0, call }, event);
}

void slices_take(struct exporter *exporter, const struct event *event, struct actor *actor)
{
	const struct event_type *type = event->type;

	if (actor && meaning_is_call(type->meaning)) {
		call_take(exporter, event, actor);
		return;
	}
	if (actor && !type->kernel && open_call(actor) && !event_is_replayed(event))
		slice_pop(exporter, actor, 0, NULL);
	exporter->slices.in_span = false;
	spans_take(&exporter->spans, event, (struct thread *)actor);
	if (type->kernel && event->cpu >= 0) {
		/* A flow must not lead to the thread that an interrupt happened to land on. */
		if (exporter->slices.flows->len)
			instant_write(exporter, event, waker_find(exporter, event, actor).actor);
	} else if (!exporter->slices.in_span || exporter->slices.flows->len) {
		instant_write(exporter, event, actor);
	}
}
