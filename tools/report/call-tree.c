// SPDX-License-Identifier: MIT
#include "tools/report/call-tree.h"

#include <math.h>

#include "daemon/base/wire.h"

/* A large tree that is only to be shown keeps the paths with at least one such part of the time. */
#define SHOWN_FRACTION 2000
#define SMALL_TREE_NODES 2000

static guint node_hash(const void *key)
{
	const struct tree_node *node = key;

	return (guint)(((uintptr_t)node->parent + 31 * (uint64_t)(uintptr_t)node->label) *
			       0x9e3779b97f4a7c15ULL >>
		       32);
}

static gboolean node_equal(const void *first, const void *second)
{
	const struct tree_node *a = first, *b = second;

	return a->parent == b->parent && a->label == b->label;
}

static NOINLINE struct tree_node *child_get(struct call_tree *tree, struct tree_node *parent,
					    const struct span_label *label)
{
	struct tree_node wanted = { .label = label,
				    .parent = parent,
				    .sibling = parent->first_child };
	struct tree_node *node;

	if (!tree->nodes)
		tree->nodes = g_hash_table_new(node_hash, node_equal);
	node = g_hash_table_lookup(tree->nodes, &wanted);
	if (node)
		return node;
	if (g_hash_table_size(tree->nodes) == MAX_TREE_NODES) {
		tree->was_full = true;
		return NULL;
	}
	parent->first_child = g_memdup2(&wanted, sizeof(wanted));
	g_hash_table_add(tree->nodes, parent->first_child);
	return parent->first_child;
}

struct tree_node *tree_child_seek(struct call_tree *tree, struct tree_node *parent,
				  const struct span_label *label)
{
	const struct memo_entry *known =
		memo_find(&tree->recent, (uintptr_t)parent, (uintptr_t)label);

	parent->latest_child = known ? known->answer :
				       memo_keep(&tree->recent, (uintptr_t)parent, (uintptr_t)label,
						 child_get(tree, parent, label));
	return parent->latest_child;
}

struct span *tree_outer_find(const struct span *span)
{
	struct span *outer = outer_find(span);

	return outer && outer->node == span->node ? outer : NULL;
}

void tree_enter_orphan(struct call_tree *tree, struct span *span)
{
	span->node = tree_child_seek(tree, &tree->root, span->label);
	span->is_folded = !span->is_task && tree_outer_find(span);
}

struct visit {
	const struct tree_node *node;
	json_int_t depth;
};

static int lightest_first(const void *first, const void *second)
{
	const struct tree_node *a = ((const struct visit *)first)->node;
	const struct tree_node *b = ((const struct visit *)second)->node;

	if (a->total_ns != b->total_ns)
		return a->total_ns < b->total_ns ? -1 : 1;
	return strcmp(b->label->name, a->label->name);
}

/* A path with no time of its own may still lead to some. */
static void children_push(GArray *visits, const struct tree_node *parent, json_int_t depth,
			  double least_ns)
{
	guint first = visits->len;

	for (const struct tree_node *node = parent->first_child; node; node = node->sibling) {
		struct visit visit = { node, depth };

		if (node->total_ns >= least_ns || node->nr_unpaired || node->nr_unwound)
			g_array_append_val(visits, visit);
	}
	if (visits->len > first)
		qsort(&g_array_index(visits, struct visit, first), visits->len - first,
		      sizeof(struct visit), lightest_first);
}

static json_t *node_describe(const struct tree_node *node, json_int_t depth)
{
	return json_pack(
		"{sI so sI so? so? sI sI so*}", "depth", depth, "name",
		wire_text(node->label->name), "count", (json_int_t)node->count, "total_ns",
		node->count ? json_integer(llround(node->total_ns)) : NULL, "self_ns",
		node->count && !node->lacks_self ? json_integer(llround(node->self_ns)) : NULL,
		"unpaired", (json_int_t)node->nr_unpaired, "unwound", (json_int_t)node->nr_unwound,
		"at_least", node->has_open ? json_true() : NULL);
}

json_t *tree_describe(struct call_tree *tree, bool is_whole)
{
	g_autoptr(GArray) visits = g_array_new(false, false, sizeof(struct visit));
	json_t *rows = json_array();
	double least_ns = 0;

	if (!tree->nests || !tree->nodes)
		return rows;
	for (const struct tree_node *node = tree->root.first_child; node; node = node->sibling)
		least_ns += node->total_ns / SHOWN_FRACTION;
	if (is_whole || g_hash_table_size(tree->nodes) <= SMALL_TREE_NODES)
		least_ns = 0;
	children_push(visits, &tree->root, 0, least_ns);
	while (visits->len) {
		struct visit visit = g_array_index(visits, struct visit, visits->len - 1);

		g_array_set_size(visits, visits->len - 1);
		json_array_append_new(rows, node_describe(visit.node, visit.depth));
		children_push(visits, visit.node, visit.depth + 1, least_ns);
	}
	return rows;
}
