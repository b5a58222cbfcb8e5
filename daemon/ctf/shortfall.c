// SPDX-License-Identifier: MIT
#include "daemon/ctf/shortfall.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/base/recording-files.h"
#include "daemon/ctf/gap-trace.h"

/* A user's trace is in ust/uid/UID/N-bit. */
#define USER_TRACE_DEPTH 4

/* Returns the text after @key in the metadata, or an empty one. */
static const char *value_find(const char *metadata, const char *key)
{
	const char *at = strstr(metadata, key);

	return at ? at + strlen(key) : "";
}

static void string_copy(char *to, size_t size_bytes, const char *value)
{
	snprintf(to, size_bytes, "%.*s", (int)strcspn(value, "\"\\\n"), value);
}

/* The trace of gaps must have the clock of the traces beside it, or readers cannot merge them. */
static int gap_store(struct output *output, const char *metadata, struct gap *gap, json_t *gaps)
{
	AUTO_FREE struct gap_record *record = NEW(struct gap_record);
	AUTO_JSON *stored = NULL;
	struct machine machine = { 0 };
	char name[256];
	struct trace_identity identity = { .name = name, .machine = &machine };
	struct tm tm = { 0 };
	long zone_s;
	int err;

	string_copy(name, sizeof(name), value_find(metadata, "\n\ttrace_name = \""));
	string_copy(machine.hostname, sizeof(machine.hostname),
		    value_find(metadata, "\n\thostname = \""));
	string_copy(machine.boot_id, sizeof(machine.boot_id),
		    value_find(metadata, "\"monotonic\";\n\tuuid = \""));
	strptime(value_find(metadata, "\n\ttrace_creation_datetime = \""), "%Y%m%dT%H%M%S%z", &tm);
	zone_s = tm.tm_gmtoff;
	identity.created = timegm(&tm) - zone_s;
	identity.epoch_offset_ns =
		(int64_t)(strtoull(value_find(metadata, "\n\toffset_s = "), NULL, 10) * NS_PER_S +
			  strtoull(value_find(metadata, "\n\toffset = "), NULL, 10));
	if (gap_trace_covers(output, gap, identity.epoch_offset_ns))
		return 0;

	record->gaps = (struct gap_list){ .items = gap, .count = 1 };
	err = gap_trace_add(output, &identity, record);
	if (!err)
		err = output_sync(output, ".");
	if (err)
		return err;
	stored = gap_list_json(&record->gaps, identity.epoch_offset_ns);
	json_array_extend(gaps, stored);
	return 0;
}

int shortfall_store(const struct shortfall *shortfall, json_t *gaps)
{
	AUTO_FREE char *metadata =
		whole_file_read(shortfall->folder_fd, "metadata", &(size_t){ 0 });
	const char *uid = value_find(metadata ? metadata : "", "\n\ttracer_buffering_id = ");
	AUTO_CLOSE int root_fd =
		path_open_folder(shortfall->folder_fd, *uid ? "../../../.." : "..");
	struct output output = { .fd = root_fd };
	struct gap gap = { .cause = GAP_FILE_CHANGED,
			   .domain = *uid ? DOMAIN_USER : DOMAIN_KERNEL,
			   .uid = *uid ? (uid_t)strtoul(uid, NULL, 10) : GAP_ANY_USER,
			   .begin_ns = shortfall->begin_ns,
			   .end_ns = MAX(shortfall->end_ns, shortfall->begin_ns),
			   .subject = "the kernel" };
	int err = metadata ? MIN(root_fd, 0) : -EIO;

	if (!err && path_exists(root_fd, UNFINISHED_MARK))
		return 0;
	if (shortfall->depth < (*uid ? USER_TRACE_DEPTH : 1))
		return -EOUTSIDE;
	if (*uid)
		snprintf(gap.subject, sizeof(gap.subject), "user %u", gap.uid);
	/* Root's trace may lie in a user's folder, where that user can plant links. */
	rights_of_owner(&output.rights, shortfall->folder_fd);
	if (!output.rights.uid)
		rights_of_owner(&output.rights, root_fd);
	return err ? err : gap_store(&output, metadata, &gap, gaps);
}
