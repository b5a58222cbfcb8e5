/* SPDX-License-Identifier: MIT */
/* The flags and operands that the commands which read traces have in common. */
#ifndef WEFT_READ_CHOICE_H
#define WEFT_READ_CHOICE_H

#include "tools/cli/control.h"
#include "tools/read/spans.h"

enum {
	FLAG_SYSROOT = FLAG_OWN,
	FLAG_DEBUG_DIR,
	FLAG_SPAN,
	FLAG_BY,
	FLAG_NAMES,
	FLAG_READER_OWN, /* the first key that is a command's to use */
};

/* clang-format off */
#define SYMBOL_FLAGS \
	{ "sysroot", FLAG_SYSROOT, "DIR", "the traced machine's files are under here" }, \
	{ "debug-dir", FLAG_DEBUG_DIR, "DIR...", "look here for binaries with the same build ids" }
#define SPAN_FLAGS \
	{ "span", FLAG_SPAN, "A,B[,KEY[,KEY]]...", \
	  "pair these events; by a field, across threads" }, \
	{ "by", FLAG_BY, "FIELD", "split each span by this field or context" }, \
	{ "names", FLAG_NAMES, "EVENT,FIELD[,KEY]", "this event names the values of --by" }
/* clang-format on */

/* What SPAN_FLAGS have asked for. */
extern struct span_choice span_choice;

/* Takes the flags above. */
void choice_take_flag(int key, const char *value);

/* Refuses flags that do not go together. */
void choice_check(void);

/*
 * The folder that @name stands for: itself, or a session's output. With NULL, the current session's
 * or the newest recording. Ends the command if there is none.
 */
const char *choice_folder(const char *name);

#endif
