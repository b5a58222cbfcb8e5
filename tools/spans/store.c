// SPDX-License-Identifier: MIT
/* Where open spans are kept, and what becomes of each. */
#include "tools/spans/pairing.h"

static bool thread_is_busy(const struct thread *thread)
{
	return ((const struct span_thread *)thread)->top;
}

void spans_init(struct spans *spans)
{
	if (!spans->distrusted)
		spans->distrusted = g_hash_table_new(NULL, NULL);
	spans->by_identity = g_hash_table_new(g_int64_hash, g_int64_equal);
	spans->by_key = g_hash_table_new(g_str_hash, g_str_equal);
	spans->threads->thread_ended = spans_end_thread;
	spans->threads->process_ended = spans_end_process;
	spans->threads->is_busy = thread_is_busy;
	spans->threads->data = spans;
	span_names_init(spans);
	span_kinds_init(spans);
	frames_init(spans);
}

void spans_distrust(struct spans *spans, const void *token)
{
	spans->found_contradiction |= g_hash_table_add(spans->distrusted, (void *)token);
}

/* Gives up the older half of the thread's spans, so that it is not walked again soon. */
static void room_make(struct spans *spans, struct span_thread *thread)
{
	struct span *bottom = thread->top;
	uint64_t depth = 0;

	for (guint left = thread->loose.length / 2; left; left--)
		span_unpair(spans, thread->loose.head->data, UNPAIRED_LEFT);
	for (; bottom && bottom->below; bottom = bottom->below)
		depth++;
	for (depth /= 2; depth; depth--) {
		bottom = bottom->above;
		span_unpair(spans, bottom->below, UNPAIRED_LEFT);
	}
	spans->was_full |= spans->free_spans != NULL;
}

struct span *span_allocate(struct spans *spans, struct span_thread *thread)
{
	if (spans->nr_allocated >= MAX_OPEN_SPANS)
		room_make(spans, thread);
	if (spans->free_spans)
		return spans->free_spans;
	spans->nr_allocated++;
	return g_new0(struct span, 1);
}

static struct span_extra *extra_of(struct span *span)
{
	if (!span->extra)
		span->extra = g_new0(struct span_extra, 1);
	return span->extra;
}

void span_split(struct spans *spans, struct span *span)
{
	struct span_label *part = split_label(spans, span->label, &span->begin);

	span->is_provisional = !part;
	if (part)
		span->label = part;
}

static struct span *outer_find(const struct span *span)
{
	struct span *outer = span->below;

	while (outer && outer->label != span->label)
		outer = outer->label_bits & span->label->bit ? outer->below : NULL;
	return outer && outer->begin_ns <= span->begin_ns ? outer : NULL;
}

void outer_tell(struct span *span, int64_t counted_ns)
{
	struct span *outer = outer_find(span);

	if (!outer)
		return;
	outer->inner_ns += counted_ns - span->passed_ns;
	outer->inner_sites |= span->inner_sites;
	if (span->sort == SORT_CALL && span->outcome == SPAN_FINISHED)
		outer->inner_sites |= site_bit(span->call_site);
	span->passed_ns = counted_ns;
}

static int64_t *inner_of(struct span *span, struct span_label *label)
{
	GHashTable **table = &extra_of(span)->inner_by_label;

	if (!*table)
		*table = g_hash_table_new_full(NULL, NULL, NULL, g_free);
	if (!g_hash_table_contains(*table, label))
		g_hash_table_insert(*table, label, g_new0(int64_t, 1));
	return g_hash_table_lookup(*table, label);
}

/* Only now is the span's row known, so the time inside it has been kept for each row. */
static void provisional_settle(struct spans *spans, struct span *span, const struct event *end)
{
	struct span_label *part = end ? split_label(spans, span->label, end) : NULL;
	struct span *outer = outer_find(span);
	void *label, *ns;
	GHashTableIter walk;

	span->label = part ? part : span->label;
	span->inner_ns = *inner_of(span, span->label);
	if (span->outcome == SPAN_FINISHED)
		*inner_of(span, span->label) = span->end_ns - span->begin_ns;
	g_hash_table_iter_init(&walk, span->extra->inner_by_label);
	while (outer && g_hash_table_iter_next(&walk, &label, &ns))
		*inner_of(outer, label) += *(int64_t *)ns;
}

