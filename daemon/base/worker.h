/* SPDX-License-Identifier: MIT */
/*
 * Workers are the threads that run commands, triggers' actions and scheduled rotations. Each job
 * has a worker to itself, so a job that waits delays no other. The caller holds the control lock.
 */
#ifndef WEFTD_BASE_WORKER_H
#define WEFTD_BASE_WORKER_H

#include <stdint.h>

/* Has a worker call @job with the control lock held. Returns an errno if no thread can be had. */
int worker_start(void (*job)(void *arg), void *arg);

/* It waits until every job has ended. */
void workers_await(void);

#endif
