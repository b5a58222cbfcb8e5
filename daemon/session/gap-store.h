/* SPDX-License-Identifier: MIT */
/*
 * Keeps the trace of gaps in a session's output up to date. The functions that wait need the
 * session's turn.
 */
#ifndef WEFTD_SESSION_GAP_STORE_H
#define WEFTD_SESSION_GAP_STORE_H

#include "daemon/session/session.h"

/* It waits. Makes sure that the claimed folder can take the session's gaps and counts. */
int gap_store_prepare(struct session *session, struct error *error);

/*
 * It waits. Stores the gaps, and the losses that no stream could report. A failure becomes the
 * sink's.
 */
void gap_store_update(struct session *session);

/*
 * It waits. The same for a chunk that another will follow. Its losses are left out, since the next
 * chunk's streams will report them.
 */
void gap_store_update_chunk(struct session *session);

/*
 * It waits until the chunk that was archived as @name at @switched_ns is compressed. The gaps that
 * are found meanwhile in its files are stored in it. If that fails, the next chunk gets them.
 */
void gap_store_finish_chunk(struct session *session, const char *name, uint64_t switched_ns);

/* Returns when the store should next be looked at, or NEVER. The second function waits. */
uint64_t gap_store_due_ns(struct session *session);
void gap_store_update_if_due(struct session *session);

/* Whether the present chunk has gaps or losses to report. */
bool gap_store_has_news(struct session *session);

/* It waits. Stores any gaps that have come since a finished recording's last update, and says so.
 */
bool gap_store_catch_up(struct session *session);

/* It waits. Lets go of all that the store holds. */
void gap_store_close(struct session *session);

#endif
