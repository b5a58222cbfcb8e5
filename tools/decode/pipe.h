/* SPDX-License-Identifier: MIT */
/*
 * What the process that runs libbabeltrace2 tells its parent. A record is a number for its kind,
 * and then the numbers and texts that are listed here. A text is its length and its bytes.
 *
 * A type is its kind, and then for a number its bits, its base, whether it is an enumeration, and
 * the count of its labels, each a text and a counted list of ranges; for an array its extent, its
 * length and its element's type; for a structure or a variant the count of its members, each a name
 * and a type.
 */
#ifndef WEFT_DECODE_PIPE_H
#define WEFT_DECODE_PIPE_H

#include "tools/decode/field.h"

#define PIPE_TAG_BYTES 4 /* of a variant */

/* Channels and streams are numbered from 0, in the order of their records. */
enum pipe_record {
	PIPE_CUT, /* there is no record: the process has died */
	PIPE_END_TIME, /* ns */
	PIPE_CHANNEL, /* the count of its events; the type of its context */
	PIPE_SETTING_TEXT, /* of the latest channel: key, text */
	PIPE_SETTING_NUMBER, /* of the latest channel: key, number */
	PIPE_LAYOUT, /* of the latest channel's next id: name; the types of payload and own context
		      */
	PIPE_STREAM, /* channel, path, whether it has a clock */
	PIPE_STREAM_STARTED, /* stream, ns */
	PIPE_STREAM_ENDED, /* stream */
	PIPE_EVENT, /* stream, id, ns, CPU, and its bytes as a text */
	PIPE_LOSS, /* stream, whether of packets, count, whether it has times, begin, end */
	PIPE_FAILURE, /* message */
	PIPE_DONE,
};

static inline void pipe_put_number(FILE *out, uint64_t number)
{
	fwrite_unlocked(&number, sizeof(number), 1, out);
}

static inline void pipe_put_bytes(FILE *out, const void *bytes, size_t size_bytes)
{
	pipe_put_number(out, size_bytes);
	fwrite_unlocked(bytes, 1, size_bytes, out);
}

static inline void pipe_put_text(FILE *out, const char *text)
{
	pipe_put_bytes(out, text, strlen(text));
}

#endif
