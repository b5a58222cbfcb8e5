// SPDX-License-Identifier: MIT
#include "tools/spans/frames.h"

/* How far an exit's stack pointer may be from its entry's, if that entry may be missing. */
#define NEAR_STACK_BYTES 1024

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int function_compare(const struct span *a, const struct span *b)
{
	if (a->process != b->process)
		return ORDER((uintptr_t)a->process, (uintptr_t)b->process);
	return a->function != b->function ? ORDER(a->function, b->function) :
					    ORDER(a->call_site, b->call_site);
}

static int frame_compare(const void *first, const void *second)
{
	const struct span *a = first, *b = second;
	int order = function_compare(a, b);

	return order ? order : ORDER(a->stack, b->stack);
}

/* Calls in one place go from the latest to the earliest, as they would if they were apart. */
static int place_compare(const void *first, const void *second)
{
	const struct span *a = first, *b = second;

	if (a->process != b->process)
		return ORDER((uintptr_t)a->process, (uintptr_t)b->process);
	return a->stack != b->stack ? ORDER(a->stack, b->stack) : ORDER(b->naming, a->naming);
}

void frames_init(struct spans *spans)
{
	spans->frames = g_tree_new(frame_compare);
	spans->places = g_tree_new(place_compare);
}

struct span *place_seek(struct spans *spans, const struct process *process, uint64_t stack,
			bool downwards)
{
	const struct span wanted = { .process = process, .stack = stack, .naming = UINT64_MAX };
	GTreeNode *node = g_tree_lower_bound(spans->places, &wanted);
	struct span *span;

	if (downwards)
		node = node ? g_tree_node_previous(node) : g_tree_node_last(spans->places);
	span = node ? g_tree_node_value(node) : NULL;
	return span && span->process == process ? span : NULL;
}

void frame_forget(struct spans *spans, struct span *span)
{
	struct span *inner = g_tree_lookup(spans->frames, span);

	g_tree_remove(spans->places, span);
	if (inner != span) {
		while (inner->twin != span)
			inner = inner->twin;
		inner->twin = span->twin;
	} else if (span->twin) {
		g_tree_replace(spans->frames, span->twin, span->twin);
	} else {
		g_tree_remove(spans->frames, span);
	}
}

static struct span *frame_like(GTreeNode *node, const struct span *wanted)
{
	struct span *span = node ? g_tree_node_value(node) : NULL;

	return span && !function_compare(span, wanted) ? span : NULL;
}

/* Returns the call from @node down whose frame ended at @wanted. It began after its caller. */
static struct span *frame_below(struct spans *spans, GTreeNode *node, const struct span *wanted)
{
	const struct span *caller = place_seek(spans, wanted->process, wanted->stack, false);
	struct span *span;

	if (caller && caller->stack - wanted->stack >= SAME_STACK_BYTES)
		caller = NULL;
	while ((span = frame_like(node, wanted)) && caller && span->begin_ns < caller->begin_ns)
		node = g_tree_node_previous(node);
	return span;
}

/* Whether @span was inlined, and may end at @stack once its host has popped some arguments. */
static bool frame_drifted(const struct span *span, uint64_t stack)
{
	return span && stack - span->stack <= MAX_DRIFT_BYTES && span->below &&
	       span->below->stack >= stack && may_be_inlined(span, span->below);
}

struct span *frame_find(struct spans *spans, const struct event *event, struct span_thread *thread,
			const struct frame_notice *notice)
{
	const struct process *process = thread->thread.process;
	uint64_t stack = notice->stack;
	const struct span wanted = { .process = process,
				     .function =
					     notice->function ? notice->function : call_key(event),
				     .call_site = (uint64_t)event_integer(event, 1),
				     .stack = stack };
	GTreeNode *node = g_tree_lower_bound(spans->frames, &wanted);
	struct span *span = frame_like(node, &wanted);

	node = node ? g_tree_node_previous(node) : g_tree_node_last(spans->frames);
	if (notice->is_tail)
		span = frame_below(spans, node, &wanted);
	else if (!(span && span->stack == stack) && frame_drifted(frame_like(node, &wanted), stack))
		span = g_tree_node_value(node);
	if (!span)
		return NULL;
	/* A call that was left may lie just below one whose entry is missing. */
	if (MAX(span->stack, stack) - MIN(span->stack, stack) <= NEAR_STACK_BYTES &&
	    (span->stack == stack || span->is_elsewhere || span->place != PLACE_PARKED))
		return span;
	return process->is_born && !process->is_forked && !spans->events->window.begin.given &&
			       !machine_was_blind(process->machine, false, process->first_ns) ?
		       span :
		       NULL;
}
