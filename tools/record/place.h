/* SPDX-License-Identifier: MIT */
/* Finds the folder of a running process's instance, which the process chose as it started. */
#ifndef WEFT_RECORD_PLACE_H
#define WEFT_RECORD_PLACE_H

#include <sys/stat.h>

#include "tools/record/targets.h"

struct place {
	bool has_arena; /* if not, this is where a program that the process starts would go */
	int fd; /* of the folder, or -1 if that was not found */
	struct stat st;
	char *path; /* by which we reach it; NULL if only a container has it */
	char *own_path; /* by which the process does, or NULL */
	bool is_default; /* its programs have no WEFT_RUNDIR, which the module tells apart */
};

void place_find(struct place *place, const struct target *target);
void place_free(struct place *place);

/* Whether the process has an arena, which libweft maps as it is loaded. */
bool target_uses_weft(const struct target *target);

static inline bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* Whether @path leads to the file of @st. */
static inline bool is_at(const struct stat *st, const char *path)
{
	struct stat found;

	return !stat(path, &found) && is_same_file(st, &found);
}

#endif
