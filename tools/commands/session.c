// SPDX-License-Identifier: MIT
/* The simple commands on a whole session, such as start, stop and destroy. */
#include <string.h>

#include "tools/cli/control.h"
#include "tools/cli/real-lttng.h"
#include "tools/cli/summary.h"

static void session_take(int argc, char **argv)
{
	operands_expect(argc, argv, 0, control.all ? 0 : 1,
			control.all ? "no name with --all" : "one session");
	if (argc)
		control.session = argv[0];
}

static int for_each_chosen(int argc, char **argv, void (*act)(void))
{
	AUTO_JSON *list = NULL;
	json_t *status;
	size_t i;

	session_take(argc, argv);
	if (!control.all)
		act();
	else
		list = control_sessions();
	json_array_foreach(json_object_get(list, "sessions"), i, status) {
		control.session = text_of(status, "name");
		act();
	}
	return EXIT_SUCCESS;
}

static int start_run(int argc, char **argv)
{
	AUTO_JSON *reply = NULL;

	session_take(argc, argv);
	reply = control_call(control_request("start", NULL));
	tell("Session %s is recording.", text_of(reply, "session"));
	return EXIT_SUCCESS;
}

static bool write_failed;

static void outcome_print(const json_t *status)
{
	bool lacks_events = status_lost(status) || status_nr_gaps(status, NULL);

	write_failed |= !status_is_whole(status);
	if (json_is_object(json_object_get(status, "snapshots")))
		warnings_print(status);
	if (json_is_null(json_object_get(status, "output")) ||
	    json_is_object(json_object_get(status, "snapshots")))
		return;
	if (!control.quiet || write_failed || lacks_events)
		summary_print(status);
	if (status_total(status, "recorded") || lacks_events)
		return;
	if (!status_nr_rules(status))
		say("nothing was recorded: the session has no enabled rule.");
	else if (!json_integer_value(json_object_get(status, "programs")))
		say("nothing was recorded: no program linked with libweft has run.\nOne with another WEFT_RUNDIR does not count, nor does another user's unless the daemon is root's.");
	else if (!status_any_match(status))
		say("nothing was recorded: no rule matched an event.");
	else
		say("nothing was recorded: no enabled event fired%s.",
		    status_is_narrowed(status) ? " and passed the filters and tracking" : "");
	real_lttng_warn(NULL);
}

static int stop_run(int argc, char **argv)
{
	AUTO_JSON *reply = NULL;

	session_take(argc, argv);
	reply = control_call(control_request("stop", NULL));
	tell("Session %s is stopped.", text_of(reply, "session"));
	outcome_print(json_object_get(reply, "status"));
	return write_failed;
}

static void destroy(void)
{
	AUTO_JSON *stopped = control_try(control_request("stop", NULL));
	AUTO_JSON *before = stopped ? NULL : control_try(control_request("status", NULL));
	AUTO_JSON *reply = control_call(control_request("destroy", NULL));
	const json_t *status = json_object_get(reply, "status");
	bool newly_failed = strcmp(text_of(status, "write_error"),
				   text_of(json_object_get(before, "status"), "write_error")) != 0;

	tell("Session %s destroyed.", text_of(reply, "session"));
	/*
	 * Events that the relay has not confirmed count as lost only once the session is destroyed.
	 */
	if (stopped || newly_failed || status_total(status, "unconfirmed"))
		outcome_print(status);
}

static int destroy_run(int argc, char **argv)
{
	return for_each_chosen(argc, argv, destroy) || write_failed;
}

static void clear(void)
{
	AUTO_JSON *reply = control_call(control_request("clear", NULL));

	tell("Session %s cleared.", text_of(reply, "session"));
}

static int clear_run(int argc, char **argv)
{
	return for_each_chosen(argc, argv, clear);
}

static int set_session_run(int argc, char **argv)
{
	operands_expect(argc, argv, 1, 1, "one session");
	control.session = argv[0];
	json_decref(control_call(control_request("set-session", NULL)));
	tell("Session %s is the current one.", argv[0]);
	return EXIT_SUCCESS;
}

static int regenerate_run(int argc, char **argv)
{
	AUTO_JSON *reply = NULL;

	operands_expect(argc, argv, 1, 1, "\"metadata\" or \"statedump\"");
	reply = control_call(
		control_request("regenerate", json_pack("{so}", "what", wire_text(argv[0]))));
	tell("The %s of session %s is regenerated.", argv[0], text_of(reply, "session"));
	return EXIT_SUCCESS;
}

/* clang-format off */
#define ALL_FLAG { "all", 'a', NULL, "all of your sessions" }
/* clang-format on */

const struct command start_command = {
	.name = "start",
	.operands = "[SESSION]",
	.summary = "Start recording",
	.run = start_run,
};

const struct command stop_command = {
	.name = "stop",
	.operands = "[SESSION]",
	.summary = "Stop recording, finish the trace, and say what was recorded and lost",
	.flags = (const struct flag[]){ NO_WAIT_FLAG, { 0 } },
	.run = stop_run,
};

const struct command destroy_command = {
	.name = "destroy",
	.operands = "[SESSION]",
	.summary = "Stop a session and free its buffers; its trace stays",
	.flags = (const struct flag[]){ ALL_FLAG, NO_WAIT_FLAG, { 0 } },
	.run = destroy_run,
};

const struct command clear_command = {
	.name = "clear",
	.operands = "[SESSION]",
	.summary = "Drop what a session has recorded so far",
	.flags = (const struct flag[]){ ALL_FLAG, { 0 } },
	.run = clear_run,
};

const struct command set_session_command = {
	.name = "set-session",
	.operands = "SESSION",
	.summary = "Choose the current session",
	.run = set_session_run,
};

const struct command regenerate_command = {
	.name = "regenerate",
	.operands = "metadata|statedump",
	.summary = "Date the trace by the present clock, or dump running programs' state again",
	.flags = (const struct flag[]){ SESSION_FLAG, { 0 } },
	.run = regenerate_run,
};
