// SPDX-License-Identifier: MIT
/* A plugin for host.c. */
#define TRACEPOINT_DEFINE
#include "tests/system/programs/lttng/colour.h"

void fire(int n, colour_hook inside);

void fire(int n, colour_hook inside)
{
	tracepoint(COLOUR, step, n, inside);
}
