// SPDX-License-Identifier: MIT
/* weft save and load. */
#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/base/output.h"
#include "tools/cli/control.h"
#include "tools/cli/streaming.h"
#include "tools/commands/loading.h"
#include "tools/commands/saved-file.h"

enum {
	FLAG_OVERRIDE_NAME = FLAG_OWN,
	FLAG_OVERRIDE_URL,
	FLAG_NO_TRIGGERS,
};

static struct {
	const char *path;
	bool force;
	bool no_triggers;
	const char *name;
	char *output;
} options;

static void take_flag(int key, const char *value)
{
	options.force |= key == 'f';
	options.no_triggers |= key == FLAG_NO_TRIGGERS;
	if (key == 'o' || key == 'i')
		options.path = value;
	else if (key == FLAG_OVERRIDE_NAME)
		options.name = value;
	else if (key == FLAG_OVERRIDE_URL)
		options.output = url_is_remote(value) ? must(strdup(value)) :
							url_folder("--override-url", value);
	else
		control_take_flag(key, value);
}

/* The default folder is not LTTng's, because LTTng cannot read these files. */
static char *path_chosen(void)
{
	return options.path ? must(strdup(options.path)) :
			      format_text("%s/.weft/sessions", client_home());
}

/* @places may be NULL. */
static void triggers_remove(json_t *requests, json_t *places)
{
	for (size_t i = json_array_size(requests); i--;) {
		if (strcmp(text_of(json_array_get(requests, i), "verb"), "add-trigger") != 0)
			continue;
		json_array_remove(requests, i);
		json_array_remove(places, i);
	}
}

/* A name that the daemon chose may be any other trigger's by the time of the load. */
static void chosen_names_remove(json_t *requests)
{
	json_t *request;
	size_t i;

	json_array_foreach(requests, i, request) {
		const char *name = text_of(request, "trigger");
		int length = 0;

		(void)sscanf(name, "trigger%*[0-9]%n", &length);
		if (length && !name[length])
			json_object_del(request, "trigger");
	}
}

static void session_save(const char *folder)
{
	AUTO_JSON *reply = control_call(control_request("save", NULL));
	AUTO_FREE char *path = format_text("%s/%s.%s", folder, control.session,
					   runs_as_lttng() ? "lttng" : "weft");
	int err = folders_make(AT_FDCWD, folder);

	if (options.no_triggers)
		triggers_remove(json_object_get(reply, "requests"), NULL);
	chosen_names_remove(json_object_get(reply, "requests"));
	if (err)
		fail(&control.error, "cannot make the folder %s: %s.", folder, strerror(-err));
	if (err || saved_file_write(path, json_object_get(reply, "requests"), options.force,
				    &control.error))
		control_fail();
	tell("Session %s is saved in %s", control.session, path);
}

static int save_run(int argc, char **argv)
{
	AUTO_FREE char *folder = path_chosen();
	AUTO_JSON *list = NULL;
	bool any = false;
	json_t *status;
	size_t i;

	operands_expect(argc, argv, 0, !control.all,
			control.all ? "no name with --all" : "one session");
	if (argc) {
		control.session = argv[0];
		session_save(folder);
		return EXIT_SUCCESS;
	}
	list = control_sessions();
	json_array_foreach(json_object_get(list, "sessions"), i, status) {
		control.session = text_of(status, "name");
		if (json_flag(status, "tied"))
			continue;
		session_save(folder);
		any = true;
	}
	if (!any)
		tell("There is no session to save.");
	return EXIT_SUCCESS;
}

/* The session's triggers go with it. They lose their names, which those of the original may have.
 */
static void session_rename(const struct loading *loading, const char *name)
{
	json_t *create = json_array_get(loading->requests, 0), *request, *action;
	AUTO_JSON *new_name = wire_text(name);
	AUTO_JSON *old_name = json_incref(json_object_get(create, "session"));
	size_t i, j;

	if (json_equal(old_name, new_name))
		return;
	json_object_set(create, "session", new_name);
	json_array_foreach(loading->requests, i, request) {
		json_object_del(request, "trigger");
		json_array_foreach(json_object_get(request, "actions"), j, action) {
			if (json_equal(json_object_get(action, "session"), old_name))
				json_object_set(action, "session", new_name);
		}
	}
}

static void overrides_apply(const struct loading *loading)
{
	json_t *create = json_array_get(loading->requests, 0);

	if ((options.name || options.output) && loading->nr_sessions > 1)
		usage_error("--override-name and --override-url are for one session; name it");
	if (options.name)
		session_rename(loading, options.name);
	if (options.output) {
		bool remote = url_is_remote(options.output);

		json_object_del(create, "output_parent");
		json_object_del(create, remote ? "output" : "url");
		if (!remote)
			json_object_del(create, "live_us");
		json_object_set_new(create, remote ? "url" : "output", wire_text(options.output));
	}
}

static int load_run(int argc, char **argv)
{
	AUTO_JSON *requests = json_array();
	AUTO_JSON *places = json_array();
	struct loading loading = { argc ? argv[0] : NULL, requests, places, 0 };
	AUTO_FREE char *path = path_chosen();

	operands_expect(argc, argv, 0, !control.all,
			control.all ? "no name with --all" : "one session");
	if (loading_read(&loading, path, options.path))
		control_fail();
	if (!loading.nr_sessions) {
		fail(&control.error, "%s holds no saved session%s%s.", path, argc ? " named " : "",
		     argc ? argv[0] : "");
		control_fail();
	}
	if (options.no_triggers)
		triggers_remove(requests, places);
	overrides_apply(&loading);
	if (loading_run(&loading, options.force))
		control_fail();
	return EXIT_SUCCESS;
}

const struct command save_command = {
	.name = "save",
	.operands = "[SESSION]",
	.summary = "Save sessions' channels, contexts, rules, tracking and triggers to files",
	.flags =
		(const struct flag[]){
			{ "all", 'a', NULL, "all of your sessions (the default)" },
			{ "output-path", 'o', "DIR", "save here (default: ~/.weft/sessions)" },
			{ "force", 'f', NULL, "replace a file that exists" },
			{ "no-triggers", FLAG_NO_TRIGGERS, NULL, "leave out their triggers" },
			{ 0 },
		},
	.take_flag = take_flag,
	.run = save_run,
};

const struct command load_command = {
	.name = "load",
	.operands = "[SESSION]",
	.summary = "Make saved sessions again: all of them, or none",
	.details = "If it loads one session, that becomes the current one.",
	.flags =
		(const struct flag[]){
			{ "all", 'a', NULL, "all that are there (the default)" },
			{ "input-path", 'i', "PATH",
			  "a file or a folder (default: ~/.weft/sessions)" },
			{ "force", 'f', NULL, "replace a session or a trigger of the same name" },
			{ "override-name", FLAG_OVERRIDE_NAME, "NAME", "give it this name" },
			{ "override-url", FLAG_OVERRIDE_URL, "URL",
			  "give it this output folder, or relay" },
			{ "no-triggers", FLAG_NO_TRIGGERS, NULL, "leave out their triggers" },
			{ 0 },
		},
	.take_flag = take_flag,
	.run = load_run,
};
