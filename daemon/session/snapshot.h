/* SPDX-License-Identifier: MIT */
/*
 * Snapshots: what a session's rings hold, as a trace that stands alone. All of these wait, and none
 * needs the session's turn, so a slow snapshot delays no command and no other snapshot.
 */
#ifndef WEFTD_SESSION_SNAPSHOT_H
#define WEFTD_SESSION_SNAPSHOT_H

#include "daemon/session/session.h"

/*
 * From here on, the session is not destroyed before the snapshot ends. What @wanted lacks comes
 * from the session's own output. A path in @wanted is written with the rights of @client. It waits
 * only while the session is resuming.
 */
struct snapshot *snapshot_create(struct session *session, const struct snapshot_output *wanted,
				 const struct rights *client, struct error *error);

/* Copies the rings into memory. */
void snapshot_copy(struct snapshot *snapshot);

/* Copies the newer events too. Returns false, and copies none, once it holds all that it may. */
bool snapshot_hold(struct snapshot *snapshot);

/*
 * Copies the newer events too. If some have been overwritten, or it would hold too much, it drops
 * what it has and copies the rings afresh. Nothing may have been written yet.
 */
void snapshot_update(struct snapshot *snapshot);

/* These two do not wait. The path is NULL until snapshot_write() has made the folder. */
bool snapshot_is_limited(const struct snapshot *snapshot);
const char *snapshot_path(const struct snapshot *snapshot);

/* Makes the folder, and writes all that is copied. If this fails, the snapshot is freed. */
int snapshot_write(struct snapshot *snapshot, struct error *error);

/* Copies and writes the newer events. Returns false, and adds none, once it is full or has failed.
 */
bool snapshot_extend(struct snapshot *snapshot);

/*
 * Frees the snapshot, and returns what it holds. If it could not be written whole, that is NULL,
 * and its folder is removed.
 */
json_t *snapshot_end(struct snapshot *snapshot, struct error *error);

/* Removes a snapshot that a killed daemon was writing, and says so in a note. */
void snapshot_abandon(struct session *session, const char *path);

#endif
