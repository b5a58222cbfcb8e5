// SPDX-License-Identifier: MIT
#include "daemon/trigger/kept.h"

#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "daemon/session/snapshot-draft.h"

#define DEFAULT_BYTES (1024 * MIB)
#define DEFAULT_COUNT 100

/* By default, an action takes no more than one part in this many of its file system. */
#define DISK_PARTS 10

/* What tells a snapshot from another folder of its name, and from one that a user has added to. */
struct stamp {
	uint64_t inode; /* 0 until the snapshot is first looked at */
	uint64_t modified_ns;
	uint64_t size_bytes;
};

void kept_init(struct kept *kept, const json_t *action)
{
	kept->fits_disk = !json_object_get(action, "keep_bytes");
	kept->most_bytes = kept->fits_disk ? DEFAULT_BYTES : json_count(action, "keep_bytes");
	kept->most_count = json_object_get(action, "keep_count") ?
				   json_count(action, "keep_count") :
				   DEFAULT_COUNT;
	kept->list = json_array();
}

void kept_list_add(json_t *list, const char *path, uid_t uid)
{
	json_array_append_new(
		list, json_pack("{so sI}", "path", wire_text(path), "uid", (json_int_t)uid));
}

static uint64_t bytes_at(const struct kept *kept, size_t index)
{
	return json_count(json_array_get(kept->list, index), "bytes");
}

uint64_t kept_bytes(const struct kept *kept)
{
	uint64_t total_bytes = 0;

	for (size_t i = 0; i < json_array_size(kept->list); i++)
		total_bytes += bytes_at(kept, i);
	return total_bytes;
}

/*
 * Returns whether the snapshot at @path is as @stamp says, and fills in a stamp that is empty. If a
 * killed daemon has left part of the snapshot under its hidden name, that is removed.
 */
static bool stamp_check(const char *path, struct stamp *stamp, const struct rights *rights)
{
	ON_FILES_OF(rights);
	const char *name = "";
	AUTO_CLOSE int fd = path_find_parent(AT_FDCWD, path, &name);
	AUTO_FREE char *hidden = draft_path(name);
	uint64_t modified_ns;
	struct stat st;

	if (fd < 0)
		return false;
	if (fstatat(fd, name, &st, AT_SYMLINK_NOFOLLOW)) {
		if (!fstatat(fd, hidden, &st, AT_SYMLINK_NOFOLLOW) &&
		    (!stamp->inode || stamp->inode == st.st_ino))
			tree_remove_at(fd, hidden);
		return false;
	}
	modified_ns = (uint64_t)st.st_mtim.tv_sec * NS_PER_S + (uint64_t)st.st_mtim.tv_nsec;
	if (!stamp->inode)
		*stamp = (struct stamp){ st.st_ino, modified_ns, tree_bytes_at(fd, name) };
	return S_ISDIR(st.st_mode) && stamp->inode == st.st_ino &&
	       stamp->modified_ns == modified_ns;
}

static bool entry_is_ours(json_t *entry, const struct rights *rights)
{
	AUTO_FREE char *path = wire_bytes(json_object_get(entry, "path"));
	struct stamp stamp = { json_count(entry, "inode"), json_count(entry, "modified_ns"),
			       json_count(entry, "bytes") };

	/* Another user's session may have taken the name of the one that the action is about. */
	if (json_count(entry, "uid") != rights->uid || !stamp_check(path, &stamp, rights))
		return false;
	json_object_update_new(entry, json_pack("{sI sI sI}", "inode", (json_int_t)stamp.inode,
						"modified_ns", (json_int_t)stamp.modified_ns,
						"bytes", (json_int_t)stamp.size_bytes));
	return true;
}

/* Returns 1 if it removed the snapshot, 0 if a user has changed it, or a negative errno. */
static int snapshot_remove(const char *path, uint64_t size_bytes, const struct rights *rights)
{
	ON_FILES_OF(rights);
	const char *name = "";
	AUTO_CLOSE int fd = path_find_parent(AT_FDCWD, path, &name);
	AUTO_FREE char *hidden = draft_path(name);

	if (fd < 0 || tree_bytes_at(fd, name) != size_bytes)
		return 0;
	/* It is hidden first, so that no part of a snapshot is ever taken for the whole. */
	if (renameat(fd, name, fd, hidden))
		return errno == ENOENT ? 0 : -errno;
	tree_remove_at(fd, hidden);
	return 1;
}

static uint64_t default_bytes(const json_t *entry, const struct rights *rights)
{
	AUTO_FREE char *path = wire_bytes(json_object_get(entry, "path"));
	ON_FILES_OF(rights);
	AUTO_CLOSE int fd = path_find(AT_FDCWD, path);
	struct statvfs disk;

	if (fstatvfs(fd, &disk) || !disk.f_blocks)
		return DEFAULT_BYTES;
	return MIN((uint64_t)disk.f_blocks * disk.f_frsize / DISK_PARTS, DEFAULT_BYTES);
}

static bool is_within(const struct kept *kept, uint64_t size_bytes, uint64_t count)
{
	return (!kept->most_bytes || size_bytes <= kept->most_bytes) &&
	       (!kept->most_count || count <= kept->most_count);
}

/* Returns how many of the first snapshots stay for good. */
static size_t firsts_count(const struct kept *kept)
{
	uint64_t size_bytes = bytes_at(kept, 0);
	size_t count = 1;

	for (; count < json_array_size(kept->list); count++) {
		size_bytes += bytes_at(kept, count);
		if (!is_within(kept, 2 * size_bytes, 2 * (count + 1)))
			break;
	}
	return count;
}

int kept_prune(struct kept *kept, const struct rights *rights, struct error *error)
{
	json_t *list = kept->list;
	size_t next;

	if (!kept->most_bytes && !kept->most_count)
		json_array_clear(list);
	for (size_t i = json_array_size(list); i--;) {
		if (!entry_is_ours(json_array_get(list, i), rights))
			json_array_remove(list, i);
	}
	if (kept->fits_disk && json_array_size(list))
		kept->most_bytes =
			default_bytes(json_array_get(list, json_array_size(list) - 1), rights);

	next = firsts_count(kept);
	while (next + 1 < json_array_size(list) &&
	       !is_within(kept, kept_bytes(kept), json_array_size(list))) {
		AUTO_FREE char *path =
			wire_bytes(json_object_get(json_array_get(list, next), "path"));
		int result = snapshot_remove(path, bytes_at(kept, next), rights);

		if (result < 0)
			return fail(error, "cannot remove the old snapshot \"%s\": %s.", path,
				    strerror(-result));
		kept->nr_removed += (uint64_t)result;
		json_array_remove(list, next);
	}
	return 0;
}
