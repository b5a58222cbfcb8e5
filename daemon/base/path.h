/* SPDX-License-Identifier: MIT */
/*
 * Resolves the paths that clients name. The kernel lets a process follow its own links in /proc,
 * such as /proc/self/cwd, whatever rights it acts with, and those links pass over the folders in
 * between. So a path is resolved here, one name at a time, and a thread that acts for a client
 * follows no link of /proc. openat2() could refuse them too, but it needs Linux 5.6, and the
 * seccomp filters of some containers deny it.
 *
 * Paths are relative to @folder_fd, as for openat(). Failures are a negative errno.
 */
#ifndef WEFTD_BASE_PATH_H
#define WEFTD_BASE_PATH_H

#include "daemon/base/wire.h"

/* A trace may show what other users did, so only its owner and their group can read it. */
#define FILE_MODE 0660
#define FOLDER_MODE 0770

/* The errno for a path that leads through a link of /proc. */
#define EPROCLINK ENOLINK

/* As strerror(), but it also explains EPROCLINK. */
const char *path_strerror(int cause);

/* Returns an O_PATH descriptor of what the path leads to. */
int path_find(int folder_fd, const char *path);

/* Returns an O_PATH descriptor of the folder that holds *@name, which is the path's last name. */
int path_find_parent(int folder_fd, const char *path, const char **name);

/* As openat(), but the last name must not be a link, and opening a pipe does not wait. */
int path_open(int folder_fd, const char *path, int flags);

/* Opens a folder for reading. The last name may be a link. */
int path_open_folder(int folder_fd, const char *path);

/* Whether the last name is taken, even by a link that leads nowhere. */
bool path_exists(int folder_fd, const char *path);

/* As unlinkat() and renameat(). */
int path_unlink(int folder_fd, const char *path);
int path_rename(int folder_fd, const char *from, const char *to);

/* Renames a file to .NAME, or to .NAME.N if that is taken. Readers pass over such a name. */
int path_hide(int folder_fd, const char *path);

/* As mkdir -p. It waits. */
int folders_make(int folder_fd, const char *path);

/*
 * As glob(), for a relative pattern, but hidden names match too. Returns an array of paths, which
 * need not be UTF-8.
 */
json_t *path_glob(int folder_fd, const char *pattern);

#endif
