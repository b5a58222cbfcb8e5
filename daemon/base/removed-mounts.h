/* SPDX-License-Identifier: MIT */
/*
 * A container keeps its mount of a folder that has been removed. No arena can be made there, so
 * its new programs go unrecorded, and only its list of mounts shows that.
 */
#ifndef WEFTD_BASE_REMOVED_MOUNTS_H
#define WEFTD_BASE_REMOVED_MOUNTS_H

#include <limits.h>
#include <sys/types.h>

/* The run folder, as a list of mounts would name it. */
struct mount_source {
	dev_t device;
	char root[PATH_MAX]; /* the path within its file system; empty for the top */
};

struct removed_mount {
	unsigned int id; /* of the mount */
	char name[NAME_MAX + 2]; /* a shared folder's, after a slash; empty for the run folder */
};

/* The device is 0, which no mount has, if the folder is not found. */
void mount_source_find(struct mount_source *source, const char *rundir);

/* Finds the process's mounts of the run folder, or of its shared folders, that were removed. */
size_t removed_mounts_find(pid_t pid, const struct mount_source *source,
			   struct removed_mount *mounts, size_t max_count);

#endif