/* Takes the span out from between its neighbours, and leaves @span->below as it is. */
static void span_unlink(struct spans *spans, struct span *span, int64_t now_ns)
{
	struct span_thread *owner = span->owner;

	if (span->place == PLACE_STACK && !span->above) {
		stack_pop(owner, span, MAX(now_ns, owner->top_ns));
		return;
	}
	if (span->above)
		span->above->below = span->below;
	if (span->below)
		span->below->above = span->above;
	if (span->place == PLACE_STACK) {
		span->stacked_ns += now_ns;
		return;
	}
	span->below = NULL;
	if (span->has_link)
		g_queue_unlink(&owner->loose, &span->extra->link);
	span->has_link = false;
	if (span->sort == SORT_BLOCK || span->sort == SORT_TASK)
		g_hash_table_remove(spans->by_identity, &span->key);
}

void span_loosen(struct spans *spans, struct span *span, enum span_place place, int64_t now_ns)
{
	bool was_stacked = span->sort < SORT_TASK;
	struct span *twin;

	if (was_stacked) {
		span_unlink(spans, span, now_ns);
		span->outcome = SPAN_OPEN;
		if (!span->is_provisional)
			outer_tell(span, span->inner_ns);
	}
	if (place == PLACE_PARKED) {
		span->lacks_self = span->was_parked = span->kind->was_left = true;
		if (span->below)
			span->below->lacks_self = true;
	}
	span->below = span->above = NULL;
	span->place = (uint8_t)place;
	extra_of(span)->link = (GList){ .data = span };
	g_queue_push_tail_link(&span->owner->loose, &span->extra->link);
	span->has_link = true;
	if (was_stacked && spans->moved)
		spans->moved(span, spans->data);
	if (span->sort != SORT_BLOCK && span->sort != SORT_TASK)
		return;
	twin = g_hash_table_lookup(spans->by_identity, &span->key);
	if (twin)
		span_unpair(spans, twin, UNPAIRED_LEFT);
	g_hash_table_replace(spans->by_identity, &span->key, span);
}

void spans_park(struct spans *spans, struct span *last, unsigned int sorts, int64_t now_ns)
{
	const struct span *stop = last->below;
	struct span *parked = NULL;

	for (struct span *span = last->owner->top, *next; span != stop; span = next) {
		next = span->below;
		if (!(sorts & 1U << span->sort))
			continue;
		/* Nothing could tell the exit of such a call, if one came. */
		if (span->sort == SORT_CALL && !span->stack) {
			span_unpair(spans, span, UNPAIRED_LEFT);
			continue;
		}
		if (parked && parked->sort == span->sort && parked->key == span->key &&
		    span->sort == SORT_BLOCK)
			parked = NULL;
		span_loosen(spans, span, PLACE_PARKED, now_ns);
		span->above = parked;
		if (parked)
			parked->below = span;
		parked = span;
	}
}

void span_restack(struct spans *spans, struct span *span, struct span_thread *thread,
		  int64_t now_ns)
{
	struct span *next = span;

	if (span->above)
		span->above->below = NULL;
	span->above = NULL;
	while (next->below)
		next = next->below;
	while (next) {
		span = next;
		next = span->above;
		span_unlink(spans, span, now_ns);
		span->owner = thread;
		stack_push(thread, span, now_ns);
		if (spans->moved)
			spans->moved(span, spans->data);
	}
}

/* Whether events may be missing that would have given the span another end, or none. */
static bool span_was_blind(const struct span *span, const struct event *end)
{
	return machine_was_blind(span->thread->machine, span->begin.type->kernel, span->begin_ns) ||
	       (end && machine_was_blind(end->type->machine, end->type->kernel, span->begin_ns));
}

/* Returns where the part of an early span begins that is known to be inside it. */
static int64_t early_begin_ns(struct spans *spans, const struct span *span)
{
	int64_t ns = MAX(thread_existing_ns(spans->threads, span->thread),
			 span->thread->machine->blind[span->begin.type->kernel].until_ns);

	return MIN(ns, span->begin.time_ns);
}

