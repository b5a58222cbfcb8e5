/* SPDX-License-Identifier: MIT */
/* Compiles the metadata that Weft writes. Any other, however valid, is left to libbabeltrace2. */
#ifndef WEFT_DECODE_METADATA_H
#define WEFT_DECODE_METADATA_H

#include "daemon/ctf/ctf.h"
#include "tools/decode/layout.h"

/* The size of an event that has none of its own, or of an id that is not declared. */
#define SIZE_VARIES UINT32_MAX

struct direct_channel {
	struct channel_layout layout;
	uint32_t id;
	uint32_t *event_bytes; /* by id; not counting the header */
	const struct field_type *context;
};

struct metadata {
	struct trace_facts facts;
	uint8_t uuid[CTF_UUID_BYTES];
	int64_t epoch_offset_ns;
	uint32_t nr_channels;
	struct direct_channel *channels; /* in order of their ids */
};

/* Returns NULL unless @text is whole, and in Weft's form. The result is in @pool. */
struct metadata *metadata_parse(const char *text, GPtrArray *pool);

/* Returns NULL if there is none. */
struct direct_channel *metadata_channel(const struct metadata *metadata, uint32_t id);

#endif
