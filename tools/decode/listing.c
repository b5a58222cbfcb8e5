// SPDX-License-Identifier: MIT
#include "tools/decode/listing.h"

#include <dirent.h>
#include <sys/stat.h>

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

/* Returns NULL unless there is a regular file. An index is written last, so it is measured first.
 */
static struct stream_file *file_examine(const char *path, GPtrArray *pool)
{
	AUTO_FREE char *index = index_path_of(path);
	const char *suffix = segment_suffix(path);
	struct stream_file *file;
	struct stat status;
	uint64_t index_bytes = stat(index, &status) ? 0 : (uint64_t)status.st_size;
	int fd;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return NULL;
	fd = suffix ? file_open(path) : -1;
	if (suffix && fd < 0 && errno == ENOENT)
		return NULL;
	file = POOL_NEW(pool, struct stream_file, 1);
	file->path = pool_keep(pool, g_strdup(path));
	file->size_bytes = (uint64_t)status.st_size;
	file->index_bytes = index_bytes;
	file->is_compressed = g_str_has_suffix(path, CTF_COMPRESSED_SUFFIX);
	file->kept_fd = fd;
	file->stem_bytes = suffix ? (size_t)(suffix - path) : strlen(path);
	if (file->is_compressed)
		file->stem_bytes -= strlen(CTF_COMPRESSED_SUFFIX);
	return file;
}

static void files_add(GPtrArray *files, const char *folder, int (*is_wanted)(const struct dirent *),
		      GPtrArray *pool)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(folder, &entries, is_wanted, versionsort);

	for (int i = 0; i < count; free(entries[i++])) {
		g_autofree char *path = g_build_filename(folder, entries[i]->d_name, NULL);
		struct stream_file *file = file_examine(path, pool);

		if (file)
			g_ptr_array_add(files, file);
	}
}

/* A segment goes only when its packets are compressed, so the segments are opened first. */
void stream_files_list(GPtrArray *files, const char *folder, GPtrArray *pool)
{
	g_autoptr(GHashTable) stems = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	g_autoptr(GPtrArray) segments = g_ptr_array_new();

	files_add(segments, folder, is_segment, pool);
	files_add(files, folder, is_lasting, pool);
	for (guint i = 0; i < segments->len; i++) {
		const struct stream_file *segment = segments->pdata[i];

		g_hash_table_add(stems, g_strndup(segment->path, segment->stem_bytes));
	}
	for (guint i = 0; i < files->len; i++) {
		struct stream_file *file = files->pdata[i];
		g_autofree char *stem = g_strndup(file->path, file->stem_bytes);

		file->has_segments = g_hash_table_contains(stems, stem);
	}
	g_ptr_array_extend(files, segments, NULL, NULL);
}
