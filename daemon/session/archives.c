// SPDX-License-Identifier: MIT
#include "daemon/session/archives.h"

#include <errno.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <string.h>
#include <time.h>

#include "daemon/base/gaps.h"
#include "daemon/base/lives-format.h"
#include "daemon/ctf/trim.h"

#define DIGITS2 "[0-9][0-9]"
#define DATE_GLOB DIGITS2 DIGITS2 DIGITS2 DIGITS2 "T" DIGITS2 DIGITS2 DIGITS2 "[-+]" DIGITS2 DIGITS2
#define REMOVED ".removed"

static const char chunk_parts[][16] = { "kernel", "ust", GAP_TRACE, LIVES_FILE };

char *archive_name(time_t began, uint64_t number)
{
	time_t times[] = { began, time(NULL) };
	char dates[2][32];
	struct tm tm;

	for (int i = 0; i < 2; i++)
		strftime(dates[i], sizeof(dates[i]), "%Y%m%dT%H%M%S%z",
			 localtime_r(&times[i], &tm));
	return format_text("%s-%s-%" PRIu64, dates[0], dates[1], number);
}

int archive_prepare(struct output *output, const char *name)
{
	AUTO_FREE char *draft = format_text(ARCHIVES "/.%s", name);

	return output_make_folder(output, draft);
}

static int files_archive(struct output *output, const char *name)
{
	AUTO_FREE char *draft = format_text(ARCHIVES "/.%s", name);
	AUTO_FREE char *path = format_text(ARCHIVE_UNSYNCED, name);

	for (size_t i = 0; i < ARRAY_SIZE(chunk_parts); i++) {
		AUTO_FREE char *moved = format_text("%s/%s", draft, chunk_parts[i]);
		int err = output_rename(output, chunk_parts[i], moved);

		if (err && err != -ENOENT)
			return err;
	}
	return output_rename(output, draft, path);
}

static void files_restore(struct output *output, const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(chunk_parts); i++) {
		AUTO_FREE char *moved = format_text(ARCHIVES "/.%s/%s", name, chunk_parts[i]);

		output_rename(output, moved, chunk_parts[i]);
	}
}

int archive_fill(struct output *output, const char *name)
{
	int err = files_archive(output, name);

	if (err)
		files_restore(output, name);
	return err;
}

void archive_compress(struct output *output, const char *name)
{
	ON_FILES_OF(&output->rights);
	AUTO_FREE char *hidden = format_text(ARCHIVE_UNSYNCED, name);

	trim_folder(output->fd, hidden, &(struct trim){ 0 });
}

int archive_publish(struct file_sink *files, const char *name)
{
	ON_FILES_OF(&files->output->rights);
	AUTO_FREE char *hidden = format_text(ARCHIVE_UNSYNCED, name);
	AUTO_FREE char *path = format_text(ARCHIVES "/%s", name);
	int fd = files->output->fd, err;

	/* A killed daemon may have named the archive already, or have failed to fill it. */
	if (!path_exists(fd, hidden))
		return path_exists(fd, path) ? folder_sync(fd, ARCHIVES) : -ENOENT;
	err = file_sink_sync_moved(files, hidden);
	if (!err)
		err = path_rename(fd, hidden, path);
	if (!err)
		err = folder_sync(fd, ARCHIVES);
	if (err) {
		WRITE_ONCE(files->sink.write_errno, -err);
		path_rename(fd, path, hidden);
	}
	return err;
}

void archives_discard_rest(struct output *output)
{
	ON_FILES_OF(&output->rights);

	for (size_t i = 0; i < ARRAY_SIZE(chunk_parts); i++)
		tree_remove_at(output->fd, chunk_parts[i]);
}

/* An archive that the user has packed or renamed has more after its number, and is left alone. */
static bool is_archive(const char *name)
{
	if (*name == '.')
		return !fnmatch("." DATE_GLOB "-" DATE_GLOB "-[0-9]*" UNSYNCED_SUFFIX, name, 0);
	return !fnmatch(DATE_GLOB "-" DATE_GLOB "-[0-9]*", name, 0) &&
	       fnmatch(DATE_GLOB "-" DATE_GLOB "-*[!0-9]*", name, 0);
}

static int newest_first(const void *a, const void *b)
{
	uint64_t left = strtoull(strrchr(*(const char *const *)a, '-') + 1, NULL, 10);
	uint64_t right = strtoull(strrchr(*(const char *const *)b, '-') + 1, NULL, 10);

	return (left < right) - (left > right);
}

static void oldest_remove(int folder_fd, const char **names, size_t count, uint64_t keep_bytes)
{
	uint64_t total_bytes = 0;

	qsort(names, count, sizeof(*names), newest_first);
	for (size_t i = 0; i < count; i++) {
		uint64_t size_bytes = tree_bytes_at(folder_fd, names[i]);
		/*
		 * An archive that alone is over the limit stays until newer ones fill half of it.
		 */
		bool stays = !i || (size_bytes > keep_bytes && total_bytes < keep_bytes / 2);

		total_bytes += size_bytes;
		/* It is hidden first, so that no part of an archive is ever taken for the whole. */
		if (!stays && total_bytes > keep_bytes &&
		    !path_rename(folder_fd, names[i], REMOVED))
			tree_remove_at(folder_fd, REMOVED);
	}
}

void archives_prune(struct output *output, uint64_t keep_bytes)
{
	ON_FILES_OF(&output->rights);
	AUTO_CLOSE int fd = keep_bytes ? path_find(output->fd, ARCHIVES) : -1;
	AUTO_JSON *entries = fd < 0 ? NULL : path_glob(fd, "*");
	AUTO_FREE const char **names = must(calloc(json_array_size(entries) + 1, sizeof(*names)));
	size_t count = 0, i;
	json_t *entry;

	json_for_each(entries, i, entry) {
		if (is_archive(json_string_value(entry)))
			names[count++] = json_string_value(entry);
	}
	oldest_remove(fd, names, count, keep_bytes);
}

void archives_tidy(struct output *output)
{
	ON_FILES_OF(&output->rights);
	AUTO_JSON *drafts = path_glob(output->fd, ARCHIVES "/." DATE_GLOB "-*");
	AUTO_CLOSE int folder_fd = path_find(output->fd, ARCHIVES);
	json_t *draft;
	size_t i;

	tree_remove_at(output->fd, ARCHIVES "/" REMOVED);
	json_for_each(drafts, i, draft)
		unlinkat(folder_fd, json_string_value(draft) + strlen(ARCHIVES "/"), AT_REMOVEDIR);
}
