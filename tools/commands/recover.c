// SPDX-License-Identifier: MIT
/* weft recover: salvages the arenas that a crash has left, and trims unfinished traces. */
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/ioctl.h>

#include <uapi/device.h>

#include "daemon/ctf/trim.h"
#include "daemon/drain/salvage.h"
#include "lib/shared/instance.h"
#include "tools/cli/control.h"
#include "tools/cli/summary.h"

static struct salvage salvage;
static bool failed;

static void take_flag(int key, const char *value)
{
	if (key == 'o' && !*value)
		usage_error("-o needs the name of a folder");
	if (key == 'o')
		salvage.folder = must(strdup(value));
	else
		salvage.only_unwritten = true;
}

/* Salvages the arena at @fd, and closes @fd. If @fd is negative, reports errno instead. */
static void arena_take(int fd, const char *name, uid_t owner)
{
	struct error error;

	if (fd < 0)
		fail(&error, "%s.", strerror(errno));
	if (fd < 0 || salvage_arena(&salvage, fd, owner, &error)) {
		say("cannot recover \"%s\": %s", name, error.text);
		failed = true;
	}
	close_at(&fd);
}

static void file_take(int fd, const char *path)
{
	struct stat st = { 0 };

	if (fd >= 0)
		fstat(fd, &st);
	arena_take(fd, path, st.st_uid);
}

static int is_arena(const struct dirent *entry)
{
	return !fnmatch(WEFT_ARENA_PREFIX "*" WEFT_ARENA_SUFFIX "*", entry->d_name, 0);
}

/* Salvages each of the module's arenas that this user may see. */
static void module_arenas_take(const struct weft_instance *instance)
{
	struct weft_watch_request request = { .instance = instance->id };
	AUTO_CLOSE int fd = open(WEFT_DEVICE_PATH, O_RDWR | O_CLOEXEC);
	uint32_t uid;

	if (fd < 0 || ioctl(fd, WEFT_IOC_WATCH, &request))
		return;
	while (read(fd, &uid, sizeof(uid)) == sizeof(uid)) {
		int arena_fd =
			weft_module_arena_open(instance, uid == geteuid() ? WEFT_UID_SELF : uid, 0);

		errno = -arena_fd;
		arena_take(arena_fd, WEFT_DEVICE_PATH, uid);
	}
}

static void instance_take(const char *rundir)
{
	AUTO_FREE struct dirent **entries = NULL;
	struct weft_instance instance;
	int count;

	if (!weft_instance_init(&instance, rundir))
		module_arenas_take(&instance);
	rundir = rundir ? rundir : WEFT_DEFAULT_RUNDIR;
	count = scandir(rundir, &entries, is_arena, alphasort);
	for (int i = 0; i < count; i++) {
		AUTO_FREE char *path = format_text("%s/%s", rundir, entries[i]->d_name);
		int fd = open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);

		if (fd >= 0 || errno != EACCES)
			file_take(fd, path);
		free(entries[i]);
	}
}

/* Trims the traces under @path, and returns whether there are any. */
static bool traces_mend(const char *path)
{
	AUTO_JSON *result = json_pack("{s[]}", "gaps");
	struct trim trim = { .gaps = json_object_get(result, "gaps") };
	const char *trouble;

	if (trim_is_busy(path)) {
		say("a daemon is writing to \"%s\", so it is left as it is.\nStop the session, or recover a copy.",
		    path);
		return failed = true;
	}
	trouble = trim_recover(path, &trim);
	if (json_array_size(trim.gaps))
		say("a stream lacks packets that its index lists, so the trace now has a gap.");
	gaps_print(result, "gap: ", say);
	if (trim.nr_traces && trouble) {
		say("cannot mend all of \"%s\": %s.", path, trouble);
		failed = true;
	} else if (trim.nr_segments) {
		tell("%s: %u of its streams mended, %s of unfinished packets cut off, and %u plain %s compressed.",
		     path, trim.nr_mended, SIZE_TEXT(trim.cut_bytes), trim.nr_segments,
		     trim.nr_segments == 1 ? "segment" : "segments");
	} else if (trim.nr_mended) {
		tell("%s: %u of its streams mended, and %s of unfinished packets cut off.", path,
		     trim.nr_mended, SIZE_TEXT(trim.cut_bytes));
	} else if (trim.nr_traces) {
		tell("%s needs no mending.", path);
	}
	return trim.nr_traces;
}

static void operand_take(const char *path)
{
	unsigned int nr_before = salvage.nr_arenas;
	struct stat st;

	if (stat(path, &st) || !S_ISDIR(st.st_mode)) {
		file_take(open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC), path);
		return;
	}
	instance_take(strcmp(path, WEFT_DEFAULT_RUNDIR) != 0 ? path : NULL);
	if (salvage.nr_arenas == nr_before && !traces_mend(path)) {
		say("\"%s\" holds neither an arena nor a trace of Weft's.", path);
		failed = true;
	}
}

static int run(int argc, char **argv)
{
	const char *rundir = getenv("WEFT_RUNDIR");
	AUTO_JSON *result = json_pack("{s[]}", "gaps");
	int err;

	salvage.gaps = json_object_get(result, "gaps");
	for (int i = 0; i < argc; i++)
		operand_take(argv[i]);
	if (!argc)
		instance_take(rundir && *rundir ? rundir : NULL);
	if (!argc && !salvage.nr_arenas && !failed)
		say("there is no arena in %s.\nName an arena file, or set WEFT_RUNDIR as the programs had it.",
		    client_rundir());
	else if (salvage.nr_arenas && !salvage.nr_channels && !failed)
		say("no session was recording, so there are no events to recover.");
	err = salvage_finish(&salvage);
	if (err) {
		say("writing to \"%s\" failed: %s.", salvage.folder, strerror(-err));
		return EXIT_FAILURE;
	}
	if (!salvage.nr_channels)
		return failed || !argc || salvage.nr_arenas;
	tell("Recovered %" PRIu64 " events into %s", salvage.nr_events, salvage.folder);
	if (salvage.nr_lost)
		say("warning: %" PRIu64 " events were lost or damaged", salvage.nr_lost);
	gaps_print(result, "gap: ", say);
	return failed;
}

const struct command recover_command = {
	.name = "recover",
	.operands = "[ARENA-FILE | RUN-FOLDER | TRACE-FOLDER]...",
	.summary = "Make a trace from arenas alone, or mend one that ends inside a packet",
	.details = "With no operand it reads this instance's arenas. It never changes an arena.",
	.flags =
		(const struct flag[]){
			{ "output", 'o', "DIR",
			  "write here (default: ./weft-recovered-DATE-TIME)" },
			{ "unwritten", FLAG_LONG_ONLY, NULL,
			  "leave out the events that a daemon has written" },
			{ 0 },
		},
	.take_flag = take_flag,
	.spares_leftovers = true,
	.run = run,
};
