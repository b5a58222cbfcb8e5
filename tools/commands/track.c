// SPDX-License-Identifier: MIT
/* weft track and untrack. */
#include <ctype.h>
#include <grp.h>
#include <pwd.h>

#include "tools/cli/control.h"
#include "tools/cli/value.h"

enum {
	FLAG_NO_CHILDREN = FLAG_OWN,
	FLAG_VPID,
	FLAG_VUID,
	FLAG_VGID,
};

static const struct flag flags[] = {
	DOMAIN_FLAGS,
	SESSION_FLAG,
	{ "pid", 'p', "[PID,...]", "processes; with -u, the same as --vpid" },
	{ "vpid", FLAG_VPID, "[PID,...]", "processes, by the ids that they see" },
	{ "vuid", FLAG_VUID, "[USER,...]", "users" },
	{ "vgid", FLAG_VGID, "[GROUP,...]", "groups" },
	{ "no-children", FLAG_NO_CHILDREN, NULL,
	  "with -k, leave out the processes that they start" },
	{ "all", 'a', NULL, "all of them, in place of a list" },
	{ 0 },
};

/* Maps each attribute that the flags name to its list of values. */
static json_t *attributes;
static bool no_children;

static json_t *id_parse(int key, const char *flag, const char *text)
{
	const struct passwd *user;
	const struct group *group;

	if (isdigit((unsigned char)*text) || (key != FLAG_VUID && key != FLAG_VGID))
		return json_integer((json_int_t)count_parse(flag, text));
	user = key == FLAG_VUID ? getpwnam(text) : NULL;
	group = key == FLAG_VGID ? getgrnam(text) : NULL;
	if (!user && !group)
		usage_error("there is no %s \"%s\"", key == FLAG_VUID ? "user" : "group", text);
	return json_integer(user ? user->pw_uid : group->gr_gid);
}

static void take_flag(int key, const char *value)
{
	const char *flag = key == 'p'	    ? "--pid" :
			   key == FLAG_VPID ? "--vpid" :
			   key == FLAG_VUID ? "--vuid" :
					      "--vgid";
	AUTO_JSON *texts = NULL;
	json_t *text;
	size_t i;

	no_children |= key == FLAG_NO_CHILDREN;
	if (key != 'p' && key < FLAG_VPID) {
		control_take_flag(key, value);
		return;
	}
	if (!attributes)
		attributes = json_object();
	if (!json_object_get(attributes, flag + 2))
		json_object_set_new(attributes, flag + 2, json_array());
	if (value)
		names_add(&texts, value);
	json_array_foreach(texts, i, text)
		json_array_append_new(json_object_get(attributes, flag + 2),
				      id_parse(key, flag, item_text(text)));
}

static int change(const char *verb, int argc, char **argv)
{
	const char *attribute;
	json_t *values;

	operands_expect(argc, argv, 0, 0, "ids only as in --vpid=12,34");
	if (!attributes)
		usage_error("\"%s\" needs --pid, --vpid, --vuid or --vgid", verb);
	json_object_foreach(attributes, attribute, values) {
		if (control.all == (json_array_size(values) > 0))
			usage_error("--%s needs either a list or --all", attribute);
	}
	json_object_foreach(attributes, attribute, values) {
		const char *name = control.user && !strcmp(attribute, "pid") ? "vpid" : attribute;

		json_decref(control_call(control_domain_request(
			verb,
			json_pack("{ss sO sb so*}", "attribute", name, "values", values, "all",
				  control.all, "children", no_children ? json_false() : NULL))));
		tell("Now %sed: %s %s.", verb, name,
		     control.all ? "(all)" : texts_join(values, ", "));
	}
	return EXIT_SUCCESS;
}

static int track_run(int argc, char **argv)
{
	return change("track", argc, argv);
}

static int untrack_run(int argc, char **argv)
{
	return change("untrack", argc, argv);
}

const struct command track_command = {
	.name = "track",
	.operands = "",
	.summary = "Record only some processes, users or groups",
	.details =
		"A session records all at first. The first id narrows it to that one, and others add to it.",
	.flags = flags,
	.take_flag = take_flag,
	.run = track_run,
};

const struct command untrack_command = {
	.name = "untrack",
	.operands = "",
	.summary = "Stop recording some of those",
	.flags = flags,
	.take_flag = take_flag,
	.run = untrack_run,
};
