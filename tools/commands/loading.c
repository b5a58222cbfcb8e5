// SPDX-License-Identifier: MIT
#include "tools/commands/loading.h"

#include <dirent.h>
#include <fnmatch.h>

#include "tools/cli/control.h"
#include "tools/commands/saved-file.h"

static int file_load(struct loading *loading, const char *path)
{
	AUTO_JSON *requests = json_array();
	AUTO_JSON *places = json_array();
	bool taking = true;
	json_t *request;
	size_t i;

	if (saved_file_read(path, requests, places, &control.error))
		return -1;
	json_array_foreach(requests, i, request) {
		bool creates = !strcmp(text_of(request, "verb"), "create");

		if (!i && !creates)
			return fail(&control.error, "%s: a saved session starts with \"create\".",
				    item_text(json_array_get(places, 0)));
		if (creates)
			taking = !loading->wanted ||
				 !strcmp(text_of(request, "session"), loading->wanted);
		loading->nr_sessions += creates && taking;
		if (taking) {
			json_array_append(loading->requests, request);
			json_array_append(loading->places, json_array_get(places, i));
		}
	}
	return 0;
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
static int folder_load(struct loading *loading, const char *folder, struct dirent **entries,
		       int count)
{
	for (int by_name = loading->wanted != NULL; by_name >= 0 && !loading->nr_sessions;
	     by_name--) {
		for (int i = 0; i < count && !(loading->wanted && loading->nr_sessions); i++) {
			const char *name = entries[i]->d_name;
			AUTO_FREE char *stem =
				must(strndup(name, (size_t)(strrchr(name, '.') - name)));
			AUTO_FREE char *path = format_text("%s/%s", folder, name);

			if ((!by_name || (loading->wanted && !strcmp(stem, loading->wanted))) &&
			    file_load(loading, path))
				return -1;
		}
	}
	return 0;
}

int loading_read(struct loading *loading, const char *path, bool must_exist)
{
	AUTO_FREE struct dirent **entries = NULL;
	int count = scandir(path, &entries, is_saved, alphasort), result = 0;

	if (count >= 0)
		result = folder_load(loading, path, entries, count);
	else if (must_exist || errno != ENOENT)
		result = file_load(loading, path);
	while (count > 0)
		free(entries[--count]);
	return result;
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

int loading_run(const struct loading *loading, bool force)
{
	AUTO_JSON *reply = NULL;
	json_t *name;
	size_t i;

	control_need_daemon();
	reply = control_try(control_request(
		"load", json_pack("{sO sb}", "requests", loading->requests, "force", force)));
	if (!reply) {
		refusal_place(loading);
		return -1;
	}
	json_array_foreach(json_object_get(reply, "sessions"), i, name) {
		control.session = item_text(name);
		tell("Session %s is loaded.", control.session);
	}
	if (i == 1)
		json_decref(control_call(control_request("set-session", NULL)));
	return 0;
}
