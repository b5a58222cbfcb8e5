/* SPDX-License-Identifier: MIT */
/* The time of nested spans, by the path of spans that they ran in. */
#ifndef WEFT_REPORT_CALL_TREE_H
#define WEFT_REPORT_CALL_TREE_H

#include <jansson.h>

#include "tools/spans/spans.h"

/* Past this, spans on new paths are left out of the tree. */
#define MAX_TREE_NODES 500000

struct tree_node {
	const struct span_label *label;
	struct tree_node *parent;
	struct tree_node *latest_child; /* it is likely to be the next one too */
	uint64_t count, nr_unpaired, nr_unwound;
	double total_ns, self_ns;
	bool lacks_self, has_open;
	struct tree_node *first_child, *sibling;
};

/* A structure of zeroes is an empty tree. */
struct call_tree {
	struct tree_node root;
	GHashTable *nodes; /* by parent and label */
	struct memo recent;
	bool nests, was_full;
};

struct tree_node *tree_child_seek(struct call_tree *tree, struct tree_node *parent,
				  const struct span_label *label);

/* Puts a span at the top of the tree, because its caller may be among lost events. */
void tree_enter_orphan(struct call_tree *tree, struct span *span);

/* Returns the span around @span that has the same node, though a loss lies between them; or NULL.
 */
struct span *tree_outer_find(const struct span *span);

ALWAYS_INLINE void tree_enter(struct call_tree *tree, struct span *span)
{
	const struct span *below = span->below;
	struct tree_node *parent = &tree->root;

	if (below) {
		if (machine_was_blind(span->thread->machine, below->begin.type->kernel,
				      below->begin_ns)) {
			tree_enter_orphan(tree, span);
			return;
		}
		tree->nests = true;
		parent = below->node;
	}
	if (unlikely(!parent) || parent->label == span->label) {
		span->node = parent;
		span->is_folded = true;
	} else if (parent->latest_child && parent->latest_child->label == span->label) {
		span->node = parent->latest_child;
	} else {
		span->node = tree_child_seek(tree, parent, span->label);
	}
}

/* Direct recursion has one node, whose total has the time of the inner calls once. */
ALWAYS_INLINE void tree_leave(struct span *span)
{
	struct tree_node *node = span->node;
	int64_t counted_ns = span->folded_ns;
	struct span *outer;

	if (unlikely(!node))
		return;
	if (unlikely(span->outcome == SPAN_UNPAIRED)) {
		*(span->unpairing == UNPAIRED_UNWOUND ? &node->nr_unwound : &node->nr_unpaired) +=
			1;
	} else {
		/* The time of a suspended coroutine is in that of the one which awaits it. */
		counted_ns = unlikely(span->is_folded && !span->below) ?
				     0 :
				     MAX(span->stacked_ns, counted_ns);
		if (unlikely(span->lacks_stays))
			counted_ns = span->folded_ns;
		node->count++;
		node->total_ns += (double)(counted_ns - span->folded_ns);
		node->self_ns += (double)span->self_ns;
		node->lacks_self |= span->lacks_self;
		node->has_open |= span->outcome != SPAN_FINISHED || span->lacks_stays;
	}
	if (span->below && span->below->node == node)
		span->below->folded_ns += counted_ns;
	else if (unlikely(span->is_folded) && (outer = tree_outer_find(span)))
		outer->folded_ns += counted_ns;
}

/* The same, for a finished span with a node, of which all is known. */
ALWAYS_INLINE void tree_leave_whole(struct span *span)
{
	struct tree_node *node = span->node;

	node->count++;
	node->total_ns += (double)(span->stacked_ns - span->folded_ns);
	node->self_ns += (double)span->self_ns;
	if (span->below && span->below->node == node)
		span->below->folded_ns += span->stacked_ns;
}

/* Returns the rows. Unless @is_whole, it leaves out paths that have next to none of the time. */
json_t *tree_describe(struct call_tree *tree, bool is_whole);

#endif
