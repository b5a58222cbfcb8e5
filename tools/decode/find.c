// SPDX-License-Identifier: MIT
#include "tools/decode/find.h"

#include <fcntl.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/gaps.h"
#include "daemon/base/lives-format.h"
#include "daemon/ctf/ctf.h"
#include "tools/cli/text.h"
#include "tools/decode/walk.h"

#define MAX_WALKS 20

struct search {
	struct found_traces *found;
	bool saw_file;
	bool folder_has_gone; /* the trace's, as it was being listed */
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

static struct trace_folder *folder_new(const char *path, const struct walk_entry *entry)
{
	struct trace_folder *folder = g_malloc(sizeof(*folder) + strlen(path) + 1);

	folder->inode = entry->status.st_ino;
	memcpy(folder->path, path, strlen(path) + 1);
	return folder;
}

/* A snapshot has no metadata until it is whole, and has a hidden name until then. */
static bool is_orphan(const char *folder, const struct walk_entry *entry)
{
	AUTO_FREE char *path = format_text("%s/index", folder);
	g_autoptr(GDir) indexes = NULL;

	for (; entry->parent; entry = entry->parent) {
		if (*entry->name == '.')
			return false;
	}
	indexes = g_dir_open(path, 0, NULL);
	for (const char *name; indexes && (name = g_dir_read_name(indexes));) {
		if (g_str_has_suffix(name, ".idx"))
			return true;
	}
	return false;
}

/* A file that may not be read is not damaged, so it is refused here, and not skipped later. */
static int file_check(const struct walk_entry *entry, void *arg)
{
	struct search *search = arg;

	if (entry->error && S_ISDIR(entry->status.st_mode)) {
		search->folder_has_gone = entry->error == ENOENT;
		return search->folder_has_gone ?
			       0 :
			       fail_to_read(search->error, entry->path, entry->error);
	}
	if (S_ISREG(entry->status.st_mode) && entry->name[0] != '.' && access(entry->path, R_OK) &&
	    errno != ENOENT)
		return fail_to_read(search->error, entry->path, errno);
	return WALK_SKIP;
}

static int visit_folder(struct search *search, const struct walk_entry *entry)
{
	const char *folder = entry->path;
	AUTO_FREE char *metadata = format_text("%s/metadata", folder);
	AUTO_FREE char *next = format_text("%s/" CTF_NEXT_METADATA, folder);

	/* The first metadata of a chunk may still be waiting to be synced. */
	if (!g_file_test(next, G_FILE_TEST_IS_REGULAR) &&
	    !g_file_test(metadata, G_FILE_TEST_IS_REGULAR)) {
		if (is_orphan(folder, entry))
			g_ptr_array_add(search->found->orphans, folder_new(folder, entry));
		return 0;
	}
	search->folder_has_gone = false;
	if (walk_below(entry, file_check, search))
		return -1;
	if (search->folder_has_gone)
		return WALK_SKIP;
	g_ptr_array_add(metadata_is_of_gaps(metadata) ? search->found->gaps : search->found->traces,
			folder_new(folder, entry));
	return WALK_SKIP;
}

static int visit(const struct walk_entry *entry, void *arg)
{
	struct search *search = arg;

	if (entry->error) {
		/* Every ext4 disk has this, for root's eyes only, and a trace may fill a disk. */
		if (!strcmp(entry->name, "lost+found") || (entry->error == ENOENT && entry->parent))
			return 0;
		return fail_to_read(search->error, entry->path, entry->error);
	}
	if (S_ISDIR(entry->status.st_mode))
		return visit_folder(search, entry);
	search->saw_file |= strcmp(entry->name, LIVES_FILE) != 0;
	return entry->parent ? 0 : fail_to_read(search->error, entry->path, ENOTDIR);
}

static int search_folder(struct search *search, const char *folder)
{
	AUTO_FREE char *shown = text_escape(folder);
	guint nr_earlier = search->found->traces->len + search->found->gaps->len;
	int err = walk_tree(folder, visit, search);

	if (err || search->found->traces->len + search->found->gaps->len > nr_earlier)
		return err;
	return fail(search->error,
		    "\"%s\" holds no trace: %s.\n"
		    "      Name the folder that \"weft record\" wrote.",
		    shown,
		    search->saw_file ? "no file under it is called \"metadata\"" : "it is empty");
}

char *const *further_roots = (char *const[]){ NULL };

static int found_fill(const char *root, struct found_traces *found, struct error *error)
{
	*found = (struct found_traces){ g_ptr_array_new_with_free_func(g_free),
					g_ptr_array_new_with_free_func(g_free),
					g_ptr_array_new_with_free_func(g_free) };
	for (char *const *next = further_roots; root; root = *next++) {
		if (search_folder(&(struct search){ .found = found, .error = error }, root))
			return -1;
	}
	return 0;
}

void found_traces_free(struct found_traces *found)
{
	g_ptr_array_unref(found->traces);
	g_ptr_array_unref(found->gaps);
	g_ptr_array_unref(found->orphans);
}

static bool folders_equal(const GPtrArray *left, const GPtrArray *right)
{
	for (guint i = 0; left->len == right->len && i < left->len; i++) {
		const struct trace_folder *a = left->pdata[i], *b = right->pdata[i];

		if (a->inode != b->inode || strcmp(a->path, b->path) != 0)
			return false;
	}
	return left->len == right->len;
}

/* A walk misses a folder that moves meanwhile, so it is repeated until two find the same. */
int traces_find(const char *root, struct found_traces *found, struct error *error)
{
	int err = found_fill(root, found, error);
	bool is_settled = false;

	for (int i = 0; !is_settled && i < MAX_WALKS; i++) {
		struct found_traces before = *found;
		int earlier_err = err;

		err = found_fill(root, found, error);
		is_settled = err == earlier_err && folders_equal(before.traces, found->traces) &&
			     folders_equal(before.gaps, found->gaps) &&
			     folders_equal(before.orphans, found->orphans);
		found_traces_free(&before);
	}
	return err;
}

bool trace_folder_has_gone(const struct trace_folder *folder)
{
	struct stat status;

	return stat(folder->path, &status) || status.st_ino != folder->inode;
}

bool trace_is_being_archived(const char *path)
{
	return strstr(path, "/archives/.");
}

bool trace_is_archived(const char *path)
{
	return strstr(path, "/archives/") && !trace_is_being_archived(path);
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
