// SPDX-License-Identifier: MIT
/* Where open spans are kept, and what becomes of each. */
#include "tools/spans/frames.h"
#include "tools/spans/pairing.h"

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

struct span *outer_find(const struct span *span)
{
	struct span *outer = span->below;

	while (outer && outer->label != span->label)
		outer = outer->label_bits & span->label->bit ? outer->below : NULL;
	return outer && outer->begin_ns <= span->begin_ns ? outer : NULL;
}

void outer_tell(struct span *span, int64_t counted_ns)
{
	struct span *outer = outer_find(span);

	if (outer)
		outer_add(outer, span, counted_ns, span->outcome == SPAN_FINISHED);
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
	if (!outer && !(span->extra && span->extra->inner_by_label))
		return;
	span->inner_ns = *inner_of(span, span->label);
	if (span->outcome == SPAN_FINISHED)
		*inner_of(span, span->label) = span->end_ns - span->begin_ns;
	g_hash_table_iter_init(&walk, span->extra->inner_by_label);
	while (outer && g_hash_table_iter_next(&walk, &label, &ns))
		*inner_of(outer, label) += *(int64_t *)ns;
}

static void identity_forget(struct spans *spans, const struct span *span)
{
	if (g_hash_table_lookup(spans->by_identity, &span->key) == span)
		g_hash_table_remove(spans->by_identity, &span->key);
}

/*
 * An earlier span with the same identity can have no end now. It stays where it is until its
 * process ends, because a caller may be walking through it.
 */
static void identity_keep(struct spans *spans, struct span *span)
{
	struct span *twin = g_hash_table_lookup(spans->by_identity, &span->key);

	if (twin && twin->place == PLACE_FREE)
		twin->place = PLACE_PARKED;
	g_hash_table_replace(spans->by_identity, &span->key, span);
}

/* Each span is visited once, since all those below a visited one have been visited too. */
void blocks_index(struct spans *spans)
{
	for (struct span_thread *thread; (thread = spans->unindexed);) {
		struct span *span = thread->top, *lowest = NULL;

		spans->unindexed = thread->next_unindexed;
		thread->is_unindexed = false;
		for (; span && !span->is_indexed; span = span->below)
			lowest = span;
		for (span = lowest; span; span = span->above) {
			span->is_indexed = true;
			/* With this, it does not end by the quick way. */
			if (span->sort == SORT_BLOCK && extra_of(span))
				identity_keep(spans, span);
		}
	}
}

/* Takes the span out from between its neighbours, and leaves @span->below as it is. */
static void span_unlink(struct spans *spans, struct span *span, int64_t now_ns)
{
	struct span_thread *owner = span->owner;

	if (span->extra && (span->sort == SORT_BLOCK || span->sort == SORT_TASK))
		identity_forget(spans, span);
	span->is_indexed = false;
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
}

