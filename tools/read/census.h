/* SPDX-License-Identifier: MIT */
/* Takes note of what the streams of one reading declare, and of which are being read. */
#ifndef WEFT_READ_CENSUS_H
#define WEFT_READ_CENSUS_H

#include "tools/read/events.h"

struct census {
	struct events *events; /* gets the findings */
	GPtrArray *streams; /* the facts of one for each channel */
	GHashTable *sources; /* the stream that is being read for each CPU of each user */
};

void census_init(struct census *census, struct events *events);
void census_free(struct census *census);

/* Takes what the reader's hook for streams is given. */
void census_take(struct census *census, const struct stream_facts *stream, enum stream_stage stage);

/* Call this once all streams are declared. */
void census_finish(struct census *census);

#endif
