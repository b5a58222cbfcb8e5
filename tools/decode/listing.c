// SPDX-License-Identifier: MIT
#include "tools/decode/listing.h"

#include <dirent.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "daemon/base/recording-files.h"
#include "tools/decode/find.h"

/* Returns where ".plainN" starts at the end of @name, or NULL. */
static const char *segment_suffix(const char *name)
{
	const char *suffix = strrchr(name, '.'), *number;

	if (!suffix || !g_str_has_prefix(suffix, CTF_SEGMENT_INFIX))
		return NULL;
	number = suffix + strlen(CTF_SEGMENT_INFIX);
	return *number && !number[strspn(number, "0123456789")] ? suffix : NULL;
}

static int is_segment(const struct dirent *entry)
{
	return *entry->d_name != '.' && segment_suffix(entry->d_name);
}

static int is_lasting(const struct dirent *entry)
{
	return *entry->d_name != '.' && strcmp(entry->d_name, "metadata") != 0 &&
	       !is_segment(entry);
}

static int is_index(const struct dirent *entry)
{
	return *entry->d_name != '.' && g_str_has_suffix(entry->d_name, ".idx");
}

static struct stream_file *file_new(const char *path, GPtrArray *pool)
{
	struct stream_file *file = POOL_NEW(pool, struct stream_file, 1);
	const char *suffix = segment_suffix(path);

	file->path = pool_keep(pool, g_strdup(path));
	file->is_compressed = g_str_has_suffix(path, CTF_COMPRESSED_SUFFIX);
	file->kept_fd = file->kept_index_fd = -1;
	file->stem_bytes = suffix ? (size_t)(suffix - path) : strlen(path);
	if (file->is_compressed)
		file->stem_bytes -= strlen(CTF_COMPRESSED_SUFFIX);
	return file;
}

/* Whether to keep @fd open. The other half of the descriptors is for reading. */
static bool is_affordable(int fd)
{
	struct rlimit limit;

	return fd >= 0 && !getrlimit(RLIMIT_NOFILE, &limit) && (rlim_t)fd < limit.rlim_cur / 2;
}

/*
 * Returns NULL unless there is a regular file. An index is written after its packet, so it is
 * measured first. It is opened second, so that it cannot be that of a file which has been replaced.
 */
static struct stream_file *file_examine(const char *path, GPtrArray *pool)
{
	AUTO_FREE char *index_path = index_path_of(path);
	AUTO_CLOSE int fd = -1, index_fd = -1;
	struct stat status, index, now;
	struct stream_file *file;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return NULL;
	fd = file_open(path);
	if (fd < 0 && errno == ENOENT)
		return NULL;
	if (stat(index_path, &index) || !S_ISREG(index.st_mode) ||
	    (index_fd = file_open(index_path)) < 0 || fstat(index_fd, &index))
		index.st_size = 0;
	fstat(fd, &status);
	if (stat(path, &now) || now.st_ino != status.st_ino)
		index.st_size = 0;

	file = file_new(path, pool);
	file->size_bytes = (uint64_t)status.st_size;
	file->index_bytes = (uint64_t)index.st_size;
	file->inode = status.st_ino;
	if (is_affordable(fd)) {
		file->kept_fd = fd;
		file->kept_index_fd = index_fd;
		fd = index_fd = -1;
	}
	return file;
}

static GPtrArray *paths_list(const char *folder, int (*is_wanted)(const struct dirent *))
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_wanted, versionsort);
	GPtrArray *paths = pool_new();

	for (int i = 0; i < count; free(entries[i++]))
		g_ptr_array_add(paths, g_build_filename(folder, entries[i]->d_name, NULL));
	return paths;
}

static void files_add(GPtrArray *files, const char *folder, int (*is_wanted)(const struct dirent *),
		      GPtrArray *pool)
{
	g_autoptr(GPtrArray) paths = paths_list(folder, is_wanted);

	for (guint i = 0; i < paths->len; i++) {
		struct stream_file *file = file_examine(paths->pdata[i], pool);

		if (file)
			g_ptr_array_add(files, file);
	}
}

/* Adds each file of which only the index is left. */
static void missing_add(GPtrArray *files, const char *folder, GPtrArray *pool)
{
	g_autofree char *indexes = g_build_filename(folder, "index", NULL);
	g_autoptr(GPtrArray) paths = paths_list(indexes, is_index);

	for (guint i = 0; i < paths->len; i++) {
		const char *name = basename(paths->pdata[i]);
		g_autofree char *stem = g_strndup(name, strlen(name) - strlen(".idx"));
		g_autofree char *path = g_build_filename(folder, stem, NULL);
		g_autofree char *compressed = g_strconcat(path, CTF_COMPRESSED_SUFFIX, NULL);
		struct stream_file *file;
		struct stat index;

		if (segment_suffix(stem) || !access(path, F_OK) || !access(compressed, F_OK) ||
		    stat(paths->pdata[i], &index) ||
		    index.st_size <= (off_t)sizeof(struct ctf_index_header))
			continue;
		file = file_new(path, pool);
		file->is_missing = true;
		g_ptr_array_add(files, file);
	}
}

/* Whether a daemon has the lock on the mark of a session whose folder lies that far above. */
static bool mark_is_locked(const char *folder, const char *above)
{
	g_autofree char *path = g_build_filename(folder, above, UNFINISHED_MARK, NULL);
	AUTO_CLOSE int fd = file_open(path);
	struct flock lock = { .l_type = F_RDLCK };

	return fd >= 0 && !fcntl(fd, F_OFD_GETLK, &lock) && lock.l_type != F_UNLCK;
}

static bool is_being_written(const char *folder)
{
	return mark_is_locked(folder, "..") || mark_is_locked(folder, "../../../..") ||
	       trace_is_being_archived(folder);
}

/* Segments complete a compressed file, and that completes the plain file that is made from it. */
static void completions_find(GPtrArray *files)
{
	g_autoptr(GHashTable) completed =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);

	for (guint i = 0; i < files->len; i++) {
		const struct stream_file *file = files->pdata[i];

		if (file->path[file->stem_bytes])
			g_hash_table_add(
				completed,
				g_strdup_printf("%.*s%s", (int)file->stem_bytes, file->path,
						file->is_compressed ? "" : CTF_COMPRESSED_SUFFIX));
	}
	for (guint i = 0; i < files->len; i++) {
		struct stream_file *file = files->pdata[i];

		file->may_be_cut = g_hash_table_contains(completed, file->path);
	}
}

/* A segment goes only when its packets are compressed, so the segments are opened first. */
void stream_files_list(GPtrArray *files, const char *folder, GPtrArray *pool)
{
	g_autoptr(GPtrArray) segments = g_ptr_array_new();
	bool is_live = is_being_written(folder);

	files_add(segments, folder, is_segment, pool);
	files_add(files, folder, is_lasting, pool);
	g_ptr_array_extend(files, segments, NULL, NULL);
	completions_find(files);
	is_live = is_live || is_being_written(folder);
	for (guint i = 0; i < files->len; i++)
		((struct stream_file *)files->pdata[i])->may_be_cut |= is_live;
	if (!is_live)
		missing_add(files, folder, pool);
}
