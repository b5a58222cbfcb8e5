/* SPDX-License-Identifier: MIT */
/*
 * A snapshot is written in a draft, a hidden folder that gets its name only when it is whole. Its
 * writer claims the draft as an output, from before it has content until it is named or removed.
 * Each function takes the path that the snapshot is to have, and waits.
 */
#ifndef WEFTD_SESSION_SNAPSHOT_DRAFT_H
#define WEFTD_SESSION_SNAPSHOT_DRAFT_H

#include "daemon/base/output.h"

/* It does not wait, and also takes a bare name. The caller frees the result. */
char *draft_path(const char *path);

/*
 * Returns false if another snapshot has the name, or is being written under it. Making the draft
 * settles that, since other sessions and daemons may use the same folder.
 */
bool draft_reserve(const char *path, const struct rights *rights);

/* Names the draft, and syncs that name. Returns a negative errno, and it is then still a draft. */
int draft_publish(const char *path, const struct rights *rights);

/* Returns whether there was a draft. */
bool draft_discard(const char *path, const struct rights *rights);

/* Removes the drafts in @folder that nobody has claimed, such as a power cut leaves behind. */
void drafts_sweep(const char *folder, const struct rights *rights);

#endif
