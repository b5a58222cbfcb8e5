// SPDX-License-Identifier: MIT
/* weft view: one line for each event. */
#include <err.h>
#include <string.h>
#include <sys/stat.h>

#include "tools/cli/value.h"
#include "tools/view/choice.h"
#include "tools/view/follow.h"

enum {
	FLAG_EVENT = FLAG_READER_OWN,
	FLAG_PID,
	FLAG_TID,
	FLAG_COLOR,
	FLAG_NO_SYMBOLS,
};

static const char *trace_path, *viewer, *colour_when = "auto";
static struct view_options options;
static bool has_own_flags, follows;

static void view_take_flag(int key, const char *value)
{
	has_own_flags |= key != 't' && key != 'e';
	switch (key) {
	case 't':
		trace_path = value;
		break;
	case 'e':
		viewer = value;
		break;
	case 'f':
		follows = true;
		break;
	case FLAG_EVENT:
		names_add(&options.events, value);
		break;
	case FLAG_PID:
		ids_add(&options.pids, "--pid", value);
		break;
	case FLAG_TID:
		ids_add(&options.tids, "--tid", value);
		break;
	case FLAG_COLOR:
		if (strcmp(value, "auto") != 0 && strcmp(value, "always") != 0 &&
		    strcmp(value, "never") != 0)
			usage_error("--color is auto, always or never, not \"%s\"", value);
		colour_when = value;
		break;
	case FLAG_NO_SYMBOLS:
		options.no_symbols = true;
		break;
	default:
		choice_take_flag(key, value);
	}
}

static void options_settle(void)
{
	const char *no_colour = getenv("NO_COLOR"), *terminal = getenv("TERM");
	struct stat output;

	if (viewer && has_own_flags)
		usage_error("--viewer hands over the whole trace, so it takes no other flag");
	choice_check();
	for (guint i = 0; span_choice.pairs && i < span_choice.pairs->len; i++) {
		if (!g_array_index(span_choice.pairs, struct span_pair, i).begin_key)
			usage_error(
				"\"view\" takes --span only to align machines, which needs a key, as in app:sent,app:got,id");
	}
	options.window = window_choice;
	options.json = control.json;
	options.colour = !strcmp(colour_when, "always") ||
			 (!strcmp(colour_when, "auto") && isatty(STDOUT_FILENO) &&
			  !(no_colour && *no_colour) && !(terminal && !strcmp(terminal, "dumb")));
	options.colour &= !options.json;
	/* The line of progress would tear those on a terminal, or in a pager. */
	options.show_progress = !fstat(STDOUT_FILENO, &output) && S_ISREG(output.st_mode);
}

static int view_folder(const char *folder)
{
	struct view *view = view_new(&options);
	struct error error;

	if (view_print(view, folder, &error)) {
		fflush(stdout);
		warnx("%s", error.text);
		return EXIT_FAILURE;
	}
	return view_finish(view, folder);
}

/* The viewer is words with spaces between them, and no shell reads it. */
static void viewer_run(const char *command, const char *folder)
{
	AUTO_FREE char **argv = must(calloc(strlen(command) + 2, sizeof(*argv)));
	AUTO_FREE char *words = must(strdup(command));
	AUTO_FREE char *path = path_absolute(folder);
	size_t argc = 0;

	for (char *rest = words, *word; (word = strsep(&rest, " "));) {
		if (*word)
			argv[argc++] = word;
	}
	argv[argc] = path;
	execvp(argc ? argv[0] : "", argv);
}

static int view_chosen(const char *folder)
{
	/* Scripts that were written for LTTng parse what its default viewer prints. */
	if (viewer || (runs_as_lttng() && !has_own_flags))
		viewer_run(viewer ? viewer : "babeltrace2", folder);
	if (viewer)
		err(EXIT_FAILURE, "cannot run the viewer \"%s\"", viewer);
	return view_folder(folder);
}

static int view_run(int argc, char **argv)
{
	if (argc + !!trace_path > 1 && (trace_path || follows || viewer || runs_as_lttng()))
		usage_error("\"view\" takes one folder, and was given %d", argc + !!trace_path);
	options_settle();
	if (follows && trace_path)
		usage_error("--follow takes a session, and no folder");
	options.show_progress &= !follows;
	if (follows)
		return view_follow(argc ? argv[0] : NULL, &options);
	return view_chosen(trace_path ? trace_path : choice_folders(argc, argv));
}

const struct command view_command = {
	.name = "view",
	.operands = "[DIR...|SESSION]",
	.summary = "Print a trace, one event to a line",
	.details =
		"Reads every trace under DIR, Weft's or LTTng's, in time order. The default is the\n"
		"current session, or else the newest ./weft-trace-DATE-TIME. A line holds the time of\n"
		"day, the seconds since the previous event, the CPU, the thread's name, PID/TID, the\n"
		"event, its fields, and any other contexts in brackets. A line with \"--- lost\" or\n"
		"\"--- gap\" marks where events are missing.",
	.flags =
		(const struct flag[]){
			{ "follow", 'f', NULL, "print a session's events as they happen" },
			{ "event", FLAG_EVENT, "GLOB,...", "only these events" },
			{ "pid", FLAG_PID, "PID,...", "only the events of these processes" },
			{ "tid", FLAG_TID, "TID,...", "or of these threads" },
			WINDOW_FLAGS,
			{ "span", FLAG_SPAN, "A,B,KEY[,KEY]...",
			  "align machines by these messages too" },
			ALIGN_FLAGS,
			{ "json", FLAG_JSON, NULL, "print a JSON object on each line" },
			{ "color", FLAG_COLOR, "WHEN", "auto, always or never" },
			{ "no-symbols", FLAG_NO_SYMBOLS, NULL, "leave addresses as they are" },
			SYMBOL_FLAGS,
			{ "trace-path", 't', "DIR", "the same as DIR" },
			{ "viewer", 'e', "COMMAND", "run this on the folder instead" },
			{ 0 },
		},
	.take_flag = view_take_flag,
	.run = view_run,
};
