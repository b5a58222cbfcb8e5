/* SPDX-License-Identifier: MIT */
/* Passes over the packets of a file that end before a time, but for those with recalled events. */
#ifndef WEFT_DECODE_SEEK_H
#define WEFT_DECODE_SEEK_H

#include "tools/decode/packets.h"

struct seek {
	int64_t begin_ns;
	bool recalls; /* the channel has some such event */
	uint8_t all_ids[CTF_ID_SET_BYTES], latest_ids[CTF_ID_SET_BYTES];
	bool has_index; /* and it has agreed with the file so far */
	uint64_t latest_number; /* of the last entry before the time that has one of @latest_ids */
};

/* @packets must be at the start of its file. */
void seek_init(struct seek *seek, struct packets *packets, int64_t begin_ns);

/* As packets_next(), but it may leave out packets. Sets @is_wanted unless no event of this is. */
enum packet_result seek_next(struct seek *seek, struct packets *packets, bool *is_wanted);

/* Returns when the file's last packet ends, or INT64_MIN. */
int64_t seek_end_ns(const struct stream_file *file);

#endif
