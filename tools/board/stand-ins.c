// SPDX-License-Identifier: MIT
/* In a build with NO_READERS=1, these commands stand in for the ones that read traces. */
#include <err.h>

#include "tools/cli/flags.h"

static int board_refuse(int argc, char **argv)
{
	errx(EXIT_FAILURE,
	     "this build cannot read traces, because it was made with NO_READERS=1.\n"
	     "      Copy the trace's folder to a host, and run the same command there.");
}

#define HOST_COMMAND(verb)                                             \
	const struct command verb##_command = {                        \
		.name = #verb,                                         \
		.operands = "",                                        \
		.summary = "Not in this build: read traces on a host", \
		.ignores_flags = true,                                 \
		.run = board_refuse,                                   \
	}

HOST_COMMAND(view);
HOST_COMMAND(report);
HOST_COMMAND(export);
