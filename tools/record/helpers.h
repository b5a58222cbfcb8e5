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

/* Ignores the flags of others. */
void helpers_take_flag(int key);

/*
 * Sets up the environment for @argv, and adds the helpers' events to @events unless that is NULL,
 * which stands for all, and what they need to @contexts.
 */
int helpers_prepare(char **argv, json_t *events, json_t **contexts, struct error *error);

/* Whether the trace needs the map of binaries. */
bool helpers_record_addresses(void);

#endif
