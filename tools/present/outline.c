// SPDX-License-Identifier: MIT
/* Chooses the lines that stand for a long list of causes, or for a large call tree. */
#include <string.h>

#include "tools/present/layout.h"

#define MAX_PARTS_SHOWN 3 /* beneath a subtotal */
#define SLIGHT_FRACTION 200 /* a cause is slight if it is less than this part of its span */
#define DETAILED_FRACTION 50 /* a subtotal that is less than this part has nothing beneath it */

#define MAX_INDENT 20
#define MIN_ELIDED 4

/* The text that all the causes of that kind have, as those of one lock do, or NULL. */
static json_t *shared_text(const json_t *row, const char *kind)
{
	json_t *shared = NULL, *cause;
	size_t i;

	json_array_foreach(json_object_get(row, "causes"), i, cause) {
		if (strcmp(words_of(cause, "kind", FORMAT_TEXT), kind) != 0)
			continue;
		if (shared && !json_equal(shared, json_object_get(cause, "text")))
			return NULL;
		shared = json_object_get(cause, "text");
	}
	return shared;
}

static json_t *group_title(const json_t *row, const char *kind)
{
	static const char *const titles[][2] = {
		{ "woken", "woken, not yet running" },
		{ "lock", "waiting for locks" },
		{ "call", "in calls" },
		{ "reclaim", "running in reclaim" },
		{ "unborn", "not yet started" },
		{ "unknown", "not recorded" },
	};
	json_t *shared = shared_text(row, kind);

	if (shared)
		return json_incref(shared);
	for (size_t i = 0; i < ARRAY_SIZE(titles); i++) {
		if (!strcmp(kind, titles[i][0]))
			return json_string(titles[i][1]);
	}
	return json_string(kind);
}

static void line_add(json_t *lines, const char *kind, json_t *text, json_int_t ns, int indent)
{
	json_array_append_new(lines, json_pack("{ss so sI si}", "kind", kind, "text", text,
					       "duration_ns", ns, "indent", indent));
}

static void part_add(json_t *lines, const json_t *row, json_t *cause, const char *kind,
		     bool has_code)
{
	json_t *line = json_copy(cause);

	if (!has_code)
		json_object_del(line, "code");

	/* Beneath the subtotal "running", a bare "running" would read as the same thing. */
	if (!strcmp(words_of(cause, "text", FORMAT_TEXT), kind) && !shared_text(row, kind))
		json_object_set_new(line, "text", json_sprintf("%s, in no recorded call", kind));
	json_object_set_new(line, "indent", json_integer(1));
	json_array_append_new(lines, line);
}

/* Whether the causes beneath a subtotal would tell the reader more than the subtotal does. */
static bool parts_matter(const json_t *row, const json_t *group)
{
	json_int_t whole_ns = number_of(row, "duration_ns"),
		   rest_ns = number_of(group, "duration_ns");
	json_t *cause;
	size_t i;

	if (rest_ns < whole_ns / DETAILED_FRACTION)
		return false;
	json_array_foreach(json_object_get(row, "causes"), i, cause) {
		if (json_equal(json_object_get(cause, "text"), json_object_get(group, "kind")) &&
		    !json_object_get(cause, "detail"))
			rest_ns -= number_of(cause, "duration_ns");
	}
	return rest_ns >= whole_ns / SLIGHT_FRACTION;
}

/* Waits in different calls are in different code. Other causes have theirs beneath the subtotal. */
static bool parts_have_code(const json_t *row, const json_t *group, const char *kind)
{
	return (!strcmp(kind, "blocked") || !strcmp(kind, "lock")) && !shared_text(row, kind) &&
	       parts_matter(row, group);
}

/* Any thread may have run after the one that such a cause names, so its time is not that one's. */
static bool names_first_rival(const json_t *cause)
{
	return g_str_has_suffix(words_of(cause, "text", FORMAT_TEXT), " or others");
}

/* Returns the time of those causes of that kind, and takes their number from @count. */
static json_int_t unknown_rivals_take(const json_t *row, const char *kind, json_int_t *count)
{
	json_int_t ns = 0;
	json_t *cause;
	size_t i;

	json_array_foreach(json_object_get(row, "causes"), i, cause) {
		if (!strcmp(words_of(cause, "kind", FORMAT_TEXT), kind) &&
		    names_first_rival(cause)) {
			ns += number_of(cause, "duration_ns");
			--*count;
		}
	}
	return ns;
}

static void group_outline(json_t *lines, const json_t *row, const json_t *group)
{
	const char *kind = words_of(group, "kind", FORMAT_TEXT);
	json_int_t slight_ns = number_of(row, "duration_ns") / SLIGHT_FRACTION;
	json_int_t rest_ns = number_of(group, "duration_ns"), count = number_of(group, "count");
	bool in_parts = parts_have_code(row, group, kind);
	json_int_t nr_shown = 0, nr_left = count, unknown_ns = 0;
	json_t *cause;
	size_t i;

	if (count > 1)
		line_add(lines, kind, group_title(row, kind), rest_ns, 0);
	if (count > 1 && !in_parts && json_object_get(group, "code"))
		json_object_set(json_array_get(lines, json_array_size(lines) - 1), "code",
				json_object_get(group, "code"));
	if (count > 1 && !parts_matter(row, group))
		return;
	if (count > 1)
		unknown_ns = unknown_rivals_take(row, kind, &nr_left);
	if (unknown_ns && nr_left)
		line_add(lines, kind, json_string("by threads that were not recorded"), unknown_ns,
			 1);
	rest_ns -= unknown_ns;
	json_array_foreach(json_object_get(row, "causes"), i, cause) {
		if (strcmp(words_of(cause, "kind", FORMAT_TEXT), kind) != 0 ||
		    (count > 1 && names_first_rival(cause)))
			continue;
		if (nr_shown && nr_left > 1 &&
		    (nr_shown == MAX_PARTS_SHOWN || number_of(cause, "duration_ns") < slight_ns)) {
			line_add(lines, kind, json_sprintf("%lld others", nr_left), rest_ns, 1);
			return;
		}
		if (count > 1)
			part_add(lines, row, cause, kind, in_parts);
		else
			json_array_append(lines, cause);
		rest_ns -= number_of(cause, "duration_ns");
		nr_shown++;
		nr_left--;
	}
}

