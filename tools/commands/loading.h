/* SPDX-License-Identifier: MIT */
/* Reads saved sessions, and has the daemon make them. A failure leaves its cause in control.error.
 */
#ifndef WEFT_LOADING_H
#define WEFT_LOADING_H

#include "daemon/base/wire.h"

struct loading {
	const char *wanted; /* a session's name, or NULL for all */
	json_t *requests;
	json_t *places; /* for each request, its file and line */
	size_t nr_sessions;
};

/* Appends the wanted sessions of a file, or of the files in a folder. */
int loading_read(struct loading *loading, const char *path, bool must_exist);

/* Makes all of the sessions, or none. If there is only one, it becomes the current one. */
int loading_run(const struct loading *loading, bool force);

#endif
