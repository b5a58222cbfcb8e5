// SPDX-License-Identifier: MIT
/* weft record: records one command and its descendants, in an instance of their own. */
#include <signal.h>
#include <sys/prctl.h>

#include "tools/cli/control.h"
#include "tools/record/child.h"
#include "tools/record/helpers.h"
#include "tools/record/observing.h"
#include "tools/record/record.h"
#include "tools/record/slower.h"
#include "tools/record/watch.h"
#include "tools/sieve/kept-format.h"

static void flight_signalled(void *recording)
{
	json_decref(flight_snapshot(recording, "snapshot"));
}

static bool daemon_gone(void *recording)
{
	return daemon_replace(recording);
}

/*
 * The kernel may clear a huge page in one go, while a real-time thread waits for the CPU. A child
 * inherits this setting, so the command must have been forked already.
 */
static void huge_pages_forgo(void)
{
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
}

int record_run(struct recording *recording, int argc, char **argv)
{
	struct child child = { .on_own_signal = flight_signalled,
			       .on_hang_up = daemon_gone,
			       .arg = recording };
	int status;

	if (!argc && !options.pids)
		usage_error(
			"a command to record is needed, as in \"weft %s -- ./program\", or -p PID",
			options.explains ? "why" : "record");
	if (argc && options.pids)
		usage_error(
			"-p excludes a command, such as \"%s\". To record for a time, add --duration",
			argv[0]);
	options_check();
	recording->session = RECORDING_SESSION;
	child_plug_descriptors();
	if (options.pids) {
		huge_pages_forgo();
		return attached_record(recording);
	}
	if (output_choose(recording) || observing_check(recording) || daemon_start(recording) ||
	    helpers_prepare(argv, options.events, &options.contexts, &recording->error))
		return recording_give_up(recording, EXIT_WEFT_FAILED);

	child_become_keeper();
	if (child_prepare(&child, argv, &recording->error))
		return recording_give_up(recording, EXIT_WEFT_FAILED);
	huge_pages_forgo();
	if (recording_open(recording, child.pid) ||
	    observing_start(recording, &child.pid, 1, argv[0])) {
		child_abandon(&child);
		return recording_give_up(recording, EXIT_WEFT_FAILED);
	}
	if (!recording->streaming)
		watch_start(child.pid);
	status = child_release(&child, &recording->error);
	if (status)
		return recording_give_up(recording, status);

	child.ending_fd = ending_open();
	child.on_end = watch_note_end;
	child.watched = &recording->client.connection;
	child.own_signal = options.flight ? SNAPSHOT_SIGNAL : 0;
	status = child_wait(&child);
	helpers_finish();
	observing_halt();
	if (!(options.flight ? flight_finish : recording_finish)(recording, argv[0]) && !status)
		status = EXIT_WEFT_FAILED;
	if (child.was_cut_short) {
		say("the recording is over, so %s gets SIGTERM.", argv[0]);
		child_terminate(&child);
		child_await_end(&child);
	}
	return status;
}

static int run(int argc, char **argv)
{
	static struct recording recording;

	return record_run(&recording, argc, argv);
}

const struct command record_command = {
	.name = "record",
	.operands = "-p PID | [--] COMMAND [ARGUMENT]...",
	.summary = "Record a command or running processes, and their descendants",
	.details =
		"It exits with the command's status, or with 125 if the recording fails. With -p it ends\n"
		"at Ctrl-C, or when the processes have exited, and they run on as before. At the end of\n"
		"--duration, a command gets SIGTERM.",
	.flags = OPTIONS_RECORD_FLAGS,
	.runs_command = true,
	.take_flag = options_take_flag,
	.run = run,
};