json_t *causes_outline(const json_t *row)
{
	const json_t *groups = json_object_get(row, "groups");
	json_int_t rest_ns = number_of(row, "duration_ns"), slight_ns = rest_ns / SLIGHT_FRACTION;
	json_int_t nr_left = (json_int_t)json_array_size(json_object_get(row, "causes"));
	json_t *lines = json_array(), *group;
	size_t i;

	json_array_foreach(groups, i, group) {
		if (i + 1 < json_array_size(groups) &&
		    number_of(group, "duration_ns") < slight_ns) {
			line_add(lines, "unknown", json_sprintf("%lld other causes", nr_left),
				 rest_ns, 0);
			break;
		}
		group_outline(lines, row, group);
		rest_ns -= number_of(group, "duration_ns");
		nr_left -= number_of(group, "count");
	}
	return lines;
}

/* The nodes are in one array, in the order of the tree's rows. */
struct node {
	json_t *row;
	struct node *parent;
	json_int_t weight_ns; /* its total, or a child's weight if that is more */
	size_t nr_children; /* that are shown */
	struct node *child; /* the heaviest of them */
	bool shown;
	int level; /* its depth, with each run of elided nodes as one */
};

static struct node *nodes_link(const json_t *tree)
{
	struct node *nodes = g_new0(struct node, json_array_size(tree));
	json_t *row;
	size_t i;

	json_array_foreach(tree, i, row) {
		struct node *parent = i ? &nodes[i - 1] : NULL;

		while (parent && number_of(parent->row, "depth") >= number_of(row, "depth"))
			parent = parent->parent;
		nodes[i] = (struct node){ .row = row,
					  .parent = parent,
					  .weight_ns = number_of(row, "total_ns") };
	}
	/* A caller that was left by a jump has no time, though its callees have. */
	while (i--) {
		if (nodes[i].parent)
			nodes[i].parent->weight_ns =
				MAX(nodes[i].parent->weight_ns, nodes[i].weight_ns);
	}
	return nodes;
}

/* The heaviest first, and so a parent before its children. */
static int weight_compare(const void *first, const void *second)
{
	const struct node *a = *(void *const *)first, *b = *(void *const *)second;

	if (a->weight_ns != b->weight_ns)
		return a->weight_ns < b->weight_ns ? 1 : -1;
	return (a > b) - (a < b);
}

/* No node that this leaves out is heavier than one that it shows. Returns how many it shows. */
static size_t nodes_choose(struct node *nodes, size_t count, size_t nr_paths)
{
	g_autoptr(GPtrArray) by_weight = g_ptr_array_new();

	for (size_t i = 0; i < count; i++)
		g_ptr_array_add(by_weight, &nodes[i]);
	g_ptr_array_sort(by_weight, weight_compare);
	for (size_t i = 0; i < count; i++) {
		struct node *node = by_weight->pdata[i], *parent = node->parent;

		/* A first child only makes its parent's path longer. */
		if ((!parent || parent->nr_children) && !nr_paths--)
			return i;
		node->shown = true;
		if (parent && !parent->nr_children++)
			parent->child = node;
	}
	return count;
}

/* Whether nearly all of the node's time is in the one child that is shown. */
static bool passes_through(const struct node *node)
{
	return node && node->nr_children == 1 &&
	       node->child->weight_ns >= node->weight_ns - node->weight_ns / 10;
}

/* Hides the middle of a long chain, from @node on. Returns how many nodes that is. */
static size_t chain_elide(struct node *node)
{
	struct node *last = node;
	size_t count = 0;

	if (!passes_through(node->parent))
		return 0;
	for (; passes_through(last) && passes_through(last->child); last = last->child)
		count++;
	if (count < MIN_ELIDED)
		return 0;
	for (struct node *hidden = node; hidden != last; hidden = hidden->child) {
		hidden->shown = false;
		hidden->level = node->level;
	}
	return count;
}

static json_t *node_describe(struct node *node, size_t nr_elided)
{
	json_t *row = nr_elided ? json_pack("{so sb}", "name",
					    json_sprintf("... %zu more levels", nr_elided),
					    "elided", true) :
				  json_copy(node->row);

	/* Where the indent stops growing, the depth is written out. */
	if (node->level >= MAX_INDENT)
		json_object_set_new(row, "name",
				    json_sprintf("[%lld] %s", number_of(node->row, "depth"),
						 json_string_value(json_object_get(row, "name"))));
	json_object_set_new(row, "indent", json_integer(MIN(node->level, MAX_INDENT)));
	return row;
}

json_t *tree_outline(const json_t *tree, size_t nr_paths, size_t *nr_left_out)
{
	size_t count = json_array_size(tree);
	g_autofree struct node *nodes = nodes_link(tree);
	json_t *rows = json_array();

	*nr_left_out = count - nodes_choose(nodes, count, nr_paths);
	for (struct node *node = nodes; node < nodes + count; node++) {
		if (!node->shown)
			continue;
		node->level = node->parent ? node->parent->level + 1 : 0;
		json_array_append_new(
			rows, node_describe(node, count > nr_paths ? chain_elide(node) : 0));
	}
	return rows;
}
