/* SPDX-License-Identifier: MIT */
/* The flags and operands that the commands which read traces have in common. */
#ifndef WEFT_VIEW_CHOICE_H
#define WEFT_VIEW_CHOICE_H

#include "tools/cli/control.h"
#include "tools/spans/spans.h"

enum {
	FLAG_SYSROOT = FLAG_OWN,
	FLAG_DEBUG_DIR,
	FLAG_BEGIN,
	FLAG_END,
	FLAG_NO_ALIGN,
	FLAG_WANDER,
	FLAG_SPAN,
	FLAG_BY,
	FLAG_NAMES,
	FLAG_READER_OWN, /* a command's own keys start here */
};

/* clang-format off */
#define SYMBOL_FLAGS \
	{ "sysroot", FLAG_SYSROOT, "DIR", "the traced machine's files are under here" }, \
	{ "debug-dir", FLAG_DEBUG_DIR, "DIR...", "look here for binaries with the same build ids" }
#define WINDOW_FLAGS \
	{ "begin", FLAG_BEGIN, "TIME", "from 1.5s after the first event, or 14:03:07.25" }, \
	{ "end", FLAG_END, "TIME", "up to this time" }
#define ALIGN_FLAGS \
	{ "no-align", FLAG_NO_ALIGN, NULL, "leave the dates of several machines as they are" }, \
	{ "wander", FLAG_WANDER, "PPM", "their drift varies by at most this (default: 1000)" }
#define SPAN_FLAGS \
	{ "span", FLAG_SPAN, "A,B[,KEY[,KEY]]...", \
	  "pair these events; by a field, across threads" }, \
	{ "by", FLAG_BY, "FIELD", "split each span by this field or context" }, \
	{ "names", FLAG_NAMES, "EVENT,FIELD[,KEY]", "this event names the values of --by" }
/* clang-format on */

/* What SPAN_FLAGS and WINDOW_FLAGS have asked for. */
extern struct span_choice span_choice;
extern struct window window_choice;

/* Handles the flags above, and passes any other to control_take_flag(). */
void choice_take_flag(int key, const char *value);

/* The hook of struct events, which aligns as the flags have asked. */
void choice_align(const char *folder, const struct events *events);

/* The same, and it says how on standard error. */
void choice_align_aloud(const char *folder, const struct events *events);

/* Adds the ids in the value of a flag such as --pid to @ids, which starts as NULL. */
void ids_add(json_t **ids, const char *flag, const char *value);
bool ids_have(const json_t *ids, int64_t id);

/* Refuses flags that do not go together. */
void choice_check(void);

/*
 * Returns the folder to read. @name is a folder or a session. If it is NULL, the current session is
 * read, or else the newest recording. Exits with a message if there is nothing to read.
 */
const char *choice_folder(const char *name);

/* The same for all operands. If there are several, each must be a folder. */
const char *choice_folders(int argc, char **argv);

#endif
