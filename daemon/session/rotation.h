/* SPDX-License-Identifier: MIT */
/* Rotation: moves what a session has written into an archive, as a trace that stands alone. */
#ifndef WEFTD_ROTATION_H
#define WEFTD_ROTATION_H

#include <time.h>

#include "daemon/base/util.h"

struct session;

struct rotation {
	/* Each is 0 if it is not set. */
	uint64_t size_bytes; /* drain threads read it */
	uint64_t period_ns;
	uint64_t keep_bytes;

	uint64_t nr_chunks; /* that are archived; it changes only while all rings are held */
	bool asked; /* there has been a rotation, or a try */
	uint64_t due_ns;
	uint64_t retry_ns; /* after a failure */
	time_t began; /* the present chunk; 0 until the session has recorded into it */
	char *archiving; /* the name of the archive that is being made */
};

static inline bool rotation_is_used(const struct rotation *rotation)
{
	return rotation->size_bytes || rotation->period_ns || rotation->asked;
}

/* Whether the session is of a kind that can rotate. */
int rotation_check(const struct session *session, struct error *error);

/* Returns the archive's path, which the caller frees, or NULL. */
char *rotation_run(struct session *session, struct error *error);

/* Archives the last chunk of a finished session that has rotated. */
void rotation_finish(struct session *session);

/* Removes the oldest archives, until the rest fit in what is to be kept. The newest stays. */
void rotation_prune(struct session *session);

/* The two halves of what is left to do if a predecessor was killed while it was archiving. */
void rotation_resume_files(struct session *session);
void rotation_resume_chunk(struct session *session);

/* Rotates the sessions that are due. Returns when the next one is. */
uint64_t rotations_run(void);

#endif
