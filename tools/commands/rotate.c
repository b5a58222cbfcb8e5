// SPDX-License-Identifier: MIT
/* weft rotate, enable-rotation and disable-rotation. */
#include "tools/cli/control.h"
#include "tools/cli/value.h"

enum {
	FLAG_SIZE = FLAG_OWN,
	FLAG_TIMER,
	FLAG_KEEP,
};

static json_t *members;

static void member_set(const char *key, json_t *value)
{
	members = members ? members : json_object();
	json_object_set_new(members, key, value);
}

static int rotate_run(int argc, char **argv)
{
	AUTO_JSON *reply = NULL;

	operands_expect(argc, argv, 0, 1, "one session");
	control.session = argc ? argv[0] : NULL;
	reply = control_call(control_request("rotate", NULL));
	if (control.json)
		json_print(reply);
	else
		tell("Session %s is rotated. The archive is %s", text_of(reply, "session"),
		     text_of(reply, "archive"));
	return EXIT_SUCCESS;
}

static void enable_take_flag(int key, const char *value)
{
	if (key == FLAG_SIZE)
		member_set("size_bytes", size_json("--size", value));
	else if (key == FLAG_KEEP)
		member_set("keep_bytes", size_json("--keep", value));
	else if (key == FLAG_TIMER)
		member_set("period_us", json_integer((json_int_t)(duration_parse("--timer", value) /
								  NS_PER_US)));
	else
		control_take_flag(key, value);
}

static void disable_take_flag(int key, const char *value)
{
	if (key >= FLAG_SIZE)
		member_set(key == FLAG_SIZE  ? "size" :
			   key == FLAG_TIMER ? "timer" :
					       "keep",
			   json_true());
	else
		control_take_flag(key, value);
}

static int schedule_change(const char *verb, int argc, char **argv)
{
	AUTO_JSON *reply = NULL;

	operands_expect(argc, argv, 0, 0, "only flags");
	if (!members)
		usage_error("\"%s\" needs --size, --timer or --keep", verb);
	reply = control_call(control_request(verb, members));
	tell("The rotation schedule of session %s is changed.", text_of(reply, "session"));
	return EXIT_SUCCESS;
}

static int enable_run(int argc, char **argv)
{
	return schedule_change("enable-rotation", argc, argv);
}

static int disable_run(int argc, char **argv)
{
	return schedule_change("disable-rotation", argc, argv);
}

const struct command rotate_command = {
	.name = "rotate",
	.operands = "[SESSION]",
	.summary = "Move what a session has written into an archive, and go on",
	.flags =
		(const struct flag[]){
			NO_WAIT_FLAG,
			JSON_FLAG,
			{ 0 },
		},
	.run = rotate_run,
};

const struct command enable_rotation_command = {
	.name = "enable-rotation",
	.operands = "",
	.summary = "Rotate a session by size or by time",
	.details = "A TIME is in microseconds, unless it ends in ms, s, m or h.",
	.flags =
		(const struct flag[]){
			SESSION_FLAG,
			{ "size", FLAG_SIZE, "SIZE", "whenever this much has been written" },
			{ "timer", FLAG_TIMER, "TIME", "this often" },
			{ "keep", FLAG_KEEP, "SIZE",
			  "remove the oldest archives beyond this total" },
			{ 0 },
		},
	.take_flag = enable_take_flag,
	.run = enable_run,
};

const struct command disable_rotation_command = {
	.name = "disable-rotation",
	.operands = "",
	.summary = "Take back what enable-rotation set",
	.flags =
		(const struct flag[]){
			SESSION_FLAG,
			{ "size", FLAG_SIZE, NULL, "no longer by size" },
			{ "timer", FLAG_TIMER, NULL, "no longer by time" },
			{ "keep", FLAG_KEEP, NULL, "keep every archive" },
			{ 0 },
		},
	.take_flag = disable_take_flag,
	.run = disable_run,
};
