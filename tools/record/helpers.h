/* SPDX-License-Identifier: MIT */
/* The flags of "weft record" that trace a program which has no probes. */
#ifndef WEFT_RECORD_HELPERS_H
#define WEFT_RECORD_HELPERS_H

#include "tools/cli/flags.h"

enum {
	FLAG_LOCKS = 2 * FLAG_LONG_ONLY,
	FLAG_MALLOC,
	FLAG_FUNCTIONS,
	FLAG_PYTHON,
};

/* Notes one of the flags above, and ignores any other key. */
void helpers_take_flag(int key);

/* Returns the first of those flags that was given, or NULL. */
const char *helpers_flag(void);

/*
 * Sets up the environment in which @argv loads the chosen helpers. Adds their events to @events,
 * unless that is NULL and so selects all events. Adds the contexts that they need to @contexts.
 */
int helpers_prepare(char **argv, json_t *events, json_t **contexts, struct error *error);

/* Once the command has ended, names the programs that it ran whose allocators were out of sight. */
void helpers_finish(void);

/*
 * Returns whether a chosen helper records addresses, so that the trace needs the map of binaries.
 */
bool helpers_record_addresses(void);

/* Returns whether one records locks or blocks, which belong to a process and not to its pid. */
bool helpers_record_possessions(void);

#endif
