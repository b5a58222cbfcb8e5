// SPDX-License-Identifier: MIT
#include "tools/code/path.h"

/* Of a longer path, only the innermost frames are kept. */
#define MAX_PATH_DEPTH (2 * MAX_STACK_DEPTH)

#define ANONYMOUS "(anonymous namespace)::"

static GHashTable *functions;

static guint function_hash(const void *key)
{
	const struct function *function = key;

	return g_direct_hash(function->name) * 31 + g_direct_hash(function->binary);
}

static gboolean function_equal(const void *first, const void *second)
{
	const struct function *a = first, *b = second;

	return a->name == b->name && a->binary == b->binary && a->is_kernel == b->is_kernel;
}

/* Returns the length of the operator at @at, whose signs are no brackets; or 0. */
static size_t operator_bytes(const char *name, const char *at)
{
	size_t word_bytes = strlen("operator");

	if (!g_str_has_prefix(at, "operator") || (at > name && at[-1] != ':' && at[-1] != ' '))
		return 0;
	if (g_str_has_prefix(at + word_bytes, "()"))
		return word_bytes + 2;
	if (at[word_bytes] == ' ')
		return word_bytes + strcspn(at + word_bytes, "(");
	return word_bytes + strspn(at + word_bytes, "<>=-+*/%&|^~![],");
}

/* Returns the end of the brackets that open at @at, or that of the text. */
static const char *brackets_skip(const char *at)
{
	size_t depth = 0;

	do {
		if (strchr("<([{", *at))
			depth++;
		else if (strchr(")]}", *at) || (*at == '>' && at[-1] != '-'))
			depth--;
	} while (*++at && depth);
	return at;
}

const char *name_shorten(const char *name)
{
	g_autoptr(GString) text = g_string_new("");

	for (const char *at = name; *at;) {
		size_t plain_bytes = operator_bytes(name, at);

		if (g_str_has_prefix(at, ANONYMOUS)) {
			at += strlen(ANONYMOUS);
		} else if (*at == '<' || *at == '(' || g_str_has_prefix(at, "[abi:")) {
			bool has_parameters = *at == '(';

			at = brackets_skip(at);
			while (has_parameters && *at == ' ')
				at += 1 + strspn(at + 1, "constvolatile&");
		} else if (*at == ' ' && !strchr(text->str, '{')) {
			/* What came so far was the type that a template returns. */
			if (*++at != '<')
				g_string_truncate(text, 0);
		} else {
			g_string_append_len(text, at, (gssize)MAX(plain_bytes, 1));
			at += MAX(plain_bytes, 1);
		}
	}
	return g_intern_string(text->len ? text->str : name);
}

/* Returns the name without what the compiler adds to a copy or a part, such as ".cold". */
static const char *name_unclone(const char *name)
{
	static const char *const marks[] = { " [clone ",    ".cold",	  ".part.", ".isra.",
					     ".constprop.", ".lto_priv.", ".llvm.", ".localalias" };
	g_autofree char *plain = g_strdup(name);

	for (size_t i = 0; i < ARRAY_SIZE(marks); i++) {
		char *mark = strstr(plain, marks[i]);

		if (mark && mark != plain)
			*mark = '\0';
	}
	return g_intern_string(plain);
}

static bool is_of_library(const struct function *function)
{
	static const char *const folders[] = { "/lib", "/usr/lib" };
	static const char *const prefixes[] = { "std::", "__", "weft_" };
	const char *binary = function->binary;

	if (!binary || *binary != '/' || g_str_has_prefix(basename(binary), "libweft") ||
	    g_str_has_prefix(basename(binary), "liblttng-ust") || !strcmp(function->name, "_start"))
		return true;
	for (size_t i = 0; i < ARRAY_SIZE(folders); i++) {
		if (g_str_has_prefix(binary, folders[i]) && strstr(basename(binary), ".so") &&
		    (g_str_has_prefix(basename(binary), "lib") ||
		     g_str_has_prefix(basename(binary), "ld-")))
			return true;
	}
	for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
		if (g_str_has_prefix(function->short_name, prefixes[i]))
			return true;
	}
	return false;
}

