/* SPDX-License-Identifier: MIT */
/* Handles weft's own flags, "help" and "version", and runs the command that is named. */
#ifndef WEFT_DISPATCH_H
#define WEFT_DISPATCH_H

#include <stddef.h>

#include "tools/cli/command.h"

/* Takes main()'s arguments, and returns the exit status. @commands ends with NULL. */
int command_line_run(const struct command *const *commands, int argc, char **argv);

#endif