void span_loosen(struct spans *spans, struct span *span, enum span_place place, int64_t now_ns)
{
	bool was_stacked = span->sort < SORT_TASK;

	if (was_stacked) {
		span->lacks_self |= span->place == PLACE_STACK && span->above;
		span_unlink(spans, span, now_ns);
		span->outcome = SPAN_OPEN;
		span->is_awaited = has_sure_outer(span);
		if (!span->is_provisional)
			outer_tell(span, span->inner_ns);
	}
	if (place == PLACE_PARKED) {
		span->lacks_self = span->was_parked = true;
		/* A span whose end may have been lost does not show that ends go unrecorded. */
		span->kind->was_left |= !span_was_blind(span, NULL);
		if (span->below)
			span->below->lacks_self = true;
		if (span->below && span->below->node == span->node)
			span->below->folded_ns += span->folded_ns;
		span->folded_ns = 0;
	}
	span->below = span->above = NULL;
	span->place = (uint8_t)place;
	extra_of(span)->link = (GList){ .data = span };
	g_queue_push_tail_link(&span->owner->loose, &span->extra->link);
	span->has_link = true;
	if (was_stacked && spans->moved)
		spans->moved(span, spans->data);
	if (span->sort == SORT_BLOCK || span->sort == SORT_TASK)
		identity_keep(spans, span);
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
	blocks_note(spans, thread);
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

static bool names_no_thread(const struct event *event)
{
	return !event->type->kernel && !event->type->contexts[CONTEXT_VTID].member &&
	       !event->type->identity.member;
}

bool span_was_blind(const struct span *span, const struct event *end)
{
	/* Only the kernel's events say whose such a pair is. */
	if (span->sort <= SORT_CALL && names_no_thread(&span->begin) &&
	    machine_was_blind(span->thread->machine, true, span->begin_ns))
		return true;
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

	span->lacks_stays =
		was_blind && (span->was_parked || (span->is_task && span->sort == SORT_BLOCK));
	span->lacks_self |= was_blind || span->is_early || span->sort >= SORT_TASK;
	if (span->outcome == SPAN_UNPAIRED) {
		if (was_blind && span->unpairing == UNPAIRED_LEFT)
			span->unpairing = UNPAIRED_LOSS;
		else if (span->is_unaligned)
			span->unpairing = UNPAIRED_UNALIGNED;
	} else if (was_blind && !(is_identified && end)) {
		span->outcome = SPAN_UNPAIRED;
		span->unpairing = UNPAIRED_LOSS;
	} else if (span->is_unsure || span->is_unaligned) {
		span->outcome = SPAN_UNPAIRED;
		span->unpairing = span->is_unaligned ? UNPAIRED_UNALIGNED : UNPAIRED_UNSURE;
	} else if (span->is_early && end) {
		span->outcome = SPAN_EARLY;
	}
	if (span->outcome != SPAN_UNPAIRED)
		return;
	span->kind->nr_unpaired[span->unpairing]++;
	if (span->below)
		span->below->lacks_self = true;
}

static void keyed_forget(struct spans *spans, struct span *span)
{
	struct span *first = g_hash_table_lookup(spans->by_key, span->extra->key);
	struct span *next = span->extra->namesake;

	if (first != span) {
		while (first->extra->namesake != span)
			first = first->extra->namesake;
		first->extra->namesake = next;
	} else if (next) {
		g_hash_table_replace(spans->by_key, next->extra->key, next);
	} else {
		g_hash_table_remove(spans->by_key, span->extra->key);
	}
}

bool has_sure_outer(const struct span *span)
{
	const struct span *outer = outer_find(span);

	return outer && !outer->is_unsure && !span_was_blind(outer, NULL);
}

/* @span->end_ns must be set already if there is no @end. */
void span_close(struct spans *spans, struct span *span, enum span_outcome outcome,
		const struct event *end, struct span_thread *thread)
{
	if (end)
		span->end_ns = end->time_ns;
	/* A jump may have left what is still open inside it, and nothing says when. */
	span->lacks_self |= end && span->place == PLACE_STACK && span->above;
	/* A fiber may have been switched out for any part of the time that it lay on this one. */
	if (span->is_elsewhere && span->place == PLACE_STACK && span->below &&
	    !span->below->is_elsewhere)
		span->below->lacks_self = true;
	span_unlink(spans, span, span->end_ns);
	if (span->sort == SORT_KEYED)
		keyed_forget(spans, span);
	if (span->stack)
		frame_forget(spans, span);
	span->kind->nr_pairs_open -= span->sort == SORT_PAIR;
	if (span->sort == SORT_PAIR && span->kind->nr_pairs_stale && span_was_blind(span, end))
		span->kind->nr_pairs_stale--;
	span->outcome = (uint8_t)outcome;
	outcome_judge(spans, span, end);
	if (span->is_provisional) {
		provisional_settle(spans, span, end);
	} else {
		outer_tell(span, span->outcome == SPAN_FINISHED ? span->end_ns - span->begin_ns :
								  span->inner_ns);
		/* Of open spans that nest, the outermost has the time of them all. */
		if (span->outcome == SPAN_OPEN && (span->is_awaited || has_sure_outer(span)))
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

/* Whether the report has seen the span's process from its start. */
static bool was_born(const struct spans *spans, const struct span *span)
{
	const struct process *process = span->thread->process;
	int64_t blind_ns = span->thread->machine->blind[span->begin.type->kernel].until_ns;

	return process && process->is_born &&
	       process->first_ns >= MAX(spans->events->window.begin_ns, blind_ns);
}

bool thread_inherits(const struct spans *spans, const struct span_thread *thread)
{
	const struct process *process = thread->thread.process;

	return process && process->is_forked &&
	       process->first_ns >= spans->events->window.begin_ns &&
	       !machine_was_blind(process->machine, false, process->first_ns);
}

void span_count_alone(struct spans *spans, struct span_kind *kind, struct span_label *label,
		      const struct event *event, struct span_thread *thread, enum unpairing why,
		      bool may_be_early)
{
	const struct blindness *blind = &event->type->machine->blind[event->type->kernel];
	struct span *span = span_new(spans, kind, label, event, thread, SORT_TASK);
	enum weft_span_mode mode = weft_span_mode(event_identity(event));

	if (why == UNPAIRED_UNBEGUN &&
	    (blind->lost_until_ns != INT64_MIN || event->time_ns <= blind->until_ns))
		why = UNPAIRED_LOSS;
	if (why == UNPAIRED_UNBEGUN && names_no_thread(event) &&
	    event->type->machine->blind[true].lost_until_ns != INT64_MIN)
		why = UNPAIRED_LOSS;
	/* Its beginning may be one that could not be given to a thread. */
	may_be_early &= !(kind->lacked_ids && names_no_thread(event));
	span->below = NULL;
	span->place = PLACE_FREE;
	span->lacks_self = span->lacks_beginning = true;
	span->is_task = mode == WEFT_SPAN_TASK || mode == WEFT_SPAN_MOVED;
	span->end_ns = event->time_ns;
	span->unpairing = (uint8_t)why;
	span->outcome = SPAN_UNPAIRED;
	if (may_be_early && why == UNPAIRED_UNBEGUN && !was_born(spans, span) &&
	    !kind->doubts_early && !label->is_distrusted) {
		span->outcome = SPAN_EARLY;
		span->begin_ns = early_begin_ns(spans, span);
	} else {
		kind->nr_unpaired[why]++;
		if (thread->top && !span->is_task && !(kind->pair && kind->pair->begin_key))
			thread->top->lacks_self = true;
	}
	spans->closed(span, event, &thread->thread, spans->data);
	span_free(spans, span);
}

void span_make_early(struct spans *spans, struct span *span)
{
	const struct blindness *blind = &span->thread->machine->blind[false];

	span->is_early = true;
	if (blind->lost_until_ns == INT64_MIN && !was_born(spans, span))
		span->begin_ns = early_begin_ns(spans, span);
}