static const struct function *function_get(const struct site *site, const char *name, bool is_named)
{
	struct function wanted = { .name = is_named ? name_unclone(name) : name,
				   .binary = site->image ? site->image->facts.path : site->module,
				   .is_kernel = site->kind != SITE_PROGRAM,
				   .is_named = is_named };
	struct function *function;

	if (!functions)
		functions = g_hash_table_new(function_hash, function_equal);
	function = g_hash_table_lookup(functions, &wanted);
	if (function)
		return function;
	wanted.short_name = is_named ? name_shorten(wanted.name) : name;
	wanted.is_library = wanted.is_kernel || is_of_library(&wanted);
	function = g_memdup2(&wanted, sizeof(wanted));
	g_hash_table_add(functions, function);
	return function;
}

const struct frame *site_frames(struct site *site)
{
	struct binary_frames found;

	if (site->frames)
		return site->frames;
	if (site->image) {
		if (!site->image->binary)
			site->image->binary = binary_get(&site->image->facts);
		binary_frames_find(site->image->binary, site->offset, &found);
	} else {
		found = (struct binary_frames){ *site->name != '[', 1, { site->name } };
	}
	site->nr_frames = found.count;
	site->frames = g_new(struct frame, found.count);
	for (unsigned int i = 0; i < found.count; i++)
		site->frames[i] = (struct frame){ function_get(site, found.names[i], found.found),
						  site, i, NULL };
	/* The system's libraries are always stripped, and their exported names tell enough. */
	if (site->image && !found.found)
		binary_note_lack(site->image->binary, site->frames->function->is_library);
	return site->frames;
}

void stack_for_each_frame(const struct stack *stack,
			  void (*visit)(const struct frame *frame, void *data), void *data)
{
	for (unsigned int i = 0; i < stack->depth; i++) {
		const struct frame *frames = site_frames(stack->sites[i]);

		for (unsigned int j = 0; j < stack->sites[i]->nr_frames; j++)
			visit(&frames[j], data);
	}
}

void stack_append(GString *text, const struct stack *stack)
{
	const char *separator = stack_lacks_callers(stack) ? "... > " : "";
	bool is_in_kernel = false;

	for (unsigned int i = 0; i < stack->depth; i++) {
		const struct frame *frames = site_frames(stack->sites[i]);

		for (unsigned int j = 0; j < stack->sites[i]->nr_frames; j++) {
			g_string_append(text, separator);
			if (frames[j].function->is_kernel && !is_in_kernel)
				g_string_append(text, "[kernel] ");
			g_string_append(text, frames[j].function->short_name);
			is_in_kernel = frames[j].function->is_kernel;
			separator = " > ";
		}
	}
}

static void frame_collect(const struct frame *frame, void *frames)
{
	g_ptr_array_add(frames, (void *)frame);
}

const struct path *stack_path(struct stack *stack)
{
	g_autoptr(GPtrArray) all = NULL;
	const struct frame *const *frames;
	unsigned int kept[MAX_PATH_DEPTH], count;
	const void *keys[MAX_PATH_DEPTH];
	struct path *path;

	if (stack->path)
		return stack->path;
	all = g_ptr_array_sized_new(2 * stack->depth);
	stack_for_each_frame(stack, frame_collect, all);
	count = MIN(all->len, MAX_PATH_DEPTH);
	frames = (const struct frame *const *)all->pdata + (all->len - count);
	for (unsigned int i = 0; i < count; i++)
		keys[i] = frames[i]->function;
	count = recursion_fold(keys, count, kept);
	path = g_malloc0(sizeof(*path) + count * sizeof(struct frame *));
	for (; path->depth < count; path->depth++) {
		path->frames[path->depth] = frames[kept[path->depth]];
		path->program_depth += !path->frames[path->depth]->function->is_kernel;
	}
	return stack->path = path;
}

const char *frame_line(const struct frame *frame)
{
	const struct site *site = frame->site;
	g_autofree char *line = NULL;

	if (frame->line)
		return frame->line;
	if (site->image)
		line = binary_frame_line(site->image->binary, site->offset, frame->inline_depth);
	return site->frames[frame->inline_depth].line = g_intern_string(line ? line : "");
}
