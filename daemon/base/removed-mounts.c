// SPDX-License-Identifier: MIT
#include "daemon/base/removed-mounts.h"

#include <string.h>
#include <sys/sysmacros.h>

#include "daemon/base/process.h"
#include "daemon/base/shared-folder.h"

#define REMOVED_SUFFIX "//deleted"

/* A line of mountinfo. */
struct mount {
	unsigned int id;
	dev_t device;
	char *root;
	char *point;
	char *line; /* holds both paths */
	size_t capacity;
};

/* Cuts off the next field, in which a space is "\040". A lone slash becomes the empty path. */
static char *path_take(char **rest)
{
	char *path = strsep(rest, " "), *to = path;

	for (const char *at = path; at && *at; at++) {
		*to++ = *at;
		if (*at == '\\' && strspn(at + 1, "01234567") >= 3) {
			to[-1] = (char)((at[1] & 3) << 6 | (at[2] & 7) << 3 | (at[3] & 7));
			at += 3;
		}
	}
	if (path)
		to[to == path + 1 ? -1 : 0] = '\0';
	return path;
}

/* After the last mount, it closes the file. */
static bool mount_read(FILE *file, struct mount *mount)
{
	unsigned int major, minor;
	char *rest;
	int length;

	while (file && getline(&mount->line, &mount->capacity, file) > 0) {
		/* NOLINTNEXTLINE(cert-err34-c): the kernel wrote these numbers. */
		if (sscanf(mount->line, "%u %*u %u:%u %n", &mount->id, &major, &minor, &length) < 3)
			continue;
		rest = mount->line + length;
		mount->device = makedev(major, minor);
		mount->root = path_take(&rest);
		mount->point = path_take(&rest);
		if (mount->point)
			return true;
	}
	free(mount->line);
	if (file)
		fclose(file);
	return false;
}

/* Returns what @path has after @folder, or NULL if it lies elsewhere. */
static const char *path_within(const char *path, const char *folder)
{
	size_t length = strlen(folder);

	if (strncmp(path, folder, length) != 0 || (path[length] && path[length] != '/'))
		return NULL;
	return path + length;
}

void mount_source_find(struct mount_source *source, const char *rundir)
{
	AUTO_FREE char *path = realpath(rundir, NULL);
	struct mount mount = { 0 };
	const char *nearest = path;
	FILE *file;

	source->device = 0;
	if (!path)
		return;
	file = process_file_open(0, "mountinfo");
	while (mount_read(file, &mount)) {
		const char *rest = path_within(path, mount.point);

		/* A later mount covers an earlier one of the same place. */
		if (!rest || rest < nearest)
			continue;
		nearest = rest;
		source->device = mount.device;
		snprintf(source->root, sizeof(source->root), "%s%s", mount.root, rest);
	}
}

size_t removed_mounts_find(pid_t pid, const struct mount_source *source,
			   struct removed_mount *mounts, size_t max_count)
{
	FILE *file = process_file_open(pid, "mountinfo");
	struct mount mount = { 0 };
	size_t count = 0;

	while (mount_read(file, &mount)) {
		char *suffix = strstr(mount.root, REMOVED_SUFFIX);
		const char *name;

		if (mount.device != source->device || !suffix || count == max_count)
			continue;
		*suffix = '\0';
		name = path_within(mount.root, source->root);
		if (!name || (*name && (strchr(name + 1, '/') ||
					strstr(name, "/" SHARED_FOLDER_PREFIX) != name)))
			continue;
		mounts[count].id = mount.id;
		snprintf(mounts[count++].name, sizeof(mounts->name), "%s", name);
	}
	return count;
}
