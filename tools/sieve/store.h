/* SPDX-License-Identifier: MIT */
/* Writes held events into the recording's folder, as packets that are numbered anew. */
#ifndef WEFT_SIEVE_STORE_H
#define WEFT_SIEVE_STORE_H

#include "tools/sieve/backlog.h"

extern int store_folder_fd;
extern int store_errno; /* of the first failure */

/* A file that readers do not see until it is whole. It is made by the first write. */
struct draft {
	const char *path; /* within the recording */
	bool appends; /* to the file itself, which readers do see */
	bool is_open, has_failed;
	int fd;
	uint64_t size_bytes;

	/* These are for a stream's file. */
	uint64_t instance_id;
	uint64_t sequence; /* of the next packet */
	uint64_t nr_events;
};

void draft_write(struct draft *draft, const void *bytes, size_t size_bytes);

/* Writes a packet with no event, which reports that total of losses. */
void draft_mark(struct draft *draft, const struct held_stream *stream, uint64_t ns,
		uint64_t nr_lost);

/* Writes the events of that time from @first on: the lasting ones if @lasting, or else the rest. */
void draft_copy(struct draft *draft, const struct held_stream *stream,
		const struct held_packet *first, struct interval interval, bool lasting);

/* Returns false if a write has failed. The file is then as it was before. */
bool draft_finish(struct draft *draft);

/* Notes errno as the cause of a failure. */
void store_fail(void);

/* Replaces a stream's file with its compressed form. */
void store_compress(const char *path);

#endif
