/* SPDX-License-Identifier: MIT */
/* The opening of a recovered trace's report, for a command that prints nothing else of it. */
#ifndef WEFT_ENDING_ENDING_H
#define WEFT_ENDING_ENDING_H

#include "daemon/base/wire.h"

#ifdef WEFT_NO_READERS
static inline int ending_print(const char *folder, struct error *error)
{
	return 0;
}
#else
/* Reads the trace in @folder, and prints how it ended. Returns 0, or -1 if it cannot be read. */
int ending_print(const char *folder, struct error *error);
#endif

#endif
