/* SPDX-License-Identifier: MIT */
/*
 * The module copies the early channel's records to a session's channel, and then frees them. A
 * reset in between leaves both, and the trace must have each event once.
 */
#ifndef WEFT_RECOVER_EARLY_H
#define WEFT_RECOVER_EARLY_H

#include "tools/recover/sequence.h"

/* Remembers a ring of the early channel, which comes before all others. */
void early_keep(struct recording *recording, const struct sequence *sequence,
		const struct sealed_ring *ring);

/* Leaves out the first records of another kernel ring, if the early channel has them too. */
void early_drop_copies(struct recording *recording, struct sequence *sequence,
		       const struct sealed_ring *ring);

void early_free(struct recording *recording);

#endif
