/* SPDX-License-Identifier: MIT */
/* Gives names to the frames of a stack, when they are first wanted. All of them last. */
#ifndef WEFT_CODE_PATH_H
#define WEFT_CODE_PATH_H

#include "tools/code/stack.h"

/* A function is one, wherever it was inlined, and whichever copies the compiler made of it. */
struct function {
	const char *name; /* demangled */
	const char *short_name; /* with no parameters, and no arguments of templates */
	const char *binary; /* a path, or the name of a kernel module, or NULL */
	bool is_kernel;
	bool is_named; /* by a symbol */
	bool is_library; /* it is the system's or the language's, and not the program's own */
};

struct frame {
	const struct function *function;
	const struct site *site;
	unsigned int inline_depth;
	const char *line; /* NULL until frame_line() has sought it */
};

/* The frames of a stack, the outermost first, with recursion folded. */
struct path {
	unsigned int depth;
	unsigned int program_depth; /* the kernel's frames follow */
	const struct frame *frames[];
};

/* Returns the site's frames, the outermost first, and sets its nr_frames. */
const struct frame *site_frames(struct site *site);

const struct path *stack_path(struct stack *stack);

/* Returns "FILE:LINE", or "". It is interned. */
const char *frame_line(const struct frame *frame);

/* Returns the short name for a demangled one, interned. */
const char *name_shorten(const char *name);

/* Calls @visit for each frame, the outermost first. It folds nothing. */
void stack_for_each_frame(const struct stack *stack,
			  void (*visit)(const struct frame *frame, void *data), void *data);

/* Appends their short names, with " > " between them, and with no escapes. */
void stack_append(GString *text, const struct stack *stack);

#endif
