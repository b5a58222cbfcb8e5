// SPDX-License-Identifier: MIT
/* Pairs events by a key, whichever threads fired them. */
#include "tools/read/field.h"
#include "tools/spans/pairing.h"

/* Starts a key with what sets one kind's or one label's apart. */
static GString *key_begin(struct spans *spans, const void *owner)
{
	GString *key = g_string_truncate(spans->value, 0);

	for (uintptr_t bits = (uintptr_t)owner; bits; bits >>= 4)
		g_string_append_c(key, (char)('a' + (bits & 15)));
	return g_string_append_c(key, ':');
}

static struct span *machines_span(struct span *first, const struct machine *machine)
{
	while (first && first->thread->machine != machine)
		first = first->extra->namesake;
	return first;
}

/* Takes over @key. Returns the new span, after which an earlier one with that key has no end. */
static struct span *keyed_open(struct spans *spans, struct span_kind *kind,
			       struct span_label *label, const struct event *event,
			       struct span_thread *thread, char *key)
{
	struct span *span = span_new(spans, kind, label, event, thread, SORT_KEYED);
	struct span *old =
		machines_span(g_hash_table_lookup(spans->by_key, key), event->type->machine);

	if (old) {
		/* Two processes that use one key at once do not take turns with it. */
		span->is_unsure = old->thread->process != span->thread->process &&
				  old->thread->process && !old->thread->process->fate &&
				  !machine_was_blind(event->type->machine, false, old->begin_ns);
		span_unpair(spans, old, UNPAIRED_LEFT);
	}
	span_loosen(spans, span, PLACE_FREE, event->time_ns);
	span->is_unaligned = kind->pair && align_doubts(kind->pair, event);
	span->extra->key = key;
	span->extra->namesake = g_hash_table_lookup(spans->by_key, key);
	g_hash_table_replace(spans->by_key, key, span);
	spans->opened(span, spans->data);
	return span;
}

/* Returns NULL if the event lacks the field. The text lasts until a label is next made. */
static const char *key_read(struct spans *spans, const struct span_use *use,
			    const struct event *event)
{
	const struct span_pair *pair = use->kind->pair;
	struct field_ref field = event_member(event, use->begins ? pair->begin_key : pair->end_key);

	if (!field.type)
		return NULL;
	use->kind->found_keys[use->begins] = true;
	field_append_key(key_begin(spans, use->kind), field);
	return spans->value->str;
}

void keyed_begin(struct spans *spans, struct span_use *use, const struct event *event,
		 struct span_thread *thread)
{
	char *key = g_strdup(key_read(spans, use, event));

	if (key)
		keyed_open(spans, use->kind, kind_label(spans, use->kind, event), event, thread,
			   key);
}

/* An end is that of its own machine's span. It is another machine's if only one has that key open.
 */
void keyed_end(struct spans *spans, struct span_use *use, const struct event *event,
	       struct span_thread *thread)
{
	const struct span_pair *pair = use->kind->pair;
	const char *key = key_read(spans, use, event);
	struct span *first = key ? g_hash_table_lookup(spans->by_key, key) : NULL;
	struct span *span = machines_span(first, event->type->machine);

	/* The beginning on the other machine is counted, wherever its date has put it. */
	if (!span && align_doubts(pair, event))
		return;
	while (!span && first &&
	       !machines_are_aligned(first->thread->machine, event->type->machine))
		first = first->extra->namesake;
	/* After a loss, the beginning that it lacks may have been its own machine's. */
	if (!span && event->type->machine->blind[event->type->kernel].lost_until_ns == INT64_MIN)
		span = first;
	for (struct span *other = span ? NULL : first; other; other = other->extra->namesake)
		other->is_unsure = true;
	if (span) {
		span->is_unsure |=
			span->thread->machine != event->type->machine && span->extra->namesake;
		span_close(spans, span, SPAN_FINISHED, event, thread);
	} else if (key && strcmp(pair->begin, pair->end) != 0) {
		span_count_alone(spans, use->kind, kind_label(spans, use->kind, event), event,
				 thread, UNPAIRED_UNBEGUN, false);
	}
}

static struct span_label *threadless_label(struct spans *spans, struct span_kind *kind,
					   const struct event *event)
{
	bool is_call = !kind->pair && event->type->slots[0].member &&
		       (event->type->meaning == MEANING_FUNCTION_ENTRY ||
			event->type->meaning == MEANING_FUNCTION_EXIT);

	return is_call ? function_label_seek(spans, event_process(event),
					     (uint64_t)event_integer(event, 0)) :
			 kind_label(spans, kind, event);
}

void threadless_take(struct spans *spans, struct span_use *use, const struct event *event,
		     struct span_thread *thread)
{
	struct span_kind *kind = use->kind;
	struct span_label *label = threadless_label(spans, kind, event);
	/* Only a function's exit has the label of its entry. */
	const void *token = label->is_function ? label_token(label) : kind->name;
	const char *key = key_begin(spans, token)->str;
	struct span *span =
		machines_span(g_hash_table_lookup(spans->by_key, key), event->type->machine);

	kind->lacked_ids = true;
	/* The kernel's events name the threads at other times, so its partner may be on any stack.
	 */
	if (event->type->machine->declared_meanings[MEANING_SWITCH]) {
		span_count_alone(spans, kind, label, event, thread, UNPAIRED_UNBEGUN, false);
		return;
	}
	if (use->begins) {
		if (span && !machine_was_blind(event->type->machine, false, span->begin_ns))
			spans_distrust(spans, token);
		keyed_open(spans, kind, label, event, thread, g_strdup(key))->is_unsure =
			label->is_distrusted || kind->is_distrusted;
	} else if (span) {
		kind->threadless_ns = span->begin_ns;
		span_close(spans, span, SPAN_FINISHED, event, thread);
	} else if (!label->is_distrusted &&
		   !(kind->pair && !strcmp(kind->pair->begin, kind->pair->end))) {
		/* A span that was open before the trace or a loss may have taken any other's end.
		 */
		if (thread->kinds_seen & kind->bit && token == kind->name &&
		    event->type->machine->blind[false].lost_until_ns < kind->threadless_ns)
			spans_distrust(spans, token);
		span_count_alone(spans, kind, label, event, thread, UNPAIRED_UNBEGUN, false);
	}
	thread->kinds_seen |= use->begins ? kind->bit : 0;
}
