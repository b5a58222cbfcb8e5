// SPDX-License-Identifier: MIT
/* weft save and load. */
#include <dirent.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <sys/stat.h>

#include "daemon/base/output.h"
#include "tools/cli/control.h"
#include "tools/cli/streaming.h"
#include "tools/commands/saved-file.h"

enum {
	FLAG_OVERRIDE_NAME = FLAG_OWN,
	FLAG_OVERRIDE_URL,
};

static struct {
	const char *path;
	bool force;
	const char *name;
	char *output;
} options;

static void take_flag(int key, const char *value)
{
	options.force |= key == 'f';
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

static void session_save(const char *folder)
{
	AUTO_JSON *reply = control_call(control_request("save", NULL));
	AUTO_FREE char *path = format_text("%s/%s.%s", folder, control.session,
					   runs_as_lttng() ? "lttng" : "weft");
	int err = folders_make(AT_FDCWD, folder);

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

struct loading {
	const char *wanted; /* a session's name, or NULL for all */
	json_t *requests;
	json_t *places;
	size_t nr_sessions;
};

static void file_load(struct loading *loading, const char *path)
{
	AUTO_JSON *requests = json_array();
	AUTO_JSON *places = json_array();
	bool taking = true;
	json_t *request;
	size_t i;

	if (saved_file_read(path, requests, places, &control.error))
		control_fail();
	json_array_foreach(requests, i, request) {
		bool creates = !strcmp(text_of(request, "verb"), "create");

		if (!i && !creates) {
			fail(&control.error, "%s: a saved session starts with \"create\".",
			     item_text(json_array_get(places, 0)));
			control_fail();
		}
		if (creates)
			taking = !loading->wanted ||
				 !strcmp(text_of(request, "session"), loading->wanted);
		loading->nr_sessions += creates && taking;
		if (taking) {
			json_array_append(loading->requests, request);
			json_array_append(loading->places, json_array_get(places, i));
		}
	}
}

static int is_saved(const struct dirent *entry)
{
	return !fnmatch("*.weft", entry->d_name, FNM_PERIOD) ||
	       !fnmatch("*.lttng", entry->d_name, FNM_PERIOD);
}

/*
 * Reads the file that is named after the wanted session first. The other files are read only if
 * that fails to yield the session, so damage to them usually does not matter.
 */
static void folder_load(struct loading *loading, const char *folder, struct dirent **entries,
			int count)
{
	for (int by_name = loading->wanted != NULL; by_name >= 0 && !loading->nr_sessions;
	     by_name--) {
		for (int i = 0; i < count && !(loading->wanted && loading->nr_sessions); i++) {
			const char *name = entries[i]->d_name;
			AUTO_FREE char *stem =
				must(strndup(name, (size_t)(strrchr(name, '.') - name)));
			AUTO_FREE char *path = format_text("%s/%s", folder, name);

			if (!by_name || (loading->wanted && !strcmp(stem, loading->wanted)))
				file_load(loading, path);
		}
	}
}

static void overrides_apply(const struct loading *loading)
{
	json_t *create = json_array_get(loading->requests, 0);

	if ((options.name || options.output) && loading->nr_sessions > 1)
		usage_error("--override-name and --override-url are for one session; name it");
	if (options.name)
		json_object_set_new(create, "session", wire_text(options.name));
	if (options.output) {
		bool remote = url_is_remote(options.output);

		json_object_del(create, "output_parent");
		json_object_del(create, remote ? "output" : "url");
		if (!remote)
			json_object_del(create, "live_us");
		json_object_set_new(create, remote ? "url" : "output", wire_text(options.output));
	}
}

static void refusal_place(const struct loading *loading)
{
	const json_t *index = json_object_get(control.client.refusal, "index");
	struct error cause = control.error;

	if (index)
		fail(&control.error, "%s: %s\nNothing was loaded.",
		     item_text(json_array_get(loading->places, (size_t)json_integer_value(index))),
		     cause.text);
}

static int load_run(int argc, char **argv)
{
	AUTO_JSON *requests = json_array();
	AUTO_JSON *places = json_array();
	struct loading loading = { argc ? argv[0] : NULL, requests, places, 0 };
	AUTO_FREE char *path = path_chosen();
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(path, &entries, is_saved, alphasort);
	AUTO_JSON *reply = NULL;
	json_t *name;
	size_t i;

	operands_expect(argc, argv, 0, !control.all,
			control.all ? "no name with --all" : "one session");
	if (count >= 0)
		folder_load(&loading, path, entries, count);
	else if (options.path)
		file_load(&loading, path);
	while (count > 0)
		free(entries[--count]);
	if (!loading.nr_sessions) {
		fail(&control.error, "%s holds no saved session%s%s.", path, argc ? " named " : "",
		     argc ? argv[0] : "");
		control_fail();
	}
	overrides_apply(&loading);
	control_need_daemon();
	reply = control_try(control_request(
		"load", json_pack("{sO sb}", "requests", requests, "force", options.force)));
	if (!reply) {
		refusal_place(&loading);
		control_fail();
	}
	json_array_foreach(json_object_get(reply, "sessions"), i, name) {
		control.session = item_text(name);
		tell("Session %s is loaded.", control.session);
	}
	if (i == 1)
		json_decref(control_call(control_request("set-session", NULL)));
	return EXIT_SUCCESS;
}

const struct command save_command = {
	.name = "save",
	.operands = "[SESSION]",
	.summary = "Save sessions' channels, contexts, rules and tracking to files",
	.flags =
		(const struct flag[]){
			{ "all", 'a', NULL, "all of your sessions (the default)" },
			{ "output-path", 'o', "DIR", "save here (default: ~/.weft/sessions)" },
			{ "force", 'f', NULL, "replace a file that exists" },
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
			{ "force", 'f', NULL, "replace a session of the same name" },
			{ "override-name", FLAG_OVERRIDE_NAME, "NAME", "give it this name" },
			{ "override-url", FLAG_OVERRIDE_URL, "URL",
			  "give it this output folder, or relay" },
			{ 0 },
		},
	.take_flag = take_flag,
	.run = load_run,
};
