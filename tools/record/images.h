/* SPDX-License-Identifier: MIT */
/*
 * Tells whether a process runs a program of this recording, and keeps the notes of execs for the
 * file of lives. The caller holds the watcher's lock.
 */
#ifndef WEFT_IMAGES_H
#define WEFT_IMAGES_H

#include "daemon/base/process.h"

enum image_kind {
	IMAGE_UNKNOWN,
	IMAGE_TRACED,
	IMAGE_UNTRACED,
};

/* Learns the recording's instance from WEFT_RUNDIR. The observer traces programs with no libweft.
 */
void images_init(bool all_are_traced);

/* Examines the program that the thread of @facts ran when those were read. */
enum image_kind image_examine(pid_t pid, const struct thread_facts *facts);

/* Returns the minor page faults of all threads that the process has had, or 0 if it has gone. */
uint64_t image_count_faults(pid_t pid);

/* Whether the process has the name that the exec of its program gave it. */
bool image_has_name(pid_t pid, const char *name);

/*
 * Notes that an exec has replaced any program whose last event the process fired between the two
 * times. With a @name, the only sign of that is that the process has taken this name.
 */
void images_note(pid_t pid, uint64_t first_ns, uint64_t last_ns, const char *name);

void images_print(FILE *out);

#endif
