/* SPDX-License-Identifier: MIT */
/*
 * Raises the SDT semaphores that the kernel would get wrong. Documentation/internals/semaphores.md
 * says when that is, and why this way leaves nothing behind.
 */
#ifndef WEFTD_EVENT_SEMAPHORE_H
#define WEFTD_EVENT_SEMAPHORE_H

#include "daemon/base/process.h"
#include "daemon/event/sdt-note.h"

/* A list of them, which starts as NULL. One thread at a time may use a list. */
struct semaphore;

/*
 * Returns whether the list has taken over the note's semaphore. The site must then be planted with
 * none. @fd must outlast the list.
 */
bool semaphore_take(struct semaphore **list, Elf *elf, int fd, const struct sdt_note *note);

/* Whether the list has one of the binary with that descriptor. */
bool semaphores_are_in(const struct semaphore *list, int fd);

/* Defines in tracefs what the list needs, unless it has done so before. It waits. */
int semaphores_define(struct semaphore *list, struct error *error);

/* Returns how many of them the process has mapped, but is still loading. It waits. */
unsigned int semaphores_raise(struct semaphore *list, const struct process *process);

/* Lowers them all. It waits. */
void semaphores_free(struct semaphore *list);

#endif
