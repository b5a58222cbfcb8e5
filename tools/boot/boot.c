// SPDX-License-Identifier: MIT
/*
 * weft boot. Nobody watches it, so it goes on after a step that fails, and records what it still
 * can. Its exit status tells that something failed.
 */
#include <string.h>
#include <sys/stat.h>

#include "daemon/base/path.h"
#include "daemon/base/tree.h"
#include "tools/boot/black-box.h"
#include "tools/boot/boots.h"
#include "tools/boot/module.h"
#include "tools/cli/control.h"
#include "tools/cli/value.h"
#include "tools/commands/loading.h"
#include "tools/recover/recover.h"

#define DEFAULT_INPUT "/etc/weft/sessions"
#define DEFAULT_OUTPUT "/var/lib/weft"
#define LAST_LINK "last"

enum {
	FLAG_KEEP = FLAG_OWN,
	FLAG_MODULE,
	FLAG_NO_MODULE,
};

static struct {
	const char *input;
	const char *output;
	const char *module;
	bool no_module;
} options;

static struct boots boots = { .fits_disk = true };
static bool has_failed;

static void take_flag(int key, const char *value)
{
	if (key == 'i') {
		options.input = value;
	} else if (key == 'o') {
		options.output = value;
	} else if (key == FLAG_KEEP) {
		boots.most_bytes = size_parse("--keep", value);
		boots.fits_disk = false;
	} else if (key == FLAG_MODULE) {
		options.module = value;
	} else {
		options.no_module = true;
	}
}

static void failure_tell(const char *consequence)
{
	fflush(stdout);
	say("%s\n%s", control.error.text, consequence);
	has_failed = true;
}

static bool is_verb(const json_t *request, const char *verb)
{
	return !strcmp(text_of(request, "verb"), verb);
}

/* Calls @visit for each request and each action that names a folder. */
static void outputs_for_each(const json_t *requests, void (*visit)(json_t *holder, void *arg),
			     void *arg)
{
	json_t *request;
	size_t i;

	json_array_foreach(requests, i, request) {
		if (*text_of(request, "output") == '/')
			visit(request, arg);
		outputs_for_each(json_object_get(request, "actions"), visit, arg);
	}
}

/* A session that was saved after "weft boot" had made it names the folder of that boot. */
static char *root_of(const char *output)
{
	return must(strndup(output, (size_t)(boot_folder_find(output) - output)));
}

static void root_add(json_t *holder, void *arg)
{
	AUTO_FREE char *root = root_of(text_of(holder, "output"));
	json_t *other;
	size_t i;

	json_array_foreach(boots.roots, i, other) {
		if (!strcmp(item_text(other), root))
			return;
	}
	json_array_append_new(boots.roots, wire_text(root));
}

static void output_move(json_t *holder, void *number)
{
	const char *output = text_of(holder, "output"), *old = boot_folder_find(output);
	AUTO_FREE char *root = root_of(output);
	AUTO_FREE char *folder = boot_folder(root, *(unsigned int *)number);
	AUTO_FREE char *path = format_text("%s%s", folder, *old ? strchrnul(old + 1, '/') : "");

	json_object_set_new(holder, "output", wire_text(path));
}

static char *session_folder(const char *folder, const char *name)
{
	return format_text("%s/sessions/%s", folder, name);
}

static bool is_started_by_trigger(const json_t *requests, const char *name)
{
	json_t *request, *action;
	size_t i, j;

	json_array_foreach(requests, i, request) {
		json_array_foreach(json_object_get(request, "actions"), j, action) {
			if (!strcmp(text_of(action, "action"), "start-session") &&
			    !strcmp(text_of(action, "session"), name))
				return true;
		}
	}
	return false;
}

/* Makes the session whose "create" is at @index start, and write to this boot's folder. */
static void session_adapt(const struct loading *loading, size_t index, const char *folder,
			  bool can_persist)
{
	json_t *create = json_array_get(loading->requests, index);
	const char *name = text_of(create, "session");
	AUTO_FREE char *output = session_folder(folder, name);
	size_t end = index + 1;

	if (!json_object_del(create, "output_parent"))
		json_object_set_new(create, "output", wire_text(output));
	if (json_flag(create, "persistent") && !can_persist) {
		json_object_del(create, "persistent");
		fail(&control.error, "session \"%s\" has no persistent region to use.", name);
		failure_tell("It records in ordinary memory, which a reset clears.");
	}
	if (is_started_by_trigger(loading->requests, name))
		return;
	while (end < json_array_size(loading->requests) &&
	       !is_verb(json_array_get(loading->requests, end), "create"))
		end++;
	json_array_insert_new(loading->requests, end, json_pack("{ss}", "verb", "start"));
	json_array_insert(loading->places, end, json_array_get(loading->places, index));
}

static int saved_start(const struct loading *loading, const char *folder, unsigned int number,
		       bool can_persist)
{
	json_t *request;
	size_t i;

	outputs_for_each(loading->requests, output_move, &number);
	json_array_foreach(loading->requests, i, request) {
		if (is_verb(request, "create"))
			session_adapt(loading, i, folder, can_persist);
	}
	return loading_run(loading, false);
}

