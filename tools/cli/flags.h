/* SPDX-License-Identifier: MIT */
/* Parses a command line by the tables of a command, and reports mistakes in it. */
#ifndef WEFT_FLAGS_H
#define WEFT_FLAGS_H

#include "daemon/base/wire.h"
#include "tools/cli/command.h"

#define EXIT_USAGE 2
#define EXIT_SLOWER 3 /* than a baseline, or than a deadline */

#define FLAGS_HELP (-1)

/*
 * Calls @take for each flag that follows argv[0]. Returns the index of the first operand, or
 * FLAGS_HELP as soon as it meets --help. Later usage errors name @command.
 */
int flags_parse(const struct command *command, void (*take)(int key, const char *value), int argc,
		char **argv);

/* Starts a new part of the command line, in which each flag may be given a value again. */
void flags_forget(void);

/* Prints one line of help for each flag. @flags may be NULL. */
void flags_print(const struct flag *flags);

/* Splits @text at its commas, and appends the names to *@list, which it creates if that is NULL. */
void names_add(json_t **list, const char *text);

/* Reports a usage error unless there are @least to @most operands. @what describes them. */
void operands_expect(int argc, char **argv, int least, int most, const char *what);

/* Prints the message and where to find the command's help, and exits with EXIT_USAGE. */
void usage_error(const char *format, ...) PRINTF_LIKE(1) __attribute__((noreturn));

/* Returns whether this program was run by the name "lttng". */
bool runs_as_lttng(void);

#endif
