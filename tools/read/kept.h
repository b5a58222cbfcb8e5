/* SPDX-License-Identifier: MIT */
/* What "weft record --slower-than" has left out of a recording, and what it counted meanwhile. */
#ifndef WEFT_READ_KEPT_H
#define WEFT_READ_KEPT_H

#include <jansson.h>

#include "tools/decode/find.h"
#include "tools/decode/layout.h"

/* These are causes of a struct trace_loss. In the second, maps of binaries were left out too. */
extern const char cause_left_out[], cause_maps_left_out[];

struct kept {
	bool is_sieved; /* some recording in the folder is */
	/* The checked contents of KEPT_FILE, if all the traces are of that one recording; or NULL.
	 */
	json_t *facts;
};

static inline bool loss_is_left_out(const struct trace_loss *loss)
{
	return loss->cause == cause_left_out || loss->cause == cause_maps_left_out;
}

/* Appends the times that were left out to @losses. Fails if a file of that name is damaged. */
int kept_read(struct kept *kept, GArray *losses, const struct found_traces *found,
	      struct error *error);

#endif
