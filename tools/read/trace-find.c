// SPDX-License-Identifier: MIT
#include "tools/read/trace-find.h"

#include <byteswap.h>
#include <fcntl.h>
#include <fts.h>
#include <glob.h>
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/gaps.h"
#include "tools/cli/text.h"

#define METADATA_MAGIC 0x75d11d57U
/* The metadata of CTF 2 is a sequence of JSON texts, and this byte starts each of them. */
#define RECORD_SEPARATOR 0x1e

/* How a packet of metadata starts, in CTF 1.8. */
struct metadata_packet {
	uint32_t magic;
	uint8_t uuid[16];
	uint32_t checksum;
	uint32_t content_bits;
	uint32_t size_bits;
};

struct search {
	const bt_component_class_source *ctf;
	bt_value *traces;
	bt_value *gaps; /* or NULL */
	bt_value *traces_by_uuid;
	bool saw_trace;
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

/* LTTng writes its metadata in packets, and libbabeltrace2 2.0 spins for ever on a partial one. */
static bool metadata_is_cut(int fd)
{
	off_t size_bytes = lseek(fd, 0, SEEK_END);
	struct metadata_packet packet;

	for (off_t at = 0; pread(fd, &packet, sizeof(packet), at) == sizeof(packet);
	     at += packet.size_bits / CHAR_BIT) {
		if (packet.magic == bswap_32(METADATA_MAGIC)) {
			packet.content_bits = bswap_32(packet.content_bits);
			packet.size_bits = bswap_32(packet.size_bits);
		} else if (packet.magic != METADATA_MAGIC) {
			return at != 0;
		}
		if (packet.content_bits / CHAR_BIT < sizeof(packet) ||
		    packet.content_bits > packet.size_bits ||
		    (off_t)(packet.content_bits / CHAR_BIT) > size_bytes - at)
			return true;
	}
	return false;
}

static bool metadata_is_ctf2(int fd)
{
	char first;

	return pread(fd, &first, 1, 0) == 1 && first == RECORD_SEPARATOR;
}

static bool metadata_is_of_gaps(int fd)
{
	char start[1024] = "";

	return pread(fd, start, sizeof(start) - 1, 0) > 0 &&
	       strstr(start, "\nenv {\n\tdomain = \"" GAP_TRACE "\";\n");
}

const bt_value *traces_query(const bt_component_class_source *ctf, const char *object,
			     const bt_value *params)
{
	bt_query_executor *query = must(bt_query_executor_create(
		bt_component_class_source_as_component_class_const(ctf), object, params));
	const bt_value *result = NULL;

	bt_query_executor_set_logging_level(query, BT_LOGGING_LEVEL_NONE);
	if (bt_query_executor_query(query, &result))
		bt_current_thread_clear_error();
	bt_query_executor_put_ref(query);
	bt_value_put_ref(params);
	return result;
}

/* What the CTF plugin makes of the folder's metadata, or NULL if it cannot parse that. */
static const bt_value *support_query(const bt_component_class_source *ctf, const char *folder)
{
	bt_value *params = must(bt_value_map_create());

	if (bt_value_map_insert_string_entry(params, "type", "directory") ||
	    bt_value_map_insert_string_entry(params, "input", folder))
		must(NULL);
	return traces_query(ctf, "babeltrace.support-info", params);
}

/* Folders with one UUID are chunks of one trace. Read together, their overlap is dropped. */
static void chunk_add(struct search *search, bt_value *traces, const char *folder, const char *uuid)
{
	bt_value *chunks =
		uuid ? bt_value_map_borrow_entry_value(search->traces_by_uuid, uuid) : NULL;

	if (!chunks && (bt_value_array_append_empty_array_element(traces, &chunks) ||
			(uuid && bt_value_map_insert_entry(search->traces_by_uuid, uuid, chunks))))
		must(NULL);
	if (bt_value_array_append_string_element(chunks, folder))
		must(NULL);
}

static int trace_add(struct search *search, const char *folder)
{
	AUTO_FREE char *path = format_text("%s/metadata", folder);
	AUTO_FREE char *shown = text_escape(folder);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	bt_value *traces = metadata_is_of_gaps(fd) ? search->gaps : search->traces;
	const bt_value *support, *uuid = NULL;

	/* CTF 2 came with version 1 of the library's message protocol. */
	if (!bt_get_maximal_mip_version() && metadata_is_ctf2(fd))
		return fail(
			search->error,
			"the trace in \"%s\" is CTF 2, which needs libbabeltrace2 2.1, and this is %u.%u.\n"
			"      Read it where that is installed, or record with \"lttng create --trace-format=ctf-1.8\".",
			shown, bt_version_get_major(), bt_version_get_minor());
	support = metadata_is_cut(fd) ? NULL : support_query(search->ctf, folder);
	if (!support)
		return fail(search->error,
			    "\"%s/metadata\" is cut short, damaged, or not CTF metadata.\n"
			    "      If this is a copy of a trace, copy it again.",
			    shown);
	if (bt_value_is_map(support))
		uuid = bt_value_map_borrow_entry_value_const(support, "group");
	search->saw_trace = true;
	if (traces)
		chunk_add(search, traces, folder, uuid ? bt_value_string_get(uuid) : NULL);
	bt_value_put_ref(support);
	return 0;
}

/* babeltrace's own errors do not say that it was a permission that stopped it. */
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

		if (file->fts_info == FTS_F && file->fts_name[0] != '.' && access(path, R_OK))
			return fail_to_read(search->error, path, errno);
	}
	fts_set(walk, entry, FTS_SKIP);
	return trace_add(search, folder);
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
	if (err || search->saw_trace)
		return err;
	return fail(search->error,
		    "\"%s\" holds no trace: %s.\n"
		    "      Name the folder that \"weft record\" wrote.",
		    shown,
		    search->saw_file ? "no file under it is called \"metadata\"" : "it is empty");
}

bt_value *traces_find(const char *folder, const bt_component_class_source *ctf, bt_value *gaps,
		      struct error *error)
{
	struct search search = {
		.ctf = ctf,
		.traces = must(bt_value_array_create()),
		.gaps = gaps,
		.traces_by_uuid = must(bt_value_map_create()),
		.error = error,
	};

	if (search_folder(&search, folder))
		BT_VALUE_PUT_REF_AND_RESET(search.traces);
	bt_value_put_ref(search.traces_by_uuid);
	return search.traces;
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
