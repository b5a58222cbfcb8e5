/* SPDX-License-Identifier: MIT */
/* The daemon's hold on its run folder: the beacon, and what it takes to make the folder again. */
#ifndef WEFTD_CONTROL_RUN_FOLDER_H
#define WEFTD_CONTROL_RUN_FOLDER_H

#include "daemon/base/util.h"

/*
 * Takes the beacon of @holder for a folder that need not exist yet. Fails, with the code "running",
 * if another daemon of this user has it.
 */
int run_folder_claim(const char *path, uint32_t holder, struct error *error);

/* Opens the folder, and locks it by flock(@lock) unless that is 0. The code may be "running". */
int run_folder_open(int lock, struct error *error);

const char *run_folder_path(void);
bool run_folder_is_in_place(void);

/* Makes the folder again, or takes the one that a program has made meanwhile. */
int run_folder_restore(struct error *error);

/* Returns the beacon, which is readable when someone knocks, or -1. */
int run_folder_beacon_fd(void);

/*
 * Answers the oldest knock. Returns -1, with errno, if there is none to accept. Returns 1, and sets
 * @unrecorded to its user, if it came from a program of ours that has given up on the repair.
 */
int run_folder_answer(uid_t *unrecorded);

/* It waits until the main thread has answered the knocks so far, which may tell of a gap. */
void run_folder_await_answers(void);

#endif
