// SPDX-License-Identifier: MIT
/* The steps that begin a recording, of a command or of running processes, and undo one that fails.
 */
#include <dirent.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/timerfd.h>

#include "daemon/base/lives-format.h"
#include "daemon/base/output.h"
#include "tools/cli/control.h"
#include "tools/cli/streaming.h"
#include "tools/record/observing.h"
#include "tools/record/record.h"
#include "tools/record/slower.h"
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
