/* SPDX-License-Identifier: MIT */
/*
 * A snapshot looks at the machine's threads as it is taken. A recovery cannot, so a persistent
 * session keeps notes of them. These functions do nothing for any other session.
 */
#ifndef WEFTD_SESSION_THREAD_NOTES_H
#define WEFTD_SESSION_THREAD_NOTES_H

#include "daemon/session/session.h"

/* It waits, and the caller has the session's turn. Stores the lives, and the kernel's state. */
void thread_notes_store(struct session *session);

/* Adds CHORE_THREADS if threads have come or gone. Returns when it is to be called again. */
uint64_t thread_notes_watch(struct session *session, uint64_t now_ns);

#endif
