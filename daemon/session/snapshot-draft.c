// SPDX-License-Identifier: MIT
#include "daemon/session/snapshot-draft.h"

#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>

#define SUFFIX ".partial"
#define DIGITS6 "[0-9][0-9][0-9][0-9][0-9][0-9]"
#define DRAFT_GLOB ".*-[0-9][0-9]" DIGITS6 "-" DIGITS6 "-[0-9]*" SUFFIX

char *draft_path(const char *path)
{
	const char *slash = strrchr(path, '/'), *name = slash ? slash + 1 : path;

	return format_text("%.*s.%s" SUFFIX, (int)(name - path), path, name);
}

bool draft_reserve(const char *path, const struct rights *rights)
{
	ON_FILES_OF(rights);
	AUTO_FREE char *folder = must(strndup(path, (size_t)(strrchr(path, '/') + 1 - path)));
	const char *name = path + strlen(folder);
	AUTO_FREE char *draft = draft_path(name);
	AUTO_CLOSE int fd = folders_make(AT_FDCWD, folder) ? -1 : path_find(AT_FDCWD, folder);

	/* Claiming the draft will meet any other failure again, and explain it. */
	if (fd < 0)
		return true;
	if (mkdirat(fd, draft, FOLDER_MODE))
		return errno != EEXIST;
	if (!path_exists(fd, name))
		return true;
	unlinkat(fd, draft, AT_REMOVEDIR);
	return false;
}

int draft_publish(const char *path, const struct rights *rights)
{
	ON_FILES_OF(rights);
	const char *name;
	AUTO_CLOSE int fd = path_find_parent(AT_FDCWD, path, &name);
	AUTO_FREE char *draft = draft_path(name);
	int err = fd < 0 ? fd : path_rename(fd, draft, name);

	if (err)
		return err;
	err = folder_sync(fd, ".");
	if (err)
		path_rename(fd, name, draft);
	return err;
}

bool draft_discard(const char *path, const struct rights *rights)
{
	ON_FILES_OF(rights);
	AUTO_FREE char *draft = draft_path(path);
	AUTO_CLOSE int fd = path_open(AT_FDCWD, draft, O_RDONLY | O_DIRECTORY);

	/* A killed daemon may only have tried the name, which another session had. */
	if (fd < 0 || (flock(fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK))
		return false;
	tree_remove(draft);
	return true;
}

void drafts_sweep(const char *folder, const struct rights *rights)
{
	ON_FILES_OF(rights);
	AUTO_CLOSE int folder_fd = path_find(AT_FDCWD, folder);
	AUTO_JSON *drafts = path_glob(folder_fd, DRAFT_GLOB);

	for (size_t i = 0; i < json_array_size(drafts); i++) {
		const char *name = json_string_value(json_array_get(drafts, i));
		AUTO_CLOSE int fd = path_open(folder_fd, name, O_RDONLY | O_DIRECTORY);
		AUTO_JSON *content = path_glob(fd, "*");

		/* An empty draft may be one that its writer is about to claim. */
		if (json_array_size(content) && !flock(fd, LOCK_EX | LOCK_NB))
			tree_remove_at(folder_fd, name);
	}
}