static void outcome_judge(struct spans *spans, struct span *span, const struct event *end)
{
	bool is_identified = span->sort == SORT_BLOCK || span->sort == SORT_TASK;
	bool was_blind = span_was_blind(span, end);

	span->lacks_self |= was_blind || span->is_early || span->sort >= SORT_TASK;
	if (span->outcome == SPAN_UNPAIRED) {
		if (was_blind && span->unpairing == UNPAIRED_LEFT)
			span->unpairing = UNPAIRED_LOSS;
	} else if (was_blind && !(is_identified && end)) {
		span->outcome = SPAN_UNPAIRED;
		span->unpairing = UNPAIRED_LOSS;
	} else if (span->is_unsure) {
		span->outcome = SPAN_UNPAIRED;
		span->unpairing = UNPAIRED_UNSURE;
	} else if (span->is_early && end) {
		span->outcome = SPAN_EARLY;
	}
	if (span->outcome != SPAN_UNPAIRED)
		return;
	span->kind->nr_unpaired[span->unpairing]++;
	if (span->below)
		span->below->lacks_self = true;
}

/* @span->end_ns must be set already if there is no @end. */
void span_close(struct spans *spans, struct span *span, enum span_outcome outcome,
		const struct event *end, struct span_thread *thread)
{
	if (end)
		span->end_ns = end->time_ns;
	span_unlink(spans, span, span->end_ns);
	if (span->sort == SORT_KEYED)
		keyed_forget(spans, span);
	if (span->stack)
		frame_forget(spans, span);
	span->kind->nr_pairs_open -= span->sort == SORT_PAIR;
	span->outcome = (uint8_t)outcome;
	outcome_judge(spans, span, end);
	if (span->is_provisional) {
		provisional_settle(spans, span, end);
	} else {
		outer_tell(span, span->outcome == SPAN_FINISHED ? span->end_ns - span->begin_ns :
								  span->inner_ns);
		/* Of open spans that nest, the outermost has the time of them all. */
		if (span->outcome == SPAN_OPEN && outer_find(span))
			span->inner_ns = span->end_ns - span->begin_ns;
	}
	spans->closed(span, end, thread ? &thread->thread : NULL, spans->data);
	if (span->extra) {
		g_free(span->extra->key);
		g_clear_pointer(&span->extra->inner_by_label, g_hash_table_unref);
		g_free(span->extra);
	}
	span_free(spans, span);
}

void span_unpair(struct spans *spans, struct span *span, enum unpairing why)
{
	span->unpairing = (uint8_t)why;
	span->end_ns = span->place == PLACE_STACK ? span->owner->top_ns : span->begin_ns;
	span_close(spans, span, SPAN_UNPAIRED, NULL, NULL);
}

void span_count_alone(struct spans *spans, struct span_kind *kind, struct span_label *label,
		      const struct event *event, struct span_thread *thread, enum unpairing why,
		      bool may_be_early)
{
	const struct blindness *blind = &event->type->machine->blind[event->type->kernel];
	const struct process *process = thread->thread.process;
	struct span *span = span_new(spans, kind, label, event, thread, SORT_TASK);
	bool was_born = process && process->is_born &&
			process->first_ns >= MAX(spans->events->window.begin_ns, blind->until_ns);

	if (why == UNPAIRED_UNBEGUN &&
	    (blind->lost_until_ns != INT64_MIN || event->time_ns <= blind->until_ns))
		why = UNPAIRED_LOSS;
	span->below = NULL;
	span->place = PLACE_FREE;
	span->lacks_self = span->lacks_beginning = true;
	span->end_ns = event->time_ns;
	span->unpairing = (uint8_t)why;
	span->outcome = SPAN_UNPAIRED;
	if (may_be_early && why == UNPAIRED_UNBEGUN && !was_born && !kind->doubts_early &&
	    !label->is_distrusted) {
		span->outcome = SPAN_EARLY;
		span->begin_ns = early_begin_ns(spans, span);
	} else {
		kind->nr_unpaired[why]++;
		if (thread->top)
			thread->top->lacks_self = true;
	}
	spans->closed(span, event, &thread->thread, spans->data);
	span_free(spans, span);
}

