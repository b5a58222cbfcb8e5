/* SPDX-License-Identifier: MIT */
/* Converts libbabeltrace2's messages to the records of pipe.h. */
#ifndef WEFT_DECODE_BABELTRACE_MESSAGES_H
#define WEFT_DECODE_BABELTRACE_MESSAGES_H

#include "tools/decode/babeltrace-fields.h"

struct messages {
	FILE *out;
	uint64_t most_events; /* that the files have room for */
	int64_t latest_ns;
	GHashTable *numbers; /* of streams, of their classes and of those of events, plus 1 */
	GHashTable *started; /* the streams that have had a packet */
	unsigned int nr_channels, nr_streams;
	GString *bytes;
};

void messages_init(struct messages *messages, FILE *out, uint64_t most_events);

/* Returns NULL, or what is wrong with the trace. */
const char *message_put(struct messages *messages, const bt_message *message);

#endif
