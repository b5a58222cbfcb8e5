/* SPDX-License-Identifier: MIT */
/*
 * Makes traces, in a folder of their own, of what a session's rings hold, and leaves the rings as
 * they are. Each copy takes up where the last one ended. For the main thread.
 */
#ifndef WEFTD_EXTRACT_H
#define WEFTD_EXTRACT_H

#include "daemon/drain/records.h"
#include "daemon/session/session.h"

enum extract_kind {
	/* What the rings no longer held at the first copy is no loss. Retained events are added. */
	EXTRACT_SNAPSHOT,
	/*
	 * No event of a copy is earlier than one of the last. It empties rings that nothing else
	 * does.
	 */
	EXTRACT_FOLLOW,
};

struct extract {
	struct cds_list_head link;
	struct session *session;
	enum extract_kind kind;
	struct cds_list_head buffers;
	uint64_t copied_ns; /* when the latest copy began */

	/* Of a snapshot. */
	uint64_t window_ns[2];
	uint64_t earliest_ns;
	uint64_t nr_earlier; /* events that were overwritten, or left out for their size */

	/* While it is open. */
	struct output output;
	struct cds_list_head traces;
	int64_t epoch_offset_ns;
};

struct extract *extract_create(struct session *session, enum extract_kind kind);
void extract_destroy(struct extract *extract);

/*
 * Copies the rings, which is quick. Of a snapshot's first copy, only the newest @most_bytes are
 * kept, unless that is 0. Returns whether there is anything to write.
 */
bool extract_copy(struct extract *extract, uint64_t most_bytes);

/* Writes the latest copy, and the losses. A failure is left in the output's write_errno. */
int extract_open(struct extract *extract, const char *path, const struct rights *rights,
		 struct error *error);
void extract_write(struct extract *extract);
void extract_close(struct extract *extract);

/* What it has written and lost so far. */
void extract_count(const struct extract *extract, struct counts *counts);

/* The buffer is about to go. */
void extracts_forget(const struct buffer *buffer);

#endif
