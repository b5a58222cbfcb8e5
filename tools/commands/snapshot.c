// SPDX-License-Identifier: MIT
#include "tools/commands/snapshot.h"

#include "tools/cli/control.h"
#include "tools/cli/summary.h"
#include "tools/cli/value.h"

#define FLAG_COMPRESS FLAG_OWN

static json_t *members;

static void take_flag(int key, const char *value)
{
	members = members ? members : json_object();
	if (key == 'n')
		json_object_set_new(members, "name", wire_text(value));
	else if (key == 'm')
		json_object_set_new(members, "max_bytes", size_json("--max-size", value));
	else if (key == FLAG_COMPRESS)
		json_object_set_new(members, "compress", json_true());
	else
		control_take_flag(key, value);
}

static json_t *output_call(const char *verb, const char *url)
{
	AUTO_FREE char *folder = url ? url_folder("a snapshot", url) : NULL;

	members = members ? members : json_object();
	if (folder)
		json_object_set_new(members, "output", wire_text(folder));
	return control_call(control_request(verb, members));
}

static void record(const char *url)
{
	AUTO_JSON *reply = output_call("snapshot", url);
	const json_t *snapshot = json_object_get(reply, "snapshot");

	if (control.json) {
		json_print(snapshot);
		return;
	}
	tell("Snapshot of session %s written to %s", text_of(reply, "session"),
	     text_of(snapshot, "path"));
	snapshot_describe(snapshot, tell);
}

static void output_add(const char *url)
{
	AUTO_JSON *reply = output_call("add-snapshot-output", url);

	tell("Snapshots of session %s go to %s", text_of(reply, "session"), url);
}

/* A session has at most one output, so the id "1" always names it. */
static void output_delete(const char *name)
{
	AUTO_JSON *reply = control_call(control_request(
		"del-snapshot-output",
		json_pack("{so*}", "name", strcmp(name, "1") != 0 ? wire_text(name) : NULL)));

	tell("Session %s has no output for snapshots now.", text_of(reply, "session"));
}

void snapshot_output_print(const json_t *snapshots)
{
	uint64_t most_bytes = json_count(snapshots, "max_bytes");

	if (*text_of(snapshots, "output"))
		tell("    [1] %s: %s%s%s", text_of(snapshots, "name"), text_of(snapshots, "output"),
		     most_bytes ? ", at most " : "", most_bytes ? SIZE_TEXT(most_bytes) : "");
	else
		tell("    None");
}

static void output_list(const char *unused)
{
	AUTO_JSON *reply = control_call(control_request("status", NULL));
	const json_t *snapshots = json_object_get(json_object_get(reply, "status"), "snapshots");

	control.quiet = false;
	if (control.json) {
		AUTO_JSON *list =
			json_pack("[O*]", *text_of(snapshots, "output") ? snapshots : NULL);

		json_print(list);
		return;
	}
	tell("Outputs for snapshots of session %s:", text_of(reply, "session"));
	snapshot_output_print(snapshots);
}

static int run(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(const char *operand);
		int least, most;
		const char *what;
	} actions[] = {
		{ "record", record, 0, 1, "one folder" },
		{ "add-output", output_add, 1, 1, "one folder" },
		{ "del-output", output_delete, 1, 1, "the output's name, or 1" },
		{ "list-output", output_list, 0, 0, "nothing after list-output" },
	};

	for (size_t i = 0; argc && i < ARRAY_SIZE(actions); i++) {
		if (strcmp(argv[0], actions[i].name) != 0)
			continue;
		operands_expect(argc - 1, argv + 1, actions[i].least, actions[i].most,
				actions[i].what);
		if (json_flag(members, "compress") && actions[i].run != record)
			usage_error(
				"--compress is for \"snapshot record\". To compress every snapshot, give it to \"weft create\"");
		actions[i].run(argv[1]);
		return EXIT_SUCCESS;
	}
	usage_error("\"snapshot\" needs record, add-output, del-output or list-output%s%s",
		    argc ? ", not " : "", argc ? argv[0] : "");
}

const struct command snapshot_command = {
	.name = "snapshot",
	.operands = "record [DIR] | add-output DIR | del-output NAME | list-output",
	.summary = "Write what a snapshot session's buffers hold, or say where to",
	.details = "A snapshot leaves the buffers as they are.",
	.flags =
		(const struct flag[]){
			SESSION_FLAG,
			{ "name", 'n', "NAME", "start the snapshot's folder name with this" },
			{ "max-size", 'm', "SIZE", "keep only the newest events that fit in this" },
			{ "compress", FLAG_COMPRESS, NULL, "compress this snapshot with zstd" },
			JSON_FLAG,
			{ 0 },
		},
	.take_flag = take_flag,
	.run = run,
};