/* Returns the name of a session that an earlier run in this boot has made, or NULL. */
static const char *running_find(const struct loading *loading)
{
	AUTO_JSON *list = control_sessions();
	json_t *status, *request;
	size_t i, j;

	json_array_foreach(json_object_get(list, "sessions"), i, status) {
		const char *name = text_of(status, "name");

		if (!strcmp(name, BLACK_BOX_NAME))
			return name;
		json_array_foreach(loading->requests, j, request) {
			if (is_verb(request, "create") &&
			    !strcmp(text_of(request, "session"), name))
				return name;
		}
	}
	return NULL;
}

/* The link is a convenience, and some file systems have none. */
static void last_link(const char *root, const char *path)
{
	AUTO_FREE char *link = format_text("%s/" LAST_LINK, root);
	struct stat st;

	if (!lstat(link, &st) && S_ISLNK(st.st_mode))
		unlink(link);
	if (!symlink(path + strlen(root) + 1, link))
		folder_sync(AT_FDCWD, root);
}

/* Returns whether there is a region, with nothing left in it. */
static bool last_boot_recover(const char *root)
{
	AUTO_FREE char *folder = boot_folder(root, boots_last_number(&boots));
	AUTO_FREE char *recovered = format_text("%s/" BOOT_RECOVERED, folder);
	struct recovery recovery = { .folder = recovered };
	int result = recovery_take_region(&recovery, &control.error);

	if (result) {
		tree_remove(recovered);
		failure_tell(
			"The last boot's recording stays in the region. Mend that, and reboot or run \"weft recover\".");
	} else if (recovery.nr_traces) {
		last_link(root, recovery.paths[recovery.nr_traces - 1]);
	}
	/* If that boot has left nothing at all, this one takes its number. */
	rmdir(folder);
	recovery_free(&recovery);
	return !result && recovery.has_region;
}

static void folder_prepare(const char *folder)
{
	int err = folders_make(AT_FDCWD, folder);

	err = err ? err : folder_sync_upwards(AT_FDCWD, folder);
	if (!err)
		return;
	fail(&control.error, "cannot make the folder %s: %s.", folder, path_strerror(-err));
	failure_tell("Snapshots will fail until it can be made. Name another with -o.");
}

static void recorder_start(const struct loading *loading, const char *root, bool can_persist)
{
	unsigned int number = boots_next_number(&boots);
	AUTO_FREE char *folder = boot_folder(root, number);
	AUTO_FREE char *output = session_folder(folder, BLACK_BOX_NAME);

	folder_prepare(folder);
	boots_prune(&boots);
	control_need_daemon();
	if (loading->nr_sessions) {
		if (!saved_start(loading, folder, number, can_persist))
			return;
		failure_tell("The default session records instead.");
	}
	if (can_persist) {
		if (!black_box_start(output, true))
			return;
		failure_tell("The session records in ordinary memory, which a reset clears.");
	} else if (!has_failed) {
		say("warning: there is no persistent region, so a reset clears the session's events.\nGive the weft module one, with persistent=.");
	}
	if (black_box_start(output, false))
		control_fail();
}

static int run(int argc, char **argv)
{
	AUTO_FREE char *root = path_absolute(options.output ? options.output : DEFAULT_OUTPUT);
	AUTO_JSON *requests = json_array();
	AUTO_JSON *places = json_array();
	struct loading loading = { NULL, requests, places, 0 };
	const char *running;

	for (int i = 0; i < argc; i++) {
		if (!strchr(argv[i], '='))
			usage_error("a parameter of the module is NAME=VALUE, not \"%s\"", argv[i]);
	}
	if (options.no_module && (argc || options.module))
		usage_error("--no-module excludes --module and the module's parameters");
	if (geteuid() && !options.output)
		usage_error("only root can write to " DEFAULT_OUTPUT
			    ". Run this as root, or give -o");
	argv[argc] = NULL;
	if (!options.no_module && module_load(options.module, argv, &control.error))
		failure_tell(
			error_is(&control.error, "no-region") ?
				"It is loaded with no region, so a reset clears the session's events." :
				"The session records without it.");

	if (loading_read(&loading, options.input ? options.input : DEFAULT_INPUT, options.input)) {
		loading.nr_sessions = 0;
		failure_tell("The default session records instead.");
	}
	running = running_find(&loading);
	if (running) {
		tell("Session %s is there already.", running);
		return has_failed;
	}
	boots.roots = json_pack("[o]", wire_text(root));
	outputs_for_each(requests, root_add, NULL);
	/* The last boot's snapshots may have taken the room that its recording needs. */
	boots_prune(&boots);
	recorder_start(&loading, root, last_boot_recover(root));
	return has_failed;
}

const struct command boot_command = {
	.name = "boot",
	.operands = "[PARAMETER=VALUE]...",
	.summary = "Recover the last boot, and start the recorder",
	.details =
		"Loads the module, with those parameters, unless it is loaded. Starts the saved sessions, or else one that records the scheduler, interrupts and all programs.",
	.flags =
		(const struct flag[]){
			{ "input-path", 'i', "PATH",
			  "the saved sessions (default: " DEFAULT_INPUT ")" },
			{ "output", 'o', "DIR",
			  "gets a folder for each boot (default: " DEFAULT_OUTPUT ")" },
			{ "keep", FLAG_KEEP, "SIZE",
			  "of past boots (default: a tenth of the disk, up to 1G; 0: no limit)" },
			{ "module", FLAG_MODULE, "FILE",
			  "load this (default: a board's weft.ko, or else modprobe's)" },
			{ "no-module", FLAG_NO_MODULE, NULL, "do not load the module" },
			{ 0 },
		},
	.take_flag = take_flag,
	.run = run,
};
