// SPDX-License-Identifier: MIT
/* Finds the function that a span is in. Its callers are the same in each stack, and say nothing. */
#include "tools/code/tally.h"

#define STRAY_FRACTION 8

static const struct function *function_at(const struct path *path, unsigned int index)
{
	return path->frames[index]->function;
}

/* Returns the index of the first frame after those by which libc starts a program or a thread. */
static unsigned int startup_depth(const struct path *path)
{
	unsigned int depth = 0;

	/* A stripped program's "_start" has no name, and is known by its call of libc's. */
	if (path->program_depth > 1 && g_str_has_prefix(function_at(path, 1)->name, "__libc_start"))
		depth++;
	while (depth < path->program_depth && function_at(path, depth)->is_library)
		depth++;
	return depth < path->program_depth ? depth : 0;
}

/* Returns the short name that the span's function has, if the span is a call. */
static const char *name_wanted(const struct span_label *label)
{
	const char *name, *colon;

	label = label->whole ? label->whole : label;
	name = name_shorten(label->symbol ? label->symbol->name : label->name);
	colon = strchr(name, ':');
	return colon && colon[1] != ':' ? g_intern_string(colon + 1) : name;
}

/* People leave out the namespaces of a name. */
static bool is_called(const struct function *function, const char *name)
{
	const char *own = function->short_name;

	return own == name ||
	       (g_str_has_suffix(own, name) && own[strlen(own) - strlen(name) - 1] == ':');
}

static bool root_seek_named(struct root *root, const GArray *cells, const char *name)
{
	for (guint i = 0; cells && i < cells->len; i++) {
		const struct path *path = stack_path(cell_at(cells, i)->stack);

		for (unsigned int depth = 0; depth < path->program_depth; depth++) {
			if (!is_called(function_at(path, depth), name))
				continue;
			*root = (struct root){ function_at(path, depth), path, depth, NULL };
			return true;
		}
	}
	return false;
}

static unsigned int common_depth(const struct path *a, const struct path *b, unsigned int most)
{
	unsigned int depth = 0;

	while (depth < most && depth < b->program_depth &&
	       function_at(a, depth) == function_at(b, depth))
		depth++;
	return depth;
}

/* Returns the path of the whole stack that was seen most often, or NULL. */
static const struct path *commonest_find(const GArray *cells)
{
	const struct cell *commonest = NULL;

	for (guint i = 0; i < cells->len; i++) {
		const struct cell *cell = cell_at(cells, i);

		if (cell->stack->is_whole && (!commonest || cell->count > commonest->count))
			commonest = cell;
	}
	return commonest ? stack_path(commonest->stack) : NULL;
}

/* Whether the path has a function of the program's own from that depth on. */
static bool goes_on(const struct path *path, unsigned int depth)
{
	while (depth < path->program_depth && function_at(path, depth)->is_library)
		depth++;
	return depth < path->program_depth;
}

/*
 * Returns how many of the first @most frames of @trunk nearly all whole stacks share. A sample
 * at the very edge of a span may be from outside it, and must not decide that.
 */
static unsigned int trunk_narrow(const struct path *trunk, unsigned int most, const GArray *cells)
{
	g_autofree uint64_t *counts =
		g_new0(uint64_t, most + 1); /* by the depth at which they part */
	uint64_t total = 0, strays;
	unsigned int depth = 0;

	for (guint i = 0; i < cells->len; i++) {
		const struct cell *cell = cell_at(cells, i);

		if (!cell->stack->is_whole)
			continue;
		counts[common_depth(trunk, stack_path(cell->stack), most)] += cell->count;
		total += cell->count;
	}
	for (strays = counts[0]; depth < most && total && strays <= total / STRAY_FRACTION;)
		strays += counts[++depth];
	return depth;
}

/*
 * A span with no function's name is taken to be in the last function that the slow and the fast
 * ones share. If their stacks do not part within the program, they tell nothing of that.
 */
static struct root root_seek(const struct span_label *label, const GArray *cells,
			     const GArray *fast)
{
	const struct path *trunk, *other;
	struct root root = { 0 };
	unsigned int depth;

	if (!label || root_seek_named(&root, cells, name_wanted(label)) ||
	    root_seek_named(&root, fast, name_wanted(label)))
		return root;
	trunk = commonest_find(cells);
	other = fast ? commonest_find(fast) : NULL;
	if (!trunk || !other)
		return root;
	depth = trunk_narrow(trunk, trunk_narrow(trunk, trunk->program_depth, cells), fast);
	if (!goes_on(trunk, depth) && !goes_on(other, depth))
		return root;
	while (depth && function_at(trunk, depth - 1)->is_library)
		depth--;
	if (depth <= startup_depth(trunk))
		return root;
	return (struct root){ function_at(trunk, depth - 1), trunk, depth - 1, NULL };
}

bool function_is_of_runtime(const struct function *function)
{
	const char *name = function->binary ? basename(function->binary) : "";

	return !*name || g_str_has_prefix(name, "libc.so") || g_str_has_prefix(name, "libc-") ||
	       g_str_has_prefix(name, "libpthread") || g_str_has_prefix(name, "libstdc++") ||
	       g_str_has_prefix(name, "ld-") || !strstr(name, ".so");
}

/* Returns the library that the stack is in, if it has no function of the program's but main(). */
static const char *library_find(const struct path *path)
{
	unsigned int first = startup_depth(path);
	const char *library = NULL;

	for (unsigned int depth = first; depth < path->program_depth; depth++) {
		const struct function *function = function_at(path, depth);

		if (!function->is_library && depth > first)
			return NULL;
		if (!library && function->is_library && !function_is_of_runtime(function))
			library = function->binary;
	}
	return library;
}

/* Some programs only start a library, which does all the work. This votes by time for one. */
static const char *library_elect(const GArray *cells)
{
	const char *leader = NULL;
	double lead_ns = 0;

	for (guint i = 0; i < cells->len; i++) {
		const char *library = library_find(stack_path(cell_at(cells, i)->stack));

		lead_ns += (double)(library == leader ? cell_at(cells, i)->ns :
							-cell_at(cells, i)->ns);
		if (lead_ns < 0) {
			leader = library;
			lead_ns = -lead_ns;
		}
	}
	return leader;
}

struct root root_find(const struct span_label *label, const GArray *cells, const GArray *fast)
{
	struct root root = root_seek(label, cells, fast);

	if (!root.function)
		root.library = library_elect(cells);
	else if (root.function->is_library)
		root.library = root.function->binary;
	return root;
}

unsigned int root_apply(const struct root *root, struct stack *stack, bool *is_cut)
{
	const struct path *path = stack_path(stack);
	unsigned int depth;

	*is_cut = false;
	for (depth = 0; root->function && depth < path->program_depth; depth++) {
		if (function_at(path, depth) == root->function)
			return depth;
	}
	for (depth = 0; !stack->is_whole && depth < path->program_depth; depth++) {
		if (!strcmp(function_at(path, depth)->name, "main"))
			return depth;
	}
	*is_cut = stack_lacks_callers(stack);
	if (!stack->is_whole)
		return 0;
	/* A function that ends with a call leaves the stack, and its callee takes its place. */
	depth = root->function ? common_depth(root->path, path, root->depth) : 0;
	if (depth && depth == root->depth && depth < path->program_depth)
		return depth;
	return startup_depth(path);
}

bool root_owns(const struct root *root, const struct function *function)
{
	return !function->is_library || (root->library && function->binary == root->library);
}
