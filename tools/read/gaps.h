/* SPDX-License-Identifier: MIT */
/*
 * Collects what the traces of gaps say. Those traces are read before all others, so each gap and
 * each loss in them can be announced at its beginning.
 */
#ifndef WEFT_READ_GAPS_H
#define WEFT_READ_GAPS_H

#include "tools/decode/reader.h"

/*
 * Adds a struct trace_loss, with interned texts, for each gap and loss in the traces in @folders. A
 * gap that several chunks or snapshots hold counts once. Of @hooks, only that for damage is called.
 */
int stored_losses_read(GArray *losses, const char *root, const GPtrArray *folders,
		       const struct reader_hooks *hooks, struct error *error);

/* Whether the session's folder was left while it recorded, and no daemon has it now. Sets @is_live
 * if one has. */
bool recording_is_unfinished(const char *folder, int64_t *started_ns, bool *is_live);

/* Adds the gaps of such a recording, whose packets reach to @end_ns. */
void stored_losses_add_unfinished(GArray *losses, const char *folder, int64_t started_ns,
				  int64_t end_ns);

/* The same for the observer's trace, which has a mark of its own. */
void stored_losses_add_unobserved(GArray *losses, int64_t from_ns);

/* Puts the earliest last. */
void stored_losses_sort(GArray *losses);

#endif
