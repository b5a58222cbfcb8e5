/* SPDX-License-Identifier: MIT */
/*
 * Events that check themselves. A writer numbers its events from 0, and all else in an event
 * follows from the writer and the number. A program lists its writers on standard output, for
 * check-sequences to hold the trace against.
 */
#ifndef SEQUENCE_H
#define SEQUENCE_H

#include <inttypes.h>

#include <weft/weft.h>

#include "testing.h"

#define MAX_WRITERS 8192
#define MAX_TEXT_BYTES 200

WEFT_EVENT(sequence, scalars, (u32, writer), (u64, n), (u64, sum));
WEFT_EVENT(sequence, text, (u32, writer), (u64, n), (u64, sum), (string, text));

static inline uint64_t sequence_sum(uint32_t writer, uint64_t n)
{
	return mix((uint64_t)(writer + 1) << 40 | n);
}

/* Every eighth event has a text, of any length that a port copies in a way of its own. */
static inline bool sequence_text(uint64_t n, uint64_t sum, char text[MAX_TEXT_BYTES])
{
	size_t length = (n * 5 + 16) / 8 % MAX_TEXT_BYTES;

	if (n % 8 != 1)
		return false;
	for (size_t i = 0; i < length; i++)
		text[i] = (char)('A' + (((sum >> i % 59) + i) & 15));
	text[length] = '\0';
	return true;
}

static inline void sequence_emit(uint32_t writer, uint64_t n)
{
	uint64_t sum = sequence_sum(writer, n);
	char text[MAX_TEXT_BYTES];

	if (sequence_text(n, sum, text))
		weft_trace(sequence, text, writer, n, sum, text);
	else
		weft_trace(sequence, scalars, writer, n, sum);
}

/* Writers are listed in order, from 0. One that was killed may have begun more than it finished. */
static inline void sequence_list(pid_t pid, pid_t tid, uint64_t nr_finished, uint64_t nr_begun)
{
	printf("%d %d %" PRIu64 " %" PRIu64 "\n", pid, tid, nr_finished, nr_begun);
}

#endif
