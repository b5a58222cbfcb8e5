/* SPDX-License-Identifier: MIT */
/* Prints the events of trace folders, one to a line. */
#ifndef WEFT_VIEW_PRINT_H
#define WEFT_VIEW_PRINT_H

#include "daemon/base/wire.h"
#include "tools/read/events.h"

struct view_options {
	json_t *events; /* globs; NULL for all */
	json_t *pids, *tids; /* numbers; NULL for all */
	struct window window;
	bool json;
	bool colour;
	bool no_symbols;
	bool show_progress;
};

/* A view carries column widths, times, threads and symbols from one folder to the next. */
struct view *view_new(const struct view_options *options);

/* Prints the events in @folder. Returns 0, or -1 on an error, even after printing some. */
int view_print(struct view *view, const char *folder, struct error *error);

/* Returns the reading of the view, which may have met damage. */
struct events *view_events(struct view *view);

/* Whether more folders would add nothing: the time of --end has passed, or a write has failed. */
bool view_is_over(const struct view *view);

/*
 * Explains an empty output, names any damage, and returns the exit status. If a write failed,
 * leaves its errno for command_line_run().
 */
int view_finish(struct view *view, const char *folder);

#endif
