// SPDX-License-Identifier: MIT
#include "tools/record/images.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include <uapi/device.h>

#include "daemon/base/lives-format.h"
#include "lib/shared/instance.h"

/* Past this number, each note takes the place of the oldest. */
#define MAX_NOTES 65536

static struct {
	char *rundir;
	char *base_prefix; /* of the paths of the module's arenas of this instance */
	char *notes[MAX_NOTES];
	size_t next;
	bool all_are_traced;
} images;

void images_init(bool all_are_traced)
{
	const char *rundir = getenv("WEFT_RUNDIR");
	struct stat st;

	images.all_are_traced = all_are_traced;
	if (!rundir || stat(rundir, &st))
		return;
	images.rundir = must(strdup(rundir));
	images.base_prefix = format_text("/" WEFT_BASE_NAME, WEFT_ARENA_VERSION,
					 (unsigned long long)weft_instance_id(&st), 0U);
	strrchr(images.base_prefix, '-')[1] = '\0';
}

/*
 * A program with no environment joins the default instance. The path of a file is not compared,
 * since a container may have the run folder in another place.
 */
static bool is_foreign(const struct mapping *mapping)
{
	const char *name = strrchr(mapping->path, '/') + 1;
	AUTO_FREE char *path = NULL;
	struct stat st;

	if (!images.rundir)
		return false;
	if (!strncmp(mapping->path, images.base_prefix, strlen("/weft-base-")))
		return strncmp(mapping->path, images.base_prefix, strlen(images.base_prefix)) != 0;
	if (!weft_file_arena_is_named(name))
		return false;
	path = format_text("%s/%s", images.rundir, name);
	return stat(path, &st) ? errno == ENOENT : st.st_ino != mapping->inode;
}

enum image_kind image_examine(pid_t pid, const struct thread_facts *facts)
{
	struct thread_facts later;
	struct process process;
	bool found = false, was_read;

	if (images.all_are_traced)
		return IMAGE_TRACED;
	process_read(facts->tid, &process);
	for (size_t i = 0; i < process.nr_mappings; i++) {
		const struct mapping *mapping = &process.mappings[i];

		found |= mapping->offset == WEFT_STATE_OFFSET && strstr(mapping->path, "/weft-") &&
			 !is_foreign(mapping);
	}
	was_read = process.nr_mappings;
	process_free(&process);
	if (found)
		return IMAGE_TRACED;
	/* The end of the process cuts the list of its mappings short. */
	return was_read && thread_read(pid, facts->tid, &later) && later.image == facts->image ?
		       IMAGE_UNTRACED :
		       IMAGE_UNKNOWN;
}

uint64_t image_count_faults(pid_t pid)
{
	/* The numbers that proc(5) gives to the fields. */
	enum {
		NAME = 2,
		MINOR_FAULTS = 10
	};
	AUTO_FREE char *path = format_text("/proc/%d/stat", pid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	char text[256] = "";
	const char *at = read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;

	for (int field = NAME; at && field < MINOR_FAULTS; field++)
		at = strchr(at + 1, ' ');
	return at ? strtoull(at, NULL, 10) : 0;
}

bool image_has_name(pid_t pid, const char *name)
{
	AUTO_FREE char *link = format_text("/proc/%d/exe", pid);
	char path[PATH_MAX] = "";
	const char *slash = readlink(link, path, sizeof(path) - 1) > 0 ? strrchr(path, '/') : NULL;

	return slash && !strncmp(slash + 1, name, WEFT_PROCNAME_BYTES - 1);
}

void images_note(pid_t pid, uint64_t first_ns, uint64_t last_ns, const char *name)
{
	char **note = &images.notes[images.next % MAX_NOTES];
	struct process_identity identity;

	if (!process_identify(pid, &identity))
		return;
	free(*note);
	*note = name ? format_text(LIVES_RENAMED_LINE, identity.ids.pid, identity.namespaces.pid,
				   first_ns, last_ns, name) :
		       format_text(LIVES_EXEC_LINE, identity.ids.pid, identity.namespaces.pid,
				   first_ns, last_ns);
	images.next++;
}

void images_print(FILE *out)
{
	for (size_t i = 0; i < MAX_NOTES && images.notes[i]; i++)
		fputs(images.notes[i], out);
}
