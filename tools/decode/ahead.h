/* SPDX-License-Identifier: MIT */
/* A second thread, which fetches a stream's next packet while the events of its last are taken. */
#ifndef WEFT_DECODE_AHEAD_H
#define WEFT_DECODE_AHEAD_H

#include <glib.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>

/* A structure of zeroes has no thread yet. */
struct ahead {
	bool has_thread;
	pthread_t thread;
	GAsyncQueue *jobs;
};

/* From its start until it has been awaited, all that a job uses belongs to the second thread. */
struct ahead_job {
	void (*run)(void *data);
	void *data;
	bool is_started;
	sem_t done;
};

/* Starts nothing if the process has only one CPU, or can have no further thread. */
void ahead_start(struct ahead *ahead, struct ahead_job *job);

/* Returns false at once if the job was not started. */
bool ahead_await(struct ahead_job *job);

/* All jobs must have been awaited. */
void ahead_end(struct ahead *ahead);

#endif
