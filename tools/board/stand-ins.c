// SPDX-License-Identifier: MIT
/* A board's build cannot read traces. These commands stand in for the ones that do. */
#include <err.h>

#include "tools/cli/flags.h"

static int board_refuse(int argc, char **argv)
{
	errx(EXIT_FAILURE,
	     "this build is for a board, and cannot read traces.\n"
	     "      Copy the trace's folder to a host, and run the same command there.");
}

#define HOST_COMMAND(verb)                                          \
	const struct command verb##_command = {                     \
		.name = #verb,                                      \
		.operands = "",                                     \
		.summary = "Not on a board: read traces on a host", \
		.ignores_flags = true,                              \
		.run = board_refuse,                                \
	}

HOST_COMMAND(view);
HOST_COMMAND(report);
HOST_COMMAND(export);
