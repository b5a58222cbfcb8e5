/* SPDX-License-Identifier: MIT */
/*
 * Follows the threads of traced programs while a session records, so that the file of lives also
 * has those that end before the session does. A thread of its own looks in /proc, and exists only
 * while there is a program to follow or a sign of a new one. The caller holds the control lock.
 */
#ifndef WEFTD_SESSION_SIGHTINGS_H
#define WEFTD_SESSION_SIGHTINGS_H

#include "daemon/session/past-lives.h"

/*
 * The main thread calls this before it sleeps, and polls the descriptor that it returns, or -1.
 * @has_rung says whether that was readable the last time.
 */
int sightings_tend(bool has_rung);

/* Visits the lives that have ended, and those that had not at the latest look. */
void sightings_for_each(life_visit_fn *visit, void *arg);

#endif
