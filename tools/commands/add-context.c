// SPDX-License-Identifier: MIT
#include "tools/cli/control.h"

enum {
	FLAG_LIST = FLAG_OWN
};

static json_t *names;
static bool listing;

static void take_flag(int key, const char *value)
{
	listing |= key == FLAG_LIST;
	if (key == 't')
		names_add(&names, value);
	else
		control_take_flag(key, value);
}

static int contexts_list(void)
{
	AUTO_JSON *all = json_array();
	AUTO_JSON *seen = json_object();
	AUTO_JSON *reply = NULL;
	json_t *list, *name;
	const char *domain;
	size_t i;

	control_need_daemon();
	reply = control_call(json_pack("{ss}", "verb", "contexts"));
	if (control.user != control.kernel)
		json_object_del(reply, control.user ? "kernel" : "user");
	if (control.json) {
		json_print(reply);
		return EXIT_SUCCESS;
	}
	json_object_foreach(reply, domain, list) {
		json_array_foreach(list, i, name) {
			if (!json_object_get(seen, json_string_value(name)))
				json_array_append(all, name);
			json_object_set(seen, json_string_value(name), name);
		}
	}
	puts(texts_join(all, "\n"));
	return EXIT_SUCCESS;
}

static int run(int argc, char **argv)
{
	operands_expect(argc, argv, 0, 0, "names only with -t");
	if (listing)
		return contexts_list();
	if (!names || control.json)
		usage_error("\"add-context\" needs %s",
			    control.json ? "--list for --json" : "-t NAME, or --list");
	json_decref(control_call(
		control_domain_request("add-context", json_pack("{sO}", "names", names))));
	tell("Events of %s%s will have %s.", control.channel ? "channel " : "every channel",
	     control.channel ? control.channel : "", texts_join(names, ", "));
	return EXIT_SUCCESS;
}

const struct command add_context_command = {
	.name = "add-context",
	.operands = "",
	.summary = "Add fields, such as the thread's id, to each event of a channel",
	.details = "Without -c it goes for every channel that the domain has now.",
	.flags =
		(const struct flag[]){
			DOMAIN_FLAGS,
			SESSION_FLAG,
			CHANNEL_FLAG,
			{ "type", 't', "NAME,...", "add this context" },
			{ "list", FLAG_LIST, NULL, "list those that there are" },
			JSON_FLAG,
			{ 0 },
		},
	.take_flag = take_flag,
	.run = run,
};
