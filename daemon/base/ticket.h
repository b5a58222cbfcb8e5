/* SPDX-License-Identifier: MIT */
/*
 * Waiting in line. A thread takes the next number, and sleeps until that number is served. Serving
 * a number wakes few other threads, however many are waiting.
 */
#ifndef WEFTD_BASE_TICKET_H
#define WEFTD_BASE_TICKET_H

#include <stdint.h>

/* Returns once *@served has reached @ticket. */
void ticket_await(const uint32_t *served, uint32_t ticket);

/* Adds one to *@served, and wakes the thread that has that ticket. */
void ticket_serve(uint32_t *served);

#endif
