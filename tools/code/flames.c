// SPDX-License-Identifier: MIT
/* Stacks as trees, from which the page draws its flame graphs. */
#include "tools/code/tally.h"

/* A node that has less than this part of its tree would be narrower than a pixel or two. */
#define SLIGHT_FRACTION 500
#define MAX_LEVELS 96

struct node {
	const char *name;
	const char *kind; /* of code */
	int level;
	int64_t ns;
	uint64_t count;
	GPtrArray *cells; /* of struct walk: those that go through it */
};

/* A cell on its way down the tree. */
struct walk {
	const struct cell *cell;
	const char *heads[2]; /* what stands above its frames, or NULL */
	unsigned int next;
};

static const char *const state_names[] = {
	[CODE_RUNNING] = "running",
	[CODE_BLOCKED] = "blocked",
	[CODE_RUNNABLE] = "runnable",
};

static void node_free(void *data)
{
	struct node *node = data;

	g_ptr_array_unref(node->cells);
	g_free(node);
}

/* Returns what tells the next node of the walk from its siblings, or NULL at the walk's end. */
static const void *walk_step(struct walk *walk, struct node *node)
{
	const struct path *path = stack_path(walk->cell->stack);
	const struct function *function;

	for (size_t i = 0; i < ARRAY_SIZE(walk->heads); i++) {
		if (!walk->heads[i])
			continue;
		*node = (struct node){ .name = g_steal_pointer(&walk->heads[i]),
				       .kind = i ? "cut" : "thread" };
		return node->name;
	}
	if (walk->next == path->depth)
		return NULL;
	function = path->frames[walk->next++]->function;
	*node = (struct node){ .name = function->short_name,
			       .kind = function->is_kernel  ? "kernel" :
				       function->is_library ? "library" :
							      "program" };
	return function;
}

static int node_compare(const void *first, const void *second)
{
	const struct node *a = *(void *const *)first, *b = *(void *const *)second;

	return a->ns != b->ns ? (a->ns < b->ns) - (a->ns > b->ns) : strcmp(a->name, b->name);
}

/* Returns the nodes that the walks come to next, the heaviest first. */
static GPtrArray *children_find(const GPtrArray *walks)
{
	g_autoptr(GHashTable) by_key = g_hash_table_new(NULL, NULL);
	GPtrArray *children = g_ptr_array_new();

	for (guint i = 0; i < walks->len; i++) {
		struct walk *walk = walks->pdata[i];
		struct node next, *child;
		const void *key = walk_step(walk, &next);

		if (!key)
			continue;
		child = g_hash_table_lookup(by_key, key);
		if (!child) {
			next.cells = g_ptr_array_new();
			child = g_memdup2(&next, sizeof(next));
			g_hash_table_insert(by_key, (void *)key, child);
			g_ptr_array_add(children, child);
		}
		child->ns = ns_add(child->ns, walk->cell->ns);
		child->count += walk->cell->count;
		g_ptr_array_add(child->cells, walk);
	}
	g_ptr_array_sort(children, node_compare);
	return children;
}

/* Appends the tree under @top, and frees that. Each node is followed by those beneath it. */
static void tree_describe(struct node *top, int64_t slight_ns, json_t *rows)
{
	g_autoptr(GPtrArray) waiting = g_ptr_array_new();

	g_ptr_array_add(waiting, top);
	while (waiting->len) {
		struct node *node = g_ptr_array_remove_index(waiting, waiting->len - 1);

		if (node->ns > slight_ns && node->level < MAX_LEVELS) {
			g_autoptr(GPtrArray) children = children_find(node->cells);

			json_array_append_new(
				rows, json_pack("{si so ss sI sI}", "depth", node->level, "name",
						wire_text(node->name), "kind", node->kind, "count",
						(json_int_t)node->count, "duration_ns",
						(json_int_t)node->ns));
			for (guint i = children->len; i--;) {
				((struct node *)children->pdata[i])->level = node->level + 1;
				g_ptr_array_add(waiting, children->pdata[i]);
			}
		}
		node_free(node);
	}
}

/* Returns a tree for each of @states that the cells have. With no @root, threads stand at the top.
 */
static json_t *graph_describe(const GArray *cells, unsigned int states, const struct root *root)
{
	g_autofree struct walk *walks = g_new0(struct walk, cells->len);
	struct node *tops[ARRAY_SIZE(state_names)];
	json_t *rows = json_array();
	int64_t total_ns = 0;

	for (size_t i = 0; i < ARRAY_SIZE(tops); i++)
		tops[i] = g_memdup2(&(struct node){ .name = state_names[i],
						    .kind = "state",
						    .cells = g_ptr_array_new() },
				    sizeof(struct node));
	for (guint i = 0; i < cells->len; i++) {
		const struct cell *cell = cell_at(cells, i);
		struct node *top = tops[cell->state];
		bool is_cut;

		if (!(states & 1U << cell->state))
			continue;
		walks[i].cell = cell;
		walks[i].next = root_apply(root ? root : &(struct root){ 0 }, cell->stack, &is_cut);
		walks[i].heads[0] = root ? NULL : (const char *)(uintptr_t)cell->key;
		walks[i].heads[1] = is_cut ? "..." : NULL;
		g_ptr_array_add(top->cells, &walks[i]);
		top->ns = ns_add(top->ns, cell->ns);
		top->count += cell->count;
		total_ns = ns_add(total_ns, cell->ns);
	}
	for (size_t i = 0; i < ARRAY_SIZE(tops); i++)
		tree_describe(tops[i], total_ns / SLIGHT_FRACTION, rows);
	return rows;
}

static json_t *cohort_describe(const struct cohort *cohort, const struct root *root)
{
	if (!cohort->nr_spans)
		return NULL;
	return json_pack("{sI sI sI sI so}", "count", (json_int_t)cohort->nr_spans, "min_ns",
			 (json_int_t)cohort->least_ns, "max_ns", (json_int_t)cohort->most_ns,
			 "total_ns", (json_int_t)cohort->total_ns, "nodes",
			 graph_describe(cohort->cells, ~0U, root));
}

static void span_describe(const struct code *code, const struct span_label *label, json_t *spans)
{
	struct cohort slow = cohort_slow(code, label),
		      fast = cohort_fast(code, label, slow.most_ns);
	struct root root = root_find(label, slow.cells, fast.cells);

	if (slow.cells->len)
		json_array_append_new(spans,
				      json_pack("{so so so*}", "name", wire_text(label->name),
						"slow", cohort_describe(&slow, &root), "fast",
						cohort_describe(&fast, &root)));
	g_array_unref(slow.cells);
	g_array_unref(fast.cells);
}

json_t *code_flames_describe(struct code *code, unsigned int nr_spans)
{
	g_autoptr(GPtrArray) labels = profiles_list(code);
	g_autoptr(GArray) cells = cells_new();
	json_t *spans;

	tally_select(code->totals, 0, UINT64_MAX, cells);
	if (!cells->len)
		return NULL;
	spans = json_array();
	for (guint i = 0; i < MIN(labels->len, nr_spans); i++)
		span_describe(code, labels->pdata[i], spans);
	return json_pack("{so so so}", "running", graph_describe(cells, 1U << CODE_RUNNING, NULL),
			 "waiting", graph_describe(cells, ~(1U << CODE_RUNNING), NULL), "spans",
			 spans);
}