void span_make_early(struct spans *spans, struct span *span)
{
	const struct blindness *blind = &span->thread->machine->blind[false];

	span->is_early = true;
	if (blind->lost_until_ns == INT64_MIN && !span->thread->process->is_born)
		span->begin_ns = early_begin_ns(spans, span);
}

/* With no end anywhere in the trace, a span that began again shows that ends were not recorded. So
 * does a filter, which no end passes. */
static bool lacks_all_ends(const struct spans *spans, const struct span *span)
{
	const struct span_kind *kind = span->kind;

	if (kind->pair && !strcmp(kind->pair->begin, kind->pair->end))
		return true;
	return !kind->has_ends &&
	       (kind->was_left || span->sort == SORT_KEYED || spans->events->lives.is_selective);
}

/* Closes a span that has no end, now that nothing can end it. */
static void span_outlive(struct spans *spans, struct span *span)
{
	const struct thread *thread = &span->owner->thread;
	enum fate fate = thread->process ? thread->process->fate : FATE_ENDED;
	bool crosses = span->sort == SORT_KEYED && span->kind->pair && span->kind->pair->begin_key;

	if (span->sort == SORT_PAIR && !span->kind->has_ends && outer_find(span))
		span->kind->was_left = true;
	if (span->sort == SORT_PAIR && span->begin_ns <= span->kind->suspect_ns &&
	    !span_was_blind(span, NULL))
		spans_distrust(spans, span->kind->name);
	if (span->place == PLACE_PARKED || (fate >= FATE_EXECED && !crosses) ||
	    lacks_all_ends(spans, span)) {
		span_unpair(spans, span, UNPAIRED_LEFT);
	} else if (spans->events->is_live && !spans->events->is_over) {
		/* Its end may be in a ring that has yet to be written. */
		span_unpair(spans, span, UNPAIRED_LOSS);
	} else {
		span->end_ns =
			crosses ? spans->events->last_ns : thread_alive_ns(spans->threads, thread);
		span->end_ns = MAX(span->end_ns, span->begin_ns);
		span_close(spans, span, SPAN_OPEN, NULL, NULL);
	}
}

void spans_end_thread(struct thread *thread, void *spans)
{
	struct span_thread *owner = (struct span_thread *)thread;

	while (owner->top)
		span_outlive(spans, owner->top);
	owner->first_identity = owner->early_identity = 0;
	owner->nr_notices = 0;
}

/* A span with a key may end in another process. */
void spans_end_process(struct process *process, void *spans)
{
	for (guint i = 0; i < process->threads->len; i++) {
		const struct span_thread *owner = process->threads->pdata[i];

		for (GList *link = owner->loose.head, *next; link; link = next) {
			next = link->next;
			if (((struct span *)link->data)->sort != SORT_KEYED)
				span_outlive(spans, link->data);
		}
	}
}

void spans_finish(struct spans *spans)
{
	for (guint i = 0; i < spans->threads->all->len; i++) {
		const struct span_thread *owner = spans->threads->all->pdata[i];

		while (owner->loose.head)
			span_outlive(spans, owner->loose.head->data);
	}
	for (guint i = 0; i < spans->kinds->len; i++)
		pairs_review(spans, spans->kinds->pdata[i]);
	span_names_settle(spans);
}

void spans_take_any(struct spans *spans, const struct event *event, struct thread *thread)
{
	struct span_uses *uses = event->type->span_uses;

	if (!uses)
		uses = event->type->span_uses = span_uses_find(spans, event->type);
	if (uses->names_values)
		span_names_take(spans, event);
	for (struct span_use *use = uses->items; thread && use < uses->items + uses->count; use++)
		use->take(spans, use, event, (struct span_thread *)thread);
}

void spans_recall(struct spans *spans, const struct event *event)
{
	if (!g_strcmp0(event->type->name, spans->choice->naming_event))
		span_names_take(spans, event);
}
