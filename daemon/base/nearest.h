/* SPDX-License-Identifier: MIT */
/* The few names that are most like one that matched nothing. */
#ifndef WEFTD_NEAREST_H
#define WEFTD_NEAREST_H

#include <uapi/event.h>

#define MAX_NEAREST 3

struct nearest {
	const char *wanted; /* a glob; the rest starts as zeroes */
	unsigned int count;
	unsigned int distances[MAX_NEAREST];
	char names[MAX_NEAREST][WEFT_MAX_NAME + 1]; /* the nearest first */
};

/* Names and the glob have at most WEFT_MAX_NAME bytes. */
void nearest_consider(const char *name, void *nearest);

#endif
