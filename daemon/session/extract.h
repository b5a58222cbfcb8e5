/* SPDX-License-Identifier: MIT */
/*
 * Makes traces, in a folder of their own, of what a session's rings hold, and leaves the rings as
 * they are. Each copy takes up where the last one ended. An extract needs no turn, but the session
 * must not be destroyed before it is. All but the first and the last function wait.
 */
#ifndef WEFTD_SESSION_EXTRACT_H
#define WEFTD_SESSION_EXTRACT_H

#include "daemon/session/session.h"

enum extract_kind {
	/*
	 * Events that were overwritten before the first copy are no loss. Retained ones are added.
	 */
	EXTRACT_SNAPSHOT,
	/*
	 * No event of a copy is earlier than one of the last. It empties rings that nothing drains.
	 */
	EXTRACT_FOLLOW,
};

struct extract_totals {
	uint64_t recorded;
	uint64_t lost; /* as the trace reports it, if that could be written */
	uint64_t written_bytes;
};

struct extract {
	struct session *session;
	enum extract_kind kind;
	struct cds_list_head parts; /* one for each buffer */
	uint64_t created_ns;
	uint64_t copied_ns; /* when the latest copy began */
	uint64_t copied_bytes; /* of the records in all copies */

	/* These are a snapshot's. */
	uint64_t window_ns[2]; /* between these times it lacks no event */
	uint64_t earliest_ns;
	uint64_t nr_earlier; /* events that were overwritten, or left out to keep to a size */

	struct gap_list gaps; /* that the next extract_close() stores */

	/* These are valid from extract_open() to extract_close(). */
	struct output output;
	struct file_sink files;
	struct cds_list_head traces;
	int64_t epoch_offset_ns;

	struct extract_totals totals; /* as of extract_close() */
};

struct extract *extract_create(struct session *session, enum extract_kind kind);
void extract_destroy(struct extract *extract);

/*
 * Copies the rings, which needs no disk. Of a snapshot's first copy, only the newest @most_bytes
 * are kept, unless that is 0. Returns whether there is anything to write.
 */
bool extract_copy(struct extract *extract, uint64_t most_bytes);

int extract_open(struct extract *extract, const char *path, const struct rights *rights,
		 struct error *error);

/*
 * Writes the copies since the last write, and the losses. A failure is left in the sink's
 * write_errno.
 */
void extract_write(struct extract *extract);

/* Ends the traces, and syncs those of a snapshot. The caller still has to free the output. */
void extract_close(struct extract *extract);

/* Returns what the extract has written and lost so far. */
struct extract_totals extract_totals(const struct extract *extract);

#endif
