// SPDX-License-Identifier: MIT
#include "tools/decode/find.h"

#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/gaps.h"
#include "tools/cli/text.h"

struct search {
	GPtrArray *traces, *gaps;
	bool saw_file;
	struct error *error;
};

static int fail_to_read(struct error *error, const char *path, int cause)
{
	AUTO_FREE char *shown = text_escape(path);
	const char *cure = "";

	if (cause == EACCES)
		cure = "\n      Read it as the user who recorded it, or change its owner.";
	else if (cause == ENOENT || cause == ENOTDIR)
		cure = "\n      Name the folder that \"weft record\" wrote.";
	return fail(error, "cannot read \"%s\": %s.%s", shown, strerror(cause), cure);
}

static bool metadata_is_of_gaps(const char *path)
{
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	char start[1024] = "";

	return pread(fd, start, sizeof(start) - 1, 0) > 0 &&
	       strstr(start, "\nenv {\n\tdomain = \"" GAP_TRACE "\";\n");
}

/* A file that may not be read is not damaged, so it is refused here, and not skipped later. */
static int visit_folder(struct search *search, FTS *walk, FTSENT *entry)
{
	/* A copy, since fts_children() reuses the path's buffer. */
	AUTO_FREE char *folder = must(strdup(entry->fts_path));
	AUTO_FREE char *metadata = format_text("%s/metadata", folder);
	const FTSENT *file;
	struct stat status;

	if (stat(metadata, &status) || !S_ISREG(status.st_mode))
		return 0;
	file = fts_children(walk, 0);
	if (!file)
		return fail_to_read(search->error, folder, errno);
	for (; file; file = file->fts_link) {
		AUTO_FREE char *path = format_text("%s/%s", folder, file->fts_name);

		if (file->fts_info == FTS_F && file->fts_name[0] != '.' && access(path, R_OK) &&
		    errno != ENOENT)
			return fail_to_read(search->error, path, errno);
	}
	fts_set(walk, entry, FTS_SKIP);
	g_ptr_array_add(metadata_is_of_gaps(metadata) ? search->gaps : search->traces,
			g_strdup(folder));
	return 0;
}

static int visit(struct search *search, FTS *walk, FTSENT *entry)
{
	switch (entry->fts_info) {
	case FTS_D:
		return visit_folder(search, walk, entry);
	case FTS_DP:
	case FTS_DC:
		return 0;
	case FTS_DNR:
	case FTS_ERR:
	case FTS_NS:
		/* Every ext4 disk has this, for root's eyes only, and a trace may fill a disk. */
		if (!strcmp(entry->fts_name, "lost+found"))
			return 0;
		return fail_to_read(search->error, entry->fts_path, entry->fts_errno);
	default:
		search->saw_file = true;
		return entry->fts_level ? 0 : fail_to_read(search->error, entry->fts_path, ENOTDIR);
	}
}

static int compare_names(const FTSENT **a, const FTSENT **b)
{
	return strverscmp((*a)->fts_name, (*b)->fts_name);
}

static int search_folder(struct search *search, const char *folder)
{
	AUTO_FREE char *root = must(strdup(folder));
	AUTO_FREE char *shown = text_escape(folder);
	FTS *walk = fts_open((char *[]){ root, NULL }, FTS_LOGICAL, compare_names);
	int err = 0;

	if (!walk)
		return fail_to_read(search->error, folder, errno);
	for (FTSENT *entry; !err && (entry = fts_read(walk));)
		err = visit(search, walk, entry);
	fts_close(walk);
	if (err || search->traces->len || search->gaps->len)
		return err;
	return fail(search->error,
		    "\"%s\" holds no trace: %s.\n"
		    "      Name the folder that \"weft record\" wrote.",
		    shown,
		    search->saw_file ? "no file under it is called \"metadata\"" : "it is empty");
}

int traces_find(const char *root, GPtrArray *traces, GPtrArray *gaps, struct error *error)
{
	return search_folder(&(struct search){ .traces = traces, .gaps = gaps, .error = error },
			     root);
}

/* The names hold the time of recording, which a copy keeps and a modification time does not. */
char *trace_newest(struct error *error)
{
	const char *newest = NULL;
	char *copy = NULL;
	glob_t found = { 0 };

	glob("weft-trace-[0-9]*/", GLOB_NOSORT, NULL, &found);
	for (size_t i = 0; i < found.gl_pathc; i++) {
		char *name = found.gl_pathv[i], *slash = strchr(name, '/');

		if (!slash)
			continue;
		*slash = '\0';
		if (!newest || strverscmp(name, newest) > 0)
			newest = name;
	}
	if (newest)
		copy = must(strdup(newest));
	else
		fail(error,
		     "there is no weft-trace-DATE-TIME folder here.\n"
		     "      Name a trace's folder, or make one with \"weft record -- COMMAND\".");
	globfree(&found);
	return copy;
}
