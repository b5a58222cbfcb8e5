/* SPDX-License-Identifier: MIT */
/*
 * Watches how long the threads of the recorded programs live. The daemon sees only those that still
 * run at the end of a recording, and by then the command and its descendants have ended.
 */
#ifndef WEFT_WATCH_H
#define WEFT_WATCH_H

#include <stdint.h>
#include <sys/types.h>

/*
 * Starts a thread that watches @command, which has yet to run, and all later descendants of the
 * caller. If that fails, nothing is watched.
 */
void watch_start(pid_t command);

/* The same for running processes and their descendants, which are recorded from @since_ns. */
void watch_attach(const pid_t *pids, size_t count, pid_t daemon, uint64_t since_ns);

/* Takes the last name of a child that has ended, before the caller reaps it. */
void watch_note_end(pid_t pid);

/* Adds what has been seen so far to the file of lives in @folder, if there is that file. */
void watch_store(const char *folder);

#endif
