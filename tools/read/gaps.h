/* SPDX-License-Identifier: MIT */
/*
 * Collects what the traces of gaps say. Those traces are read before all others, so each gap and
 * each loss in them can be announced at its beginning.
 */
#ifndef WEFT_READ_GAPS_H
#define WEFT_READ_GAPS_H

#include <glib.h>

#include "tools/read/trace-reader.h"

struct stored_loss {
	struct trace_loss loss; /* its texts are interned */
	bool kernel;
};

/* Adds the gap or the loss of one event. A gap that several chunks or snapshots hold counts once.
 */
void stored_losses_add(GArray *losses, const bt_event *event);

/* Adds a gap if the session's folder was left while it recorded, and no daemon has it now. */
void stored_losses_add_unfinished(GArray *losses, const char *folder);

/* Puts the earliest last. */
void stored_losses_sort(GArray *losses);

#endif
