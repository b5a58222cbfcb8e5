/* SPDX-License-Identifier: MIT */
/* Raises the semaphores of daemon/event/semaphore.h in the processes that a recording watches. */
#ifndef WEFT_PLANT_SDT_SEMAPHORES_H
#define WEFT_PLANT_SDT_SEMAPHORES_H

#include "daemon/event/sdt-note.h"

/* As semaphore_take(). */
bool sdt_semaphore_take(Elf *elf, int fd, const struct sdt_note *note);

/* Raises those that were taken in the observer's processes, and in those that come later. */
int sdt_semaphores_follow(struct error *error);

/* Takes those of "sdt:/PATH:PROVIDER:NAME", which the daemon plants, for sdt_command_start(). */
void sdt_semaphores_share(const char *place);

/*
 * Calls @release, which lets the process @pid run its command. If any semaphores were taken, they
 * are raised after the command has been loaded and before its own code runs.
 */
void sdt_command_start(pid_t pid, void (*release)(void *arg), void *arg);

/* Follows observer_stop(), if there is an observer. */
void sdt_semaphores_lower(void);

#endif
