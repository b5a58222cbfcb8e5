/* SPDX-License-Identifier: MIT */
/* The note in which a persistent session tells a later boot of itself and its channels. */
#ifndef WEFTD_SESSION_PERSISTENCE_H
#define WEFTD_SESSION_PERSISTENCE_H

#include "daemon/session/session.h"

/* Stores the note, if the session is persistent and the note has changed. */
void persistence_save(struct session *session);

#endif
