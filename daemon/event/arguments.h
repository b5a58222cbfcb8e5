/* SPDX-License-Identifier: MIT */
/* The list "(KIND NAME, ...)" that names the arguments of a function or of an SDT probe. */
#ifndef WEFTD_EVENT_ARGUMENTS_H
#define WEFTD_EVENT_ARGUMENTS_H

#include "daemon/base/util.h"
#include "daemon/event/description.h"

#define MAX_ARGUMENTS 16
#define MAX_ARGUMENT_NAME 32 /* with its NUL; tracefs takes no longer one */

/*
 * Each field is a scalar or a string. One that is named "_" only holds a place, and has
 * WEFT_FIELD_HIDDEN. The fields point into the structure, so it must not be copied.
 */
struct arguments {
	unsigned int count;
	struct field fields[MAX_ARGUMENTS];
	char names[MAX_ARGUMENTS][MAX_ARGUMENT_NAME];
};

/*
 * Parses @list, which is empty or starts at the "(". It refuses the kinds that no probe can fetch.
 * Floats pass, since that depends on where they are.
 */
int arguments_parse(const char *list, struct arguments *arguments, struct error *error);

#endif
