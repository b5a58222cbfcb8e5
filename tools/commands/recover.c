// SPDX-License-Identifier: MIT
/* weft recover: reads the region and the arenas that a crash has left, and trims traces. */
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
#include "tools/ending/ending.h"
#include "tools/recover/recover.h"

#define FLAG_UNWRITTEN FLAG_OWN
#define FLAG_DISCARD (FLAG_OWN + 1)

static struct salvage salvage;
static struct recovery recovery = { .takes_live = true };
static bool discards;
static bool failed;

static void take_flag(int key, const char *value)
{
	if (key == 'o' && !*value)
		usage_error("-o needs the name of a folder");
	if (key == 'o')
		salvage.folder = must(strdup(value));
	else if (key == FLAG_DISCARD)
		discards = true;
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

/* Reads the module's region, or with a @path the image at @fd. Arenas use the same folder. */
static void region_take(int fd, const char *path)
{
	struct error error = { 0 };
	int result;

	recovery.folder = salvage.folder;
	result = path ? recovery_take_image(&recovery, fd, &error) :
			recovery_take_region(&recovery, &error);
	salvage.folder = recovery.folder;
	if (result && path)
		say("cannot recover \"%s\": %s", path, error.text);
	else if (result)
		say("%s", error.text);
	/* Other users still have their arenas. */
	failed |= result && !error.code;
}

static bool may_be_image(int fd)
{
	uint64_t magic;

	return pread(fd, &magic, sizeof(magic), 0) == sizeof(magic) && magic != WEFT_ARENA_MAGIC;
}

static void named_file_take(const char *path)
{
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd < 0 || !may_be_image(fd)) {
		file_take(fd, path);
		return;
	}
	region_take(fd, path);
	close(fd);
}

static void operand_take(const char *path)
{
	unsigned int nr_before = salvage.nr_arenas;
	struct stat st;

	if (stat(path, &st) || !S_ISDIR(st.st_mode)) {
		named_file_take(path);
		return;
	}
	instance_take(strcmp(path, WEFT_DEFAULT_RUNDIR) != 0 ? path : NULL);
	if (salvage.nr_arenas == nr_before && !traces_mend(path)) {
		say("\"%s\" holds neither an arena nor a trace of Weft's.", path);
		failed = true;
	}
}

static int discard(int argc)
{
	struct error error;
	uint64_t freed_bytes;

	if (argc || salvage.folder || salvage.only_unwritten)
		usage_error(
			"--discard reads and writes nothing, so it takes no other flag or operand");
	if (recovery_discard(&freed_bytes, &error)) {
		say("%s", error.text);
		return EXIT_FAILURE;
	}
	if (freed_bytes)
		tell("Discarded the recording in the persistent region (%s).",
		     SIZE_TEXT(freed_bytes));
	else
		tell("The persistent region has no recording to discard.");
	return EXIT_SUCCESS;
}

static void nothing_explain(int argc)
{
	if (recovery.has_ruins)
		say("the persistent region had a recording, but damage has left nothing of its channels.");
	else if (recovery.nr_empty)
		say("the persistent session had no channel yet, so there are no events to recover.");
	else if (recovery.has_region)
		say("the persistent region holds no recording.\nNone was made, or it was recovered or discarded, or the machine lost power.");
	if (!argc && !salvage.nr_arenas && !recovery.has_region)
		say("there is no arena in %s.\nName an arena file, or set WEFT_RUNDIR as the programs had it.",
		    client_rundir());
	else if (salvage.nr_arenas)
		say("no session was recording, so there are no events to recover.");
	if (!argc && !recovery.has_region && !geteuid())
		say("to recover a persistent session, first load the weft module with its region.");
}

static void arenas_finish(void)
{
	AUTO_JSON *result = json_pack("{s[]}", "gaps");
	int err;

	salvage.gaps = json_object_get(result, "gaps");
	err = salvage_finish(&salvage);
	if (err) {
		say("writing to \"%s\" failed: %s.", salvage.folder, strerror(-err));
		failed = true;
	}
	if (err || !salvage.nr_channels)
		return;
	tell("Recovered %" PRIu64 " events into %s", salvage.nr_events, salvage.folder);
	if (salvage.nr_lost)
		say("warning: %" PRIu64 " events were lost or damaged", salvage.nr_lost);
	gaps_print(result, "gap: ", say);
}

static void openings_print(void)
{
	struct error error;

	for (unsigned int i = 0; i < recovery.nr_traces && !control.quiet; i++) {
		if (ending_print(recovery.paths[i], &error))
			say("the trace is written, but its report failed: %s", error.text);
	}
}

static int run(int argc, char **argv)
{
	const char *rundir = getenv("WEFT_RUNDIR");
	bool found;

	if (discards)
		return discard(argc);
	for (int i = 0; i < argc; i++)
		operand_take(argv[i]);
	if (!argc)
		instance_take(rundir && *rundir ? rundir : NULL);
	arenas_finish();
	if (!argc)
		region_take(-1, NULL);
	found = salvage.nr_channels || recovery.nr_traces;
	if (!found && !failed)
		nothing_explain(argc);
	openings_print();
	recovery_free(&recovery);
	return failed || (!found && (!argc || salvage.nr_arenas || recovery.nr_empty));
}

const struct command recover_command = {
	.name = "recover",
	.operands = "[REGION-IMAGE | ARENA-FILE | RUN-FOLDER | TRACE-FOLDER]...",
	.summary = "Make a trace from what a crash or a reset has left, or mend a trace",
	.details =
		"With no operand it reads this instance's arenas, and as root the persistent region.\n"
		"It discards a recording in the region once that is safely written, and changes nothing else.",
	.flags =
		(const struct flag[]){
			{ "output", 'o', "DIR",
			  "write here (default: ./weft-recovered-DATE-TIME)" },
			{ "unwritten", FLAG_UNWRITTEN, NULL,
			  "leave out the events that a daemon has written" },
			{ "discard", FLAG_DISCARD, NULL,
			  "free the persistent region, without reading what is left there" },
			{ 0 },
		},
	.take_flag = take_flag,
	.spares_leftovers = true,
	.run = run,
};
