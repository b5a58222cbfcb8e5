// SPDX-License-Identifier: MIT
#include "tools/view/follow.h"

#include <poll.h>

#include "lib/shared/instance.h"
#include "tools/cli/control.h"

#define PERIOD_MS 100

/* Returns false as soon as nobody reads the output, though nothing was written to it. */
static bool pause_briefly(void)
{
	return poll(&(struct pollfd){ STDOUT_FILENO, 0, 0 }, 1, PERIOD_MS) <= 0;
}

/* The piece is in the run folder, where it may be removed at any moment. */
static int piece_print(struct view *view, const char *path)
{
	int result = view_print(view, path, &control.error);

	/* The removal may have reached only some of the piece's files so far. */
	if (result || view_events(view)->nr_damages)
		pause_briefly();
	fflush(stdout);
	if (access(path, F_OK)) {
		say("warning: some events may not be shown here, because %s was removed. The session itself has lost none by that.",
		    path);
		events_forget_damage(view_events(view));
	} else if (result) {
		control_fail();
	}
	return events_tell_damage(view_events(view));
}

int view_follow(const char *session, const struct view_options *options)
{
	struct view *view = view_new(options);
	int status = EXIT_SUCCESS;

	control.session = session;
	json_decref(control_call(control_request("follow", NULL)));
	do {
		AUTO_JSON *reply = control_call(json_pack("{ss}", "verb", "follow-next"));
		const char *piece = json_string_value(json_object_get(reply, "piece"));
		AUTO_FREE char *path = NULL;

		if (json_flag(reply, "ended"))
			break;
		if (!piece)
			continue;
		path = format_text("%s/%s", client_rundir(), piece);
		status |= piece_print(view, path);
	} while (!view_is_over(view) && pause_briefly());
	return status;
}
