// SPDX-License-Identifier: MIT
/* weft record: records one command and its descendants, in an instance of their own. */
#include <dirent.h>
#include <signal.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include "daemon/base/lives-format.h"
#include "daemon/base/output.h"
#include "tools/cli/control.h"
#include "tools/cli/streaming.h"
#include "tools/record/child.h"
#include "tools/record/helpers.h"
#include "tools/record/observing.h"
#include "tools/record/record.h"
#include "tools/record/slower.h"
#include "tools/record/watch.h"
#include "tools/sieve/kept-format.h"

static char *default_output(void)
{
	AUTO_FREE char *stem = format_text("weft-trace-%s", DATE_STAMP());
	char *path = must(strdup(stem));

	for (int serial = 2; mkdir(path, 0770) && errno == EEXIST; serial++) {
		free(path);
		path = format_text("%s-%d", stem, serial);
	}
	return path;
}

static void trace_remove(const char *output, const char *name)
{
	AUTO_FREE char *path = format_text("%s/%s", output, name);

	tree_remove(path);
}

int output_choose(struct recording *recording)
{
	DIR *folder = options.output ? opendir(options.output) : NULL;
	bool has_trace = false, has_files = false;
	struct dirent *entry;

	recording->streaming = streaming_members(options.output);
	if (options.flight && recording->streaming)
		usage_error("--flight writes snapshots to a folder, so it excludes a relay");
	if (options.slower_than_ns && recording->streaming)
		usage_error("--slower-than writes to a folder, so it excludes a relay");
	if (options.compress && recording->streaming)
		usage_error("a relay takes only plain packets, so it excludes --compress");
	if (recording->streaming) {
		recording->output = wire_bytes(json_object_get(recording->streaming, "url"));
		return 0;
	}
	recording->output = options.output ? must(strdup(options.output)) : default_output();
	recording->output_existed = folder;
	while (folder && (entry = readdir(folder))) {
		/* "rm FOLDER/NAME" for each name that ls shows leaves the file of lives. */
		has_files |= strcmp(entry->d_name, ".") != 0 && strcmp(entry->d_name, "..") != 0 &&
			     strcmp(entry->d_name, LIVES_FILE) != 0;
		has_trace |= !strcmp(entry->d_name, "ust") || !strcmp(entry->d_name, "kernel") ||
			     !strcmp(entry->d_name, OBSERVED_TRACE);
	}
	if (folder)
		closedir(folder);
	else if (options.output && errno != ENOENT)
		return fail(&recording->error,
			    "cannot use \"%s\" as the output folder: %s.\nChoose another with -o.",
			    options.output, strerror(errno));
	if (!has_files) {
		trace_remove(recording->output, LIVES_FILE);
		return 0;
	}
	return fail(&recording->error, "\"%s\" %s.\nChoose a new or empty folder with -o.",
		    options.output, has_trace ? "already holds a trace" : "is not empty");
}

static void session_undo(struct recording *recording)
{
	/* The daemon would take a recording that it has to end itself for one that was killed. */
	if (recording->client.connection && recording->hello)
		json_decref(client_call(
			&recording->client,
			json_pack("{ss ss}", "verb", "destroy", "session", recording->session),
			&recording->error));
	slower_finish(NULL);
	if (recording->has_sieve)
		trace_remove(recording->output, KEPT_FILE);
	/* The daemon has checked that the folder was new, so it holds nothing but the failed trace.
	 */
	if (recording->created) {
		AUTO_FREE char *mark = options.pids ? NULL : mark_path(recording);

		if (mark)
			unlink(mark);
		trace_remove(recording->output, "ust");
		trace_remove(recording->output, "kernel");
		trace_remove(recording->output, OBSERVED_TRACE);
		trace_remove(recording->output, KEPT_BINARIES);
		trace_remove(recording->output, LIVES_FILE);
	}
	recording->created = false;
}

int recording_open(struct recording *recording, pid_t pid)
{
	AUTO_JSON *syscalls = json_copy(options.syscalls);

	if (!options.explains || options.kernel || json_count(recording->hello, "uid"))
		return recording_start(recording, pid);
	options.kernel = true;
	if (!recording_start(recording, pid))
		return 0;
	/* If the kernel was not the cause, the second try fails too. */
	recording->kernel_refusal = must(strdup(recording->error.text));
	slower_halt();
	session_undo(recording);
	tracking_reset();
	options.kernel = false;
	json_decref(options.syscalls);
	options.syscalls = json_incref(syscalls);
	return recording_start(recording, pid);
}

int recording_give_up(struct recording *recording, int status)
{
	say("%s", recording->error.text);
	slower_halt();
	observing_finish(NULL);
	session_undo(recording);
	daemon_leave(recording);
	if (recording->output && !recording->output_existed && !recording->streaming)
		rmdir(recording->output);
	return status;
}

int ending_open(void)
{
	struct itimerspec setting = { .it_value = { (time_t)(options.duration_ns / NS_PER_S),
						    (long)(options.duration_ns % NS_PER_S) } };
	int fd;

	if (!options.duration_ns)
		return options.explains ? slower_kept_fd() : -1;
	fd = timerfd_create(CLOCK_MONOTONIC, TFD_CLOEXEC);
	timerfd_settime(fd, 0, &setting, NULL);
	return fd;
}

static void flight_signalled(void *recording)
{
	json_decref(flight_snapshot(recording, "snapshot"));
}

static bool daemon_gone(void *recording)
{
	return daemon_replace(recording);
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
	if (options.pids)
		return attached_record(recording);
	if (output_choose(recording) || observing_check(recording) || daemon_start(recording) ||
	    helpers_prepare(argv, options.events, &options.contexts, &recording->error))
		return recording_give_up(recording, EXIT_WEFT_FAILED);

	child_become_keeper();
	if (child_prepare(&child, argv, &recording->error))
		return recording_give_up(recording, EXIT_WEFT_FAILED);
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
	.flags = options_flags,
	.runs_command = true,
	.take_flag = options_take_flag,
	.run = run,
};
