// SPDX-License-Identifier: MIT
#include "tools/cli/control.h"
#include "tools/cli/streaming.h"

enum {
	FLAG_NO_OUTPUT = FLAG_OWN,
	FLAG_SNAPSHOT,
	FLAG_COMPRESS,
	FLAG_PERSISTENT,
};

static char *output;
static bool no_output, snapshot, compress, persistent;

static void take_flag(int key, const char *value)
{
	snapshot |= key == FLAG_SNAPSHOT;
	compress |= key == FLAG_COMPRESS;
	persistent |= key == FLAG_PERSISTENT;
	if (key == FLAG_SNAPSHOT || key == FLAG_COMPRESS || key == FLAG_PERSISTENT ||
	    streaming_take_flag(key, value))
		return;
	if (output || no_output)
		usage_error("a session takes one of --output, --set-url and --no-output");
	if (key == FLAG_NO_OUTPUT)
		no_output = true;
	else
		output = url_folder(key == 'o' ? "--output" : "--set-url", value);
}

static int run(int argc, char **argv)
{
	AUTO_FREE char *home = path_absolute(client_home());
	AUTO_FREE char *parent = format_text("%s/lttng-traces", home);
	json_t *members = json_pack("{sb}", "current", true);
	json_t *streaming = streaming_members(output || no_output);
	AUTO_JSON *reply = NULL;
	static char name[32];

	operands_expect(argc, argv, 0, 1, "one name");
	if (compress && streaming)
		usage_error("a relay takes only plain packets, so it excludes --compress");
	if (compress && no_output && !snapshot)
		usage_error("--no-output leaves nothing for --compress to compress");
	if (persistent && !snapshot)
		usage_error(
			"a persistent session keeps only its newest events, so --persistent needs --snapshot");
	snprintf(name, sizeof(name), "auto-%s", DATE_STAMP());
	control.session = argc ? argv[0] : name;
	if (streaming)
		json_object_update_new(members, streaming);
	else if (!no_output)
		json_object_set_new(members, output ? "output" : "output_parent",
				    wire_text(output ? output : parent));
	if (snapshot)
		json_object_set_new(members, "snapshot", json_true());
	if (compress)
		json_object_set_new(members, "compress", json_true());
	if (persistent)
		json_object_set_new(members, "persistent", json_true());
	control_need_daemon();
	reply = control_call(control_request("create", members));
	tell("Session %s created.", control.session);
	if (!no_output)
		tell("Its %s to %s", snapshot ? "snapshots go" : "trace goes",
		     text_of(reply, "output"));
	if (persistent)
		tell("It outlasts a reset. In the next boot, run \"weft recover -o DIR\".");
	return EXIT_SUCCESS;
}

const struct command create_command = {
	.name = "create",
	.operands = "[NAME]",
	.summary = "Make a session, and make it the current one",
	.details = "Starts a daemon if none is running.",
	.flags =
		(const struct flag[]){
			{ "output", 'o', "DIR",
			  "write here (default: ~/lttng-traces/NAME-DATE-TIME)" },
			STREAMING_FLAGS,
			{ "no-output", FLAG_NO_OUTPUT, NULL, "write nothing" },
			{ "snapshot", FLAG_SNAPSHOT, NULL,
			  "keep the newest events, and write only snapshots" },
			{ "persistent", FLAG_PERSISTENT, NULL,
			  "with --snapshot: record in reserved memory, which outlasts a reset" },
			{ "compress", FLAG_COMPRESS, NULL,
			  "compress the trace, or the snapshots, with zstd" },
			{ 0 },
		},
	.take_flag = take_flag,
	.run = run,
};
