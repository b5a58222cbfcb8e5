/* SPDX-License-Identifier: MIT */
/* The folder in which a session's rotated chunks are kept. All but the first of these wait. */
#ifndef WEFTD_SESSION_ARCHIVES_H
#define WEFTD_SESSION_ARCHIVES_H

#include "daemon/ctf/files.h"

#define ARCHIVES "archives"
#define UNSYNCED_SUFFIX ".unsynced"
#define ARCHIVE_UNSYNCED ARCHIVES "/.%s" UNSYNCED_SUFFIX

/* Names an archive as LTTng does. The date may have been set, so only @number gives the order. */
char *archive_name(time_t began, uint64_t number);

/* These three return a negative errno. */

/* Makes the hidden folder into which archive_fill() moves the traces. */
int archive_prepare(struct output *output, const char *name);

/*
 * Moves the output's traces into the archive, which is still hidden. If that fails, it moves them
 * back. It syncs nothing, since the rings are held meanwhile.
 */
int archive_fill(struct output *output, const char *name);

/* Compresses the segments that a killed daemon left in an archive that it had filled. */
void archive_compress(struct output *output, const char *name);

/*
 * Syncs the filled archive, and only then shows it under its name. One that cannot be synced stays
 * at ARCHIVE_UNSYNCED. Both functions may be called again for the archive of a killed daemon.
 */
int archive_publish(struct file_sink *files, const char *name);

/* Removes the traces that are not in an archive. */
void archives_discard_rest(struct output *output);

/* Removes the oldest archives until the rest fit in @keep_bytes. The newest always stays. */
void archives_prune(struct output *output, uint64_t keep_bytes);

/* Removes the empty folders of rotations that failed, and an archive that was half pruned. */
void archives_tidy(struct output *output);

#endif
