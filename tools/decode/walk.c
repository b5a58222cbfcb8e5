// SPDX-License-Identifier: MIT
#include "tools/decode/walk.h"

#include <dirent.h>
#include <string.h>

#include "daemon/base/util.h"

static bool is_own_ancestor(const struct walk_entry *entry)
{
	for (const struct walk_entry *above = entry->parent; above; above = above->parent) {
		if (above->status.st_dev == entry->status.st_dev &&
		    above->status.st_ino == entry->status.st_ino)
			return true;
	}
	return false;
}

static int entry_walk(struct walk_entry *entry, walk_visit_fn *visit, void *arg)
{
	int result;

	entry->error = stat(entry->path, &entry->status) ? errno : 0;
	if (entry->error && !lstat(entry->path, &entry->status))
		entry->error = 0;
	if (S_ISDIR(entry->status.st_mode) && is_own_ancestor(entry))
		return 0;
	result = visit(entry, arg);
	if (!result && S_ISDIR(entry->status.st_mode))
		result = walk_below(entry, visit, arg);
	return result < 0 ? result : 0;
}

int walk_below(const struct walk_entry *folder, walk_visit_fn *visit, void *arg)
{
	const char *slash = folder->path[strlen(folder->path) - 1] == '/' ? "" : "/";
	AUTO_FREE struct dirent **names = NULL;
	int count = scandir(folder->path, &names, NULL, versionsort), result = 0;

	if (count < 0) {
		struct walk_entry failed = *folder;

		failed.error = errno;
		result = visit(&failed, arg);
	}
	for (int i = 0; i < count; i++) {
		const char *name = names[i]->d_name;
		AUTO_FREE char *path = format_text("%s%s%s", folder->path, slash, name);
		struct walk_entry entry = { .parent = folder, .path = path, .name = name };

		if (!result && strcmp(name, ".") != 0 && strcmp(name, "..") != 0)
			result = entry_walk(&entry, visit, arg);
		free(names[i]);
	}
	return result < 0 ? result : 0;
}

int walk_tree(const char *root, walk_visit_fn *visit, void *arg)
{
	const char *slash = strrchr(root, '/');

	return entry_walk(&(struct walk_entry){ .path = root, .name = slash ? slash + 1 : root },
			  visit, arg);
}
