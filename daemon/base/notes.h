/* SPDX-License-Identifier: MIT */
/*
 * Notes tell a session's user what went wrong while no command was there to fail. Any thread may
 * add one.
 */
#ifndef WEFTD_BASE_NOTES_H
#define WEFTD_BASE_NOTES_H

#include <pthread.h>

#include "daemon/base/gaps.h"

#define MAX_NOTES 8

struct notes {
	pthread_mutex_t lock;
	char *texts[MAX_NOTES];
	struct gaps gaps;
};

void notes_init(struct notes *notes);
void notes_free(struct notes *notes);

/* Does nothing if the same text is there already, or if there are MAX_NOTES. */
void note(struct notes *notes, const char *format, ...) PRINTF_LIKE(2);

json_t *notes_json(struct notes *notes);

#endif
