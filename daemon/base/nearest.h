/* SPDX-License-Identifier: MIT */
/* Finds the few names that are most like a name that matched nothing. */
#ifndef WEFTD_BASE_NEAREST_H
#define WEFTD_BASE_NEAREST_H

#include <uapi/event.h>

#define MAX_NEAREST 3

struct nearest {
	const char *wanted; /* a glob; the other members start as zeroes */
	unsigned int count;
	unsigned int distances[MAX_NEAREST];
	char names[MAX_NEAREST][WEFT_MAX_NAME + 1]; /* the nearest first */
};

/* Names and the glob have at most WEFT_MAX_NAME bytes. */
void nearest_consider(const char *name, void *nearest);

#endif
