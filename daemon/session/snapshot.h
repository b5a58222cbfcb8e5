/* SPDX-License-Identifier: MIT */
/* Snapshots: what a session's rings hold, as a trace that stands alone. For the main thread. */
#ifndef WEFTD_SNAPSHOT_H
#define WEFTD_SNAPSHOT_H

#include "daemon/base/rights.h"
#include "daemon/base/wire.h"

struct session;

struct snapshot_output {
	char *name;
	char *path; /* NULL if there is none */
	uint64_t most_bytes; /* or 0 */
};

struct snapshots {
	bool mode; /* the session writes nothing else */
	struct snapshot_output output;
	uint64_t count;
	json_t *unfinished; /* the folders that are being written, as keys */
};

void snapshot_output_free(struct snapshot_output *output);

/*
 * Copies the rings and writes them. What @wanted lacks comes from the session's own output; a path
 * that it has is written with the rights of @client.
 */
struct snapshot *snapshot_begin(struct session *session, const struct snapshot_output *wanted,
				const struct rights *client, struct error *error);

/* Adds the events since. Returns false once the snapshot has its full size. */
bool snapshot_extend(struct snapshot *snapshot);

/*
 * Gives the folder its name, and frees the snapshot. Returns what it holds, or NULL if it failed.
 */
json_t *snapshot_end(struct snapshot *snapshot, struct error *error);

/* Mends a snapshot that a killed daemon was writing, and gives it its name. */
void snapshot_salvage(const struct session *session, const char *path);

#endif
